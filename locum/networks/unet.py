"""nnU-Net's architecture, with the weights' names of MONAI's DynUNet."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from locum.networks.logits import BACKGROUND_LEAD
from locum.networks.network import Network, Parts

Features = list[Tensor]

SLOPE = 0.01
CONVOLUTIONS: dict[int, Any] = {2: nn.Conv2d, 3: nn.Conv3d}
TRANSPOSED: dict[int, Any] = {2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}


class InstanceNorm(nn.Module):
    """Instance norm that keeps channels last. PyTorch's leaves that layout, at two copies."""

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(num_features))
        self.bias = nn.Parameter(torch.zeros(num_features))

    def forward(self, features: Tensor) -> Tensor:
        if len(features) == 1:
            return functional.batch_norm(features, None, None, self.weight, self.bias, True)
        if features.is_cuda:
            return functional.instance_norm(features, weight=self.weight, bias=self.bias)
        return torch.cat([self.forward(sample) for sample in features.split(1)])


class OutputLayer(nn.Linear):
    """A 1x1 convolution as a matrix product, which is faster and leaves classes first.

    A `cell` is the block of voxels that one place in the features stands for. The layer has a row
    for each class and each voxel of a cell, so its logits have the image's resolution.
    """

    def __init__(self, features: int, classes: int, cell: Sequence[int]) -> None:
        self.classes, self.cell = classes, tuple(cell)
        super().__init__(features, classes * math.prod(cell))

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """A cell's voxels start alike, so that no checkerboard has to be unlearnt."""
        weights = nn.init.kaiming_normal_(torch.empty(self.classes, self.in_features))
        self.weight.view(self.classes, -1, self.in_features).copy_(weights[:, None])
        self.bias.fill_(-BACKGROUND_LEAD).view(self.classes, -1)[0] = 0

    def forward(self, features: Tensor) -> Tensor:
        # One product for the whole batch: a batched one's gradient would lose channels last.
        places = features.movedim(1, -1).flatten(0, -2)
        logits = torch.addmm(self.bias[:, None], self.weight, places.T)
        batch, _, *shape = features.shape
        logits = logits.view(self.classes, *self.cell, batch, *shape)
        axes = len(shape)
        # From (class, dz, dy, dx, batch, z, y, x) to (batch, class, z, dz, y, dy, x, dx).
        order = [index for axis in range(axes) for index in (axes + 2 + axis, 1 + axis)]
        fine = [size * voxels for size, voxels in zip(shape, self.cell, strict=True)]
        return logits.permute(axes + 1, 0, *order).reshape(batch, self.classes, *fine)


class UNet(Network):
    def __init__(
        self,
        channels: int,
        classes: int,
        widths: Sequence[int],
        kernels: list[list[int]],
        strides: list[list[int]],
    ) -> None:
        super().__init__()
        first = Block(channels, widths[0], kernels[0], strides[0], takes_cells=True)
        *middle, last = map(Block, widths, widths[1:], kernels[1:], strides[1:])
        self.input_block = self._input_stage(first)
        self.downsamples, self.bottleneck = nn.ModuleList(middle), last
        ascent = map(_JoinSkip, widths[:0:-1], widths[-2::-1], kernels[-2::-1], strides[:0:-1])
        self.upsamples = nn.ModuleList(self._decoder(list(ascent)))
        self.output_block = OutputLayer(widths[0], classes, strides[0])
        torch.rand(1)  # As DynUNet does, so that a seed gives the same weights in both.
        for module in self.modules():
            if isinstance(module, (*CONVOLUTIONS.values(), *TRANSPOSED.values())):
                nn.init.kaiming_normal_(module.get_parameter("weight"), a=SLOPE)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.output_block(
            decoded(encoded(images, self.encoder), self.upsamples)[0]
        )
        return logits

    def parts(self, split: int) -> Parts:
        shared = len(self.upsamples) - split
        body = _Body(self.encoder, self.upsamples[:shared])
        return Parts(body, _DecoderHead(self.upsamples[shared:], self.output_block))

    @property
    def encoder(self) -> list[nn.Module]:
        return [self.input_block, *self.downsamples, self.bottleneck]

    def _input_stage(self, block: "Block") -> nn.Module:
        return block

    def _decoder(self, stages: list["_JoinSkip"]) -> Sequence[nn.Module]:
        return stages


