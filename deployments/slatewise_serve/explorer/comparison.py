"""What the explorer shows: the top by score beside the slate of a chosen plugin."""

import asyncio
from contextlib import ExitStack
from typing import Any
from zlib import crc32

import numpy as np
from opentelemetry import trace
from pydantic import Field

from slatewise import Candidates, Decision, Pipeline, metrics
from slatewise.contract.columns import TITLE
from slatewise.contract.errors import ConfigError, RequestError, unknown
from slatewise.contract.ids import Id
from slatewise.contract.requests import Message, Request
from slatewise.contract.stopwatch import TRACER
from slatewise.pipeline import Snapshot, arms
from slatewise.pipeline.snapshot import Route
from slatewise.pipeline.trial import settings_for
from slatewise.reranking.ceiling import KNOB
from slatewise.reranking.draft import Draft
from slatewise.reranking.step import Step
from slatewise.workers import registry

_CATEGORY = "category"
_KNOBS = (KNOB, "share")
_SUGGESTED_USERS = 500
# Scores are seldom probabilities, which coverage's default utility takes them for.
_UNLESS_CONFIGURED = {"coverage": {"utility": "topics"}}


class Choice(Message):
    """The state of the page's controls."""

    user_id: Id | None = None
    pipeline: str | None = None
    plugin: str | None = None
    """A built-in plugin to try. Without one, the pipeline runs as it is configured."""
    value: float | None = Field(None, ge=0, le=1)
    """The slider. Without one, the plugin keeps its own value."""
    k: int = Field(10, ge=1, le=100)


class Explorer:
    """Offers the built-in plugins that need no parameter, and starts each when it is first tried.

    They run inline, so none needs closing.
    """

    def __init__(self, pipeline: Pipeline, jaeger: str) -> None:
        self._pipeline, self._jaeger = pipeline, jaeger
        self._plugins = [
            entry.name
            for entry in registry.installed("reranker")
            if entry.built_in
            and not any(field.is_required() for field in entry.load().Config.model_fields.values())
        ]
        self._steps: dict[str, Step] = {}
        self._starting = asyncio.Lock()

    def options(self) -> dict[str, Any]:
        """What there is to choose from."""
        snapshot = self._pipeline.snapshot
        if snapshot.catalog is None:
            raise RequestError("the explorer needs a `catalog` in the config")
        return {
            "users": snapshot.catalog.user_ids(_SUGGESTED_USERS),
            "pipelines": list(snapshot.routes),
            "pipeline": arms.pipeline_of(snapshot.settings, Request()),
            "plugins": self._plugins,
        }

    async def compare(self, choice: Choice) -> dict[str, Any]:
        """Make one request, outside the log, the counts and the experiment."""
        snapshot = self._pipeline.snapshot
        name = arms.pipeline_of(snapshot.settings, Request(pipeline=choice.pipeline))
        route = snapshot.routes[name]
        trial = await self._started(snapshot, route, choice.plugin) if choice.plugin else None
        step = trial or next((s for s in route.reranking.serving if KNOB in s.info.tunables), None)
        knob = next((name for name in _KNOBS if step and name in step.info.tunables), None)
        moved = step and knob and choice.value is not None and {step.name: {knob: choice.value}}
        with TRACER.start_as_current_span("explorer", kind=trace.SpanKind.SERVER) as span:
            decision = await self._pipeline.arecommend(
                record=False,
                trial=trial,
                pipeline=name,
                user_id=choice.user_id,
                k=choice.k,
                params=moved or None,
                seed=crc32((choice.user_id or "").encode()),  # so that only the slider moves things
                explain=True,
            )
            traced = span.is_recording()
        return _shown(decision) | {
            "slider": step and knob and {"step": step.name, "knob": knob, "at": _set(step, knob)},
            "trace": f"{self._jaeger}/trace/{decision.trace_id}" if traced else None,
        }

    async def _started(self, snapshot: Snapshot, route: Route, plugin: str) -> Step:
        if plugin not in self._plugins:
            raise RequestError(f"plugin: {unknown('built-in plugin', plugin, self._plugins)}")
        settings = settings_for(route, plugin)
        params = settings.params or _UNLESS_CONFIGURED.get(plugin, {})
        update = {"isolation": "inline", "fallback": None, "params": params}
        settings, base = settings.model_copy(update=update), snapshot.settings.base
        key = f"{base} {settings!r}"
        try:
            async with self._starting:
                if key not in self._steps:  # off the loop, since it may have to compile
                    step = await asyncio.to_thread(Step, settings, base, plugin, ExitStack())
                    self._steps[key] = step
            snapshot.features.check(self._steps[key].info.needs, plugin)
        except ConfigError as error:
            raise RequestError(f"{error}. Add the plugin to the pipeline to set it up.") from None
        return self._steps[key]


def _set(step: Step, knob: str) -> float | None:
    """The knob's value in the config, or else the default of a built-in plugin."""
    settings = step.settings
    if knob in settings.params:
        return float(settings.params[knob])
    if settings.max_relevance_loss is not None:
        return 1.0
    if not (entry := registry.find("reranker", settings.plugin)).built_in:
        return None  # an isolated plugin is never imported here
    return float(entry.load().Config.model_fields[knob].default)


def _shown(decision: Decision) -> dict[str, Any]:
    candidates, context = decision.candidates, decision.context
    top = candidates.take(Draft(candidates, context).ranked[: context.k])
    slate = _column(decision.slate, top, context.history)
    for item, served in zip(slate["items"], decision.items, strict=True):
        item |= served.to_dict()
    return {
        "top": _column(top, top, context.history),
        "slate": slate,
        "steps": [step.to_dict() for step in decision.steps],
        "elapsed_ms": decision.elapsed_ms,
        "relaxed": decision.relaxed,
        "candidates": len(candidates),
        "personal": context.vector is not None,
    }


def _column(items: Candidates, top: Candidates, history: Candidates) -> dict[str, Any]:
    categories = items.labels(_CATEGORY)
    known = history.labels(_CATEGORY)
    return {
        "items": [
            {"id": id_, "title": " ".join(title) or id_, "categories": held, "score": score}
            for id_, title, held, score in zip(
                items.ids, items.labels(TITLE), categories, items.scores.tolist(), strict=True
            )
        ],
        "metrics": {
            "relevance_kept": 1 - metrics.relevance_loss(items.scores, top.scores),
            "intra_list_diversity": metrics.intra_list_diversity(items.vectors),
            "category_entropy": metrics.category_entropy(categories),
            "new_category_share": (
                metrics.new_category_share(categories, known) if len(history) else np.nan
            ),
        },
    }
