"""Lends warm workers to calls, from any thread."""

import threading
from concurrent.futures import Future
from time import monotonic_ns

from slatewise.workers.waiting import finished
from slatewise.workers.worker import Worker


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
        self._waiting: dict[Future[Worker], int] = {}

    def take(self) -> Worker | None:
        """An idle worker: the one used last, whose caches are warmest."""
        with self._lock:
            return self._idle.pop() if self._idle else None

    async def wait(self, deadline_ns: int) -> Worker | None:
        """A worker, if one comes free by the deadline."""
        turn: Future[Worker] = Future()
        with self._lock:
            if self._idle:
                return self._idle.pop()
            self._waiting[turn] = deadline_ns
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
            self._offer(worker)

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

    def _leave(self, turn: Future[Worker]) -> Worker | None:
        with self._lock:
            self._waiting.pop(turn, None)
        return turn.result() if turn.done() else None

    def _fill(self) -> None:
        while self._spares and self.serving < self._size:
            self.serving += 1
            self._offer(self._spares.pop())

    def _offer(self, worker: Worker) -> None:
        if not self._size:
            return
        if not self._waiting:
            self._idle.append(worker)
            return
        # Under overload the oldest call has no time left, and serving it would make all late.
        soonest = monotonic_ns() + 2 * self.usual_ns
        timely = (turn for turn, deadline_ns in self._waiting.items() if deadline_ns > soonest)
        turn = next(timely, None) or next(reversed(self._waiting))
        del self._waiting[turn]
        turn.set_result(worker)
