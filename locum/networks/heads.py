"""Networks with a shared body and a head per site."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from locum.networks.logits import NEVER, regrouped
from locum.networks.network import Network
from locum.networks.tensors import Tensors
from locum.scenario.training import Task, label_sources


def head_key(site: str) -> str:
    """Prefixes the name, since a site may be called 'train' and a submodule may not."""
    return f"at_{site}"


def has_heads(weights: Tensors) -> bool:
    return any(name.startswith("heads.") for name in weights)


def by_head(weights: Tensors) -> dict[str | None, Tensors]:
    """Groups weights by `head_key`. Those that belong to no head are under None."""
    parts: dict[str | None, Tensors] = {}
    for name, tensor in weights.items():
        key = name.split(".")[1] if name.startswith("heads.") else None
        parts.setdefault(key, {})[name] = tensor
    return parts


def routes(tasks: Sequence[Task], site: str) -> dict[str, list[int]]:
    """Returns the labels that each head supplies, by the head's site.

    A label comes from `site`'s own head if that has learnt it, else from the newest that has.
    """
    found: dict[str, list[int]] = {}
    for label, teacher in label_sources(tasks, site).items():
        found.setdefault(teacher, []).append(label)
    return found


class Branched(nn.Module):
    """`body` maps images to features, and each head those to logits for every label."""

    def __init__(
        self, body: nn.Module, head: Callable[[Task], nn.Module], tasks: Sequence[Task], site: str
    ) -> None:
        super().__init__()
        self.body = body
        self.heads = nn.ModuleDict({head_key(task.site): head(task) for task in tasks})
        self._routes = routes(tasks, site)
        self.overlapping = False
        """Whether labels overlap, so that each competes with the background alone."""

    def head(self, site: str) -> nn.Module:
        return self.heads[head_key(site)]

    def forward(self, images: Tensor, *sites: str) -> Tensor:
        """Returns the named sites' logits, batch after batch, or else the heads' combined ones."""
        features = self.body(images)
        outputs: list[Tensor] = [self.head(site)(features) for site in sites or self._routes]
        if len(outputs) == 1:
            return outputs[0]
        return torch.cat(outputs) if sites else self._combined(outputs)

    def _combined(self, outputs: Sequence[Tensor]) -> Tensor:
        """Heads share no scale, so each label gets its lead over all else in its own head."""
        combined = torch.full(outputs[0].shape, NEVER, device=outputs[0].device)
        combined[:, 0] = 0
        for logits, labels in zip(outputs, self._routes.values(), strict=True):
            others = [label for label in range(1, logits.shape[1]) if label not in labels]
            scores = regrouped(
                logits.float(), labels, into_background=() if self.overlapping else others
            )
            combined[:, labels] = scores[:, 1:] - scores[:, :1]
        return combined


def branched(network: Network, split: int, tasks: Sequence[Task], site: str) -> Branched:
    """Splits a network into a body and a head per task. Each starts as the network's head."""
    body, head = network.parts(split)
    return Branched(body, lambda _: deepcopy(head), tasks, site)
