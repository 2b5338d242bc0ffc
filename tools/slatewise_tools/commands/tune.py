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
    now, knee = results.current, results.knee
    for heading, point in {
        f"now:  {now.name}": now,
        f"knee: {knee.name} at {knee.diversity}": knee,
    }.items():
        means = [
            f"{LABELS[name].lower()} {figure(name, estimate.mean)}"
            for name in ("relevance_lost", results.axis)
            if (estimate := point.means[name])
        ]
        print(f"{heading}\n      {', '.join(means)}, {point.latency_ms_p50:.2f} ms")
    print(f"wrote {out / REPORT}, {RESULTS} and {EXPERIMENT}")
