"""Page's cumulative sum test, on whether each scan in turn was doubtful.

It sums the log likelihood ratio between two shares of doubtful scans, and never falls below zero.
By Lorden's bound (1971), a false alarm then takes over exp(LIMIT) scans on average, as long as
scans are independent and at most the usual share of them is doubtful.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

USUAL_SHARE, DRIFTED_SHARE = 0.1, 0.7
SCANS_PER_FALSE_ALARM = 1000
LIMIT = math.log(SCANS_PER_FALSE_ALARM)
RISE = math.log(DRIFTED_SHARE / USUAL_SHARE)
FALL = math.log((1 - USUAL_SHARE) / (1 - DRIFTED_SHARE))


class Drift(NamedTuple):
    """The indices of the scans with which it began, was noticed and, if it has, ended."""

    start: int
    raised: int
    end: int | None = None


def drifts(doubtful: Iterable[bool]) -> list[Drift]:
    """An alarm ends once the sum is back at zero. It is capped, so that takes few scans."""
    found: list[Drift] = []
    total, start = 0.0, 0
    for index, is_doubtful in enumerate(doubtful):
        start = start if total else index
        total = min(max(total + (RISE if is_doubtful else -FALL), 0), LIMIT)
        stands = bool(found) and found[-1].end is None
        if total == LIMIT and not stands:
            found.append(Drift(start, index))
        elif not total and stands:
            found[-1] = found[-1]._replace(end=index)
    return found
