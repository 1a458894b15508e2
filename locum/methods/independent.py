from collections.abc import Sequence
from typing import ClassVar

from torch import nn

from locum.learning.checkpoint import Checkpoint
from locum.methods.base import FINE_TUNING, Arrival, Method
from locum.networks.heads import Branched, head_key
from locum.networks.registry import build_network
from locum.networks.tensors import Tensors
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Plan, Task


class Independent(Method):
    """A separate model per site, trained from scratch: it neither forgets nor transfers."""

    learns_overlap: ClassVar[bool] = True
    starts_afresh: ClassVar[bool] = True

    def network(self, plan: Plan, tasks: Sequence[Task], site: str) -> nn.Module:
        if len(tasks) == 1:
            return super().network(plan, tasks, site)
        return Branched(nn.Identity(), lambda _: build_network(plan), tasks, site)

    def conduct(self, arrival: Arrival, model: Checkpoint | None) -> Checkpoint:
        weights = arrival.train(None, method=FINE_TUNING).weights
        if not model or arrival.earlier == (arrival.site,):
            return Checkpoint(weights)
        first, *others = arrival.earlier
        kept = model.weights if others else _as_head(first, model.weights)
        return Checkpoint(kept | _as_head(arrival.site, weights))

    def bare(self, sites: int) -> MethodChoice | None:
        return FINE_TUNING


def _as_head(site: str, weights: Tensors) -> Tensors:
    return {f"heads.{head_key(site)}.{name}": tensor for name, tensor in weights.items()}
