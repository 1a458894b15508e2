"""Writes DICOM SEG through highdicom."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from locum import __version__
from locum.imaging.formats.dicom import read_stack
from locum.imaging.formats.dicom_files import read_header
from locum.imaging.formats.dicom_frames import Frame
from locum.imaging.geometry import Array, Grid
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


def check_referable(image: Path) -> None:
    header = read_header(image)
    if missing := [tag for tag in REFERENCED_TAGS if not header.get(tag)]:
        raise UserError(
            f"{image}: has no {missing[0]}, so a DICOM SEG cannot refer to it. "
            "Write NIfTI, or anonymise with a tool that replaces UIDs."
        )


def write_seg(
    path: Path,
    mask: Array,
    *,
    series: Sequence[Path],
    labels: Sequence[str],
    model: str,
    digest: str = "none",
) -> None:
    """`mask` is a label map, or has a last axis with a layer per label."""
    frames, grid = read_stack(series)
    mask = grid.to_stored(mask)
    if len(series) == 1:  # The frames of one file keep their order in it.
        mask = mask[np.argsort([frame.index for frame in frames])]
    images = _tidied(frames, grid)
    algorithm = highdicom.AlgorithmIdentificationSequence("Locum", AI_ALGORITHM, model)
    segments = [
        highdicom.seg.SegmentDescription(
            number, label[:64], STRUCTURE, STRUCTURE, "AUTOMATIC", algorithm
        )
        for number, label in enumerate(labels, start=1)
    ]
    try:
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
            device_serial_number=digest,
            omit_empty_frames=bool(mask.any()),
            specific_character_set="ISO_IR 192",
        )
    except (ValueError, AttributeError) as error:
        raise UserError(
            f"{series[0]}: cannot have a DICOM SEG ({str(error).rstrip('.')}). Write NIfTI, "
            "without --dicom-seg."
        ) from error
    with replacing(path) as draft:
        segmentation.save_as(draft)


def _tidied(frames: Sequence[Frame], grid: Grid) -> list[Dataset]:
    """Returns the images' headers without the flaws that are common, and that highdicom refuses."""
    images = list({frame.path: frame.header for frame in frames}.values())
    first = images[0]
    for image in images:
        for tag in COPIED_TAGS:
            image.setdefault(tag, None)
        image.setdefault("Modality", "OT")
        if image.PatientSex not in ("M", "F", "O"):
            image.PatientSex = None
        if frames[0].position is not None and not image.get("FrameOfReferenceUID"):
            image.FrameOfReferenceUID = generate_uid(entropy_srcs=[first.SeriesInstanceUID])
        if len(images) > 1 and "PerFrameFunctionalGroupsSequence" not in first:
            image.ImageOrientationPatient = first.ImageOrientationPatient
            image.PixelSpacing = first.PixelSpacing
            gap = float(f"{abs(grid.steps[:, 2] @ frames[0].normal):.6g}")
            image.SliceThickness = image.get("SliceThickness") or gap
            image.pop("SpacingBetweenSlices", None)  # It is often stale, or negative.
    return images
