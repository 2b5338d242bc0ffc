"""The operator's log, as far as a plugin can cause lines in it."""

from time import monotonic

from slatewise.workers.runner import log

LINES_A_SECOND = 100


class Journal:
    """Logs under a plugin's name, at a rate that a plugin cannot turn into a flood."""

    def __init__(self, plugin: str) -> None:
        self.plugin = plugin
        self._logger = log.getChild(plugin)
        self._until = 0.0
        self._lines = 0

    @property
    def level(self) -> int:
        """The lowest level that is logged."""
        return self._logger.getEffectiveLevel()

    def write(self, level: int, text: str) -> bool:
        """Log `text`. Returns False, having dropped it, once this second's share is used up."""
        if (now := monotonic()) >= self._until:
            self._until, self._lines = now + 1, 0
        self._lines += 1
        if self._lines <= LINES_A_SECOND:
            self._logger.log(level, "plugin %r: %s", self.plugin, text)
        elif self._lines == LINES_A_SECOND + 1:
            log.warning("plugin %r logs too much; dropping the rest of this second", self.plugin)
        return self._lines <= LINES_A_SECOND
