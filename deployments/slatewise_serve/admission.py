"""The queue in front of the pipeline, which refuses at once what it could only answer late."""

import asyncio
from collections import deque
from time import perf_counter

from slatewise.contract.errors import UnavailableError
from slatewise.contract.settings import Settings

OVERLOADED = "overloaded; try again shortly"

# How long admitted calls may hold the event loop before it looks for arrivals again.
_SLICE_MS = 4.0
# A few late arrivals in a row are a hiccup, and are served as well as their deadline allows.
_HICCUP = 4
# A call whose wait was misjudged by more than this factor gives way to those behind it.
_MISJUDGED = 1.5
# The weight that each admitted call leaves to what was known of the pace before it.
_MEMORY = 0.95


def patience_ms(settings: Settings) -> float:
    """The longest that a call may be expected to queue."""
    longest = max(pipeline.deadline_ms for pipeline in settings.pipelines.values())
    return settings.serving.max_queue_ms or longest / 2


class Gate:
    """First come, first served, for a limited number of calls at once.

    Ranking runs on the event loop, so left alone a backlog would wait unseen in the sockets. Here
    every call first yields to the loop, and only a slice of work is let through between two looks
    at the sockets. The backlog is then in this queue, where it is timed and autoscaling sees it.
    """

    def __init__(self, concurrency: int, patience_ms: float) -> None:
        self._free = concurrency
        self._patience_ms = patience_ms
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._pace_ms = 0.0  # how much longer the wait is for each call ahead
        self._round: tuple[float, int] | None = None  # the last admission, if it left a backlog
        self._late = 0
        self._scheduled = False

    def check(self, waited_ms: float) -> None:
        """Raise `UnavailableError` if a call arriving now would wait too long."""
        late = waited_ms + len(self._waiting) * self._pace_ms > self._patience_ms
        self._late = self._late + 1 if late else 0
        if self._late > _HICCUP:
            raise UnavailableError(OVERLOADED)

    async def enter(self, waited_ms: float) -> float:
        """Wait for a turn, which `leave` must end. Returns the whole wait, `waited_ms` included."""
        arrived = perf_counter()
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._schedule()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise
        waited_ms += (perf_counter() - arrived) * 1000
        if self._waiting and waited_ms > self._patience_ms * _MISJUDGED:
            self.leave()
            raise UnavailableError(OVERLOADED)
        return waited_ms

    def leave(self) -> None:
        """End a turn."""
        self._free += 1
        self._schedule()

    def _schedule(self) -> None:
        if self._waiting and self._free and not self._scheduled:
            self._scheduled = True
            asyncio.get_running_loop().call_soon(self._admit)

    def _admit(self) -> None:
        self._scheduled = False
        now = perf_counter()
        if self._round is None:
            self._pace_ms *= _MEMORY  # or one slow spell would be held against every later burst
        else:
            began, calls = self._round
            seen_ms = (now - began) * 1000 / calls
            self._pace_ms = seen_ms + (self._pace_ms - seen_ms) * _MEMORY**calls
        calls = min(self._free, len(self._waiting))
        if calls * self._pace_ms > _SLICE_MS:
            calls = int(_SLICE_MS / self._pace_ms) or 1
        for _ in range(calls):
            if not (turn := self._waiting.popleft()).cancelled():
                self._free -= 1
                turn.set_result(None)
        self._round = (now, calls) if self._waiting else None
        self._schedule()
