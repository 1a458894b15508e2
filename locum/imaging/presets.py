"""How much machine and time a run may take. No preset knows any data set."""

from typing import NamedTuple


class Preset(NamedTuple):
    """Pairs are for 2D and for 3D."""

    patch_cells: tuple[int, int]
    """The most places at which the network's first stage works on a patch."""
    width: int
    most_features: tuple[int, int]
    most_stages: int
    slim: bool
    """It also buys context, which `full` leaves to its large patch."""
    stretch: float
    work: tuple[float, float] | None
    """Per visit, for a picture or a volume that fits a patch. None takes the paper's schedule."""
    most_work: float
    """Larger images get more, up to this. Both count billions of multiplications, forwards."""
    learning_rate: float
    weight_decay: float
    augment: float


QUICK = Preset(
    patch_cells=(192**2, 40**3),
    width=16,
    most_features=(64, 64),
    most_stages=5,
    slim=True,
    stretch=1.5,
    work=(350, 520),
    most_work=1700,
    learning_rate=0.05,
    weight_decay=0.1,
    augment=0.5,
)
PRESETS = {
    "quick": QUICK,
    "standard": QUICK._replace(work=(1200, 1800), most_work=3000, learning_rate=0.035, augment=1.0),
    "full": Preset(
        patch_cells=(1536**2, 128**3),
        width=32,
        most_features=(512, 320),
        most_stages=10,
        slim=False,
        stretch=1.0,
        work=None,
        most_work=0,
        learning_rate=0.005,
        weight_decay=0.01,
        augment=1.0,
    ),
}
