"""The values of a text column that has too many to hold as Python strings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slatewise.contract.columns import Rows


class Texts(Sequence[str]):
    """Strings that stay in shared memory, as UTF-8, until one is read."""

    def __init__(self, data: NDArray[np.uint8], offsets: Rows) -> None:
        self.data, self.offsets = data, offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, position: Any) -> Any:
        at = range(len(self))[position]
        if isinstance(at, range):
            return [self[each] for each in at]
        return self.data[self.offsets[at] : self.offsets[at + 1]].tobytes().decode()

    def take(self, positions: Rows) -> Texts:
        """A copy of the strings at `positions`, still undecoded."""
        starts = self.offsets.take(positions)
        lengths = self.offsets.take(positions + 1) - starts
        offsets = np.zeros(len(positions) + 1, np.int64)
        lengths.cumsum(out=offsets[1:])
        sources = (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
        return Texts(self.data.take(sources), offsets)
