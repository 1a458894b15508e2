"""Networks with a shared body and a head per site."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from locum.networks.logits import NEVER, regrouped
from locum.networks.tensors import Tensors
from locum.networks.unet import Features, UNet, decoded, encoded
from locum.scenario.training import Task, teachers


def head_key(site: str) -> str:
    """A site may be called 'train', which a module cannot."""
    return f"at_{site}"


def has_heads(weights: Tensors) -> bool:
    return any(name.startswith("heads.") for name in weights)


def by_head(weights: Tensors) -> dict[str | None, Tensors]:
    """By `head_key`, and under None what belongs to no head."""
    parts: dict[str | None, Tensors] = {}
    for name, tensor in weights.items():
        key = name.split(".")[1] if name.startswith("heads.") else None
        parts.setdefault(key, {})[name] = tensor
    return parts


def routes(tasks: Sequence[Task], site: str) -> dict[str, list[int]]:
    """A label comes from `site`'s own head if that has learnt it, else from the newest that has."""
    found: dict[str, list[int]] = {}
    for label, teacher in teachers(tasks, site).items():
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

    def head(self, site: str) -> nn.Module:
        return self.heads[head_key(site)]

    def forward(self, images: Tensor, *sites: str) -> Tensor:
        """The logits of the named sites' heads, one batch after another, or else of all labels."""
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
            others = [it for it in range(1, logits.shape[1]) if it not in labels]
            scores = regrouped(logits.float(), labels, into_background=others)
            combined[:, labels] = scores[:, 1:] - scores[:, :1]
        return combined


class UNetBody(nn.Module):
    """All of a U-Net but its output layer and its last `split` decoder stages."""

    def __init__(self, unet: UNet, split: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(unet.encoder)
        self.decoder = unet.upsamples[: len(unet.upsamples) - split]

    def forward(self, images: Tensor) -> Features:
        return decoded(encoded(images, self.encoder), self.decoder)


class UNetHead(nn.Module):
    def __init__(self, unet: UNet, split: int) -> None:
        super().__init__()
        self.decoder = unet.upsamples[len(unet.upsamples) - split :]
        self.output = unet.output_block

    def forward(self, features: Features) -> Tensor:
        logits: Tensor = self.output(decoded(features, self.decoder)[0])
        return logits


def branched_unet(unet: UNet, split: int, tasks: Sequence[Task], site: str) -> Branched:
    """Every head starts as a copy of the U-Net's own."""
    return Branched(UNetBody(unet, split), lambda _: deepcopy(UNetHead(unet, split)), tasks, site)
