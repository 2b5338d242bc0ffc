"""Times one step against its budget, for its report and its span alike."""

from time import monotonic_ns
from typing import Self

from opentelemetry import context as otel_context
from opentelemetry import trace

from slatewise.contract.context import NS_PER_MS
from slatewise.contract.decision import Outcome, StepReport

TRACER = trace.get_tracer("slatewise")


class Stopwatch:
    """A step gets the smaller of its budget and the request's remaining time.

    Inside the `with` block the step's span is current. A request that is not sampled gets none.
    """

    __slots__ = ("_budget_ns", "_name", "_started_ns", "_token", "deadline_ns", "span")

    def __init__(self, name: str, budget_ms: float, request_deadline_ns: int) -> None:
        self._name = name
        self.span = TRACER.start_span(name) if trace.get_current_span().is_recording() else None
        self._started_ns = now = monotonic_ns()
        self._budget_ns = max(0, min(int(budget_ms * NS_PER_MS), request_deadline_ns - now))
        self.deadline_ns = now + self._budget_ns

    def __enter__(self) -> Self:
        if self.span:
            self._token = otel_context.attach(trace.set_span_in_context(self.span))
        return self

    def __exit__(self, *_: object) -> None:
        if self.span:
            otel_context.detach(self._token)
            self.span.end()

    @property
    def budget_ms(self) -> float:
        """The time that the step was given; 0 if the request had none left."""
        return milliseconds(self._budget_ns)

    def report(self, outcome: Outcome, detail: str = "") -> StepReport:
        """Stop the clock."""
        elapsed_ms = milliseconds(monotonic_ns() - self._started_ns)
        if self.span:
            self.span.set_attributes(
                {
                    "slatewise.budget_ms": self.budget_ms,
                    "slatewise.elapsed_ms": elapsed_ms,
                    "slatewise.outcome": outcome,
                }
            )
            if detail:
                self.span.set_attribute("slatewise.detail", detail)
            if outcome not in ("ok", "partial"):
                self.span.set_status(trace.StatusCode.ERROR, outcome)
        return StepReport(self._name, self.budget_ms, elapsed_ms, outcome, detail)

    def skipped(self) -> StepReport:
        """The report of a step that found the request out of time."""
        return self.report("skipped", "the request's deadline had passed")


def milliseconds(ns: int) -> float:
    """A duration in milliseconds, to the microsecond."""
    return ns // 1000 / 1000