class SlimUNet(UNet):
    """Full resolution costs most and knows least, so it gets a single convolution.

    The decoder adds each skip instead of joining it, which halves its work.
    """

    def _input_stage(self, block: "Block") -> nn.Module:
        return nn.Sequential(block.conv1, block.norm1, block.lrelu)

    def _decoder(self, stages: list["_JoinSkip"]) -> Sequence[nn.Module]:
        return [_AddSkip(stage, convolve=stage is not stages[-1]) for stage in stages]


class _Body(nn.Module):
    def __init__(self, encoder: Iterable[nn.Module], decoder: nn.ModuleList) -> None:
        super().__init__()
        self.encoder, self.decoder = nn.ModuleList(encoder), decoder

    def forward(self, images: Tensor) -> Features:
        return decoded(encoded(images, self.encoder), self.decoder)


class _DecoderHead(nn.Module):
    def __init__(self, decoder: nn.ModuleList, output: nn.Module) -> None:
        super().__init__()
        self.decoder, self.output = decoder, output

    def forward(self, features: Features) -> Tensor:
        logits: Tensor = self.output(decoded(features, self.decoder)[0])
        return logits


class Block(nn.Module):
    """Two convolutions, each with its norm and activation. The first may stride."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: list[int],
        stride: list[int],
        *,
        takes_cells: bool = False,
    ) -> None:
        """`takes_cells` adds a tap to the first kernel, to centre it on a cell of two voxels."""
        super().__init__()
        kind = CONVOLUTIONS[len(kernel)]
        padding = [size // 2 for size in kernel]
        wider = [size + step - 1 for size, step in zip(kernel, stride, strict=True)]
        first = wider if takes_cells else kernel
        self.conv1 = _named(kind(inputs, outputs, first, stride, padding, bias=False))
        self.conv2 = _named(kind(outputs, outputs, kernel, 1, padding, bias=False))
        self.lrelu = nn.LeakyReLU(SLOPE, inplace=True)
        self.norm1, self.norm2 = InstanceNorm(outputs), InstanceNorm(outputs)

    def forward(self, features: Tensor) -> Tensor:
        for convolve, norm in ((self.conv1, self.norm1), (self.conv2, self.norm2)):
            features = self.lrelu(norm(convolve(features)))
        return features


class _JoinSkip(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: list[int], stride: list[int]) -> None:
        super().__init__()
        kind = TRANSPOSED[len(kernel)]
        self.transp_conv = _named(kind(inputs, outputs, stride, stride, bias=False))
        self.conv_block = Block(2 * outputs, outputs, kernel, [1] * len(kernel))

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        joined: Tensor = self.conv_block(torch.cat([self.transp_conv(features), skip], dim=1))
        return joined


class _AddSkip(nn.Module):
    def __init__(self, block: _JoinSkip, *, convolve: bool) -> None:
        super().__init__()
        self.kernel = block.transp_conv.get_parameter("conv.weight")
        layers = block.conv_block
        convolutions = [layers.conv2] if convolve else []
        self.finish = nn.Sequential(*convolutions, layers.norm2, layers.lrelu)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        finished: Tensor = self.finish(add_upsampled(skip, features, self.kernel))
        return finished


def _named(convolution: nn.Module) -> nn.Module:
    """Wraps a convolution as 'conv', a level that stored models have in their weights' names."""
    return nn.Sequential(OrderedDict(conv=convolution))


def encoded(images: Tensor, stages: Iterable[nn.Module]) -> Features:
    """Returns each stage's output, the deepest last."""
    features = [images]
    for stage in stages:
        features.append(stage(features[-1]))
    return features[1:]


def decoded(features: Features, stages: Iterable[nn.Module]) -> Features:
    """Returns the skips that are left, and then the last stage's output."""
    *skips, deepest = features
    for stage in stages:
        deepest = stage(deepest, skips.pop())
    return [*skips, deepest]


def add_upsampled(skip: Tensor, features: Tensor, kernel: Tensor) -> Tensor:
    """Upsamples `features` by a transposed convolution with `kernel`, and adds `skip`.

    The stride equals the kernel's size, so one matrix product does it, and faster.
    """
    axes = features.ndim - 2
    blocks = features.movedim(1, -1) @ kernel.movedim(1, -1).flatten(1)
    blocks = blocks.view(*blocks.shape[:-1], *kernel.shape[2:], -1)
    # From (batch, z, y, x, dz, dy, dx, channel) to (batch, z, dz, y, dy, x, dx, channel).
    blocks = blocks.movedim(tuple(range(1, axes + 1)), tuple(range(1, 2 * axes, 2)))
    skip = skip.movedim(1, -1)
    return (skip.reshape(blocks.shape) + blocks).reshape(skip.shape).movedim(-1, 1)
