"""Waits that end on time, on any event loop or on none.

The pipeline is written once, as coroutines. Under `run_blocking` these waits block the thread
instead of suspending, so the same code serves callers that have no loop.
"""

import asyncio
import contextlib
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent import futures
from time import monotonic_ns
from typing import Any

from slatewise.contract.context import NS_PER_MS

_LONGEST_MS = 2**31 - 1
_NAP_NS = 50_000


class _Thread(threading.local):
    blocking = False


_thread = _Thread()


def run_blocking[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine whose only waits are this module's, even from inside a running loop."""
    before, _thread.blocking = _thread.blocking, True
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        _thread.blocking = before
    coroutine.close()
    raise RuntimeError("this call waits on an event loop; use its async form")


def blocking() -> bool:
    """Whether the caller runs under `run_blocking`, and so has no loop to give tasks to."""
    return _thread.blocking


async def finished(future: futures.Future[Any], deadline_ns: int) -> bool:
    """Wait for a future until the deadline, and say whether it is done. It is never cancelled."""
    if future.done() or monotonic_ns() >= deadline_ns:
        return future.done()
    if _thread.blocking:
        futures.wait([future], min(deadline_ns - monotonic_ns(), _LONGEST_MS * NS_PER_MS) / 1e9)
        return future.done()
    alarm = _Alarm(deadline_ns)
    future.add_done_callback(alarm.ring_from_any_thread)
    try:
        await alarm.rung
    finally:
        alarm.cancel()
    return future.done()


class Watch:
    """One wait for a message on a descriptor.

    `read` takes what has come, without blocking, and says whether the message is whole. `then`
    is called exactly once, when the descriptor is no longer watched, however the wait ends.
    """

    __slots__ = ("_alarm", "_descriptor", "_read", "_then", "_thread")

    def __init__(self, descriptor: int, read: Callable[[], bool], then: Callable[[], None]) -> None:
        self._descriptor = descriptor
        self._read = read
        self._then: Callable[[], None] | None = then
        self._alarm: _Alarm | None = None
        self._thread = threading.get_ident()

    async def wait(self, deadline_ns: int, awake_ns: int) -> None:
        """Return when the message is whole, or at the deadline after one last look for it.

        Until `awake_ns` the thread looks without sleeping.
        """
        if not self._then:
            return
        try:
            poll = select.poll()
            poll.register(self._descriptor, select.POLLIN)
            while monotonic_ns() < awake_ns:
                if poll.poll(0) and self._read():
                    return
            if _thread.blocking:
                self._block(poll, deadline_ns)
                return
            self._alarm = alarm = _Alarm(deadline_ns)
            alarm.loop.add_reader(self._descriptor, self._look)
            await alarm.rung
            self._look()
        finally:
            self.end()

    def hurry(self) -> None:
        """Look for the message now, if the wait is on this thread's loop, ahead of its turn."""
        if self._thread == threading.get_ident():
            self._look()

    def end(self) -> None:
        """Stop watching, if that has not happened yet."""
        if alarm := self._alarm:
            self._alarm = None
            alarm.loop.remove_reader(self._descriptor)
            alarm.ring()
        if then := self._then:
            self._then = None
            then()

    def _look(self) -> None:
        if self._then and self._read():
            self.end()

    def _block(self, poll: select.poll, deadline_ns: int) -> None:
        while True:
            left = max(deadline_ns - monotonic_ns(), 0)
            if (poll.poll(min(left // NS_PER_MS, _LONGEST_MS)) and self._read()) or not left:
                return
            if left < NS_PER_MS:  # finer than poll can wait
                time.sleep(min(left, _NAP_NS) / 1e9)


class _Alarm:
    """A future of the running loop that resolves at the deadline, or sooner if rung.

    A loop's timers count whole milliseconds and may be one late. So the timer is set early, and
    the few waits that outlast it finish on one of Linux's timer descriptors, which are exact.
    """

    __slots__ = ("_deadline_ns", "_descriptor", "_timer", "loop", "rung", "thread")

    def __init__(self, deadline_ns: int) -> None:
        self.loop = asyncio.get_running_loop()
        self.thread = threading.get_ident()
        self.rung: asyncio.Future[None] = self.loop.create_future()
        self._deadline_ns = deadline_ns
        self._descriptor = -1
        self._timer: asyncio.TimerHandle | None = None
        self._set()

    def ring(self) -> None:
        self.cancel()
        if not self.rung.done():
            self.rung.set_result(None)

    def ring_from_any_thread(self, _: object) -> None:
        if self.thread == threading.get_ident() and not self.loop.is_closed():
            self.ring()
        else:
            with contextlib.suppress(RuntimeError):  # the loop has closed meanwhile
                self.loop.call_soon_threadsafe(self.ring)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._descriptor >= 0:
            self.loop.remove_reader(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = -1

    def _set(self) -> None:
        left_ms = (self._deadline_ns - monotonic_ns()) / NS_PER_MS
        if left_ms <= 0:
            self.ring()
        elif left_ms > 1.5 or not self._set_exactly():
            whole_ms = min(max(int(left_ms) - 1, 1), _LONGEST_MS)
            self._timer = self.loop.call_later(whole_ms / 1000, self._set)

    def _set_exactly(self) -> bool:
        if sys.platform != "linux":
            return False
        try:
            self._descriptor = os.timerfd_create(time.CLOCK_MONOTONIC)
        except OSError:  # out of descriptors
            return False
        os.timerfd_settime_ns(
            self._descriptor, flags=os.TFD_TIMER_ABSTIME, initial=self._deadline_ns
        )
        self.loop.add_reader(self._descriptor, self.ring)
        return True
