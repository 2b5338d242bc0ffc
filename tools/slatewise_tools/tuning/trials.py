"""Which plugins a sweep tries."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import yaml
from pydantic import ValidationError

from slatewise.contract.errors import InputError, describe
from slatewise.contract.settings.pipeline import StepSettings
from slatewise.pipeline import Snapshot
from slatewise.pipeline.snapshot import Route
from slatewise.pipeline.trial import settings_for
from slatewise.reranking.ceiling import KNOB
from slatewise.reranking.step import Step
from slatewise_tools.progress import Track


def started(
    snapshot: Snapshot,
    route: Route,
    asked: Sequence[str],
    category: str | None,
    cleanup: ExitStack,
    track: Track,
) -> dict[str, Step]:
    """Warm steps by name: those `asked` for, or else the route's own and the built-in ones."""
    wanted = [_parsed(route, text) for text in asked] or _usual(route, category)
    trials = {}
    for settings in track(wanted, "Starting plugins"):
        if (name := name_of(settings)) not in trials:
            trials[name] = step = Step(settings, snapshot.settings.base, name, cleanup)
            snapshot.features.check(step.info.needs, name)
            if KNOB not in step.info.tunables:
                raise InputError(f"{name}: the plugin has no tunable `{KNOB}` to sweep")
    return trials


def fixed_params(settings: StepSettings) -> dict[str, Any]:
    """The parameters that the sweep leaves alone."""
    return {key: value for key, value in settings.params.items() if key != KNOB}


def name_of(settings: StepSettings) -> str:
    """Such as `mmr (penalty sum)`."""
    params = ", ".join(
        f"{key} {' '.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in fixed_params(settings).items()
    )
    return f"{settings.plugin} ({params})" if params else settings.plugin


def _usual(route: Route, category: str | None) -> list[StepSettings]:
    own = [step.settings.plugin for step in route.reranking.serving if KNOB in step.info.tunables]
    usual = [settings_for(route, name) for name in (*own, "dpp", "ssd", "dpp_sample")]
    usual += [StepSettings(plugin="mmr", params=params) for params in ({}, {"penalty": "sum"})]
    if category:
        named = {} if category == "category" else {"attribute": category}
        usual.append(StepSettings(plugin="calibrated", params=named))
        topics = {"utility": "topics"} | ({"compare": [category]} if named else {})
        usual.append(StepSettings(plugin="coverage", params=topics))
    return usual


def _parsed(route: Route, text: str) -> StepSettings:
    try:
        given = yaml.safe_load(text)
        if isinstance(given, str):
            return settings_for(route, given)
        settings = StepSettings.model_validate(given)
    except yaml.YAMLError as error:
        raise InputError(f"--plugin: {error}") from None
    except ValidationError as error:
        raise InputError(describe(error, "--plugin")) from None
    if settings.max_relevance_loss is not None or settings.shadow:
        raise InputError("--plugin: a swept step takes neither max_relevance_loss nor shadow")
    return settings
