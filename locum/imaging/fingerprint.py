"""Measures each sample, and aggregates that into the fingerprint from which a plan is made."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from locum.imaging.geometry import Array, bounding_box, shape_of
from locum.imaging.likeness import thumbnail
from locum.imaging.preprocessing import AIR_BELOW_HU, body_box
from locum.imaging.samples import Sample
from locum.imaging.traits import has_few_values
from locum.scenario.fields import Settings
from locum.scenario.training import Scheme, Window

CT_NAME = re.compile(r"(?<![a-z])(cb|c?e|nc)?cta?(?![a-z])", re.IGNORECASE)
NNUNET_SCHEMES: dict[str, Scheme] = {
    "nonorm": "none",
    "rescale_to_0_1": "unit_range",
    "rgb_to_0_1": "byte_range",
}
QUANTILES = (np.arange(200) + 0.5) / 200
PADDING_BELOW_HU = -1500
MOST_VOXELS_SAMPLED = 1_000_000
FEWEST_CASES_OF_A_LABEL = 5


class Measurements(Settings):
    """The measurements of one sample. They stay at the site."""

    image_digest: str
    mask_digest: str
    spacing: tuple[float, ...]
    shape: tuple[int, ...]
    cropped_shape: tuple[int, ...]
    is_ct: tuple[bool, ...]
    labels: tuple[int, ...]
    body_quantiles: dict[int, tuple[float, ...]]
    label_quantiles: dict[int, tuple[float, ...]]
    chords: dict[int, tuple[float, ...]] = Field(default_factory=dict)
    """Each label's thickness: the mean length of its runs of voxels along each axis, in mm."""
    densities: dict[int, dict[int, float]] = Field(default_factory=dict)
    """The median intensity of each label, by CT channel and then by label."""

    voxels: dict[int, int] = Field(default_factory=dict)
    """How many voxels each label has."""
    unknown: tuple[int, ...] = ()
    levels: tuple[tuple[float, ...], ...] = ()
    """Each channel's lowest, median and highest intensity, apart from a few extreme voxels."""
    schemes: dict[int, Scheme] = Field(default_factory=dict)
    has_few_values: bool = False
    thumbnail: str = ""
    """The image at a few pixels a side, to find near-identical neighbours by."""

    @property
    def content(self) -> tuple[object, ...]:
        """All that preprocessing depends on, besides the plan."""
        return self.image_digest, self.mask_digest, self.spacing, *self.unknown


class Fingerprint(Settings):
    """Medians and percentiles over a site's training cases. No single case shows in it."""

    samples: int
    spacing: tuple[float, ...]
    fine_spacing: tuple[float, ...]
    """The 10th percentile of the spacing along each axis."""
    extent: tuple[float, ...]
    """The median size of an image in mm, after cropping."""
    whole_extent: tuple[float, ...]
    is_flat: bool
    windows: tuple[Window | None, ...]
    """The intensity window of each CT channel, and None for other channels."""
    thickness: tuple[float, ...] | None = None
    """The thinnest label's thickness in mm per axis, or None if a label is rare or yet to come."""
    densities: tuple[tuple[float, ...], ...] = ()
    """Each label's median intensity per channel. It is empty outside CT, or without `thickness`."""
    schemes: dict[int, Scheme] = Field(default_factory=dict)
    """The normalisation of each channel whose name in nnU-Net's dataset.json asks for one."""


def measure(sample: Sample) -> Measurements:
    """Measures a sample. A channel of unknown modality is CT if it has air in Hounsfield units."""
    thinned = thin_out(sample.image)
    is_ct = list(map(looks_like_ct, thinned, sample.modalities))
    ct_channels = [index for index, flag in enumerate(is_ct) if flag]
    labelled = sample.coding.labelled(sample.mask)
    labels = sample.coding.present(sample.mask)
    voxels: dict[int, int] = {}
    box = bounding_box(labelled) or ()
    chords: dict[int, tuple[float, ...]] = {}
    densities: dict[int, dict[int, float]] = {channel: {} for channel in ct_channels}
    for label in labels:
        inside = sample.coding.inside(sample.mask[box], label)
        voxels[label] = int(np.count_nonzero(inside))
        chords[label] = _chords(inside, sample.grid.spacing)
        for channel in ct_channels:
            densities[channel][label] = float(np.median(sample.image[channel][box][inside]))
    return Measurements(
        image_digest=_digest(sample.image, np.float32),
        mask_digest=_digest(sample.mask[None], sample.mask.dtype.type),
        spacing=sample.grid.spacing,
        shape=sample.grid.shape,
        cropped_shape=shape_of(body_box(sample.image, is_ct)),
        is_ct=tuple(is_ct),
        labels=labels,
        body_quantiles={
            channel: _quantiles(thinned[channel][thinned[channel] > AIR_BELOW_HU])
            for channel in ct_channels
        },
        label_quantiles={
            channel: _quantiles(sample.image[channel][labelled]) for channel in ct_channels
        },
        chords=chords,
        densities=densities,
        voxels=voxels,
        unknown=sample.unknown,
        levels=tuple(map(levels_of, thinned)),
        has_few_values=has_few_values(sample.image),
        schemes={
            channel: NNUNET_SCHEMES[name.casefold()]
            for channel, name in enumerate(sample.modalities)
            if name and name.casefold() in NNUNET_SCHEMES
        },
        thumbnail=thumbnail(thinned[0]),
    )


