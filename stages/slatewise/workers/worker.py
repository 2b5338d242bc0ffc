"""The service's handle on one worker process."""

import contextlib
import fcntl
import io
import os
import signal
import socket
import sys
import weakref

from slatewise.workers import replies
from slatewise.workers.nursery import Nursery, lifelines
from slatewise.workers.relay import Relay
from slatewise.workers.requests import NOTICE, Segment
from slatewise.workers.runner import Answer

DIED = Answer("error", None, "its worker died")

_CHUNK = 2**16
_MESSAGES_A_TURN = 256


class Worker:
    """A process with one request at most in flight. One thread at a time may send or receive."""

    def __init__(self, nursery: Nursery, relay: Relay) -> None:
        self._nursery, self._relay = nursery, relay
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            self.segment = ours.enter_context(contextlib.closing(Segment()))
            self.channel, channel = socket.socketpair()
            self.telemetry, telemetry = socket.socketpair(type=socket.SOCK_DGRAM)
            self.output, output = _pipe()
            lifeline, self._lifeline = _pipe()
            for end in (self.channel, self.telemetry, self.output, self._lifeline):
                ours.callback(end.close)
                os.set_blocking(end.fileno(), False)
            for end in (channel, telemetry, output, lifeline):
                theirs.callback(end.close)
            passed = (output, channel, self.segment.file, telemetry, lifeline)
            self.pid = nursery.fork([end.fileno() for end in passed])
            _kill_group_on_close(lifeline, self.pid)
            self._release = weakref.finalize(self, ours.pop_all().close)
        self._release.atexit = False
        lifelines.add(self._lifeline)
        self._number = 0
        self._received = b""
        self.message: tuple[bytes, bytes] | None = None
        """The whole reply to the last request, once it is in."""
        self.fault: Answer | None = None
        """Why the worker can take no more requests."""

    def send(self, header: tuple[int, int]) -> None:
        """Tell the worker that the segment holds a request, with its header at this place."""
        self._number += 1
        self._received, self.message = b"", None
        try:
            self.channel.send(NOTICE.pack(self._number, *header))
        except OSError:
            self.fault = DIED

    def receive(self) -> bool:
        """Take in what has come, and say whether there is now a `message` or a `fault`."""
        try:
            while not (self.message or self.fault):
                if data := self.channel.recv(_CHUNK):
                    self._received += data
                    self.message = replies.unframe(self._received, self._number)
                else:
                    self.fault = DIED
        except BlockingIOError:
            return False
        except OSError:
            self.fault = DIED
        except ValueError:
            self.fault = replies.GARBLED
        return True

    def relay(self) -> None:
        """Pass on a bounded share of what the worker has printed, logged and traced."""
        if data := self.output.read(_CHUNK):
            self._relay.output(data)
        with contextlib.suppress(OSError):
            for _ in range(_MESSAGES_A_TURN):
                self._relay.message(self.telemetry.recv(_CHUNK))

    def dismiss(self) -> None:
        """Ask the worker to close its plugin and exit."""
        with contextlib.suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)

    def kill(self) -> str:
        """End the process and those that it started. Returns how it ended."""
        ending = self._nursery.bury(self.pid)
        self._lifeline.close()  # which kills it even if the nursery is lost
        self.relay()
        self._relay.close()
        return ending

    def close(self) -> None:
        """Release the descriptors and the segment, once nobody uses them."""
        self._release()


def _pipe() -> tuple[io.FileIO, io.FileIO]:
    reading, writing = os.pipe()
    return io.FileIO(reading, "r"), io.FileIO(writing, "w")


def _kill_group_on_close(reading: io.FileIO, group: int) -> None:
    """Have the kernel kill a process group when the pipe's other end closes, as it does if we die.

    Unlike a parent-death signal, this reaches the worker's children and depends on no thread.
    """
    if sys.platform == "linux":
        fcntl.fcntl(reading, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(reading, fcntl.F_SETOWN, -group)
        fcntl.fcntl(reading, fcntl.F_SETFL, os.O_ASYNC)
