"""Another plugin in the place of one of a pipeline's steps, for tuning and the explorer."""

from copy import copy

from slatewise.contract.settings.pipeline import StepSettings
from slatewise.pipeline.snapshot import Route
from slatewise.reranking.ceiling import KNOB
from slatewise.reranking.step import Step


def settings_for(route: Route, plugin: str) -> StepSettings:
    """A step of `plugin`: as the route has it, if it does, but ruled by its parameters alone."""
    for step in route.reranking.serving:
        if step.settings.plugin == plugin:
            return step.settings.model_copy(update={"max_relevance_loss": None})
    return StepSettings(plugin=plugin)


def steps_with(route: Route, trial: Step) -> list[Step]:
    """The serving steps, with `trial` in place of the same plugin or of one with the same job."""
    steps = list(route.reranking.serving)
    alike = [step for step in steps if step.settings.plugin == trial.settings.plugin]
    if alike := alike or [step for step in steps if _job(step) == _job(trial)]:
        steps[steps.index(alike[0])] = trial
    elif _job(trial) == "select":
        # After the steps that give new scores, and before those that build on an order.
        later = [at for at, step in enumerate(steps) if _job(step) != "rescore"]
        steps.insert(min(later, default=len(steps)), trial)
    else:
        steps.append(trial)
    return steps


def rerouted(route: Route, steps: list[Step]) -> Route:
    """The same candidates and rules under other steps. Nothing is started or closed."""
    other = copy(route)
    other.reranking = copy(route.reranking)
    other.reranking.steps = other.reranking.serving = steps
    other.explores = any(step.info.role == "explore" for step in steps)
    return other


def _job(step: Step) -> str:
    return "select" if KNOB in step.info.tunables else step.info.role
