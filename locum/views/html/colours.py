"""Colours that stay apart in common colour blindness. Colour is never the only cue."""

from collections.abc import Iterable
from itertools import cycle

# Okabe and Ito's set, whose vermilion is kept for what is wrong, and then two of Paul Tol's.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#332288", "#ddcc77")
# Orange would pass for vermilion on a scan.
ON_SCANS = ("#0072b2", "#f0e442", "#009e73", "#56b4e9", "#cc79a7", "#332288")
WRONG = "#d55e00"
INK = "#1b1f24"


def colours_of(names: Iterable[str], palette: Iterable[str] = PALETTE) -> dict[str, str]:
    """Assigns colours by position, so that a name keeps its own when others are added after it."""
    return dict(zip(dict.fromkeys(names), cycle(palette)))


def heat(dice: float | None) -> str:
    """Shades from white to blue by Dice cubed, since most scores that matter are 0.7 to 1."""
    return "none" if dice is None else f"#3d95d1{round(200 * dice**3):02x}"
