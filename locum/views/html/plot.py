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
    text: str
    point: tuple[float, float]
    place: tuple[float, float]


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    points: Sequence[Point]
    style: Literal["line", "steps", "named", "area"] = "line"


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]

    @classmethod
    def around(cls, title: str, values: Iterable[float], *, least: float = 0.05) -> "Axis":
        """Round ticks that span the values, and at least `least`, so that noise looks small."""
        values = list(values) or [0.0]
        low, high = min(values), max(values)
        span = max(high - low, least)
        power = 10 ** math.floor(math.log10(span / MOST_INTERVALS))
        step = next(power * it for it in (1, 2, 5, 10) if span / (power * it) <= MOST_INTERVALS)
        last = math.ceil(round(high / step, 6))
        first = min(math.floor(round(low / step, 6)), last - math.ceil(round(least / step, 6)))
        shift = -first if first < 0 <= low else 0
        return cls(title, [round((it + shift) * step, 9) for it in range(first, last + 1)])

    @classmethod
    def counting(cls, title: str, last: int) -> "Axis":
        """From 1, in whole numbers."""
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
    """Places on the x axis."""
    width: int = 300
    height: int = 170
    margin: int = 14
    """On the right, where names may need room."""

    @property
    def frame(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom."""
        return LEFT, TOP, self.width - self.margin, self.height - BOTTOM

    def across(self, x: float) -> float:
        return round(LEFT + self.x.share(x) * (self.width - LEFT - self.margin), 1)

    def down(self, y: float) -> float:
        return round(TOP + (1 - self.y.share(y)) * (self.height - TOP - BOTTOM), 1)

    def path(self, series: Series) -> str:
        first, *rest = ((self.across(it.x), self.down(it.y)) for it in series.points)
        move = "H{}V{}" if series.style == "steps" else "L{} {}"
        return "M{} {}".format(*first) + "".join(move.format(*it) for it in rest)

    def intervals(self, series: Series) -> str:
        return "".join(
            f"M{self.across(it.x)} {self.down(it.interval[0])}V{self.down(it.interval[1])}"
            for it in series.points
            if it.interval
        )

    def names(self) -> Iterator[Name]:
        """Each near its point, as long as there is a free place. Earlier series choose first."""
        named = [it for it in self.series if it.style == "named"]
        dots = [(self.across(it.points[0].x), self.down(it.points[0].y)) for it in named]
        taken = [(x - 4, x + 4, y) for x, y in dots]

        def is_free(left: float, right: float, y: float) -> bool:
            is_inside = LEFT <= left < right <= self.width and 4 <= y <= self.height - BOTTOM
            return is_inside and not any(
                left < end and start < right and abs(y - at) < LINE_HEIGHT - 1
                for start, end, at in taken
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
    points = [point for it in series for point in it.points]
    return Axis.around("Dice", (y for it in points for y in (it.y, *(it.interval or ()))))


def transfer_plot(series: Sequence[Series]) -> Plot | None:
    """Each series is one point, of backward and forward transfer."""
    if not series:
        return None
    points = [Point(0, 0), *(it.points[0] for it in series)]
    x = Axis.around("backward transfer", (it.x for it in points), least=0.02)
    y = Axis.around("forward transfer", (it.y for it in points), least=0.02)
    return Plot(
        "Backward against forward transfer", x, y, series, [0], width=820, height=380, margin=150
    )


def shortened(name: str, most: int = LONGEST_NAME) -> str:
    """In the middle, since names that are alike mostly differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
