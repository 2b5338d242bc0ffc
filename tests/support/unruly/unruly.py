"""Plugins that misbehave on purpose, as a package that `tests.support.plugins` installs."""

import ctypes
import gc
import itertools
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from opentelemetry import trace

import slatewise
from slatewise import Scores, Slate, Tunable

SECRET = "password=hunter2"

_hoard = []


def _spin(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        pass


def _flood(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        print("flood " * 20)


def _raise(_):
    raise ValueError(SECRET)


def _leak(_):
    while True:
        _hoard.append(np.ones(2**20))


def _breed(seconds):
    _hoard.append(subprocess.Popen(["sleep", "120"]))
    time.sleep(seconds)


def _hide(seconds):
    _hoard.append(subprocess.Popen(["sleep", "120"], start_new_session=True))
    time.sleep(seconds)


def _fork(_):
    os.fork()


def _babble(_):
    sockets = (each for each in gc.get_objects() if isinstance(each, socket.socket))
    [channel] = [each for each in sockets if each.type == socket.SOCK_STREAM and each.fileno() > 0]
    channel.send(b"not a reply, but long enough to be taken for one")


def _trace(_):
    for _ in range(1000):
        trace.get_tracer("unruly").start_span("one of many").end()
        time.sleep(0.0002)


def _report(seconds):
    tracer = trace.get_tracer("unruly")
    with tracer.start_as_current_span("outer", attributes={"size": 3}):
        with tracer.start_as_current_span("inner") as inner:
            inner.add_event("half way")
        logging.getLogger("unruly").warning("a %s", "remark")
        logging.getLogger("unruly").debug("a whisper")
        print("a print")
        time.sleep(seconds)


# What to do before answering well. Each takes `seconds`.
DEEDS = {
    "nothing": lambda _: None,
    "sleep": time.sleep,
    "spin": _spin,
    # A call through PyDLL keeps the GIL.
    "hold_gil": lambda seconds: ctypes.PyDLL(None).usleep(int(seconds * 1e6)),
    "segfault": lambda _: ctypes.string_at(0),
    "exit": lambda _: os._exit(3),
    "sys_exit": lambda _: sys.exit(3),
    "stop": lambda _: os.kill(os.getpid(), signal.SIGSTOP),
    "leak": _leak,
    "flood": _flood,
    "breed": _breed,
    "hide": _hide,
    "fork": _fork,
    "babble": _babble,
    "raise": _raise,
    "report": _report,
    "trace": _trace,
}

# What to answer instead, given n.
LIES = {
    "duplicates": lambda n: [0, 0, 0],
    "floats": lambda n: [0.0, 1.0],
    "out_of_range": lambda n: [n],
    "negative": lambda n: [-1],
    "none": lambda n: None,
    "endless": lambda n: itertools.repeat(0),
    "nan_scores": lambda n: Scores(np.full(n, np.nan)),
}


def backwards(candidates, context):
    return range(len(candidates) - 1, max(len(candidates) - 1 - context.k, -1), -1)


class Reverse(slatewise.Reranker):
    """The last k candidates, last first."""

    budget_ms = 20.0

    def rerank(self, candidates, context):
        return backwards(candidates, context)


class _Misbehaving:
    budget_ms = 20.0

    class Config(slatewise.Config):
        does: Tunable[str] = "nothing"
        seconds: Tunable[float] = 2.0
        in_setup: str = "nothing"
        only_if: slatewise.File | None = None
        """Misbehave only while this file exists."""
        on_close: slatewise.File | None = None
        """A file to which `close` adds a line."""

    def setup(self):
        DEEDS[self._deed(self.config.in_setup)](self.config.seconds)

    def close(self):
        if self.config.on_close:
            with self.config.on_close.open("a") as file:
                file.write("closed\n")

    def _deed(self, deed):
        return deed if not self.config.only_if or self.config.only_if.exists() else "nothing"

    def _misbehave(self, candidates, context, sound):
        deed = self._deed(self.config.does)
        if deed in LIES:
            return LIES[deed](len(candidates))
        if deed == "scribble":
            candidates.scores[:] = 0
        elif deed == "force_scribble":
            candidates.vectors.setflags(write=True)
            candidates.vectors[:] = 0
        elif deed == "partial":
            time.sleep(max(context.time_left_ms, 0) / 1000)
            return Slate(sound[:1], partial=True)
        elif deed == "pid":
            return Slate(sound, note=str(os.getpid()))
        else:
            DEEDS[deed](self.config.seconds)
        return sound


class Unruly(_Misbehaving, slatewise.Reranker):
    """Does what `does` says, then answers as `Reverse` if it still can."""

    def rerank(self, candidates, context):
        return self._misbehave(candidates, context, backwards(candidates, context))


class UnrulyScorer(_Misbehaving, slatewise.Scorer):
    """Does what `does` says, then negates the scores."""

    def score(self, candidates, context):
        return self._misbehave(candidates, context, -candidates.scores)


class Shuffle(slatewise.Reranker):
    """A uniform draw of k, with its propensities."""

    budget_ms = 20.0
    random = True

    def rerank(self, candidates, context):
        n = len(candidates)
        picks = context.rng.permutation(n)[: context.k]
        size = len(picks)
        return Slate(
            picks,
            propensities=np.full(size, 1 / max(n, 1)),
            gains=np.resize([np.nan, -np.inf, 0.1], size),
            explored=np.arange(size) == 0,
            slate_propensity=float(np.prod(1 / (n - np.arange(size)))),
        )


class Witness(slatewise.Reranker):
    """Writes all that it was given to the file `to`, as JSON."""

    budget_ms = 20.0

    class Config(slatewise.Config):
        to: slatewise.File
        columns: tuple[str, ...] | None = None
        vectors: bool = True
        history: bool = True

    def needs(self):
        config = self.config
        return slatewise.Needs(config.columns, vectors=config.vectors, history=config.history)

    def rerank(self, candidates, context):
        seen = {
            "candidates": _described(candidates),
            "shown": _described(context.shown),
            "history": _described(context.history),
            "k": context.k,
            "draw": context.rng.random(),
            "rules": [rule.model_dump() for rule in context.rules],
            "user_id": context.user_id,
            "vector": None if context.vector is None else context.vector.tolist(),
            "features": dict(context.features),
        }
        Path(self.config.to).write_text(json.dumps(seen))
        return []


def _described(items):
    arrays = [items.scores, items.vectors]
    described = {"ids": items.ids, "scores": items.scores.tolist(), "vectors": arrays[1].tolist()}
    for name in items.names:
        column = items[name]
        if isinstance(column, slatewise.Labels):
            described[name] = {"labels": list(column), "values": len(column.values)}
            arrays.append(column.codes)
        else:
            described[name] = list(map(str, column.tolist()))
            arrays.append(column)
    return described | {"writable": any(array.flags.writeable for array in arrays)}


class Future(Reverse):
    contract = 2


class Awaiting(Reverse):
    async def rerank(self, candidates, context):
        return []


class Unbudgeted(slatewise.Reranker):
    def rerank(self, candidates, context):
        return []
