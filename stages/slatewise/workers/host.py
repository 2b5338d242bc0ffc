"""The interface to a running plugin, and the host that runs it in the caller's own thread."""

import logging
from abc import ABC, abstractmethod
from time import monotonic_ns

from opentelemetry import trace

from slatewise.contract.candidates import Candidates
from slatewise.contract.context import NS_PER_MS, Context
from slatewise.contract.settings.hosting import HostSettings
from slatewise.workers.breaker import Breaker
from slatewise.workers.journal import Journal
from slatewise.workers.portion import narrowed
from slatewise.workers.runner import Answer, Overrides, PluginInfo, Runner, Spec

BREAKER_OPEN = Answer("skipped", None, "the circuit breaker is open")
NO_TIME = Answer("skipped", None, "no time was left")


class Host(ABC):
    """A plugin that is ready for calls, from any thread or event loop."""

    info: PluginInfo

    def __init__(self, name: str, settings: HostSettings) -> None:
        self._breaker = Breaker(name, settings.breaker)
        self._journal = Journal(name)

    @property
    def breaker_open(self) -> bool:
        """Whether calls are being skipped because the plugin keeps failing."""
        return self._breaker.open

    @abstractmethod
    async def call(
        self,
        candidates: Candidates,
        context: Context,
        overrides: Overrides = None,
        under: str = "params",
    ) -> Answer:
        """Get an answer by `context.deadline_ns`, under the step's span.

        Raises only `RequestError`, for bad `overrides`; `under` is their path in the request.
        """

    @abstractmethod
    def close(self) -> None:
        """Close the plugin, and end its workers."""

    def _judge(self, answer: Answer, began_ns: int) -> Answer:
        """Tell the breaker how a call went; and, if badly, the log and the current span."""
        if answer.value is not None:
            self._breaker.succeeded()
            return answer
        text = answer.detail
        if answer.raised:
            text += f"\n{answer.raised.stacktrace.rstrip()}"
            fields = {f"exception.{key}": value for key, value in answer.raised._asdict().items()}
            trace.get_current_span().add_event("exception", fields)
        self._journal.write(logging.ERROR, text)
        self._breaker.failed(began_ns)
        return answer


class InlineHost(Host):
    """Calls the plugin directly. Nothing can stop it, so it must watch the deadline itself."""

    def __init__(self, spec: Spec, settings: HostSettings) -> None:
        super().__init__(spec.entry.name, settings)
        self._runner = Runner(spec, "inline")
        self._built_in = spec.entry.built_in
        self._closed = False
        self.info = self._runner.info

    async def call(
        self,
        candidates: Candidates,
        context: Context,
        overrides: Overrides = None,
        under: str = "params",
    ) -> Answer:
        if not self._breaker.admits():
            return BREAKER_OPEN
        began = monotonic_ns()
        if self._built_in:
            # Its kernel watches the clock, so only a pause of the host can make it late.
            return self._judge(self._runner.run(candidates, context, overrides, under), began)
        if began >= context.deadline_ns:
            return NO_TIME
        candidates, context = narrowed(self.info.needs, candidates, context)
        answer = self._runner.run(candidates, context, overrides, under)
        # A plugin that stops at the deadline needs a moment to return.
        allowed = max(context.deadline_ns, began + self.info.budget_ms * NS_PER_MS) + NS_PER_MS
        if answer.value is not None and monotonic_ns() > allowed:
            answer = Answer("timeout", None, "overran its budget inline, where nothing can stop it")
        return self._judge(answer, began)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._runner.close()
