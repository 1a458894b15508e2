"""Presets set how much hardware and time a run may take. None depends on a data set."""

from typing import NamedTuple


class Preset(NamedTuple):
    """The limits for a network and its training. Each pair holds a value for 2D and one for 3D."""

    patch_cells: tuple[int, int]
    """The most cells in a patch: the positions at which the network's first stage works."""
    width: int
    most_features: tuple[int, int]
    most_stages: int
    slim: bool
    """Selects the slim U-Net, and plans for context, which `full` gets from its large patch."""
    stretch: float
    work: tuple[float, float] | None
    """The work per visit for an image that fits a patch. None takes the paper's schedule."""
    most_work: float
    """Larger images get more work, up to this. Work is in billions of forward multiplications."""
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
