"""Lends warm workers to calls, from any thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from time import monotonic_ns

from slatewise.workers.waiting import finished
from slatewise.workers.worker import Worker


class _Turn(Future[Worker | None]):
    """A call's place in the queue."""

    def __init__(self, deadline_ns: int, use: Callable[[Worker], bool]) -> None:
        super().__init__()
        self.deadline_ns, self.use, self.thread = deadline_ns, use, threading.get_ident()


class Pool:
    """Up to `size` workers in service, and the rest as spares."""

    def __init__(self, size: int) -> None:
        self.serving = 0
        self.usual_ns = 0
        """How long the plugin's last timely call took."""
        self._size = size
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._spares: list[Worker] = []
        self._waiting: dict[_Turn, None] = {}

    def take(self) -> Worker | None:
        """An idle worker: the one used last, whose caches are warmest."""
        with self._lock:
            return self._idle.pop() if self._idle else None

    async def wait(self, deadline_ns: int, use: Callable[[Worker], bool]) -> Worker | None:
        """A worker, if one comes free by the deadline and `use` has not taken it.

        One that this thread gives back goes to `use` at once, which says whether it took it.
        It would otherwise stand idle until the loop came round to the caller, after a whole burst.
        """
        turn = _Turn(deadline_ns, use)
        with self._lock:
            if self._idle:
                return self._idle.pop()
            self._waiting[turn] = None
        try:
            await finished(turn, deadline_ns)
        except BaseException:
            if worker := self._leave(turn):
                self.give(worker)
            raise
        return self._leave(turn)

    def give(self, worker: Worker) -> None:
        """Take back a worker that is ready for another call."""
        with self._lock:
            turn = self._next_turn()
            if turn is None or turn.thread != threading.get_ident():
                self._lend(worker, turn)
                return
        taken = False
        try:
            taken = turn.use(worker)
        finally:
            turn.set_result(None if taken else worker)

    def add(self, worker: Worker) -> None:
        """Take in a newly started worker."""
        with self._lock:
            self._spares.append(worker)
            self._fill()

    def lose(self) -> None:
        """Put a spare in the place of a lent worker that will not come back."""
        with self._lock:
            self.serving -= 1
            self._fill()

    def withdraw(self, worker: Worker) -> bool:
        """Remove a worker, unless it is lent."""
        with self._lock:
            if worker in self._spares:
                self._spares.remove(worker)
                return True
            if worker not in self._idle:
                return False
            self._idle.remove(worker)
        self.lose()
        return True

    def close(self) -> list[Worker]:
        """Lend no more. Returns the workers that are not lent."""
        with self._lock:
            self._size = 0
            held, self._idle, self._spares = self._idle + self._spares, [], []
        return held

    def _leave(self, turn: _Turn) -> Worker | None:
        with self._lock:
            self._waiting.pop(turn, None)
        return turn.result() if turn.done() else None

    def _fill(self) -> None:
        while self._spares and self.serving < self._size:
            self.serving += 1
            self._lend(self._spares.pop(), self._next_turn())

    def _lend(self, worker: Worker, turn: _Turn | None) -> None:
        if turn:
            turn.set_result(worker)
        elif self._size:
            self._idle.append(worker)

    def _next_turn(self) -> _Turn | None:
        if not (self._size and self._waiting):
            return None
        # Under overload the oldest call has no time left, and serving it would make all late.
        soonest = monotonic_ns() + 2 * self.usual_ns
        timely = (turn for turn in self._waiting if turn.deadline_ns > soonest)
        turn = next(timely, None) or next(reversed(self._waiting))
        del self._waiting[turn]
        return turn
