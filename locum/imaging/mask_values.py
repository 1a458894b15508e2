"""Tells a mask's labels from an image's intensities, and from the blur of a resized mask."""

from pathlib import Path

import numpy as np

from locum.imaging.geometry import Array
from locum.support.errors import UserError

# Labels come in runs, and intensities change from most voxels to the next.
MOST_NOISY_VALUES = 24
MOST_CHANGES_PER_VOXEL = 0.6
MOST_VALUES = 4096
# A mask that was stored with a scale comes back this close to its labels.
ROUNDING = 0.1
# Blur is worth looking for only among this many values.
FEWEST_BLURRED, WHITE, MOSTLY = 4, 200, 0.9


class Smoothed(UserError):
    """A mask whose edges hold values between its label's and the background's."""

    def __init__(self, path: Path, half: float | None) -> None:
        """`half` is the threshold that restores it, if it has one label."""
        cut = f"Set the site's 'threshold: {half:g}' to cut them at half, or s" if half else "S"
        super().__init__(
            f"{path}: has smoothed edges, whose values are no labels. {cut}ave the masks again, "
            "and resize them only to the nearest neighbour."
        )
        self.half = half


def whole(stored: Array, path: Path) -> Array:
    """Rounds a mask's values, or refuses them if they are no labels."""
    if stored.dtype.kind != "f":
        return stored
    labels: Array = np.rint(stored)
    if all(np.abs(new - old).max() <= ROUNDING for new, old in zip(labels, stored, strict=True)):
        return labels
    top = float(stored.max())
    if np.mean((stored == 0) | (stored > top - ROUNDING)) > 0.8 and top > 1 - ROUNDING:
        raise Smoothed(path, round(top) / 2)
    raise _holds_intensities(path)


def values_in(layer: Array, path: Path) -> list[int]:
    flat = layer.ravel("K")
    # Sorting only the first voxel of each run is far quicker than sorting them all.
    starts = np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])
    values = [int(value) for value in np.unique(starts) if value]
    # Labels that count up from 1 leave no room for blur between them.
    if len(values) >= FEWEST_BLURRED and values[-1] >= min(WHITE, 2 * len(values)):
        _refuse_blur(layer, values, path)
    if len(values) > MOST_VALUES or (
        len(values) > MOST_NOISY_VALUES
        and np.count_nonzero(starts) > MOST_CHANGES_PER_VOXEL * np.count_nonzero(flat)
    ):
        raise _holds_intensities(path)
    return values


def _refuse_blur(layer: Array, values: list[int], path: Path) -> None:
    """A label has an inside, with the same value all around. Blur lies only along edges."""
    middle = layer[:, 1:-1, 1:-1]
    around = (layer[:, :-2, 1:-1], layer[:, 2:, 1:-1], layer[:, 1:-1, :-2], layer[:, 1:-1, 2:])
    inner = middle[np.logical_and.reduce([middle == neighbour for neighbour in around])]
    solid, sizes = np.unique(inner[inner != 0], return_counts=True)
    thin = np.setdiff1d(values, solid)
    is_blurred = (
        len(thin) >= max(FEWEST_BLURRED, len(solid))
        and values[-1] >= WHITE
        and np.mean((layer == 0) | (layer == values[-1])) > 0.6
    )
    if is_blurred or (len(thin) >= FEWEST_BLURRED - 1 and _lie_on_slopes(layer, thin)):
        has_one_label = np.all(solid[sizes > sizes.sum() / 20] > 0.9 * values[-1])
        is_grey = values[-1] < 2**16
        raise Smoothed(path, (values[-1] + 1) // 2 if has_one_label and is_grey else None)


def _lie_on_slopes(layer: Array, values: Array) -> bool:
    """Whether voxels of these values have both a lower and a higher neighbour, as blur has."""
    from scipy import ndimage

    marked = np.isin(layer, values)
    fullest = marked.sum(axis=(1, 2)).argmax()
    plane = layer[fullest].astype(np.float64)
    lowest, highest = ndimage.minimum_filter(plane, 3), ndimage.maximum_filter(plane, 3)
    return bool(np.mean(((lowest < plane) & (plane < highest))[marked[fullest]]) > MOSTLY)


def _holds_intensities(path: Path) -> UserError:
    return UserError(
        f"{path}: holds intensities, not labels. Check that image and mask are not swapped, "
        "and save masks as whole numbers, without smoothing or JPEG compression."
    )
