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

# Norms, activations and the loss wait for memory, as long as for this many multiplications.
OTHER_WORK_PER_FEATURE = 200


class Architecture(Settings):
    """A subclass's fields are the arguments that a scenario may give. It needs only `build`."""

    recipe: ClassVar[Mapping[str, Any]] = {
        "optimiser": "adam",
        "learning_rate": 0.003,
        "weight_decay": 0.01,
    }
    """Settings that replace the preset's, which suit only some networks."""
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
        return 1

    @property
    def most_split(self) -> int:
        """How many stages of its decoder can belong to a head."""
        return 0

    def network(self, plan: Plan) -> Network:
        return WrappedNetwork(self.build(plan))

    def described_as(self, name: str) -> NetworkChoice:
        """Returns the name and arguments that a plan records."""
        return NetworkChoice(name=name, **self.model_dump(mode="json", exclude_none=True))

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
        sizes = [plan.patch[axis] for axis in plan.network_axes]
        try:
            return _trial(self.build(plan), torch.zeros(1, plan.channels, *sizes), plan.classes)
        except Exception as error:  # Another package's module may raise anything.
            raise UserError(
                f"network: {plan.network.name} does not work on a patch of {sizes}: "
                f"{str(error).rstrip('.')}. Change its arguments, or plan.patch."
            ) from error


@torch.no_grad()
def _trial(module: nn.Module, images: Tensor, classes: int) -> float:
    work = 0.0
    last: tuple[nn.Module, Tensor] | None = None

    def count(layer: nn.Module, inputs: object, output: Tensor) -> None:
        nonlocal work, last
        per_output = layer.get_parameter("weight")[0].numel()
        work += output.numel() * (per_output + OTHER_WORK_PER_FEATURE)
        last = layer, output

    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d | nn.Linear):
            layer.register_forward_hook(count)
    logits = module(images)
    if not (last and last[0] is last_convolution(module)[1] and last[1] is logits):
        raise ValueError("its output is not that of its last convolution")
    expected = (1, classes, *images.shape[2:])
    if logits.shape != expected:
        raise ValueError(f"its output has the shape {tuple(logits.shape)}, and not {expected}")
    return work
