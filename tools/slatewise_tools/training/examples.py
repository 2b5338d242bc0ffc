"""Logged impressions, as the model would have seen them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np

from slatewise.contract.columns import EXPLORE_ONLY, Floats, Labels, Mask
from slatewise.contract.errors import InputError, unknown
from slatewise_plugins.autoregressive import signals_of
from slatewise_tools.estimates.policy import positions_of
from slatewise_tools.log import Sample, connect, samples

MOST_WEIGHT = 10.0
"""A larger weight would trade a little bias for much more noise."""
_ONE_USER_IN = 5


class Examples(NamedTuple):
    """One entry for each impression."""

    signals: Floats
    positions: Floats
    """On the page, from 1."""
    later_page: Mask
    clicked: Mask
    propensities: Floats
    """NaN where the log has none."""
    held_out: Mask
    """Chosen by user."""

    @property
    def weights(self) -> Floats:
        """One over the propensity, so that what the log seldom showed is not drowned out."""
        return np.minimum(np.nan_to_num(1 / self.propensities, nan=1.0), MOST_WEIGHT)

    def take(self, which: Mask) -> Examples:
        """Some of the impressions."""
        return Examples._make(column[which] for column in self)


def gather(
    state: Path, attributes: Sequence[str] | None, newest: int
) -> tuple[Examples, tuple[str, ...]]:
    """Examples from the `newest` samples, and the attributes: by default `category`, if logged."""
    with connect(state) as db:
        clicks = set(
            db.sql("SELECT slate_id, item_id FROM impressions WHERE sampled AND clicked").fetchall()
        )
    slates: list[Examples] = []
    for sample in samples(state, newest=newest):
        if sample.items and not (sample.decision["set_seed"] or sample.decision["set_params"]):
            if not slates:
                attributes = _attributes(sample, attributes)
            slates.append(_examples(sample, attributes or (), clicks))
    if not slates:
        raise InputError("the log holds no slate with its candidates; raise `log.sample`")
    return Examples._make(map(np.concatenate, zip(*slates, strict=True))), tuple(attributes or ())


def _attributes(sample: Sample, named: Sequence[str] | None) -> Sequence[str]:
    candidates = sample.candidates
    if named is None:
        found = "category" in candidates and isinstance(candidates["category"], Labels)
        return ["category"] * found
    for name in named:
        if name not in candidates:
            raise InputError(f"attribute: {unknown('attribute', name, candidates.names)}")
    return named


def _examples(sample: Sample, attributes: Sequence[str], clicks: set[tuple[str, str]]) -> Examples:
    candidates, items, shown = sample.candidates, sample.items, sample.context.shown
    slate = candidates.take(positions_of(sample))
    offered = candidates.scores[candidates.numbers(EXPLORE_ONLY) != 1]
    spread = np.ptp(offered)
    scaled = (slate.scores - offered.min()) / spread if spread else np.ones(len(slate))
    drawn = sample.decision["mixture_propensity"] or 1.0
    user = sample.user_id or sample.slate_id
    examples = Examples(
        signals_of(slate.with_scores(scaled), shown, attributes),
        np.arange(1.0, len(items) + 1),
        np.full(len(items), len(shown) > 0),
        np.array([(sample.slate_id, item.id) in clicks for item in items]),
        drawn * np.array([item.propensity for item in items], np.float64),
        np.full(len(items), crc32(user.encode()) % _ONE_USER_IN == 0),
    )
    # What only exploration may show is context for later items, but never a choice of the model's.
    return examples.take(slate.numbers(EXPLORE_ONLY) != 1)
