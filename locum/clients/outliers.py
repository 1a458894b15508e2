"""Names the cases that are unlike the rest of their site. They may be sound, so none is refused."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from locum.clients.inventory import Inventory
from locum.imaging.case import Case
from locum.imaging.fingerprint import Measurements

FEWEST_CASES = 5
# Five standard deviations, in median absolute deviations.
MOST_DEVIATIONS = 5 * 1.4826


class Measure(NamedTuple):
    words: str
    """A template for its value."""
    value: float
    least: float
    """The smallest difference from the median that matters: a factor, if `is_scale`."""
    is_scale: bool = True


def outliers(inventory: Inventory, labels: tuple[str, ...]) -> Iterator[tuple[Case, str]]:
    """Yields each outlier, with what is unusual about it. `labels` are the scenario's."""
    measured = [
        (item.case, measure)
        for item in inventory.items
        for measure in _measures(item.findings[0].measured, labels)
    ]
    named = set()
    for words in dict.fromkeys(measure.words for _, measure in measured):
        cases, measures = zip(*(pair for pair in measured if pair[1].words == words), strict=True)
        values, least = np.array([measure.value for measure in measures]), measures[0].least
        scaled, least = (
            (np.log(values), math.log(least)) if measures[0].is_scale else (values, least)
        )
        distances = np.abs(scaled - np.median(scaled))
        limit = max(least, MOST_DEVIATIONS * np.median(distances))
        for case, value, distance in zip(cases, values, distances, strict=True):
            if distance > limit and len(cases) >= FEWEST_CASES and case.name not in named:
                named.add(case.name)
                yield (
                    case,
                    f"{words.replace('#', f'{value:.3g}', 1)}, and most {np.median(values):.3g}",
                )


def _measures(sample: Measurements, labels: tuple[str, ...]) -> Iterator[Measure]:
    for axis, size, step in zip("zyx", sample.shape, sample.spacing, strict=True):
        yield Measure(f"has a spacing of # mm along {axis}", step, 2.5)
        yield Measure(f"spans # mm along {axis}", size * step, 2.5)
    for channel, (lowest, median, highest) in enumerate(sample.levels):
        where = f" in channel {channel}" if len(sample.levels) > 1 else ""
        if sample.is_ct[channel]:
            yield Measure(f"starts at # HU{where}", max(lowest, -1024), 500, is_scale=False)
        else:  # Each image is scaled alone, so only the shape of its histogram matters.
            share = 100 * (median - lowest) / (highest - lowest or 1)
            yield Measure(f"has its median at #% of its range{where}", share, 35, is_scale=False)
    for value, count in sample.voxels.items():
        share = 100 * count / math.prod(sample.shape)
        yield Measure(f"has #% of its voxels in {labels[value - 1]}", share, 5)
