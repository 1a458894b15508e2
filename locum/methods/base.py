"""What a continual-learning method may decide."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.random import Generator
from torch import Tensor, nn

from locum.learning.loss import dice_and_cross_entropy
from locum.learning.network import Tensors, load_weights, unet
from locum.learning.patches import Batch, Patches
from locum.learning.training import Stage
from locum.scenario.fields import Settings
from locum.scenario.training import Plan


@dataclass(frozen=True)
class Visit:
    """What a method can see at a site."""

    site: str
    visited: tuple[str, ...]
    """The sites before this one."""
    weights: Tensors
    """As they arrived. Empty on the first visit, like `memory`."""
    memory: Tensors
    patches: Patches
    random: Generator

    def logits(self, network: nn.Module, batch: Batch) -> Tensor:
        return self.patches.device.run(network, batch.images)

    def task_loss(self, network: nn.Module, batch: Batch) -> Tensor:
        return dice_and_cross_entropy(self.logits(network, batch), batch.labels)


class Method(Settings):
    """Fields are a method's settings. It keeps nothing between calls but what `fold` returns."""

    def network(self, plan: Plan, *, visited: Sequence[str], site: str) -> nn.Module:
        """The architecture after training at `visited`, set to segment for `site`."""
        return unet(plan)

    def inherit(self, network: nn.Module, visit: Visit) -> None:
        """Fill the network, which already has this site's parts, from the one that arrived."""
        load_weights(network, visit.weights)

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        """What learns, from which loss, for which share of the visit."""
        return [Stage(list(network.parameters()), lambda batch: visit.task_loss(network, batch))]

    def measure(self, network: nn.Module, visit: Visit) -> Tensors:
        """At the site, after training. The result leaves the site, so it must be aggregate."""
        return {}

    def fold(self, memory: Tensors, measured: Tensors) -> Tensors:
        """At the coordinator: the new version's memory."""
        return memory | measured
