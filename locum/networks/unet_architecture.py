"""Locum's U-Net as the planner sees it."""

import math
from collections.abc import Mapping
from itertools import accumulate
from operator import mul
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from locum.imaging.context import View
from locum.imaging.geometry import Array
from locum.imaging.presets import Preset
from locum.imaging.topology import FEWEST_STAGES, planned_topology, rounded_up
from locum.networks.architecture import OTHER_WORK_PER_FEATURE, Architecture
from locum.networks.unet import SlimUNet, UNet
from locum.scenario.training import Plan, Triple, UNetSettings, divisors_of
from locum.support.errors import UserError


class StageSizes(NamedTuple):
    features: tuple[int, ...]
    kernels: tuple[Triple, ...]
    strides: tuple[Triple, ...]


class LocumUNet(UNetSettings, Architecture):
    """nnU-Net's U-Net, or a slimmer one, with its stages planned from the data."""

    recipe: ClassVar[Mapping[str, Any]] = {}
    fewest_steps: ClassVar[int] = 10

    @property
    def stages(self) -> StageSizes:
        """The stages' sizes, which are known only after `fitted`."""
        assert self.features and self.kernels and self.strides
        return StageSizes(self.features, self.kernels, self.strides)

    @property
    def takes_cells(self) -> bool:
        return True

    @property
    def has_fixed_geometry(self) -> bool:
        return bool(self.strides or self.kernels)

    @property
    def voxels_per_cell(self) -> int:
        return math.prod(self.stages.strides[0])

    @property
    def most_split(self) -> int:
        return len(self.stages.features) - 1

    def network(self, plan: Plan) -> UNet:
        features, kernels, strides = self.stages
        kind = SlimUNet if self.slim else UNet
        seen_kernels = plan.along_network_axes(kernels)
        seen_strides = plan.along_network_axes(strides)
        return kind(plan.channels, plan.classes, features, seen_kernels, seen_strides)

    def divisors(self, axes: Array) -> tuple[int, ...]:
        return divisors_of(self.stages.strides)

    def fitted(self, view: View, preset: Preset, patch: Array | None) -> tuple[Self, Array]:
        depth = self.depth or len(self.features or self.strides or self.kernels or ()) or None
        topology = planned_topology(view, preset, patch, depth)
        # In 2D, cells save enough time for twice the features.
        is_cheap = view.dimensions == 2 and view.has_cells
        width = self.width or preset.width * (2 if is_cheap else 1)
        widest = max(preset.most_features[view.dimensions - 2], width)
        planned = {
            "features": topology.widths(width, widest),
            "kernels": topology.kernels,
            "strides": topology.strides,
            "slim": preset.slim,
        }
        given = self.model_dump(exclude_none=True, exclude={"width", "depth"})
        fitted = self.model_validate(planned | given)
        fitted._check_stages()
        return fitted, rounded_up(topology.patch, fitted.divisors(view.axes))

    def for_patch(self, patch: tuple[int, ...]) -> Self:
        """Returns a copy without the strides that do not divide another patch."""
        size = np.array(patch)
        strides = []
        for stride in self.stages.strides:
            strides.append(np.where(size % np.multiply(stride, 2) == 0, stride, 1).tolist())
            size = size // strides[-1]
        return self.model_validate(dict(self) | {"strides": strides})

    def checked_work(self, plan: Plan) -> float:
        """Estimates the work by a slim U-Net's formula, since this network needs no trial."""
        features, kernels, strides = self.stages
        shrinkage = accumulate(map(math.prod, strides), mul)
        places = [math.prod(plan.patch) / factor for factor in shrinkage]
        taps = [math.prod(kernel) for kernel in plan.along_network_axes(kernels)]
        total = OTHER_WORK_PER_FEATURE * float(np.dot(places, features))
        total += OTHER_WORK_PER_FEATURE * math.prod(plan.patch) * plan.classes
        for stage in range(1, len(features)):
            has_decoder = stage < len(features) - 1
            inputs = features[stage - 1] + features[stage] * (2 if has_decoder else 1)
            total += places[stage] * taps[stage] * inputs * features[stage]
        return total

    def _check_stages(self) -> None:
        features, kernels, strides = self.stages
        if not len(features) == len(kernels) == len(strides) >= FEWEST_STAGES:
            cause = (
                "depth, features, kernels and strides need the same number of stages, at least 3"
            )
        elif max(strides[0]) > 2 or any(size % 2 == 0 for kernel in kernels for size in kernel):
            cause = "kernels must be odd, and the first stride at most 2"
        else:
            return
        raise UserError(f"plan: {cause}. Correct the override, or leave it out.")


def unet_of(plan: Plan) -> LocumUNet:
    """The fitted U-Net of a plan that has one."""
    return LocumUNet.model_validate(plan.network.model_extra)