def thin_out(image: Array) -> Array:
    """Returns enough of an image's voxels for its statistics."""
    return image[:, :, :: 1 + image[0].size // MOST_VOXELS_SAMPLED // 4, ::3]


def levels_of(channel: Array) -> tuple[float, ...]:
    """Leaves out the padding that some CT scanners put around their field of view."""
    scanned = channel[channel > PADDING_BELOW_HU]
    return _rounded(np.percentile(scanned if scanned.size else channel, [0.5, 50, 99.5]))


def looks_like_ct(channel: Array, modality: str | None) -> bool:
    return bool(CT_NAME.search(modality)) if modality else shows_air(channel)


def aggregate(samples: Sequence[Measurements], *, annotates_all: bool) -> Fingerprint:
    spacings = np.array([sample.spacing for sample in samples])
    windows = []
    for channel, is_ct in enumerate(mostly_ct(samples)):
        # A window fitted to one organ would erase the organ that the next site annotates.
        sources = (
            sample.label_quantiles if annotates_all else sample.body_quantiles for sample in samples
        )
        pooled = [value for source in sources for value in source.get(channel, ())]
        windows.append(_window(np.array(pooled)) if is_ct and pooled else None)
    counts = Counter(label for sample in samples for label in sample.labels)
    # A rare label's measures would be those of the few patients who have it.
    knows_labels = annotates_all and min(counts.values(), default=0) >= FEWEST_CASES_OF_A_LABEL
    chords = _by_label([sample.chords for sample in samples])
    densities = (
        _rounded(_by_label([sample.densities.get(channel, {}) for sample in samples]))
        for channel in range(len(windows))
    )
    cropped_shapes = [sample.cropped_shape for sample in samples]
    shapes = [sample.shape for sample in samples]
    return Fingerprint(
        samples=len(samples),
        spacing=_rounded(np.median(spacings, axis=0)),
        fine_spacing=_rounded(np.percentile(spacings, 10, axis=0)),
        extent=_rounded(np.median(spacings * cropped_shapes, axis=0)),
        whole_extent=_rounded(np.median(spacings * shapes, axis=0)),
        is_flat=all(1 in sample.shape for sample in samples),
        windows=tuple(windows),
        thickness=_rounded(chords.min(axis=0)) if knows_labels else None,
        densities=tuple(densities) if knows_labels else (),
        schemes=samples[0].schemes,
    )


def mostly_ct(samples: Sequence[Measurements]) -> list[bool]:
    return [bool(share > 0.5) for share in np.mean([sample.is_ct for sample in samples], axis=0)]


def _chords(inside: Array, spacing: Sequence[float]) -> tuple[float, ...]:
    voxels = np.count_nonzero(inside)
    lines = (np.moveaxis(inside, axis, 0) for axis in range(3))
    # A run of n voxels has n - 1 pairs of neighbours.
    runs = [voxels - np.count_nonzero(line[1:] & line[:-1]) for line in lines]
    return _rounded(voxels / np.array(runs) * spacing)


def _by_label(measured: Sequence[Mapping[int, Any]]) -> Array:
    """Each label's median over the samples that have it."""
    labels = sorted({label for sample in measured for label in sample})
    values = ([sample[label] for sample in measured if label in sample] for label in labels)
    return np.array([np.median(found, axis=0) for found in values])


def shows_air(channel: Array) -> bool:
    """Looks for a peak at -1000 HU. Phase images reach that value too, but spread far below it."""
    air = np.mean((channel > -1100) & (channel < -900))
    return bool(air > 0.005 and air > 4 * np.mean((channel > -1500) & (channel < -1300)))


def _window(values: Array) -> Window:
    low, high = np.percentile(values, [0.5, 99.5])
    # Tissue of one density would otherwise be clipped to a constant.
    low, high, mean, deviation = _rounded(
        np.array([min(low, high - 1), max(high, low + 1), values.mean(), max(values.std(), 1)])
    )
    return Window(low=low, high=high, mean=mean, deviation=deviation)


def _quantiles(values: Array) -> tuple[float, ...]:
    thinned = np.sort(values[:: 1 + len(values) // MOST_VOXELS_SAMPLED])
    return _rounded(thinned[(QUANTILES * len(thinned)).astype(int)]) if len(thinned) else ()


def _rounded(values: Array) -> tuple[float, ...]:
    return tuple(float(f"{value:.5g}") for value in values)


def _digest(layers: Array, dtype: type) -> str:
    """Hashes voxels, so that the file's format, type and orientation make no difference."""
    digest = hashlib.sha256(str(layers.shape).encode())
    for layer in layers:
        for start in range(0, len(layer), 8):
            digest.update(np.ascontiguousarray(layer[start : start + 8], dtype).data)
    return digest.hexdigest()
