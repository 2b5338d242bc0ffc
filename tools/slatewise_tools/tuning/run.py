"""From a config to a report, its figures and an experiment."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from slatewise.contract.errors import InputError, unknown
from slatewise.contract.requests import Request
from slatewise.contract.settings import Settings
from slatewise.pipeline import Snapshot, arms
from slatewise.pipeline.snapshot import Route
from slatewise.pipeline.trial import steps_with
from slatewise.reranking.step import Step
from slatewise_tools.progress import Track, untracked
from slatewise_tools.tuning import cases as gather
from slatewise_tools.tuning import trials
from slatewise_tools.tuning.cases import Cases
from slatewise_tools.tuning.proposal import proposal
from slatewise_tools.tuning.report import page
from slatewise_tools.tuning.results import MEANS, Axis, Curve, Estimate, Point, Results, knee_of
from slatewise_tools.tuning.sweep import Setting, sweep

REPORT, RESULTS, EXPERIMENT = "report.html", "results.json", "experiment.yaml"
_GRID = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


def tune(
    config: str | Path,
    out: str | Path,
    *,
    pipeline: str | None = None,
    plugins: Sequence[str] = (),
    from_log: bool = False,
    requests: int = 1000,
    k: int = 10,
    holdout: float = 0.2,
    category: str | None = None,
    axis: Axis = "intra_list_diversity",
    track: Track = untracked,
) -> Results:
    """Sweep a pipeline's plugins, and write three files in `out`. Nothing else is written."""
    config, out, settings = Path(config), Path(out).resolve(), Settings.load(config)
    name = arms.pipeline_of(settings, Request(pipeline=pipeline))
    _prepare(out, config, settings)
    with ExitStack() as cleanup:
        alone = {"state": None, "experiment": None, "pipelines": {name: settings.pipelines[name]}}
        snapshot = cleanup.enter_context(Snapshot(settings.model_copy(update=alone)))
        route = snapshot.routes[name]
        if from_log:
            cases = gather.of_log(settings, name, requests)
        else:
            of_users = gather.of_users(settings, name, requests, k, holdout, track)
            cases = cleanup.enter_context(of_users)
        if len({case.user for case in cases.each}) < 2:
            raise InputError(f"found too few {cases.what} of {name!r}: tuning needs two users")
        category = _category(category, cases)
        steps = trials.started(snapshot, route, plugins, category, cleanup, track)
        current = Setting(route.reranking.serving)
        curves = {
            label: [Setting(steps_with(route, step), step, diversity) for diversity in _GRID]
            for label, step in steps.items()
        }
        swept = [current, *(setting for curve in curves.values() for setting in curve)]
        with threadpool_limits(1):  # on matrices this small, threads only wait for each other
            sweep(route, swept, cases.each, category, track)
        items = len(snapshot.catalog) if snapshot.catalog else None
        results, challenger = _concluded(config, route, cases, current, curves, items, axis)
    (out / RESULTS).write_text(results.model_dump_json(indent=1), "utf-8")
    (out / EXPERIMENT).write_text(proposal(settings, route, challenger, results, out), "utf-8")
    (out / REPORT).write_text(page(results), "utf-8")
    return results


def _prepare(out: Path, config: Path, settings: Settings) -> None:
    if settings.state and out.is_relative_to(settings.state):
        raise InputError(f"--out: {out} is in the service's state folder; choose another")
    if config.resolve() == out / EXPERIMENT:
        raise InputError(f"--out: {config} would be overwritten; choose another folder")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out: cannot create {out}: {error.strerror}") from None


def _category(named: str | None, cases: Cases) -> str | None:
    """The attribute that holds categories: the one named, or else `category` if there is one."""
    name = named or "category"
    if any(name in case.candidates for case in cases.each):
        return name
    if named:
        raise InputError(
            f"--category: {unknown('attribute', name, cases.each[0].candidates.names)}"
        )
    return None


def _concluded(
    config: Path,
    route: Route,
    cases: Cases,
    current: Setting,
    curves: dict[str, list[Setting]],
    items: int | None,
    axis: Axis,
) -> tuple[Results, Setting]:
    _, users = np.unique([case.user for case in cases.each], return_inverse=True)
    drawn, choices, notes = [], [], list(cases.notes)
    for name, settings in curves.items():
        points = [Point.of(name, setting, users, items) for setting in settings]
        drawn.append(_curve(name, settings[0].trial, points))
        for point, setting in zip(points, settings, strict=True):
            if (place := point.place(axis)) and not point.failed:
                choices.append(_Choice((place[0].mean, place[1].mean), point, setting))
    failures = [
        f"{name} failed on some requests ({failure})."
        for name, settings in {"The current setting": [current], **curves}.items()
        if (failure := next((each.failure for each in settings if each.failure), ""))
    ]
    if not choices:
        raise InputError(" ".join(failures) or _NOTHING_TO_MEASURE[axis])
    if len(route.reranking.serving) > len(current.measured_steps):
        notes.append("Exploration was left out of every measurement, and stays in the experiment.")
    knee = _knee(choices)
    challenger = _challenger(choices, knee, current)
    results = Results(
        config=config.name,
        pipeline=route.name,
        source=cases.what,
        requests=len(cases.each),
        judged=sum(bool(case.liked) for case in cases.each),
        axis=axis,
        notes=notes + failures,
        current=Point.of(_described(current.measured_steps), current, users, items),
        knee=knee.point,
        challenger=challenger.point,
        change={
            name: Estimate.of(challenger.setting.column(name) - current.column(name), users)
            for name in MEANS
        },
        curves=drawn,
    )
    return results, challenger.setting


class _Choice(NamedTuple):
    place: tuple[float, float]
    point: Point
    setting: Setting


def _knee(choices: list[_Choice]) -> _Choice:
    return choices[knee_of([choice.place for choice in choices])]


def _challenger(choices: list[_Choice], knee: _Choice, current: Setting) -> _Choice:
    """The knee, unless it is served already: two arms with the same slates would teach nothing."""
    if knee.setting.served != current.served:
        return knee
    others = [choice for choice in choices if choice.setting.served != current.served]
    by_score = [c for c in others if c.point.name == knee.point.name and not c.point.diversity]
    return _knee(by_score or others or [knee])


_NOTHING_TO_MEASURE = {
    "intra_list_diversity": "too few slates hold two items with vectors; try --by categories",
    "category_entropy": "the items have no categories; name their attribute with --category",
}


def _curve(name: str, step: Step | None, points: list[Point]) -> Curve:
    assert step is not None
    plugin, params = step.settings.plugin, trials.fixed_params(step.settings)
    return Curve(name=name, plugin=plugin, params=params, budget_ms=step.budget_ms, points=points)


def _described(steps: Sequence[Step]) -> str:
    def one(step: Step) -> str:
        name, settings = trials.name_of(step.settings), step.settings
        if settings.max_relevance_loss is not None:
            return f"{name} up to a loss of {settings.max_relevance_loss:g}"
        return (
            f"{name} at {settings.params['diversity']}" if "diversity" in settings.params else name
        )

    return ", then ".join(map(one, steps)) or "score order"
