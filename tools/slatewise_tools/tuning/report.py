"""The report: one HTML file that needs no script, font or network."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from slatewise_tools.tuning import chart
from slatewise_tools.tuning.results import NEARLY_FREE, Results

LABELS = {
    "relevance_lost": "Relevance lost",
    "intra_list_diversity": "Intra-list diversity",
    "category_entropy": "Category entropy",
    "ndcg": "NDCG",
    "recall": "Recall",
}


def page(results: Results) -> str:
    """Render the results. Every name and note is escaped."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    reach = max(2.5 * chart.lost(results.knee), 1.2 * chart.lost(results.current), 0.01)
    return environment.get_template("report.html").render(
        r=results,
        labels=LABELS,
        rate=NEARLY_FREE,
        frame=chart,
        figure=figure,
        whole=chart.chart(results, "relevance_lost"),
        near=chart.chart(results, "relevance_lost", reach),
        held_out=list(filter(None, [chart.chart(results, name) for name in ("ndcg", "recall")])),
    )


def figure(measure: str, value: float | None, sign: str = "") -> str:
    """A measure's value as it is shown. Give `sign="+"` for a change."""
    if value is None:
        return "–"
    share = measure in ("relevance_lost", "coverage", "failed")
    return format(value, f"{sign}z.1%" if share else f"{sign}z.3f").replace("-", "−")
