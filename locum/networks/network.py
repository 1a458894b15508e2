"""What the methods need of a network, whoever wrote it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from locum.networks.logits import BACKGROUND_LEAD

Convolution = nn.Conv2d | nn.Conv3d


class Parts(NamedTuple):
    """A network's two parts. They share its weights, and `head(body(images))` gives its logits."""

    body: nn.Module
    head: nn.Module


class Network(nn.Module):
    """Maps images, as (batch, channel, *axes), to logits for the background and each label."""

    output_block: nn.Module
    """The last layer, which has a weight and a bias for each class."""

    def parts(self, split: int) -> Parts:
        """Splits off a head: the output layer, and the last `split` stages of the decoder."""
        raise NotImplementedError


class WrappedNetwork(Network):
    """Another package's module, which is taken apart before its last convolution."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        name, convolution = last_convolution(module)
        module.set_submodule(name, nn.Identity())
        self.trunk, self.output_block = module, convolution
        bias = torch.full([convolution.out_channels], -BACKGROUND_LEAD)
        bias[0] = 0
        convolution.bias = nn.Parameter(bias)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.output_block(self.trunk(images))
        return logits

    def parts(self, split: int) -> Parts:
        return Parts(self.trunk, self.output_block)


def last_convolution(module: nn.Module) -> tuple[str, Convolution]:
    """Returns the name and module of the convolution that was registered last."""
    for name, layer in reversed(list(module.named_modules())):
        if isinstance(layer, Convolution):
            return name, layer
    raise ValueError("it has no convolution")


def set_learning(module: nn.Module, learners: set[nn.Parameter]) -> None:
    """Put the parts that do not learn into evaluation mode, so that batch norm keeps still too."""
    if parameters := list(module.parameters()):
        module.train(not learners.isdisjoint(parameters))
        for child in module.children():
            set_learning(child, learners)
