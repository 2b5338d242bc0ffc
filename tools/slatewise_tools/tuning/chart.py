"""Where things go in the report's charts. The template draws them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from slatewise_tools.tuning.results import Estimate, Point, Results

WIDTH, HEIGHT, LEFT, BOTTOM, MARGIN = 520, 360, 56, 46, 12


class Scale(NamedTuple):
    """Maps values between round ticks onto pixels."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Iterable[Estimate], start: float, end: float) -> Scale:
        """About five ticks that enclose the intervals."""
        ordered = sorted(end for value in values for end in (value.low, value.high))
        low, high = ordered[0], max(ordered[-1], ordered[0] + 1e-3)
        power = 10.0 ** math.floor(math.log10((high - low) / 6))
        step = next(power * size for size in (1, 2, 5, 10) if power * size * 6 >= high - low)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls([round(tick * step, 12) for tick in range(first, last + 1)], start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


class Mark(NamedTuple):
    """A point with its two coordinates."""

    point: Point
    x: Estimate
    y: Estimate


class Chart(NamedTuple):
    """One measure against diversity."""

    measure: str
    x: Scale
    y: Scale
    lines: list[list[Mark]]
    """One for each curve."""
    current: Mark | None
    knee: Mark | None


def chart(results: Results, measure: str, reach: float = math.inf) -> Chart | None:
    """Scaled to the points that lose at most `reach` of relevance. None if there are none."""

    def mark(point: Point) -> Mark | None:
        x, y = point.means[results.axis], point.means[measure]
        if y and measure == "relevance_lost":
            y = Estimate(mean=1 - y.mean, low=1 - y.high, high=1 - y.low)
        return Mark(point, x, y) if x and y else None

    lines = [list(filter(None, map(mark, curve.points))) for curve in results.curves]
    current, knee = mark(results.current), mark(results.knee)
    marks = [*filter(None, (current, knee)), *(each for line in lines for each in line)]
    marks = [each for each in marks if lost(each.point) <= reach]
    if not marks:
        return None
    x = Scale.over([each.x for each in marks], LEFT, WIDTH - MARGIN - 6)
    y = Scale.over([each.y for each in marks], HEIGHT - BOTTOM, MARGIN)
    return Chart(measure, x, y, lines, current, knee)


def lost(point: Point) -> float:
    """The point's mean loss of relevance; 0 if it has none."""
    estimate = point.means["relevance_lost"]
    return estimate.mean if estimate else 0.0
