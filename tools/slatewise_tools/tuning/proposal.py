"""The config of an experiment that sets the knee against the current setting."""

import json
import os
from pathlib import Path

import yaml

from slatewise.contract.settings import Settings
from slatewise.pipeline.snapshot import Route
from slatewise.reranking.ceiling import KNOB
from slatewise_tools.tuning.sweep import Setting

_HEADER = """\
# Written by `slatewise tune`: half of the users get the pipeline as it is, and half the knee.
# Served as it stands, this file has a state folder of its own. To publish it to the service that
# was tuned, share that service's state folder:
# state: {state}
"""


def proposal(settings: Settings, route: Route, knee: Setting, folder: Path) -> str:
    """The user's config with one more pipeline and a new experiment, for a file in `folder`."""
    assert knee.trial is not None
    steps = [step.settings.model_dump(exclude_unset=True) for step in knee.steps]
    tuned = steps[knee.steps.index(knee.trial)]
    tuned["params"] = knee.trial.settings.params | {KNOB: knee.diversity}
    tuned.pop("max_relevance_loss", None)
    current = route.settings.model_dump(exclude_unset=True)
    pipeline = current | {"rerank": steps}
    budgets_ms = sum(each.budget_ms for step in knee.steps for each in step.with_fallback())
    if (lacking_ms := budgets_ms - route.reranking_ms - route.slack_ms) > 0:
        pipeline["deadline_ms"] = route.settings.deadline_ms + lacking_ms

    arm = "knee"
    while arm in settings.pipelines:
        arm += "2"
    keys = settings.model_dump(exclude_unset=True, exclude={"state"})
    keys["base"] = settings.base
    keys["pipelines"] = keys.get("pipelines", {route.name: current}) | {arm: pipeline}
    keys["experiment"] = {
        "name": f"{arm}-{knee.trial.settings.plugin}-{knee.diversity:g}",
        "arms": {route.name: 1, arm: 1},
    }

    def as_json(value: object) -> str:
        return json.dumps(value, default=lambda path: os.path.relpath(path, folder))

    body = yaml.safe_dump(json.loads(as_json(keys)), sort_keys=False, default_flow_style=None)
    return _HEADER.format(state=as_json(settings.state)) + body
