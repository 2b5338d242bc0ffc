"""Sliding spectrum decomposition, in its stabilised form (Huang et al. 2021).

    gain(i) = (1 − diversity)·score(i) + diversity·r(i)

where r is the length of the item's unit vector once the Gram–Schmidt directions of the latest
`window` items are taken out. The paper's γ is diversity / (1 − diversity), and the 1 that it
appends to each vector is `similarity="shifted"`. At most O(n·k·d) time, times the window once it
slides.
"""

import slatewise
from slatewise_plugins._selector import Diversity, Selector, Window
from slatewise_plugins._volume import Volume, select_by_volume


class Ssd(Selector):
    """Keep every stretch of a long feed varied."""

    class Config(Volume):
        diversity: Diversity = 0.5
        """From 0, which is score order, to 1."""
        window: Window = 10
        """Compare each pick with only this many of the latest items."""

    config: Config

    def rerank(
        self, candidates: slatewise.Candidates, context: slatewise.Context
    ) -> slatewise.Slate:
        return select_by_volume(candidates, context, self.config, dpp=False)
