"""`slatewise.rerank`: one plugin on the caller's arrays, with no service and no budget."""

import atexit
import copy
import secrets
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from slatewise.contract.answers import Scores, Slate, checked
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import EXPLORE_ONLY, Floats, Rows
from slatewise.contract.context import NO_DEADLINE, Context
from slatewise.contract.errors import InputError, describe, unknown
from slatewise.contract.plugin import Reranker
from slatewise.contract.rules import AnyRule, Boost, Filter, Rule, boosted, passing
from slatewise.reranking.arguments import Items, candidates_of, items_of, rules_of
from slatewise.reranking.ceiling import KNOB, Search
from slatewise.reranking.draft import Draft
from slatewise.reranking.orders import settled
from slatewise.workers import registry

_set_up: dict[tuple[str, str], Reranker] = {}


def rerank(
    scores: ArrayLike,
    vectors: ArrayLike | None = None,
    k: int = 10,
    plugin: str = "mmr",
    *,
    ids: Iterable[str | int] | None = None,
    attributes: Mapping[str, Any] | None = None,
    rules: Iterable[AnyRule | Mapping[str, Any]] = (),
    shown: Items | None = None,
    history: Items | None = None,
    seed: int | None = None,
    max_relevance_loss: float | None = None,
    **params: Any,
) -> Slate:
    """Choose and order k of the scored items. `indices` of the result are positions in the input.

    Args:
        scores: One finite number an item, in any order.
        vectors: One row an item. A row of zeros, or None, is a missing vector.
        k: How many items to return.
        plugin: The name of any installed re-ranker. `params` are its parameters.
        ids: What pins, `shown` and `history` call the items; their positions if not given.
        attributes: For each name, one value, list of values or None an item.
        rules: Filters, boosts and rules on the slate, as a config states them.
        shown: The items of earlier pages, in order: ids, an array of vectors, or `Candidates`.
        history: The user's past items, oldest first, in the same forms.
        seed: Makes a random plugin repeatable.
        max_relevance_loss: Search `diversity` for the most diverse slate within this loss.

    Raises:
        ValueError: An argument is malformed, or holds NaN or infinity. The message names it.
    """
    reranker = _plugin(plugin, params)
    candidates = candidates_of(scores, vectors, ids, attributes)
    for name in params.get("compare", ()):
        _require(name, candidates, "compare")
    if seed is None:
        seed = secrets.randbits(63) if reranker.random else 0
    context = Context(_whole("k", k), NO_DEADLINE, _whole("seed", seed))
    if history is not None:
        context.history, _ = items_of(history, candidates, "history")
    eligible = None
    if rules or shown is not None:
        candidates, eligible = _narrowed(
            candidates, context, rules_of(rules), shown, ids is not None
        )
    if max_relevance_loss is None:
        slate = _run(reranker, candidates, context)
    else:
        slate = _search(plugin, params, candidates, context, max_relevance_loss)
    if eligible is not None:
        slate.indices = eligible.take(slate.indices)
    return slate


def _whole(name: str, value: Any) -> int:
    if not (type(value) is int or isinstance(value, np.integer)) or not 0 <= value < 2**63:
        raise InputError(f"{name} must be a whole number from 0 to 2**63 - 1, not {value!r}")
    return int(value)


def _require(attribute: str, candidates: Candidates, where: str) -> None:
    if attribute not in candidates:
        raise InputError(f"{where}: {unknown('attribute', attribute, candidates.names)}")


def _plugin(name: str, params: dict[str, Any]) -> Reranker:
    try:
        hash(tuple(params.values()))
    except TypeError:
        return _configured.__wrapped__(name, **params)
    return _configured(name, **params)


