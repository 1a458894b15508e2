"""How much machine and time a run may take. No preset knows any data set."""

import math
from typing import NamedTuple


class Preset(NamedTuple):
    """Pairs are for 2D and for 3D networks."""

    patch_voxels: tuple[int, int]
    image_voxels: tuple[float, float]
    """A larger median image is resampled to this, so that a patch still sees some context."""
    width: int
    most_features: tuple[int, int]
    most_stages: int
    slim: bool
    stretch: float
    patches: int | None
    """Per visit, for images that one patch covers. None takes the paper's batch and schedule."""
    learning_rate: float
    weight_decay: float
    augment: float


PRESETS = {
    "quick": Preset(
        patch_voxels=(192**2, 40**3),
        image_voxels=(1024**2, 128**3),
        width=16,
        most_features=(64, 64),
        most_stages=4,
        slim=True,
        stretch=1.5,
        patches=520,
        learning_rate=0.07,
        weight_decay=0.1,
        augment=0.5,
    ),
    "standard": Preset(
        patch_voxels=(256**2, 64**3),
        image_voxels=(2048**2, 256**3),
        width=16,
        most_features=(256, 256),
        most_stages=5,
        slim=True,
        stretch=1.5,
        patches=1600,
        learning_rate=0.03,
        weight_decay=0.05,
        augment=1.0,
    ),
    "full": Preset(
        patch_voxels=(1536**2, 128**3),
        image_voxels=(math.inf, math.inf),
        width=32,
        most_features=(512, 320),
        most_stages=10,
        slim=False,
        stretch=1.0,
        patches=None,
        learning_rate=0.005,
        weight_decay=0.01,
        augment=1.0,
    ),
}
