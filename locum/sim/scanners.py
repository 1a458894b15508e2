"""Scanner effects for any image. They change how it looks, and never where anything is."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from locum.imaging.geometry import Array
from locum.imaging.resampling import resample
from locum.scenario.simulation import Scanner

BIAS_KNOTS = 3


def scan_with(scanner: Scanner, image: Array, random: Generator) -> Array:
    """Apply a scanner's effects to `image`, which is (channel, z, y, x).

    Slices lie along z. In a 2D image the rows stand in for them.
    """
    if scanner == Scanner():
        return image
    shape = image.shape[1:]
    gain = np.exp(scanner.bias * smooth_field(shape, BIAS_KNOTS, random))
    channels = []
    for channel in image.astype(np.float32):
        low, high = np.percentile(channel, [0.5, 99.5])
        span = (high - low) or 1.0
        values = (channel - low) / span
        if scanner.contrast != Scanner().contrast:
            values = np.interp(values, np.linspace(0, 1, len(scanner.contrast)), scanner.contrast)
        values = _thickened(values * gain, scanner.thickness, axis=int(shape[0] == 1))
        values += scanner.noise * random.standard_normal(shape)
        channels.append(low + span * values)
    return np.stack(channels, dtype=np.float32)


def smooth_field(shape: tuple[int, ...], knots: int, random: Generator) -> Array:
    """A random field of mean 0 and deviation 1, varying over about 1 / `knots` of each axis."""
    field = resample(random.standard_normal([min(knots, size) for size in shape]), shape)
    for axis, size in enumerate(shape):
        field = uniform_filter1d(field, max(size // knots, 1), axis)
    return np.asarray((field - field.mean()) / (field.std() or 1.0))


def _thickened(values: Array, thickness: int, *, axis: int) -> Array:
    """Imitate thick slices, interpolated back to the grid that the mask was drawn on."""
    coarse = list(values.shape)
    coarse[axis] = max(1, round(coarse[axis] / thickness))
    return resample(resample(values, coarse), values.shape)
