"""Greedy MAP inference for a determinantal point process (Chen, Zhang and Zhou 2018).

With L = diag(q)·S·diag(q), q = exp(α·score), α = θ / (2(1 − θ)) and θ = 1 − diversity, each pick
adds the most to log det L. Multiplied by 1 − θ, which keeps both ends of the knob finite, that is

    gain(i) = (1 − diversity)·score(i) + diversity·log r²(i)

where r² = det S[Y + i] / det S[Y] over the earlier items Y. Once the rank runs out, the rest is
filled by score. At most O(n·k·d) time, times the window once it slides; no n × n matrix.
"""

import slatewise
from slatewise_plugins._selector import Diversity, Selector
from slatewise_plugins._volume import Volume, select_by_volume


class Dpp(Selector):
    """Pick the items whose score-weighted vectors span the most volume."""

    class Config(Volume):
        diversity: Diversity = 0.15
        """From 0, which is score order, to 1."""

    config: Config

    def rerank(
        self, candidates: slatewise.Candidates, context: slatewise.Context
    ) -> slatewise.Slate:
        return select_by_volume(candidates, context, self.config, dpp=True)
