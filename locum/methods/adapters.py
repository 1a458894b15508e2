from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from locum.learning.checkpoint import Checkpoint
from locum.learning.loss import drift
from locum.learning.patches import Batch
from locum.learning.training import Stage
from locum.methods.base import FINE_TUNING, Arrival, Method, Visit
from locum.networks.adapters import Adapted, Mixers, adapted_weights
from locum.networks.heads import has_heads, routes
from locum.networks.registry import build_network
from locum.networks.tensors import Tensors, load_weights, tensors_of
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Plan, Task

VECTOR_RATE = 0.25
STEPS_PER_REPLAY = 5
# A new label needs features that the body has never had reason to learn.
NEW_LABEL_RATE = 3.0
NEW_LABEL_STEPS_PER_REPLAY = 3


class Adapters(Method):
    """Each site learns a small adapter of its own, on a shared body that learns slowly.

    The first site trains the whole network, and no site changes another's adapter. Every few steps
    the batch also goes through an earlier adapter, whose answers the body must keep. All sites
    share what the body learns within that bound.
    """

    learns_overlap: ClassVar[bool] = True

    rate: PositiveFloat = 1.0
    """A factor on the adapter's learning rate."""
    body_rate: float = Field(default=0.1, ge=0)
    """A factor on the body's rate, divided by the number of other sites unless the visit brings
    new labels. 0 freezes the body."""
    distillation: float = Field(default=10.0, ge=0)
    """The weight of the loss that keeps an earlier adapter's answers."""
    mixers: bool = True
    """Whether mixers learn. If not, only the first convolution, norm layers and output layer do."""
    mixing: Mixers = Mixers()

    def network(self, plan: Plan, tasks: Sequence[Task], site: str) -> nn.Module:
        return Adapted(build_network(plan), self.mixing, tasks, site)

    def needs(self, tasks: Sequence[Task], site: str) -> Sequence[Task]:
        used = routes(tasks, site)
        return [task for task in tasks if task.site in used]

    def adopt(self, weights: Tensors, sites: Sequence[str]) -> Tensors:
        return weights if has_heads(weights) else adapted_weights(weights, self.mixing, sites)

    def reads_like(self, other: Method) -> bool:
        return not isinstance(other, Adapters) or other.mixing == self.mixing

    def conduct(self, arrival: Arrival, model: Checkpoint | None) -> Checkpoint:
        if model:
            return super().conduct(arrival, model)
        plain = arrival.train(None, method=FINE_TUNING).weights
        return Checkpoint(self.adopt(plain, [arrival.site]))

    def inherit(self, network: nn.Module, arrived: nn.Module, visit: Visit) -> None:
        """The adapter starts as the nearest one. New labels get a fresh output layer."""
        assert isinstance(network, Adapted) and isinstance(arrived, Adapted)
        adapter = network.adapter(visit.task.site)
        fresh = [parameter.detach().clone() for parameter in adapter.output_layer]
        load_weights(adapter, tensors_of(arrived.head(_nearest(visit).site)))
        if _brings_labels(visit):
            for parameter, value in zip(adapter.output_layer, fresh, strict=True):
                parameter.detach().copy_(value)
        super().inherit(network, arrived, visit)

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        assert isinstance(network, Adapted)
        adapter = network.adapter(visit.task.site)
        body = list(network.body.parameters())
        others = [task for task in visit.earlier if task.site != visit.task.site]
        if not others:
            parameters = [*body, *adapter.own.values()]
            return [Stage(parameters, lambda batch: visit.task_loss(network, batch))]

        learners = adapter.parameters() if self.mixers else adapter.own.values()
        rates = {weight: self.rate * (VECTOR_RATE if weight.ndim < 3 else 1) for weight in learners}
        body_rate = self.body_rate / len(others)
        period = STEPS_PER_REPLAY
        if _brings_labels(visit):
            rates |= dict.fromkeys(adapter.output_layer, self.rate * NEW_LABEL_RATE)
            body_rate = self.body_rate * NEW_LABEL_RATE
            period = NEW_LABEL_STEPS_PER_REPLAY
        if body_rate:
            rates |= dict.fromkeys(body, body_rate)
        others = [others[index] for index in visit.random.permutation(len(others))]
        latest: list[Batch] = []

        def loss(batch: Batch) -> Tensor:
            latest[:] = [batch]
            return visit.task_loss(network, batch)

        def replayed(step: int) -> Task | None:
            turn, wait = divmod(step, period)
            if body_rate and self.distillation and wait == 0:
                return others[turn % len(others)]
            return None

        def replay(step: int) -> None:
            if visit.arrived and (earlier := replayed(step)):
                (logits,) = visit.logits(network, latest[0], earlier.site)
                (target,) = visit.logits(visit.arrived, latest[0], earlier.site)
                labels = earlier.labels, visit.task.labels
                moved = drift(logits, target, *labels, overlapping=visit.patches.plan.overlapping)
                (self.distillation * moved).backward()

        return [Stage(list(rates), loss, before_update=replay, rates=rates, undecayed=body)]

    def bare(self, sites: int) -> MethodChoice | None:
        return FINE_TUNING


def _nearest(visit: Visit) -> Task:
    """Returns the site's own earlier task, or else the newest that has most of its labels."""
    here = visit.task
    return max(
        reversed(visit.earlier),
        key=lambda task: (task.site == here.site, len(set(task.labels) & set(here.labels))),
    )


def _brings_labels(visit: Visit) -> bool:
    return not set(visit.task.labels) <= set(_nearest(visit).labels)
