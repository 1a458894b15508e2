import math
from collections.abc import Sequence
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from locum.learning.loss import distillation
from locum.learning.patches import Batch
from locum.learning.training import Stage
from locum.methods.base import Visit
from locum.methods.headed import Headed
from locum.methods.penalised import Penalised
from locum.networks.logits import regrouped
from locum.scenario.schema import MethodChoice


class MiB(Penalised):
    """Modelling the background: distillation that lets the background hide other sites' labels.

    This site's background may be an earlier label, and the teacher's background a new one
    (Cermelli et al., CVPR 2020). Where labels do not change, plain distillation is left.
    """

    learns_overlap: ClassVar[bool] = False

    balance: float = Field(default=0.3, gt=0)

    def inherit(self, network: nn.Module, arrived: nn.Module, visit: Visit) -> None:
        """New labels start by sharing the background's probability with it, in equal parts."""
        super().inherit(network, arrived, visit)
        if new := _new_labels(visit):
            *_, weight, bias = self.head(network, visit.task.site).parameters()
            classes = visit.patches.plan.classes
            with torch.no_grad():
                weights, biases = weight.view(classes, -1), bias.view(classes, -1)
                weights[new] = weights[0].clone()
                biases[[0, *new]] = biases[0] - math.log(len(new) + 1)

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        teacher = visit.arrived
        if not teacher:
            return super().stages(network, visit)
        learnt, new = visit.learnt, _new_labels(visit)

        def loss(batch: Batch) -> Tensor:
            (logits,) = visit.logits(network, batch, visit.task.site)
            fit = visit.loss(logits, batch, unknown=learnt)
            if not self.has_penalty:
                return fit
            (target,) = visit.logits(teacher, batch, visit.earlier[-1].site)
            return self.total(fit, unbiased_distillation(logits, target, learnt, new), [logits])

        return [Stage(self.learners(network, visit), loss)]

    def bare(self, sites: int) -> MethodChoice | None:
        """A first visit has no teacher."""
        return Headed.bare(self, sites)


def unbiased_distillation(
    logits: Tensor, target: Tensor, learnt: Sequence[int], new: Sequence[int]
) -> Tensor:
    log_odds = regrouped(logits.log_softmax(dim=1), learnt, into_background=new)
    return distillation(log_odds, regrouped(target, learnt))


def _new_labels(visit: Visit) -> list[int]:
    return [label for label in visit.task.labels if label not in visit.learnt]
