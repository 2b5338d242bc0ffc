"""A trained model in the ONNX format."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

import slatewise
from slatewise import Candidates, Context, Needs, Scorer
from slatewise_plugins.scorers.inputs import Input, needs_of

_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
    "tensor(bool)": np.bool_,
    "tensor(string)": np.object_,
}
_SCORE_TYPES = ("tensor(float)", "tensor(double)")


class Onnx(Scorer):
    """Runs a model once for each request, with one row for each candidate."""

    budget_ms = 20.0
    isolation = "process"  # nothing stops a run at the deadline but ending its process

    class Config(slatewise.Config):
        model: slatewise.File
        inputs: tuple[str, ...] | dict[str, tuple[str, ...] | str] = Field(default_factory=dict)
        """The features that make the columns of the model's one input, or those of each input by
        its name. An input that is left out takes the feature of its own name."""
        output: str | None = None
        """The output that holds the scores, if more than one is of floats."""
        column: int | None = Field(None, ge=0)
        """The column of that output. Of two, the second is taken: the positive class."""

    config: Config

    def setup(self) -> None:
        self._session = _session(self.config.model)
        slots, given = self._session.get_inputs(), self.config.inputs
        names = [slot.name for slot in slots]
        if not isinstance(given, dict):
            if len(slots) > 1:
                raise ValueError(f"inputs: the model has several, so name each: {', '.join(names)}")
            given = {names[0]: given}
        if strays := given.keys() - names:
            raise ValueError(f"inputs: the model has no {min(strays)!r}, but {', '.join(names)}")
        self._feeds = {slot.name: _Feed.of(slot, given.get(slot.name, slot.name)) for slot in slots}
        self._output = self._choose_output()

    def needs(self) -> Needs:
        return needs_of([each for feed in self._feeds.values() for each in feed.inputs])

    def score(self, candidates: Candidates, context: Context) -> ArrayLike:
        if not len(candidates):
            return candidates.scores
        feeds = {name: feed.tensor(candidates, context) for name, feed in self._feeds.items()}
        [scores] = self._session.run([self._output], feeds)
        scores = scores.reshape(len(candidates), -1)
        return np.asarray(scores[:, self._column_among(scores.shape[1])])

    def _choose_output(self) -> str:
        floats = {o.name: o for o in self._session.get_outputs() if o.type in _SCORE_TYPES}
        if not floats:
            raise ValueError(
                "the model has no output that is a tensor of floats; "
                "export a scikit-learn classifier with the option zipmap=False"
            )
        name = self.config.output or (next(iter(floats)) if len(floats) == 1 else None)
        if name is None or name not in floats:
            raise ValueError(f"output: name the one that holds the scores: {', '.join(floats)}")
        if (width := _width(floats[name])) is not None:
            self._column_among(width)
        return name

    def _column_among(self, width: int) -> int:
        column = self.config.column
        if column is None and width <= 2:
            return width - 1
        if column is None or column >= width:
            raise ValueError(f"column: the output has {width}; give one from 0 to {width - 1}")
        return column


@dataclass(frozen=True, slots=True)
class _Feed:
    """How one input of the model is filled."""

    inputs: tuple[Input, ...]
    dtype: Any
    flat: bool
    """Whether its shape is [n] and not [n, columns]."""

    @classmethod
    def of(cls, slot: Any, names: tuple[str, ...] | str) -> _Feed:
        inputs = tuple(map(Input.named, [names] if isinstance(names, str) else names))
        shape, width = slot.shape, _width(slot)
        if slot.type not in _TYPES or len(shape) not in (1, 2) or isinstance(shape[0], int):
            raise ValueError(
                f"the model's input {slot.name!r} is {slot.type} of shape {shape}; export it as "
                "[n] or [n, columns] of numbers or text, with n left open"
            )
        if width not in (None, len(inputs)) and not any(each.is_vector for each in inputs):
            raise ValueError(
                f"inputs: the model's {slot.name!r} has {width} columns, but the config lists "
                f"{len(inputs)}"
            )
        return cls(inputs, _TYPES[slot.type], len(shape) == 1)

    def tensor(self, candidates: Candidates, context: Context) -> NDArray[Any]:
        parts = [self._part(each, candidates, context) for each in self.inputs]
        widths = [part.shape[1] for part in parts]
        tensor, start = np.empty((len(candidates), sum(widths)), self.dtype), 0
        for part, width in zip(parts, widths, strict=True):
            tensor[:, start : start + width] = part
            start += width
        return tensor[:, 0] if self.flat else tensor

    def _part(self, each: Input, candidates: Candidates, context: Context) -> NDArray[Any]:
        if each.is_vector:
            return each.vectors(candidates, context)
        if self.dtype is np.object_:
            return np.array(each.texts(candidates, context), object)[:, None]
        numbers = each.numbers(candidates, context).reshape(-1, 1)
        if self.dtype not in (np.float32, np.float64) and np.isnan(numbers).any():
            raise ValueError(f"{each.text!r} is missing and must be an integer; give it a default")
        return numbers


def _width(slot: Any) -> int | None:
    """How many columns an input or output has, if the model says."""
    if len(slot.shape) == 1:
        return 1
    return slot.shape[1] if len(slot.shape) == 2 and isinstance(slot.shape[1], int) else None


def _session(model: os.PathLike[str]) -> Any:
    # Left alone, ONNX Runtime reports its use to Microsoft. It reads this when it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError:
        raise ValueError("ONNX Runtime is not installed; install slatewise[onnx]") from None
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Its threads spin while idle, and a replica has one CPU; more replicas use more.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
