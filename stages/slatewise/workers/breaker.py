"""Stops calling a plugin that keeps failing, and finds out when it has recovered."""

import threading
from time import monotonic_ns

from slatewise.contract.settings.hosting import BreakerSettings
from slatewise.workers.runner import log

_MOST_DOUBLINGS = 4


class Breaker:
    """Opens after several failures in a row, then lets one probe through after each cooldown."""

    def __init__(self, name: str, settings: BreakerSettings) -> None:
        self.open = False
        self._name = name
        self._settings = settings
        self._lock = threading.Lock()
        self._failures = 0
        self._failed_ns = 0
        self._probe_ns = 0

    def admits(self) -> bool:
        """Whether to call the plugin now."""
        if not self.open:
            return True
        with self._lock:
            if monotonic_ns() < self._probe_ns:
                return False
            # A probe may never report, as when it is cancelled, so the next is booked now.
            self._book_probe()
            return True

    def succeeded(self) -> None:
        """Count a sound answer."""
        if self._failures:
            with self._lock:
                was_open, self.open, self._failures = self.open, False, 0
            if was_open:
                log.warning("plugin %r has recovered", self._name)

    def failed(self, began_ns: int) -> None:
        """Count a failure. Calls that overlap count once: one pause may have hit them all."""
        with self._lock:
            if began_ns < self._failed_ns:
                return
            self._failed_ns = monotonic_ns()
            self._failures += 1
            if self._failures < self._settings.failures:
                return
            was_open, self.open = self.open, True
            self._book_probe()
        if not was_open:
            log.error("plugin %r keeps failing, and is skipped until a probe succeeds", self._name)

    def _book_probe(self) -> None:
        doublings = min(max(self._failures - self._settings.failures, 0), _MOST_DOUBLINGS)
        self._probe_ns = monotonic_ns() + (int(self._settings.cooldown_s * 1e9) << doublings)
