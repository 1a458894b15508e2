"""The U-Net: MONAI's DynUNet, which is nnU-Net's architecture."""

from collections.abc import Mapping

import torch
from monai.networks.blocks import UnetUpBlock
from monai.networks.layers import Norm
from monai.networks.nets import DynUNet
from torch import Tensor, nn
from torch.nn import functional

from locum.scenario.training import Plan

Tensors = dict[str, Tensor]

# An untrained head gives each label odds of about 2%, so no steps go on learning that.
BACKGROUND_LEAD = 4.0
NORM = "locum_instance"


class InstanceNorm(nn.Module):
    """Instance norm that keeps channels last. PyTorch's copies its input twice to lose that."""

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


Norm.add_factory_callable(NORM, lambda dimensions: InstanceNorm)


class Head(nn.Linear):
    """A 1x1 convolution as a matrix product, which is faster and leaves classes first."""

    def reset_parameters(self) -> None:
        nn.init.kaiming_normal_(self.weight)
        nn.init.constant_(self.bias, -BACKGROUND_LEAD)
        nn.init.zeros_(self.bias[:1])

    def forward(self, features: Tensor) -> Tensor:
        # One product for the whole batch: a batched one's gradient would lose channels last.
        voxels = features.movedim(1, -1).flatten(0, -2)
        logits = torch.addmm(self.bias[:, None], self.weight, voxels.T)
        return logits.view(-1, len(features), *features.shape[2:]).transpose(0, 1)


class UNet(DynUNet):  # type: ignore[misc]
    """Maps (batch, channel, *axes) to logits for the background and each label."""

    def __init__(self, plan: Plan) -> None:
        kernels, strides = (
            [[sizes[axis] for axis in plan.network_axes] for sizes in stages]
            for stages in (plan.kernels, plan.strides)
        )
        super().__init__(
            spatial_dims=len(plan.network_axes),
            in_channels=plan.channels,
            out_channels=len(plan.labels) + 1,
            kernel_size=kernels,
            strides=strides,
            upsample_kernel_size=strides[1:],
            filters=plan.features,
            norm_name=NORM,
        )

    def get_output_block(self, index: int) -> nn.Module:
        return Head(self.filters[index], self.out_channels)

    def get_upsamples(self) -> nn.ModuleList:
        """As in nnU-Net each has its own stage's kernel, where DynUNet takes the next one's."""
        strides = self.strides[:0:-1]
        sizes = self.filters[:0:-1], self.filters[-2::-1], self.kernel_size[-2::-1]
        blocks: nn.ModuleList = self.get_module_list(*sizes, strides, UnetUpBlock, strides)
        return blocks


class SlimUNet(UNet):
    """Full resolution costs most and knows least, so it gets a single convolution.

    The decoder adds each skip instead of joining it, which halves its work.
    """

    def get_input_block(self) -> nn.Module:
        block = super().get_input_block()
        return nn.Sequential(block.conv1, block.norm1, block.lrelu)

    def get_upsamples(self) -> nn.ModuleList:
        *blocks, last = super().get_upsamples()
        lower = (_AddSkip(block, convolve=True) for block in blocks)
        return nn.ModuleList([*lower, _AddSkip(last, convolve=False)])


class _AddSkip(nn.Module):
    def __init__(self, block: UnetUpBlock, *, convolve: bool) -> None:
        super().__init__()
        self.kernel = block.transp_conv.conv.weight
        layers = block.conv_block
        self.finish = nn.Sequential(*[layers.conv2] * convolve, layers.norm2, layers.lrelu)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        finished: Tensor = self.finish(add_upsampled(skip, features, self.kernel))
        return finished


def add_upsampled(skip: Tensor, features: Tensor, kernel: Tensor) -> Tensor:
    """A transposed convolution whose stride is its size is one matrix product, and faster so."""
    axes = features.ndim - 2
    blocks = features.movedim(1, -1) @ kernel.movedim(1, -1).flatten(1)
    blocks = blocks.view(*blocks.shape[:-1], *kernel.shape[2:], -1)
    # From (batch, z, y, x, dz, dy, dx, channel) to (batch, z, dz, y, dy, x, dx, channel).
    blocks = blocks.movedim(tuple(range(1, axes + 1)), tuple(range(1, 2 * axes, 2)))
    skip = skip.movedim(1, -1)
    return (skip.reshape(blocks.shape) + blocks).reshape(skip.shape).movedim(-1, 1)


def unet(plan: Plan) -> UNet:
    return SlimUNet(plan) if plan.slim else UNet(plan)


def tensors_of(network: nn.Module) -> Tensors:
    """Every live tensor, once each: DynUNet lists its blocks under two names."""
    return {**dict(network.named_parameters()), **dict(network.named_buffers())}


def weights_of(network: nn.Module) -> Tensors:
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors_of(network).items()
    }


def load_weights(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    copy_into(tensors_of(network), weights)


@torch.no_grad()
def copy_into(tensors: Tensors, values: Mapping[str, Tensor]) -> None:
    if tensors.keys() != values.keys():
        raise ValueError(f"the weights are another network's: {tensors.keys() ^ values.keys()}")
    for name, tensor in tensors.items():
        tensor.copy_(values[name])


def prefixed(**parts: Tensors) -> Tensors:
    """Several dictionaries as one, under 'part/name'."""
    return {f"{part}/{name}": it for part, named in parts.items() for name, it in named.items()}


def by_prefix(tensors: Tensors) -> dict[str, Tensors]:
    parts: dict[str, Tensors] = {}
    for key, tensor in sorted(tensors.items()):
        part, _, name = key.partition("/")
        parts.setdefault(part, {})[name] = tensor
    return parts
