"""The description of a network: its arguments, how to build it, and how to plan for it."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from locum.imaging.context import View
from locum.imaging.geometry import Array
from locum.imaging.presets import Preset
from locum.imaging.topology import fitted_patch, rounded_up
from locum.networks.network import Network, WrappedNetwork, last_convolution
from locum.scenario.fields import Settings
from locum.scenario.training import NetworkChoice, Plan
from locum.support.errors import UserError

# What norms, activations and the loss cost per output value, counted in multiplications.
OTHER_WORK_PER_FEATURE = 200


class Architecture(Settings):
    """A subclass's fields are the arguments that a scenario may give. It needs only `build`."""

    recipe: ClassVar[Mapping[str, Any]] = {
        "optimiser": "adam",
        "learning_rate": 0.003,
        "weight_decay": 0.01,
    }
    """The `training` settings that replace the preset's, whose Muon suits only some networks."""
    fewest_steps: ClassVar[int] = 200
    """A visit takes this many steps even if the network is too large for the preset's budget."""

    def build(self, plan: Plan) -> nn.Module:
        """Builds a module from `plan.channels` to `plan.classes` logits.

        The module must end in a convolution.
        """
        raise NotImplementedError

    @property
    def divisor(self) -> int:
        """Each side of the network's input must be a multiple of this."""
        return 16

    @property
    def takes_cells(self) -> bool:
        """Whether the planner may have the network work on cells: small blocks of voxels."""
        return False

    @property
    def has_fixed_geometry(self) -> bool:
        """Whether its arguments suit only the scans' own axes and spacing."""
        return False

    @property
    def voxels_per_cell(self) -> int:
        """How many voxels the fitted network takes in as one place."""
        return 1

    @property
    def most_split(self) -> int:
        """How many stages of its decoder can belong to a head."""
        return 0

    def network(self, plan: Plan) -> Network:
        """Returns the built module in the form that the methods work with."""
        return WrappedNetwork(self.build(plan))

    def described_as(self, name: str) -> NetworkChoice:
        """Returns the name and arguments that a plan records."""
        fields = type(self).model_fields
        arguments = {
            key: value
            for key, value in self.model_dump(mode="json").items()
            if value is not None or fields[key].default is not None
        }
        return NetworkChoice(name=name, **arguments)

    def divisors(self, axes: Array) -> tuple[int, ...]:
        """Returns the divisor for z, y and x. `axes` says whether the network sees each."""
        return tuple(self.divisor if is_seen else 1 for is_seen in axes)

    def fitted(self, view: View, preset: Preset, patch: Array | None) -> tuple[Self, Array]:
        """Returns itself with any arguments that depend on the data, and the patch to use."""
        if patch is not None:
            return self, patch
        divisors = np.array(self.divisors(view.axes))
        most_cells = preset.patch_cells[view.dimensions - 2]
        patch = fitted_patch(view, most_cells, lambda sizes: rounded_up(sizes, divisors))
        if (patch == divisors).all():  # A norm layer needs more than one value per channel.
            patch[(view.shape * view.axes).argmax()] *= 2
        return self, patch

    def checked_work(self, plan: Plan) -> float:
        """Counts the multiplications on one patch, in a trial that refuses what cannot work."""
        patch = [plan.patch[axis] for axis in plan.network_axes]
        work = self._tried(plan, patch, "Change its arguments, or plan.patch")
        if plan.stretch > 1:  # A window may then be larger than the patch.
            stretched = [patch[0] + plan.divisors[plan.network_axes[0]], *patch[1:]]
            self._tried(plan, stretched, "Correct its divisor, or set plan.stretch to 1")
        return work

    def _tried(self, plan: Plan, sizes: list[int], remedy: str) -> float:
        try:
            return _trial(self.build(plan), torch.zeros(1, plan.channels, *sizes), plan.classes)
        except Exception as error:  # Another package's module may raise anything.
            raise UserError(
                f"network: {plan.network.name} does not work on a patch of {sizes}: "
                f"{str(error).rstrip('.')}. {remedy}."
            ) from error


@torch.no_grad()
def _trial(module: nn.Module, images: Tensor, classes: int) -> float:
    work = 0.0
    last_layer: nn.Module | None = None
    last_output: Tensor | None = None

    def count(layer: nn.Module, inputs: object, output: Tensor) -> None:
        nonlocal work, last_layer, last_output
        per_output = layer.get_parameter("weight")[0].numel()
        work += output.numel() * (per_output + OTHER_WORK_PER_FEATURE)
        last_layer, last_output = layer, output

    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d | nn.Linear):
            layer.register_forward_hook(count)
    logits: Tensor = module(images)
    _, output_layer = last_convolution(module)
    if last_layer is not output_layer or logits is not last_output:
        raise ValueError("its output is not that of its last convolution")
    expected = (1, classes, *images.shape[2:])
    if logits.shape != expected:
        raise ValueError(f"its output has the shape {tuple(logits.shape)}, and not {expected}")
    return work
