"""Reads a case's files into samples: an image and its labels in the standard orientation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from locum.imaging.case import Case, Collection
from locum.imaging.coding import Coding
from locum.imaging.formats import read_scan
from locum.imaging.geometry import Array, Grid, Reorientation, moved_onto
from locum.imaging.labels import Alignment
from locum.imaging.masks import read_structures
from locum.imaging.scan import Mark, Scan
from locum.scenario.source import Source
from locum.support.errors import UserError, listing


@dataclass(frozen=True)
class Sample:
    """A case, or one labelled time frame of it."""

    frame: int | None
    image: Array
    mask: Array
    coding: Coding
    unknown: tuple[int, ...]
    """The labels that this sample's mask says nothing about."""
    grid: Grid
    marks: list[Mark]
    modalities: list[str | None]
    channels: tuple[int, ...]
    """Which of the files' channels the image has."""
    stored_channels: int
    hidden: tuple[int, ...] = ()
    """The labels that later ones have covered."""


def read_image(case: Case) -> Scan:
    """All channels of a case, on the grid of its first file."""
    first, *others = (read_scan(files) for files in case.images.values())
    layers = [first.voxels]
    for other, files in zip(others, list(case.images.values())[1:], strict=True):
        if (moved := moved_onto(first.grid, other.voxels, other.grid)) is None:
            raise UserError(
                f"{files[0]}: lies elsewhere than the case's first channel. It has {other.grid}; "
                f"{case.path} has {first.grid}. Register and resample the channels to one grid."
            )
        layers.append(moved)
    return replace(first, voxels=np.concatenate(layers)) if others else first


def read_samples(case: Case, collection: Collection, alignment: Alignment) -> Iterator[Sample]:
    scan = read_image(case)
    turn = Reorientation.to_standard(scan.grid)
    alignment = alignment.with_regions(collection.regions)
    frames = read_structures(case, scan, collection.value_names, alignment.source)
    for frame, structures in frames.items():
        marks = [structure.mark for structure in structures]
        stored = scan.voxels if frame is None else scan.voxels[frame : frame + 1]
        names = collection.names_of_channels(case)
        channels = _chosen_channels(alignment.source.channels, names, len(stored), case)
        painted = alignment.paint(structures, scan.grid.shape)
        yield Sample(
            frame=frame,
            image=turn.apply(pick(stored, channels)),
            mask=turn.apply(painted.mask),
            coding=alignment.coding,
            unknown=painted.unknown,
            hidden=painted.hidden,
            grid=turn.grid(scan.grid),
            marks=marks,
            modalities=_modalities(channels, case, scan, collection, alignment.source),
            channels=channels,
            stored_channels=len(stored),
        )


def _modalities(
    channels: Sequence[int], case: Case, scan: Scan, collection: Collection, source: Source
) -> list[str | None]:
    """Takes each channel's modality from the site's settings, else dataset.json or a DICOM tag."""
    if len(source.modality) not in (0, 1, len(channels)):
        raise UserError(
            f"{source.data}: 'modality' has {len(source.modality)} entries for {len(channels)} "
            "channels. Give one, or one for each."
        )
    if source.modality:
        return [source.modality[index % len(source.modality)] for index in range(len(channels))]
    named = dict(enumerate(collection.channel_names))
    tagged = scan.modality if len(case.images) == 1 else None
    return [named.get(channel, tagged) for channel in channels]


def pick(layers: Array, channels: Sequence[int]) -> Array:
    return layers if list(channels) == list(range(len(layers))) else layers[list(channels)]


def _chosen_channels(
    wanted: Sequence[int | str], names: Sequence[str], count: int, case: Case
) -> tuple[int, ...]:
    indices: dict[int | str, int] = {index: index for index in range(count)}
    indices |= {name.casefold(): index for index, name in enumerate(names[:count]) if name}
    keys = [key.casefold() if isinstance(key, str) else key for key in wanted]
    if unknown := [key for key in keys if key not in indices]:
        raise UserError(
            f"{case.path}: has no channel {unknown[0]!r}. Choose from: {listing(indices)}."
        )
    return tuple(indices[key] for key in keys) or tuple(range(count))
