"""A thoracic CT phantom with the ACLSeg paper's five organs. It says nothing about real chests."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from locum.imaging.geometry import Array, Grid
from locum.sim.scanners import smooth_field

LABELS = ("spinal cord", "right lung", "left lung", "heart", "oesophagus")
SHAPE = (16, 48, 64)


def thoracic_phantom(random: Generator) -> tuple[Array, Array, Grid]:
    """Returns an image in Hounsfield units, its labels and their grid.

    Build, organs, pose and resolution all vary.
    """
    pixel = random.uniform(5.2, 5.8)
    spacing = np.array([random.uniform(14, 16), pixel, pixel])
    build = random.uniform(0.88, 1.02)
    z, y, x = (
        ((index - (size - 1) / 2) * step + 3 * smooth_field(SHAPE, 4, random)) / build
        for index, size, step in zip(np.indices(SHAPE), SHAPE, spacing, strict=True)
    )

    def ellipsoid(centre: tuple[float, float, float], radii: tuple[float, float, float]) -> Array:
        centres = centre + random.normal(0, 2.5, 3)
        sizes = radii * random.uniform(0.9, 1.1, 3)
        axes = zip((z, y, x), centres, sizes, strict=True)
        reach = sum(((position - middle) / radius) ** 2 for position, middle, radius in axes)
        return np.asarray(reach < 1)

    def tube(behind: float | Array, left: float | Array, radius: float) -> Array:
        return np.asarray((y - behind) ** 2 + (x - left) ** 2 < radius**2)

    body = (x / 160) ** 2 + (y / 118) ** 2
    spine = 74 + 6 * np.cos(z / 90)
    drift = random.uniform(0.03, 0.1) * (60 - z)
    # Each part is a region, its density and its label, and paints over those before it.
    parts = [
        (body < 1, -95, 0),
        (body < 0.84, 40, 0),
        (ellipsoid((5, 2, -76), (105, 78, 52)), -820, 2),
        (ellipsoid((5, 4, 78), (110, 76, 48)), -820, 3),
        (ellipsoid((-135, 0, -60), (60, 80, 75)), 60, 0),  # The liver.
        (tube(-10, 20, 52) & (z > -105) & (z < 40), -80, 0),  # Fat around the heart.
        (ellipsoid((-35, -28, 18), (58, 46, 54)), 55, 4),
        (tube(spine - 26, 0, 20) | tube(spine, 0, 20), 480, 0),
        (tube(spine, 0, random.uniform(9, 11)), 25, 1),
        (tube(spine - 36, 34, 13) & (z < 60), 75, 0),  # The aorta.
        (tube(-12, 0, 9) & (z > 45), -980, 0),  # The trachea.
        (tube(spine - 60, drift, 16), -80, 0),
        (tube(spine - 60, drift, random.uniform(9, 11)), 30, 5),
    ]
    image = np.full(SHAPE, -1000.0)
    labels = np.zeros(SHAPE, np.uint8)
    for inside, density, label in parts:
        image[inside] = density + random.normal(0, 8)
        labels[inside] = label
    image = gaussian_filter(image, (0.2, 0.5, 0.5)) + 12 * random.standard_normal(SHAPE)
    grid = Grid.of(SHAPE, steps=np.diag(spacing[::-1]), origin=np.zeros(3))
    return image.astype(np.float32), labels, grid
