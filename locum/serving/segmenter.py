"""From files to masks, for `predict` and for MLflow's models alike."""

import threading
from collections.abc import Collection

import numpy as np

from locum.audit.card import Card
from locum.imaging.case import Case
from locum.imaging.coding import Coding
from locum.imaging.geometry import Array, Grid, Reorientation
from locum.imaging.inputs import frames_of
from locum.imaging.pieces import prune
from locum.imaging.preprocessing import misfit, prepare
from locum.imaging.samples import read_image
from locum.imaging.scan import too_large
from locum.learning.checkpoint import Checkpoint
from locum.learning.device import Device, is_out_of_memory
from locum.methods.registry import make_method
from locum.methods.visiting import served_network
from locum.serving.windows import segment
from locum.support.errors import UserError


class Segmenter:
    """A model version, loaded and ready to segment one site's cases."""

    def __init__(self, card: Card, model: bytes, *, site: str, device: str = "auto") -> None:
        self._plan, self._channels = card.plan, card.channels[site]
        self._pruned = card.pruned_at(site)
        self._device = Device.choose(device, card.precision)
        method = make_method(card.method)
        weights = Checkpoint.from_bytes(model).weights
        self.network = served_network(method, weights, card.plan, self._device, card.tasks, site)
        # An adapter swaps its weights into the shared body, and model servers use threads.
        self._lock = threading.Lock()

    def __call__(self, case: Case, withheld: Collection[str]) -> tuple[Array, Grid]:
        """Returns a mask per time frame and the image's grid, without the `withheld` labels."""
        try:
            masks, grid = self._segment(case)
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise too_large(case.path) from None
            raise
        for label in withheld:
            Coding.of(self._plan).erase(masks, self._plan.labels.index(label) + 1)
        return masks, grid

    def _segment(self, case: Case) -> tuple[Array, Grid]:
        scan = read_image(case)
        plan = self._plan
        grid = scan.grid
        reorientation = Reorientation.to_standard(scan.grid)
        standard = reorientation.grid(grid)
        if cause := misfit(standard.shape, standard.spacing, plan):
            raise UserError(f"{case.path}: {cause}")
        frames = [
            prepare(reorientation.apply(frame), standard.spacing, plan)
            for frame in frames_of(case, scan.voxels, self._channels)
        ]
        del scan
        with self._lock:
            masks = [segment(self.network, frame, plan, self._device) for frame in frames]
        for mask in masks:
            prune(mask, Coding.of(plan), self._pruned, standard.spacing)
        return reorientation.undo(np.stack(masks)), grid
