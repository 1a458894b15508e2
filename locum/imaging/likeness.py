"""Finds images that follow each other like one patient's slices or frames."""

import base64
from collections.abc import Sequence

import numpy as np

from locum.imaging.geometry import Array
from locum.imaging.resampling import resample

THUMBNAIL = (2, 12, 12)
# Two images are near if they differ by under this share of the usual difference.
NEAR = 0.5
FEWEST_NEAR_PAIRS = 5
LEAST_NEAR_SHARE = 0.4
PAIRS_COMPARED = 3000


def thumbnail(channel: Array) -> str:
    small = resample(channel, THUMBNAIL)
    scores = (small - small.mean()) / (small.std() or 1)
    return base64.b64encode((scores * 16).clip(-127, 127).astype(np.int8).tobytes()).decode()


def near_neighbours(thumbnails: Sequence[str]) -> list[int]:
    """Returns the index of each image that is near the next, if chance does not explain them."""
    if len(thumbnails) <= FEWEST_NEAR_PAIRS:
        return []
    images = np.array(
        [np.frombuffer(base64.b64decode(text), np.int8) for text in thumbnails], float
    )
    first, second = np.random.default_rng(0).integers(len(images), size=(2, PAIRS_COMPARED))
    far_apart = np.linalg.norm(images[first] - images[second], axis=1)[np.abs(first - second) > 1]
    limit = NEAR * np.median(far_apart)
    is_near = np.linalg.norm(np.diff(images, axis=0), axis=1) < limit
    least = max(LEAST_NEAR_SHARE, 2 * np.mean(far_apart < limit))
    if is_near.sum() < FEWEST_NEAR_PAIRS or is_near.mean() < least:
        return []
    return [int(index) for index in np.flatnonzero(is_near)]
