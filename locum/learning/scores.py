"""Scores of whole cases."""

import numpy as np

from locum.imaging.geometry import Array


def dice(predicted: Array, true: Array) -> float | None:
    """2|A and B| / (|A| + |B|), or None if both are empty."""
    total = int(np.count_nonzero(predicted)) + int(np.count_nonzero(true))
    return 2 * int(np.count_nonzero(predicted & true)) / total if total else None
