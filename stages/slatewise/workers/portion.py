"""The part of a request that a plugin is given: the same inline as in a worker."""

from dataclasses import replace

import numpy as np

from slatewise.contract.candidates import NO_ITEMS, Candidates
from slatewise.contract.columns import COUNTS, EXPLORE_ONLY, ID, TITLE, VECTOR, Column, Labels
from slatewise.contract.context import Context
from slatewise.contract.plugin import Needs
from slatewise.contract.rules import Pin
from slatewise.contract.texts import Texts

_ON_REQUEST = frozenset({TITLE, VECTOR, *COUNTS})
_FEW_VALUES = 256

Portion = tuple[Candidates, dict[str, Column]]
"""A list of items, and the columns of it that the plugin may see."""
_NOTHING: Portion = (NO_ITEMS, {})


def portions(needs: Needs, candidates: Candidates, context: Context) -> list[Portion]:
    """The candidates, the shown items and the history, each with the columns to pass on."""
    named = {ID, EXPLORE_ONLY, *(needs.columns or ())}
    if context.rules:  # a plugin that keeps the rules must be able to read what they are about
        named.update(rule.attribute for rule in context.rules if not isinstance(rule, Pin))
    if needs.vectors:
        named.add(VECTOR)
    unwanted = None if needs.columns is not None else _ON_REQUEST - named
    return [
        _NOTHING if items is NO_ITEMS else _portion(items, named, unwanted)
        for items in (candidates, context.shown, context.history if needs.history else NO_ITEMS)
    ]


def narrowed(needs: Needs, candidates: Candidates, context: Context) -> tuple[Candidates, Context]:
    """The arguments of an inline call, holding only what a worker would have been sent."""
    candidates, shown, history = (
        Candidates(items.scores, (), columns)
        for items, columns in portions(needs, candidates, context)
    )
    return candidates, replace(context, shown=shown, history=history)


def _portion(items: Candidates, named: set[str], unwanted: frozenset[str] | None) -> Portion:
    columns = {}
    for name in items.held() & named if unwanted is None else items.held() - unwanted:
        column = items[name]
        columns[name] = _compact(column) if type(column) is Labels else column
    return items, columns


def _compact(column: Labels) -> Labels:
    """Drop the values that no item holds, if there are many: a catalogue may have millions."""
    if len(column.values) <= max(_FEW_VALUES, column.codes.size):
        return column
    used, codes = np.unique(column.codes, return_inverse=True)
    if len(used) and used[0] < 0:  # the padding
        used, codes = used[1:], codes - 1
    values = column.values
    kept = values.take(used) if isinstance(values, Texts) else [values[at] for at in used.tolist()]
    return Labels(codes.astype(np.int32).reshape(column.codes.shape), kept)
