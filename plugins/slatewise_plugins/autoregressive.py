"""A learnt model of the next item, given those before it. `slatewise train` fits it.

    gain(i) = Σ over the signals of curve(signal(i | the items picked or shown))

The gain is the log-odds of a click on i if it came next, less a term for the position that is the
same for every item. Each curve is piecewise linear, so the trade between score and variety is read
from the log rather than set by a knob. O(n·k·d) time, and O(n) memory.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

import numpy as np
import orjson
from pydantic import Field, ValidationError

import slatewise
from slatewise.kernels import (
    Selection,
    Space,
    along,
    drive,
    embed,
    expired,
    forget_columns,
    inner,
    jit,
    packed,
    row_width,
    scale,
    select,
    space_of,
)
from slatewise_plugins._selector import Floats, Selector, Vectors, weigh

FORMAT = 1
SEGMENTS = 8
Signal = Literal["score", "nearest", "previous", "crowd", "kin"]
SIGNALS: tuple[Signal, ...] = get_args(Signal)
_SCORE, _NEAREST, _PREVIOUS, _CROWD, _KIN = 0, 1, 2, 3, 4
_MEMORY = 0.8
"""How much of an item's part in `crowd` and `kin` outlasts each later item."""
_MOST_SHOWN = 20
_CLOCK_EVERY = 64

Curve = Annotated[tuple[float, ...], Field(min_length=SEGMENTS + 1, max_length=SEGMENTS + 1)]


class Model(slatewise.Config):
    """The content of a model's file."""

    format: int = FORMAT
    attributes: tuple[str, ...] = ()
    """The attributes whose shared values make two items kin."""
    curves: dict[Signal, Curve] = Field(min_length=len(SIGNALS))
    """For each signal, its log-odds at evenly spaced values from 0 to 1."""
    notes: tuple[str, ...] = ()
    """How the model was made."""

    @classmethod
    def load(cls, path: Path) -> Model:
        """Read a model's file. Raises `ConfigError`."""
        try:
            keys = orjson.loads(path.read_bytes())
            if isinstance(keys, dict) and keys.get("format") != FORMAT:
                raise slatewise.ConfigError(
                    f"{path} has format {keys.get('format')}; this release reads format {FORMAT}"
                )
            return cls.model_validate(keys)
        except OSError as error:
            raise slatewise.ConfigError(f"cannot read {path}: {error.strerror}") from None
        except orjson.JSONDecodeError, ValidationError:
            raise slatewise.ConfigError(f"{path} is not a model from `slatewise train`") from None


class Autoregressive(Selector):
    """Pick the item likeliest to be clicked after those before it, by a learned model."""

    class Config(slatewise.Config):
        model: slatewise.File
        """The file that `slatewise train` wrote."""

    config: Config

    def setup(self) -> None:
        model = Model.load(self.config.model)
        self._attributes = model.attributes
        self._curves = packed(np.array([model.curves[name] for name in SIGNALS]), np.float64)
        super().setup()

    def needs(self) -> slatewise.Needs:
        return slatewise.Needs(columns=self._attributes or None, history=False)

    def rerank(
        self, candidates: slatewise.Candidates, context: slatewise.Context
    ) -> slatewise.Slate:
        spaces = _spaces(candidates, context.shown, self._attributes)
        return select(_decode, candidates, context, *spaces, self._curves)


def signals_of(
    slate: slatewise.Candidates, shown: slatewise.Candidates, attributes: Sequence[str]
) -> Floats:
    """The signals that each item of a slate had in its turn. Its scores are scaled already."""
    return _trace(*_spaces(slate, shown, attributes), packed(slate.scores, np.float64))


def _spaces(
    candidates: slatewise.Candidates, shown: slatewise.Candidates, attributes: Sequence[str]
) -> tuple[Space, Space]:
    """Where items are alike, and where they are kin; with no attributes, the two are the same."""
    if len(shown) > _MOST_SHOWN:
        shown = shown.take(np.arange(len(shown) - _MOST_SHOWN, len(shown)))
    return space_of(candidates, shown), space_of(candidates, shown, attributes)


class _Reader(NamedTuple):
    """What each candidate has in common with the items read so far."""

    looks: Space
    labels: Space
    rows: Vectors
    """The latest item, in each of the two spaces."""
    sums: Floats
    """By candidate and signal; `crowd` and `kin` are not yet squeezed to below 1."""
    deadline_ns: int


class _State(NamedTuple):
    reader: _Reader
    curves: Floats
    bounds: Floats


@inner
def _cosine(space: Space, item: int, row: Vectors) -> float:
    return min(max(along(space, item, scale(space, item), row), 0.0), 1.0)


@inner
def _read(reader: _Reader, latest: int) -> None:
    sums, look, label = reader.sums, reader.rows[0], reader.rows[1]
    forget_columns(reader.looks)
    forget_columns(reader.labels)
    embed(reader.looks, latest, look)
    embed(reader.labels, latest, label)
    for item in range(len(sums)):
        if item % _CLOCK_EVERY == 0 and expired(reader.deadline_ns):
            return
        cosine = _cosine(reader.looks, item, look)
        sums[item, _NEAREST] = max(sums[item, _NEAREST], cosine)
        sums[item, _PREVIOUS] = cosine
        sums[item, _CROWD] = _MEMORY * sums[item, _CROWD] + cosine * cosine
        sums[item, _KIN] = _MEMORY * sums[item, _KIN] + _cosine(reader.labels, item, label)


@inner
def _signal(sums: Floats, item: int, signal: int) -> float:
    value = float(sums[item, signal])
    return value / (1 + value) if signal >= _CROWD else value


@jit
def _begin(looks: Space, labels: Space, scores: Floats, deadline_ns: int) -> _Reader:
    n, width = len(scores), max(row_width(looks, 1), row_width(labels, 1))
    sums = np.zeros((n, _KIN + 1))
    for item in range(n):
        sums[item, _SCORE] = scores[item]
    reader = _Reader(looks, labels, np.empty((2, width), np.float32), sums, deadline_ns)
    for shown in range(n, len(looks.scales)):
        _read(reader, shown)
    return reader


@jit
def _trace(looks: Space, labels: Space, scores: Floats) -> Floats:
    reader = _begin(looks, labels, scores, np.iinfo(np.int64).max)
    signals = np.empty(reader.sums.shape)
    for item in range(len(scores)):
        for signal in range(_KIN + 1):
            signals[item, signal] = _signal(reader.sums, item, signal)
        _read(reader, item)
    return signals


@inner
def _predict(state: _State) -> None:
    sums, curves, bounds = state.reader.sums, state.curves, state.bounds
    for item in range(len(bounds)):
        total = 0.0
        for signal in range(_KIN + 1):
            place = _signal(sums, item, signal) * SEGMENTS
            knot = min(int(place), SEGMENTS - 1)
            low = curves[signal, knot]
            total += low + (place - knot) * (curves[signal, knot + 1] - low)
        bounds[item] = total


@inner
def _gain(state: _State, item: int) -> tuple[float, bool]:
    return state.bounds[item], True


@inner
def _picked(state: _State, item: int) -> bool:
    _read(state.reader, item)
    _predict(state)
    return True


@jit
def _decode(selection: Selection, looks: Space, labels: Space, curves: Floats) -> bool:
    scaled = np.empty(len(selection.scores))
    weigh(selection.scores, True, 1.0, scaled)
    state = _State(_begin(looks, labels, scaled, selection.deadline_ns), curves, selection.bounds)
    _predict(state)
    return drive(selection, _gain, _picked, state)
