"""Reads the structures in a case's mask files onto its image's grid."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from locum.imaging.case import Case
from locum.imaging.formats import read_scan
from locum.imaging.formats.names import is_dicom
from locum.imaging.geometry import Array, bounding_box, moved_onto, shape_of
from locum.imaging.mask_values import values_in, whole
from locum.imaging.scan import Mark, Scan, Structure, reading
from locum.scenario.source import Source
from locum.support.errors import UserError, listing

WHITE, GREY = 0xFFFFFF, 0x010101

Frames = dict[int | None, list[Structure]]
"""Structures by time frame. None stands for the whole image."""


def read_structures(
    case: Case, image: Scan, names: Mapping[int, str], source: Source | None = None
) -> Frames:
    frames: Frames = {}
    source = source or Source()
    for path, name in case.masks.items():
        if name is not None:
            draw = partial(_read_binary, path, image, source)
            found: Frames = {None: [Structure(Mark(None, name, True), draw)]}
        elif is_dicom(path):
            found = {None: _read_dicom(path, image)}
        else:
            found = _read_label_map(path, image, names, source)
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


def _read_binary(path: Path, image: Scan, source: Source) -> Array:
    layers, _ = _read_on_grid(path, image, source)
    if len(layers) > 1 or len(values_in(layers[0], path)) > 1:
        raise UserError(
            f"{path}: stands for one structure but has several values or layers. "
            "Make it binary, or leave it out of the pattern."
        )
    return np.asarray(layers[0] != 0)


def _read_label_map(path: Path, image: Scan, names: Mapping[int, str], source: Source) -> Frames:
    if source.threshold and "ignore" in names.values():
        raise UserError(
            f"{path}: has a label 'ignore', which 'threshold' would teach as foreground. "
            "Remove 'threshold', and save the masks without smoothing."
        )
    layers, mask = _read_on_grid(path, image, source)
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
            for value in values_in(layer, path)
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


def _read_on_grid(path: Path, image: Scan, source: Source) -> tuple[Array, Scan]:
    mask = read_scan([path], as_mask=True, as_colours=_names_a_grey_colour(source))
    threshold = source.threshold
    labels = (mask.voxels >= threshold).view(np.uint8) if threshold else whole(mask.voxels, path)
    if mask.placed and image.placed:
        layers = moved_onto(image.grid, labels, mask.grid, cropped=_may_be_cropped(mask, image))
    else:
        layers = labels if mask.grid.shape == image.grid.shape else None
    if layers is None:
        raise UserError(
            f"{path}: lies elsewhere than its image. The mask has {mask.grid}; the image has "
            f"{image.grid}. Export the mask on the grid of the image that it was drawn on."
        )
    return layers, mask


def _names_a_grey_colour(source: Source) -> bool:
    """Whether white must be told from blue: a grey mask's 255 is also the colour 0x0000ff."""
    return any(
        isinstance(key, int) and 0 < key <= WHITE and key % GREY == 0 and key // GREY not in keys
        for keys in (*source.labels.values(), source.ignore, source.drop)
        for key in keys
    )


def _may_be_cropped(mask: Scan, image: Scan) -> bool:
    """Slicer and others crop a mask to its content, which moves its origin.

    A smaller mask with the image's own origin, and room to spare, is more likely another image's.
    """
    if mask.grid.shape == image.grid.shape:
        return True
    if not np.allclose(mask.grid.affine[:, 3], image.grid.affine[:, 3], atol=1e-3):
        return True
    box = bounding_box(mask.voxels[0] != 0)
    return box is None or shape_of(box) == mask.grid.shape
