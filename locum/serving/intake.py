"""A case that is to be segmented: read, described, and preprocessed only if it is needed."""

from functools import cached_property

import numpy as np

from locum.audit.facts import Channels
from locum.imaging.case import Case
from locum.imaging.fingerprint import levels_of, looks_like_ct, thin_out
from locum.imaging.geometry import Array, Reorientation, shape_of
from locum.imaging.inputs import frames_of
from locum.imaging.preprocessing import Prepared, kept_box, misfit, prepare
from locum.imaging.scan import Scan
from locum.imaging.traits import Traits, appearance, has_few_values
from locum.scenario.training import Plan
from locum.support.errors import UserError


class Intake:
    def __init__(self, case: Case, scan: Scan, channels: Channels, plan: Plan) -> None:
        self.case, self.grid, self._plan = case, scan.grid, plan
        self.reorientation = Reorientation.to_standard(scan.grid)
        standard = self.reorientation.grid(scan.grid)
        self.spacing = standard.spacing
        if cause := misfit(standard.shape, self.spacing, plan):
            raise UserError(f"{case.path}: {cause}")
        self._images = list(map(self.reorientation.apply, frames_of(case, scan.voxels, channels)))
        first = self._images[0]
        self._box = kept_box(first, plan)
        thinned = thin_out(first)
        modality = scan.modality if len(case.images) == 1 else None
        levels = tuple(map(levels_of, thinned))
        is_level = all(lowest == highest for lowest, _, highest in levels)
        self.traits = Traits(
            is_blank=is_level and not any(map(np.ptp, first)),
            has_few_values=has_few_values(first),
            is_ct=tuple(looks_like_ct(channel, modality) for channel in thinned),
            levels=levels,
            spacing=self.spacing,
            extent=tuple(np.multiply(shape_of(self._box), self.spacing)),
            unit="mm" if scan.placed else "pixels",
        )

    @cached_property
    def frames(self) -> list[Prepared]:
        """The model's input for each time frame. Most images are one frame."""
        images, self._images = self._images, []
        return [
            prepare(image, self.spacing, self._plan, None if index else self._box)
            for index, image in enumerate(images)
        ]

    @cached_property
    def appearance(self) -> Array:
        return np.asarray(np.mean([appearance(frame.image) for frame in self.frames], axis=0))
