"""The parent of a plugin's workers: a process that has imported slatewise, but not the plugin.

A fork of it is ready in a tenth of the time of a new interpreter, so a plugin that keeps crashing
takes little from its neighbours. It also inherits whatever a dead worker had started, and ends it.
"""

import contextlib
import ctypes
import gc
import os
import signal
import socket
import struct
import subprocess
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import psutil

_NUMBER = struct.Struct("<i")
"""A question is the id of a worker to bury, or 0 to fork one. The answer is a status or an id."""
_PATIENCE_S = 60
_MOST_DESCRIPTORS = 8
_PR_SET_CHILD_SUBREAPER = 36

lifelines: weakref.WeakSet[Any] = weakref.WeakSet()
"""The files whose closing tells other processes that this one has died."""


def _drop_lifelines() -> None:
    """A fork of the service must not keep its workers alive."""
    for lifeline in lifelines:
        lifeline.close()


os.register_at_fork(after_in_child=_drop_lifelines)


class Nursery:
    """The service's handle on the process, which starts when it is needed. For one thread."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._born: set[int] = set()

    def fork(self, descriptors: Sequence[int]) -> int:
        """Start a worker that leads a process group, and return its id. Raises `OSError`."""
        self._running = self._running or _start()
        self._born.add(pid := self._ask(0, descriptors))
        return pid

    def bury(self, pid: int) -> str:
        """End a worker and every process that it started. Returns how it ended."""
        if pid in self._born:
            self._born.remove(pid)
            with contextlib.suppress(OSError):
                status = self._ask(pid)
                return f"exit status {status}" if status >= 0 else str(signal.strsignal(-status))
        return "its parent process was lost"

    def close(self) -> None:
        """End the process."""
        if self._running:
            (process, control), self._running = self._running, None
            self._born.clear()
            control.close()
            process.kill()
            process.wait()

    def _ask(self, number: int, descriptors: Sequence[int] = ()) -> int:
        assert self._running
        _, control = self._running
        try:
            socket.send_fds(control, [_NUMBER.pack(number)], descriptors)
            if not (answer := control.recv(_NUMBER.size)):
                raise OSError("the workers' parent process ended")
        except OSError:
            self.close()
            raise
        return int(_NUMBER.unpack(answer)[0])


def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
    control, theirs = socket.socketpair()
    control.settimeout(_PATIENCE_S)
    lifelines.add(control)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-Pum", "slatewise.workers.child", str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
            env={
                "OMP_NUM_THREADS": "1",  # or each worker would start a thread for every core
                **os.environ,
                "PYTHONPATH": os.pathsep.join(map(os.path.realpath, sys.path)),
            },
        )
    return process, control


def breed(control: socket.socket) -> list[int]:
    """Be the nursery until the service goes. Returns only in a new worker, with its descriptors."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # the service may have been ignoring it
    _adopt_orphans()
    gc.freeze()  # a collection would write to, and so copy, the pages that workers share
    workers: set[int] = set()
    with control, contextlib.suppress(ConnectionError):
        while (question := socket.recv_fds(control, _NUMBER.size, _MOST_DESCRIPTORS))[0]:
            [pid], descriptors = _NUMBER.unpack(question[0]), question[1]
            if pid:
                workers.remove(pid)
                answer = _end(pid)
                _end_children(but=workers)
            elif answer := os.fork():
                os.setpgid(answer, answer)  # in time, as the worker waits for its first request
                workers.add(answer)
                for descriptor in descriptors:
                    os.close(descriptor)
            else:
                _adopt_orphans()  # so that its own are not taken for those of a dead worker
                return descriptors
            control.sendall(_NUMBER.pack(answer))
    _end_children(but=set())
    sys.exit()


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _end(child: int) -> int:
    # A child's id cannot pass to another process until it has been waited for.
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _end_children(but: set[int]) -> None:
    while strays := {child.pid for child in psutil.Process().children()} - but:
        for stray in strays:
            _end(stray)
