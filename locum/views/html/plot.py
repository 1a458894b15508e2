"""Where a chart's marks go. The `plot` macro draws them as SVG."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

MOST_INTERVALS = 5
LEFT, TOP, BOTTOM = 48, 16, 36
LETTER_WIDTH, LINE_HEIGHT = 6.2, 12
LONGEST_NAME = 28


class Point(NamedTuple):
    x: float
    y: float
    interval: tuple[float, float] | None = None


class Name(NamedTuple):
    """A series' name, with the pixel positions of its point and of the text."""

    text: str
    point: tuple[float, float]
    place: tuple[float, float]


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    points: Sequence[Point]
    style: Literal["line", "steps", "dashed", "recalled", "named", "area"] = "line"


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]

    @classmethod
    def around(cls, title: str, values: Iterable[float], *, least: float = 0.05) -> "Axis":
        """Picks round ticks that span the values, and at least `least`, so noise looks small."""
        values = list(values) or [0.0]
        low, high = min(values), max(values)
        span = max(high - low, least)
        power = 10 ** math.floor(math.log10(span / MOST_INTERVALS))
        step = next(
            power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= MOST_INTERVALS
        )
        last = math.ceil(round(high / step, 6))
        first = min(math.floor(round(low / step, 6)), last - math.ceil(round(least / step, 6)))
        shift = -first if first < 0 <= low else 0
        return cls(title, [round((index + shift) * step, 9) for index in range(first, last + 1)])

    @classmethod
    def counting(cls, title: str, last: int) -> "Axis":
        """Returns an axis of whole numbers from 1."""
        step = math.ceil(last / (2 * MOST_INTERVALS)) or 1
        return cls(title, list(range(1, max(last, 2) + step, step)))

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    rules: Sequence[float] = ()
    """The x values at which vertical lines are drawn."""
    width: int = 300
    height: int = 170
    margin: int = 14
    """The margin on the right, where names may need room."""
    events: Sequence[tuple[float, str]] = ()
    """Vertical lines that have a name."""

    @property
    def frame(self) -> tuple[int, int, int, int]:
        """The left, top, right and bottom edges of the plotting area."""
        return LEFT, TOP, self.width - self.margin, self.height - BOTTOM

    def across(self, x: float) -> float:
        return round(LEFT + self.x.share(x) * (self.width - LEFT - self.margin), 1)

    def down(self, y: float) -> float:
        return round(TOP + (1 - self.y.share(y)) * (self.height - TOP - BOTTOM), 1)

    def path(self, series: Series) -> str:
        first, *rest = ((self.across(point.x), self.down(point.y)) for point in series.points)
        move = "H{}V{}" if series.style == "steps" else "L{} {}"
        return "M{} {}".format(*first) + "".join(move.format(*position) for position in rest)

    def intervals(self, series: Series) -> str:
        return "".join(
            f"M{self.across(point.x)} {self.down(point.interval[0])}V{self.down(point.interval[1])}"
            for point in series.points
            if point.interval
        )

    def names(self) -> Iterator[Name]:
        """Places each name near its point, if there is room. Earlier series choose first."""
        named = [series for series in self.series if series.style == "named"]
        dots = [
            (self.across(series.points[0].x), self.down(series.points[0].y)) for series in named
        ]
        taken = [(x - 4, x + 4, y) for x, y in dots]

        def is_free(left: float, right: float, y: float) -> bool:
            is_inside = LEFT <= left < right <= self.width and 4 <= y <= self.height - BOTTOM
            return is_inside and not any(
                left < end and start < right and abs(y - other_y) < LINE_HEIGHT - 1
                for start, end, other_y in taken
            )

        for series, (x, y) in zip(named, dots, strict=True):
            text = shortened(series.name)
            for lines, gap in product((0, -1, 1, -2, 2), (8, -8, 24, -24)):
                end, row = x + gap, y + lines * LINE_HEIGHT
                left, right = sorted([end, end + math.copysign(LETTER_WIDTH * len(text), gap)])
                if is_free(left, right, row):
                    taken.append((left, right, row))
                    yield Name(text, (x, y), (end, row))
                    break


def dice_axis(series: Iterable[Series]) -> Axis:
    points = [point for curve in series for point in curve.points]
    return Axis.around("Dice", (y for point in points for y in (point.y, *(point.interval or ()))))


def transfer_plot(series: Sequence[Series]) -> Plot | None:
    """Plots backward against forward transfer. Each series is one point."""
    if not series:
        return None
    points = [Point(0, 0), *(dot.points[0] for dot in series)]
    x = Axis.around("backward transfer", (point.x for point in points), least=0.02)
    y = Axis.around("forward transfer", (point.y for point in points), least=0.02)
    return Plot(
        "Backward against forward transfer", x, y, series, [0], width=680, height=340, margin=130
    )


def shortened(name: str, most: int = LONGEST_NAME) -> str:
    """Cuts a long name in the middle, since names that are alike mostly differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
