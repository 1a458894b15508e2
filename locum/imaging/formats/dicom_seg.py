"""DICOM SEG, read and written through highdicom."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import highdicom
import numpy as np
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from locum import __version__
from locum.imaging.formats.dicom import read_header, sorted_slices
from locum.imaging.geometry import Array, Grid, moved_onto
from locum.imaging.scan import Mark, Structure, check_size, reading
from locum.support.errors import UserError
from locum.support.files import replacing

STRUCTURE = Code("91723000", "SCT", "Anatomical Structure")
AI_ALGORITHM = Code("123110", "DCM", "Artificial Intelligence")
# A SEG must repeat these from its images, and anonymisers often remove them.
COPIED_TAGS = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
REFERENCED_TAGS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")

# This warning prints the patient's name, only to say that anonymised names have one part.
warnings.filterwarnings("ignore", 'The string ".*" is unlikely to represent the intended person')


def seg_structures(path: Path, grid: Grid) -> list[Structure]:
    header = read_header(path)
    check_size(path, (header.Rows, header.Columns, header.NumberOfFrames // 8 + 1))
    segmentation = highdicom.seg.segread(path)
    return [
        Structure(
            Mark(int(segment.SegmentNumber), segment.SegmentLabel, True),
            partial(_draw, path, segmentation, int(segment.SegmentNumber), grid),
        )
        for segment in segmentation.SegmentSequence
        if segment.SegmentNumber
    ]


def _draw(path: Path, segmentation: highdicom.seg.Segmentation, number: int, grid: Grid) -> Array:
    with reading(path):
        volume = segmentation.get_volume(segment_numbers=[number])
    stored = Grid(volume.spatial_shape, volume.affine)
    drawn = volume.array[..., 0] >= 0.5
    inside = moved_onto(grid, drawn, stored, cropped=True)
    if inside is None:
        inside = _frame_by_frame(drawn, stored, grid)
    if inside is None:
        raise UserError(
            f"{path}: lies elsewhere than its image. The mask has {stored}; the image has {grid}. "
            "Export it on the grid of the series that it was drawn on."
        )
    return inside


def _frame_by_frame(drawn: Array, stored: Grid, grid: Grid) -> Array | None:
    """Places each frame alone. A SEG omits empty frames, so its step may not be the image's."""
    inside = np.zeros(grid.shape, bool)
    for index in np.flatnonzero(drawn.any(axis=(1, 2))):
        origin = stored.origin + index * stored.affine[:3, 0]
        frame = Grid.of((1, *stored.shape[1:]), steps=stored.steps, origin=origin)
        if (placed := moved_onto(grid, drawn[index][None], frame, cropped=True)) is None:
            return None
        inside |= placed
    return inside


def check_referable(image: Path) -> None:
    header = read_header(image)
    if missing := [tag for tag in REFERENCED_TAGS if not header.get(tag)]:
        raise UserError(
            f"{image}: has no {missing[0]}, so a DICOM SEG cannot refer to it. "
            "Write NIfTI, or anonymise with a tool that replaces UIDs."
        )


def write_seg(
    path: Path, mask: Array, *, series: Sequence[Path], labels: Sequence[str], model: str
) -> None:
    files = sorted_slices(series)[0] if len(series) > 1 else series
    images = [read_header(file) for file in files]
    for image in images:
        for tag in COPIED_TAGS:
            image.setdefault(tag, None)
    algorithm = highdicom.AlgorithmIdentificationSequence("Locum", AI_ALGORITHM, model)
    segments = [
        highdicom.seg.SegmentDescription(
            number, label[:64], STRUCTURE, STRUCTURE, "AUTOMATIC", algorithm
        )
        for number, label in enumerate(labels, start=1)
    ]
    segmentation = highdicom.seg.Segmentation(
        images,
        mask,
        "BINARY",
        segments,
        series_instance_uid=generate_uid(),
        series_number=900,
        sop_instance_uid=generate_uid(),
        instance_number=1,
        manufacturer="Locum",
        manufacturer_model_name=model,
        software_versions=__version__,
        device_serial_number="none",
        omit_empty_frames=bool(mask.any()),
        specific_character_set="ISO_IR 192",
    )
    with replacing(path) as draft:
        segmentation.save_as(draft)