@lru_cache(maxsize=1024, typed=True)
def _configured(name: str, /, **params: Any) -> Reranker:
    """The plugin under these parameters. As in the service, tunable ones need no new set-up."""
    kind = cast("type[Reranker]", registry.load("reranker", name))
    try:
        config = kind.Config.model_validate(params)
    except ValidationError as error:
        raise InputError(describe(error, name)) from None
    key = name, repr(config.model_dump(exclude=set(config.tunables())))
    if key not in _set_up:
        first = kind(config)
        first.setup()
        atexit.register(first.close)
        _set_up[key] = first
    plugin = copy.copy(_set_up[key])
    plugin.config = config
    return plugin


def _narrowed(
    candidates: Candidates,
    context: Context,
    rules: tuple[AnyRule, ...],
    shown: Items | None,
    has_ids: bool,
) -> tuple[Candidates, Rows | None]:
    """Boost, and drop what is filtered out or shown. Also gives the positions kept, if not all."""
    for place, rule in enumerate(rules):
        if name := getattr(rule, "attribute", None):
            _require(name, candidates, f"rules[{place}]")
    context.rules = tuple(rule for rule in rules if isinstance(rule, Rule))
    kept = passing([rule for rule in rules if isinstance(rule, Filter)], candidates)
    if shown is not None:
        context.shown, named = items_of(shown, candidates, "shown")
        kept[named] = False
        if has_ids and isinstance(shown, Candidates):
            kept &= ~np.isin(candidates.keys, shown.keys)
    if boosts := [rule for rule in rules if isinstance(rule, Boost)]:
        candidates = candidates.with_scores(boosted(boosts, candidates))
    if kept.all():
        return candidates, None
    return candidates.take(eligible := np.flatnonzero(kept)), eligible


def _run(plugin: Reranker, candidates: Candidates, context: Context) -> Slate:
    """Call the plugin, and check, fill and repair its answer."""
    n = len(candidates.scores)
    if plugin.role == "select" and EXPLORE_ONLY not in candidates:
        # A selector ignores the incoming order, so nothing is sorted or copied for it.
        answer = checked(plugin.rerank(candidates, context), n, context.k)
        if type(answer) is Slate and not context.rules and len(answer.indices) == min(context.k, n):
            return answer
        draft = Draft(candidates, context)
        incoming, offered = draft.ranked, np.arange(n)
    else:
        draft = Draft(candidates, context)
        incoming = offered = draft.incoming(repaired=plugin.role != "select")
        if plugin.role == "explore":
            context.k = len(draft.valid_slate().indices)
            offered = np.concatenate((incoming, draft.reserve))
        answer = checked(plugin.rerank(candidates.take(offered), context), len(offered), context.k)

    if isinstance(answer, Scores):
        draft.rescore("", offered, cast("Floats", answer.values), random=False)
        return draft.valid_slate()
    answer.indices = offered.take(answer.indices)
    if context.rules and not plugin.keeps_rules:
        # Repair could turn another draw into this slate, even if it leaves this one alone.
        answer.propensities = answer.slate_propensity = None
    return settled(answer, candidates, incoming, context)


def _search(
    name: str, params: dict[str, Any], candidates: Candidates, context: Context, ceiling: float
) -> Slate:
    plugin = _plugin(name, params)
    if not (isinstance(ceiling, int | float | np.number) and ceiling >= 0):
        raise InputError(f"max_relevance_loss must be a number from 0, not {ceiling!r}")
    if plugin.random or KNOB not in plugin.config.tunables():
        raise InputError(
            f"max_relevance_loss needs a deterministic plugin with a tunable `{KNOB}`,"
            f" which {name!r} is not"
        )
    reference = Draft(candidates, context).valid_slate()
    top = getattr(plugin.config, KNOB) if KNOB in params else 1.0
    search = Search(candidates.scores, reference, ceiling, top, NO_DEADLINE)
    for diversity in search:
        search.offer(_run(_plugin(name, params | {KNOB: diversity}), candidates, context))
    search.best.note = f"{KNOB} {search.diversity:.3g}"
    return search.best
