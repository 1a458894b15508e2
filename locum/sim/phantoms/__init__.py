"""Generated scans with known masks."""

from collections.abc import Callable
from typing import NamedTuple

from numpy.random import Generator

from locum.imaging.geometry import Array, Grid
from locum.scenario.source import Modality
from locum.sim.phantoms import cardiac, thorax


class Phantom(NamedTuple):
    make: Callable[[Generator], tuple[Array, Array, Grid]]
    labels: tuple[str, ...]
    """The names of the mask's values 1, 2, ..."""
    modality: Modality


PHANTOMS = {
    "cardiac": Phantom(cardiac.cardiac_phantom, cardiac.LABELS, "MR"),
    "thorax": Phantom(thorax.thoracic_phantom, thorax.LABELS, "CT"),
}
