from collections.abc import Sequence

from torch import nn

from locum.learning.checkpoint import Checkpoint
from locum.learning.heads import Branched, head_key
from locum.learning.network import unet
from locum.methods.base import FINE_TUNING, Arrival, Method
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Plan, Task


class Independent(Method):
    """A separate model per site, trained from scratch: it neither forgets nor transfers."""

    def network(self, plan: Plan, tasks: Sequence[Task], site: str) -> nn.Module:
        if len(tasks) == 1:
            return super().network(plan, tasks, site)
        return Branched(nn.Identity(), lambda _: unet(plan), tasks, site)

    def conduct(self, arrival: Arrival, model: Checkpoint | None) -> Checkpoint:
        weights = {arrival.site: arrival.train(None, method=FINE_TUNING).weights}
        kept = model.weights if model else {}
        if len(arrival.earlier) == 1:
            weights, kept = {arrival.earlier[0]: kept} | weights, {}
        if len(weights) == 1 and not kept:
            return Checkpoint(weights[arrival.site])
        heads = {
            f"heads.{head_key(site)}.{name}": tensor
            for site, tensors in weights.items()
            for name, tensor in tensors.items()
        }
        return Checkpoint(kept | heads)

    def bare(self, sites: int) -> MethodChoice | None:
        return FINE_TUNING
