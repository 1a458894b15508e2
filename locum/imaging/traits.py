"""What can be told about an image without a model."""

from typing import NamedTuple

import numpy as np

from locum.imaging.geometry import Array

# Stored without its intercept, air has about 0. Even a cropped CT has fat, at about -100.
LOWEST_WITHOUT_INTERCEPT = -40
SLICES_SAMPLED = 8
FEW_VALUES, MOST_LABELS = 8, 256
# In an image most voxels differ from the next, and in a label map few do.
MOST_CHANGES = 0.25
PERCENTILES = (1, 10, 25, 50, 75, 90, 99)
CHANNELS_DESCRIBED = 4
VOXELS_SAMPLED = 50_000


class Traits(NamedTuple):
    """An image as it was given, with an entry per channel or per axis."""

    is_blank: bool
    has_few_values: bool
    is_ct: tuple[bool, ...]
    levels: tuple[tuple[float, ...], ...]
    """The lowest, median and highest intensity."""
    spacing: tuple[float, ...]
    extent: tuple[float, ...]
    """The size of the body's box."""
    unit: str


def has_few_values(image: Array) -> bool:
    """Whether every channel is made of patches of one value, as a label map is."""
    for channel in image:
        planes = channel[:: 1 + len(channel) // SLICES_SAMPLED]
        changes = planes[..., 1:] != planes[..., :-1]
        starts = planes[..., 1:][changes]
        count = len(np.unique(starts[:: 1 + len(starts) // VOXELS_SAMPLED]))
        is_patchy = len(starts) < MOST_CHANGES * np.count_nonzero(planes != planes.min())
        if count > (MOST_LABELS if is_patchy else FEW_VALUES):
            return False
    return True


def appearance(prepared: Array) -> Array:
    """Returns percentiles of a preprocessed image's first channels, and its log roughness."""
    channels = prepared[:CHANNELS_DESCRIBED]
    rows = channels.reshape(len(channels), -1, channels.shape[-1])
    rows = rows[:, :: 1 + rows[0].size // VOXELS_SAMPLED].astype(np.float32)
    roughness = np.abs(np.diff(rows, append=rows[..., -1:])).mean()
    return np.append(np.percentile(rows, PERCENTILES, axis=(1, 2)), np.log(roughness + 1e-6))
