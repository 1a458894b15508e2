from collections.abc import Sequence
from typing import ClassVar, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from locum.learning.loss import REGRESSION, TEMPERATURE, drift
from locum.learning.patches import Batch
from locum.learning.training import Stage
from locum.methods.base import Visit
from locum.methods.headed import Headed
from locum.methods.penalised import Penalised
from locum.networks.heads import Branched
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Task


class LwF(Penalised):
    """Learning without forgetting: earlier heads keep their answers on the new site's images.

    The network that arrived is the teacher, and sees the same augmented batch. The new head
    learns alone, and then everything does (Li and Hoiem, TPAMI 40, 2017). Earlier heads that have
    the same labels take turns, so that its cost does not grow with the sites.
    """

    learns_overlap: ClassVar[bool] = False

    heads: Literal["shared", "per_site"] = "per_site"
    balance: float = Field(default=0.3, gt=0)
    temperature: PositiveFloat = TEMPERATURE
    regression: float = Field(default=REGRESSION, ge=0)
    """The weight of the logits' squared error, relative to distillation."""
    warm_up: float = Field(default=0.1, ge=0, lt=1)
    """The share of the visit in which only the new head learns."""

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        has_heads = isinstance(network, Branched)
        teacher = visit.arrived
        site = visit.task.site
        if not teacher or not self.has_penalty or (has_heads and self.body == "frozen"):
            return super().stages(network, visit)
        others = [task for task in visit.earlier if task.site != site]
        by_labels: dict[tuple[int, ...], list[Task]] = {}
        for task in others or visit.earlier:
            by_labels.setdefault(task.labels, []).append(task)
        tasks = [alike[0] for alike in by_labels.values()]

        def in_turn(step: int) -> None:
            tasks[:] = [alike[step % len(alike)] for alike in by_labels.values()]

        def loss(batch: Batch) -> Tensor:
            own, *earlier_logits = visit.logits(
                network, batch, site, *(task.site for task in tasks)
            )
            targets = visit.logits(teacher, batch, *(task.site for task in tasks))
            drifts = [
                self.drift(logits, target, task, visit.task)
                for logits, target, task in zip(earlier_logits, targets, tasks, strict=True)
            ]
            # One head cannot both keep a label and learn that it is background.
            fit = visit.loss(own, batch, unknown=() if has_heads else visit.learnt)
            return self.total(fit, torch.stack(drifts).mean(), [own, *earlier_logits])

        if not has_heads:
            return [Stage(self.learners(network, visit), loss, before_step=in_turn)]
        head = list(self.head(network, site).parameters())
        return [
            Stage(head, lambda batch: visit.task_loss(network, batch), share=self.warm_up),
            Stage(list(network.parameters()), loss, share=1 - self.warm_up, before_step=in_turn),
        ]

    def drift(self, logits: Tensor, target: Tensor, earlier: Task, here: Task) -> Tensor:
        return drift(
            logits,
            target,
            earlier.labels,
            here.labels,
            temperature=self.temperature,
            regression=self.regression,
        )

    def bare(self, sites: int) -> MethodChoice | None:
        """A first visit has no teacher."""
        return Headed.bare(self, sites)
