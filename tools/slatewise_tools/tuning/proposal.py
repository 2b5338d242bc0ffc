"""The config of an experiment that sets the knee against the current setting."""

import json
import os
from pathlib import Path

import yaml

from slatewise.contract.settings import Settings
from slatewise.pipeline.snapshot import Route
from slatewise.reranking.ceiling import KNOB
from slatewise_tools.tuning.results import Results
from slatewise_tools.tuning.sweep import Setting

_HEADER = """\
# Written by `slatewise tune`: half of the users get the pipeline as it is, and half `{arm}`.
# Served as it stands, this file has a state folder of its own. To publish it to the service that
# was tuned, share that service's state folder:
# state: {state}
"""


def proposal(
    settings: Settings, route: Route, other: Setting, results: Results, folder: Path
) -> str:
    """The user's config with one more pipeline and a new experiment, for a file in `folder`."""
    assert other.trial is not None
    steps = [step.settings.model_dump(exclude_unset=True) for step in other.steps]
    tuned = steps[other.steps.index(other.trial)]
    tuned["params"] = other.trial.settings.params | {KNOB: other.diversity}
    tuned.pop("max_relevance_loss", None)
    current = route.settings.model_dump(exclude_unset=True)
    pipeline = current | {"rerank": steps}
    budgets_ms = sum(each.budget_ms for step in other.steps for each in step.with_fallback())
    if (lacking_ms := budgets_ms - route.reranking_ms - route.slack_ms) > 0:
        pipeline["deadline_ms"] = route.settings.deadline_ms + lacking_ms

    arm = "knee" if results.challenger == results.knee else "challenger"
    while arm in settings.pipelines:
        arm += "2"
    keys = settings.model_dump(exclude_unset=True, exclude={"state"})
    keys["base"] = settings.base
    keys["pipelines"] = keys.get("pipelines", {route.name: current}) | {arm: pipeline}
    keys["experiment"] = {
        "name": f"{arm}-{other.trial.settings.plugin}-{other.diversity:g}",
        "arms": {route.name: 1, arm: 1},
    }

    def as_json(value: object) -> str:
        return json.dumps(value, default=lambda path: os.path.relpath(path, folder))

    body = yaml.safe_dump(json.loads(as_json(keys)), sort_keys=False, default_flow_style=None)
    return _HEADER.format(arm=arm, state=as_json(settings.state)) + body
