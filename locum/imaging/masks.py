"""Reads the structures in a case's mask files onto its image's grid."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from locum.imaging.case import Case
from locum.imaging.formats import read_scan
from locum.imaging.formats.names import is_dicom
from locum.imaging.geometry import Array, moved_onto
from locum.imaging.scan import Mark, Scan, Structure, reading
from locum.support.errors import UserError, listing

Frames = dict[int | None, list[Structure]]
"""Structures by time frame. None stands for the whole image."""

# Labels come in runs, and intensities change from most voxels to the next.
MOST_NOISY_VALUES = 24
MOST_CHANGES_PER_VOXEL = 0.6
MOST_VALUES = 4096


def read_structures(case: Case, image: Scan, names: Mapping[int, str]) -> Frames:
    frames: Frames = {}
    for path, name in case.masks.items():
        if name is not None:
            draw = partial(_read_binary, path, image)
            found: Frames = {None: [Structure(Mark(None, name, True), draw)]}
        elif is_dicom(path):
            found = {None: _read_dicom(path, image)}
        else:
            found = _read_label_map(path, image, names)
        for frame, structures in found.items():
            earlier = {structure.mark.name for structure in frames.get(frame, [])} - {None}
            drawn = [structure.mark for structure in structures]
            if twice := [mark.name for mark in drawn if mark.name in earlier]:
                raise UserError(
                    f"{path}: draws {listing(twice)} a second time for this image. "
                    "Move the outdated mask away, or choose one with a manifest."
                )
            frames.setdefault(frame, []).extend(structures)
    return frames


def _read_dicom(path: Path, image: Scan) -> list[Structure]:
    from locum.imaging.formats.dicom_files import class_of, read_header

    header = read_header(path)
    with reading(path):
        if header.get("Modality") == "RTSTRUCT":
            from locum.imaging.formats.rtstruct import rtstruct_structures

            return rtstruct_structures(path, header, image.grid)
        if header.get("Modality") == "SEG":
            from locum.imaging.formats.dicom_segments import seg_structures

            return seg_structures(path, header, image.grid)
    raise UserError(f"{path}: is {class_of(header).name}, and no mask. Give an RTSTRUCT or a SEG.")


def _read_binary(path: Path, image: Scan) -> Array:
    layers, _ = _read_on_grid(path, image)
    if len(layers) > 1 or len(_values_in(layers[0], path)) > 1:
        raise UserError(
            f"{path}: stands for one structure but has several values or layers. "
            "Make it binary, or leave it out of the pattern."
        )
    return np.asarray(layers[0] != 0)


def _read_label_map(path: Path, image: Scan, names: Mapping[int, str]) -> Frames:
    layers, mask = _read_on_grid(path, image)
    if mask.segments:
        return {
            None: [
                Structure(
                    Mark(value if len(layers) == 1 else None, name, True),
                    partial(np.equal, layers[layer], value),
                )
                for name, (layer, value) in mask.segments.items()
            ]
        }
    found = [
        [
            Structure(Mark(value, names.get(value)), partial(np.equal, layer, value))
            for value in _values_in(layer, path)
        ]
        for layer in layers
    ]
    if len(layers) == 1:
        return {None: found[0]}
    if len(layers) != len(image.voxels):
        raise UserError(
            f"{path}: has {len(layers)} time frames, and its image {len(image.voxels)}. "
            "Save it as one label map, with the image's frames if that has any."
        )
    # A cine is labelled on few frames, so an empty frame means "not annotated".
    if not any(found):
        raise UserError(f"{path}: has no labelled time frame. Label one, or move the case away.")
    return {frame: structures for frame, structures in enumerate(found) if structures}


def _read_on_grid(path: Path, image: Scan) -> tuple[Array, Scan]:
    mask = read_scan([path], as_mask=True)
    labels = mask.voxels
    if labels.dtype.kind == "f":
        labels = np.rint(mask.voxels)
        pairs = zip(labels, mask.voxels, strict=True)
        if any(np.abs(rounded - stored).max() > 1e-2 for rounded, stored in pairs):
            raise _holds_intensities(path)
    if mask.placed and image.placed:
        # Slicer crops a segmentation to its content.
        layers = moved_onto(image.grid, labels, mask.grid, cropped=bool(mask.segments))
    else:
        layers = labels if mask.grid.shape == image.grid.shape else None
    if layers is None:
        raise UserError(
            f"{path}: lies elsewhere than its image. The mask has {mask.grid}; the image has "
            f"{image.grid}. Export the mask on the grid of the image that it was drawn on."
        )
    return layers, mask


def _values_in(layer: Array, path: Path) -> list[int]:
    flat = layer.ravel("K")
    # Sorting only the first voxel of each run is far quicker than sorting them all.
    starts = np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])
    values = [int(value) for value in np.unique(starts) if value]
    if len(values) > MOST_VALUES or (
        len(values) > MOST_NOISY_VALUES
        and np.count_nonzero(starts) > MOST_CHANGES_PER_VOXEL * np.count_nonzero(flat)
    ):
        raise _holds_intensities(path)
    return values


def _holds_intensities(path: Path) -> UserError:
    return UserError(
        f"{path}: holds intensities, not labels. Check that image and mask are not swapped, "
        "and save masks as whole numbers, without smoothing or JPEG compression."
    )
