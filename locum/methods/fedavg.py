from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import torch
from pydantic import PositiveInt

from locum.learning.checkpoint import Checkpoint
from locum.methods.base import FINE_TUNING, Arrival, Method
from locum.networks.tensors import Tensors
from locum.scenario.schema import MethodChoice


class FedAvg(Method):
    """Federated averaging among the sites that are online at each arrival.

    They divide one visit's steps, and after each round their weights are averaged in proportion
    to their cases (McMahan et al., AISTATS 2017). One schedule of rates spans all rounds.
    """

    learns_overlap: ClassVar[bool] = True

    rounds: PositiveInt = 10

    def conduct(self, arrival: Arrival, model: Checkpoint | None) -> Checkpoint:
        # Sites that start from scratch would have nothing in common to average.
        if not model or len(arrival.online) == 1:
            return super().conduct(arrival, model)
        budgets = dict(zip(arrival.online, _parts(arrival.steps, len(arrival.online)), strict=True))
        for index in range(self.rounds):
            replies: dict[str, Tensors] = {}
            for site, budget in budgets.items():
                span = _parts(len(budget), self.rounds)[index]
                if span:
                    trained = arrival.train(model, at=site, steps=len(budget), span=span)
                    replies[site] = trained.weights
            if replies:
                cases = [arrival.online[site] for site in replies]
                model = Checkpoint(_averaged(list(replies.values()), cases))
                arrival.observe(model.weights)
        return model

    def bare(self, sites: int) -> MethodChoice | None:
        return FINE_TUNING


def _averaged(models: Sequence[Tensors], cases: Sequence[int]) -> Tensors:
    """Averages by cases. Integers, such as batch norm's count, come from the first model."""
    shares = torch.tensor(cases, dtype=torch.float32) / sum(cases)
    return models[0] | {
        name: torch.stack([model[name] for model in models], -1) @ shares
        for name, tensor in models[0].items()
        if tensor.is_floating_point()
    }


def _parts(total: int, count: int) -> list[range]:
    """Splits `range(total)` into `count` nearly equal ranges."""
    bounds = [total * index // count for index in range(count + 1)]
    return [range(start, stop) for start, stop in pairwise(bounds)]
