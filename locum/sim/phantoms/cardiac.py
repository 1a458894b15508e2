"""A short-axis cardiac MR phantom. It shows how Locum works, and says nothing about real hearts."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from locum.imaging.geometry import Array, Grid
from locum.sim.scanners import smooth_field

LABELS = ("left ventricle", "myocardium", "right ventricle")
SLICES, PIXELS = 12, 64


def cardiac_phantom(random: Generator) -> tuple[Array, Array, Grid]:
    """Returns an image, its labels and their grid.

    Size, wall, pose, resolution and brightness all vary.
    """
    shape = (SLICES, PIXELS, PIXELS)
    pixel = random.uniform(2.4, 2.8)
    spacing = np.array([random.uniform(8, 10), pixel, pixel])
    z, y, x = (
        (index - (size - 1) / 2) * step + 1.5 * smooth_field(shape, 5, random)
        for index, size, step in zip(np.indices(shape), shape, spacing, strict=True)
    )
    angle = random.uniform(-0.6, 0.6)
    heart_y, heart_x = y - random.uniform(-10, 6), x - random.uniform(4, 20)
    across = heart_x * np.cos(angle) + heart_y * np.sin(angle)
    along = heart_y * np.cos(angle) - heart_x * np.sin(angle)
    base = random.uniform(28, 42)
    cavity, wall, length = random.uniform(16, 27), random.uniform(6, 11), random.uniform(58, 76)

    def chamber(radius: float, width: float, depth: float, shift: float = 0.0) -> Array:
        """Half an ellipsoid that hangs from the base of the heart."""
        reach = ((across - shift) / radius) ** 2 + (along / width) ** 2 + ((z - base) / depth) ** 2
        return np.asarray((reach < 1) & (z < base))

    outer = cavity + wall
    labels = np.zeros(shape, np.uint8)
    right = random.uniform(0.9, 1.15) * outer, random.uniform(1.0, 1.25) * outer, 0.9 * length
    labels[chamber(*right, shift=-0.75 * outer)] = 3
    labels[chamber(outer, outer, length + wall)] = 2
    labels[chamber(cavity, cavity * random.uniform(0.88, 1), length)] = 1

    def tissue(brightness: float) -> float:
        return brightness * random.uniform(0.88, 1.12)

    body = (x / 84) ** 2 + (y / 72) ** 2
    image = np.where(body < 1, np.where(body > 0.82, tissue(0.7), tissue(0.38)), 0.02)
    for side in (-1, 1):
        image[((x - side * 52) / 22) ** 2 + ((y - 12) / 38) ** 2 < 1] = tissue(0.08)
    image[(x + 25) ** 2 + (y - 30) ** 2 + (z + 55) ** 2 < 42**2] = tissue(0.5)
    blood, muscle = tissue(0.88), tissue(0.24)
    aorta = (x - random.uniform(-5, 15)) ** 2 + (y - random.uniform(46, 54)) ** 2 < 9**2
    image[aorta] = blood
    image[chamber(right[0] + 3, right[1] + 3, right[2] + 3, shift=-0.75 * outer)] = muscle
    for value, brightness in ((1, blood), (2, muscle), (3, 0.92 * blood)):
        image[labels == value] = brightness
    image = gaussian_filter(image * (1 + 0.06 * smooth_field(shape, 12, random)), (0.3, 0.6, 0.6))
    image += 0.015 * random.standard_normal(shape)
    grid = Grid.of(shape, steps=np.diag(spacing[::-1]), origin=np.zeros(3))
    return (1000 * image).astype(np.float32), labels, grid
