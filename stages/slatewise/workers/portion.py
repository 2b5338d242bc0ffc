"""The part of a request that a plugin is given: the same inline as in a worker."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slatewise.contract.candidates import NO_ITEMS, Candidates
from slatewise.contract.columns import COUNTS, EXPLORE_ONLY, ID, TITLE, VECTOR, Column, Labels
from slatewise.contract.context import Context
from slatewise.contract.plugin import Needs
from slatewise.contract.rules import Pin
from slatewise.contract.texts import Texts

_ON_REQUEST = frozenset({TITLE, *COUNTS})
_FEW_VALUES = 256

Portion = tuple[Candidates, dict[str, Column]]
"""A list of items, and the columns of it that the plugin may see."""


def portions(needs: Needs, candidates: Candidates, context: Context) -> list[Portion]:
    """The candidates, the shown items and the history, each with the columns to pass on."""
    # A plugin that keeps the rules must be able to read what they are about.
    named = {rule.attribute for rule in context.rules if not isinstance(rule, Pin)}
    named.update((ID, EXPLORE_ONLY), needs.columns or ())
    if needs.vectors:
        named.add(VECTOR)
    lists = (candidates, context.shown, context.history if needs.history else NO_ITEMS)
    return [(items, _columns(items, named, needs.columns is None)) for items in lists]


def narrowed(needs: Needs, candidates: Candidates, context: Context) -> tuple[Candidates, Context]:
    """The arguments of an inline call, holding only what a worker would have been sent."""
    candidates, shown, history = (
        Candidates(items.scores, (), columns)
        for items, columns in portions(needs, candidates, context)
    )
    return candidates, replace(context, shown=shown, history=history)


def _columns(items: Candidates, named: set[str], ordinary: bool) -> dict[str, Column]:
    if items is NO_ITEMS:
        return {}
    names = [n for n in items.names if n in named or (ordinary and n not in _ON_REQUEST)]
    names += [name for name in (ID, VECTOR) if name in named and name in items]
    return {name: _compact(items[name]) for name in names}


def _compact(column: Column) -> Column:
    """Drop the values that no item holds, if there are many: a catalogue may have millions."""
    if not isinstance(column, Labels) or len(column.values) <= max(_FEW_VALUES, column.codes.size):
        return column
    used, codes = np.unique(column.codes, return_inverse=True)
    if len(used) and used[0] < 0:  # the padding
        used, codes = used[1:], codes - 1
    values = column.values
    kept = values.take(used) if isinstance(values, Texts) else [values[at] for at in used.tolist()]
    return Labels(codes.astype(np.int32).reshape(column.codes.shape), kept)
