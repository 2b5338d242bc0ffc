"""`slatewise tune`."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def command(
    config: Path,
    out: Annotated[Path, typer.Option(help="The folder for the report and the experiment.")],
    pipeline: Annotated[str | None, typer.Option(help="If not the default one.")] = None,
    plugin: Annotated[
        list[str] | None, typer.Option(help="Sweep only this: a name, or a step in YAML.")
    ] = None,
    from_log: Annotated[
        bool, typer.Option("--from-log", help="Use the log's samples, not the catalogue's users.")
    ] = False,
    requests: Annotated[int, typer.Option(min=2, help="The most users or samples.")] = 1000,
    k: Annotated[int, typer.Option(min=2, help="The length of a user's slate.")] = 10,
    holdout: Annotated[
        float, typer.Option(min=0, max=0.9, help="The latest share of interactions to hold out.")
    ] = 0.2,
    by: Annotated[
        Literal["vectors", "categories"], typer.Option(help="What diversity is measured by.")
    ] = "vectors",
    category: Annotated[
        str | None, typer.Option(help="The attribute that holds categories, if not `category`.")
    ] = None,
) -> None:
    """Draw relevance against diversity, mark the knee, and write an experiment to test it."""
    from slatewise_tools.experiments.text import table
    from slatewise_tools.progress import tracked
    from slatewise_tools.tuning import tune
    from slatewise_tools.tuning.report import LABELS, figure
    from slatewise_tools.tuning.run import EXPERIMENT, REPORT, RESULTS

    results = tune(
        config,
        out,
        pipeline=pipeline,
        plugins=plugin or (),
        from_log=from_log,
        requests=requests,
        k=k,
        holdout=holdout,
        category=category,
        axis="intra_list_diversity" if by == "vectors" else "category_entropy",
        track=tracked,
    )
    points = {"now": results.current, "knee": results.knee}
    if results.challenger != results.knee:
        points["challenger"] = results.challenger
    shown = ("relevance_lost", results.axis)
    rows = [["", "", *(LABELS[name].lower() for name in shown), "p50 ms"]]
    for role, point in points.items():
        means = [figure(name, mean.mean if (mean := point.means[name]) else None) for name in shown]
        rows.append([role, point.label, *means, f"{point.latency_ms_p50:.2f}"])
    print(table(rows))
    print(f"Wrote {REPORT}, {RESULTS} and {EXPERIMENT} in {out}")
