"""MONAI's segmentation networks. The arguments have MONAI's names and, unless noted, its defaults.

Importing MONAI takes seconds, so each network does that only when it is built.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field
from torch import nn

from locum.imaging.context import View
from locum.imaging.geometry import Array
from locum.imaging.presets import Preset
from locum.imaging.topology import planned_topology, rounded_up
from locum.networks.architecture import Architecture
from locum.scenario.training import Plan, Sizes, divisors_of
from locum.support.errors import UserError

Width = Annotated[int, Field(ge=1, le=2048)]
Count = Annotated[int, Field(ge=1, le=32)]
Stride = Annotated[int, Field(ge=1, le=4)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Widths = Annotated[tuple[Width, ...], Field(min_length=3, max_length=10)]
Counts = Annotated[tuple[Count, ...], Field(min_length=1, max_length=10)]
Strides = Annotated[tuple[Stride, ...], Field(min_length=2, max_length=10)]
Norm = Literal["instance", "batch"]

# Muon suits a network that has a norm layer after each kernel.
MUON = {"learning_rate": 0.02}


class SegResNet(Architecture):
    """A residual encoder with a light decoder (Myronenko, 2018)."""

    recipe: ClassVar[Mapping[str, Any]] = MUON

    init_filters: Width = 8
    blocks_down: Counts = (1, 2, 2, 4)
    blocks_up: Counts = (1, 1, 1)
    norm: Literal["group", "instance", "batch"] = "group"
    num_groups: Count = 8
    dropout_prob: Dropout | None = None
    upsample_mode: Literal["nontrainable", "deconv"] = "nontrainable"

    @property
    def divisor(self) -> int:
        return 1 << (len(self.blocks_down) - 1)

    def build(self, plan: Plan) -> nn.Module:
        options = {"num_groups": self.num_groups} if self.norm == "group" else {"affine": True}
        arguments = self.model_dump(exclude={"num_groups"}) | {"norm": (self.norm, options)}
        return _built("SegResNet", plan, **arguments)


class DynUNet(Architecture):
    """MONAI's version of nnU-Net's network. What is left out is planned as for Locum's U-Net."""

    recipe: ClassVar[Mapping[str, Any]] = MUON

    filters: Widths | None = None
    kernel_size: tuple[Sizes, ...] | None = None
    strides: tuple[Sizes, ...] | None = None
    norm_name: Norm = "instance"
    res_block: bool = False
    dropout: Dropout | None = None

    @property
    def has_fixed_geometry(self) -> bool:
        return bool(self.strides or self.kernel_size)

    def divisors(self, axes: Array) -> tuple[int, ...]:
        return divisors_of(self.strides or ())

    def fitted(self, view: View, preset: Preset, patch: Array | None) -> tuple[Self, Array]:
        depths = {len(given) for given in (self.filters, self.kernel_size, self.strides) if given}
        if len(depths) > 1:
            raise UserError(
                "network: filters, kernel_size and strides differ in length. Give one per stage."
            )
        topology = planned_topology(view, preset, patch, min(depths, default=None))
        planned = {
            "filters": topology.widths(preset.width, preset.most_features[view.dimensions - 2]),
            "kernel_size": topology.kernels,
            "strides": topology.strides,
        }
        fitted = self.model_validate(planned | self.model_dump(exclude_none=True))
        return fitted, rounded_up(topology.patch, fitted.divisors(view.axes))

    def build(self, plan: Plan) -> nn.Module:
        strides = plan.along_network_axes(self.strides or ())
        return _built(
            "DynUNet",
            plan,
            kernel_size=plan.along_network_axes(self.kernel_size or ()),
            strides=strides,
            upsample_kernel_size=strides[1:],
            norm_name=(self.norm_name, {"affine": True}),
            **self.model_dump(include={"filters", "res_block", "dropout"}),
        )


class BasicUNet(Architecture):
    """A plain U-Net of five stages (Falk et al., 2019)."""

    recipe: ClassVar[Mapping[str, Any]] = MUON

    features: tuple[Width, Width, Width, Width, Width, Width] = (32, 32, 64, 128, 256, 32)
    norm: Norm = "instance"
    dropout: Dropout = 0.0
    upsample: Literal["deconv", "nontrainable"] = "deconv"

    def build(self, plan: Plan) -> nn.Module:
        arguments = self.model_dump() | {"norm": (self.norm, {"affine": True})}
        return _built("BasicUNet", plan, **arguments)


class _Strided(Architecture):
    """MONAI has no default for these networks' `channels` and `strides`."""

    recipe: ClassVar[Mapping[str, Any]] = MUON

    channels: Widths = (16, 32, 64, 128)
    strides: Strides = (2, 2, 2)
    dropout: Dropout = 0.0

    @property
    def divisor(self) -> int:
        return math.prod(self.strides)


class AttentionUnet(_Strided):
    """A U-Net with gated skips and batch norm (Oktay et al., 2018)."""

    def build(self, plan: Plan) -> nn.Module:
        return _built("AttentionUnet", plan, **self.model_dump())


class UNet(_Strided):
    """A U-Net of strided residual units (Kerfoot et al., 2019), and a 1x1 convolution after it."""

    num_res_units: int = Field(default=0, ge=0, le=8)
    norm: Norm = "instance"

    def build(self, plan: Plan) -> nn.Module:
        """Adds a convolution to be a site's head, since MONAI's UNet ends in no plain one."""
        width = self.channels[0]
        kind = nn.Conv2d if plan.dimensions == 2 else nn.Conv3d
        trunk = _built("UNet", plan, out_channels=width, **self.model_dump())
        return nn.Sequential(trunk, kind(width, plan.classes, 1))


class SwinUNETR(Architecture):
    """A Swin transformer as the encoder of a U-Net (Hatamizadeh et al., 2022)."""

    feature_size: Width = 24
    depths: tuple[Count, Count, Count, Count] = (2, 2, 2, 2)
    num_heads: tuple[Count, Count, Count, Count] = (3, 6, 12, 24)
    norm_name: Norm = "instance"
    drop_rate: Dropout = 0.0
    use_v2: bool = False

    @property
    def divisor(self) -> int:
        return 32

    def build(self, plan: Plan) -> nn.Module:
        return _built("SwinUNETR", plan, **self.model_dump())


def _built(name: str, plan: Plan, **arguments: Any) -> nn.Module:
    from monai.networks import nets

    ends = {"in_channels": plan.channels, "out_channels": plan.classes}
    module: nn.Module = getattr(nets, name)(spatial_dims=plan.dimensions, **ends | arguments)
    return module
