"""Finds what is legal in a config but unlikely to be meant."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from slatewise.pipeline.snapshot import Route
from slatewise.reranking.step import Step


def warnings(route: Route) -> Iterator[str]:
    """Steps whose work would be discarded, and why propensities would be null."""
    steps = route.reranking.serving
    yield from _discarded(steps)
    yield from _null_propensities(steps, has_rules=bool(route.reranking.rules))


def _discarded(steps: Sequence[Step]) -> Iterator[str]:
    for place, step in enumerate(steps):
        earlier, later = steps[:place], steps[place + 1 :]
        if step.info.role != "rescore":
            for other in later:
                if other.info.role == "select" and other.settings.pool is None:
                    yield (
                        f"{step.path}: the order that {step.name!r} makes is discarded, because"
                        f" {other.name!r} picks afresh by score; give {other.name!r} a `pool`,"
                        " or put it first"
                    )
                    break
        elif any(map(_orders, earlier)) and not any(map(_orders, later)):
            yield (
                f"{step.path}: the scores that {step.name!r} gives are discarded, because the slate"
                " is already made; move it before the steps that order"
            )


def _null_propensities(steps: Sequence[Step], *, has_rules: bool) -> Iterator[str]:
    for step, later in combinations(steps, 2):
        if step.info.random and _orders(later):
            yield (
                f"{step.path}: propensities will be null, because {later.name!r} may change the"
                f" random slate of {step.name!r}; keep one random step, and put it last"
            )
    for step in steps:
        if step.info.random and has_rules and not step.info.keeps_rules:
            yield (
                f"{step.path}: propensities will be null, because {step.name!r} is random and does"
                " not declare `keeps_rules`, so its slates may be repaired"
            )


def _orders(step: Step) -> bool:
    return step.info.role != "rescore"
