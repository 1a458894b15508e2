"""Sorts the files of a DICOM export into images, masks and the rest, by their SOP classes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pydicom
from pydicom import Dataset, uid

from locum.imaging.formats.dicom_frames import Frame
from locum.imaging.scan import reading
from locum.support.errors import Problems

Kind = Literal["image", "capture", "mask", "other"]
"""A capture is a picture that was made from a screen or from other images."""

MASK_MODALITIES = ("RTSTRUCT", "SEG")
PROJECTIONS = {"MIP", "PROJECTION IMAGE"}
SORTING_TAGS = (
    *("SOPClassUID", "Modality", "StudyInstanceUID", "SeriesInstanceUID", "ImageType"),
    *("Rows", "Columns", "NumberOfFrames", "ImagePositionPatient", "ImageOrientationPatient"),
)

# Real files break the standard's rules for values all the time, and read well nonetheless.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE


def read_header(path: Path, tags: Sequence[str] | None = None) -> Dataset:
    """Reads all but the pixels. Older systems write no preamble, so none is asked for."""
    with reading(path):
        return pydicom.dcmread(path, stop_before_pixels=True, specific_tags=tags, force=True)  # type: ignore[arg-type]


def class_of(header: Dataset) -> uid.UID:
    stated = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    return uid.UID(stated or "")


def kind_of(header: Dataset) -> Kind:
    sop_class = class_of(header)
    if header.get("Modality") in MASK_MODALITIES:
        return "mask"
    if "Secondary Capture" in sop_class.name or sop_class == uid.RTImageStorage:
        return "capture"
    if "Image Storage" in sop_class.name or sop_class == uid.ParametricMapStorage:
        return "image"
    # A file that is cut off before its class must not pass for a plan or a report.
    is_unknown = sop_class.name == sop_class
    return "image" if is_unknown and (header.get("Rows") or not sop_class) else "other"


def group_series(
    paths: Iterable[Path], problems: Problems
) -> tuple[list[tuple[Path, ...]], list[Path]]:
    """Returns the images among DICOM files, each as its files, and the files that hold masks."""
    headers = {}
    for path in paths:
        with problems.gathering():
            headers[path] = read_header(path, SORTING_TAGS)
    headers = {path: header for path, header in headers.items() if not _is_scout(header)}
    kinds = {path: kind_of(header) for path, header in headers.items()}
    scanned = {_study(headers[path], path) for path in headers if kinds[path] == "image"}
    series: dict[object, dict[Path, Dataset]] = defaultdict(dict)
    for path, header in headers.items():
        # Beside scans, a capture is a dose report or a screenshot. On its own it is the image.
        is_alone = kinds[path] == "capture" and _study(header, path) not in scanned
        if kinds[path] == "image" or is_alone:
            series[header.get("SeriesInstanceUID") or path.parent][path] = header
    images = [files for members in series.values() for files in _images_in(members)]
    return images, [path for path in headers if kinds[path] == "mask"]


def _images_in(series: dict[Path, Dataset]) -> list[tuple[Path, ...]]:
    """Returns a series' stack of slices. Views and multi-frame files are each an image."""
    slices = [header for header in series.values() if header.get("ImagePositionPatient")]
    if not slices:
        is_stack = all(_is_enhanced_slice(path, header) for path, header in series.items())
        return [tuple(series)] if is_stack else [(path,) for path in series]
    usual_type, _ = Counter(map(_image_type, slices)).most_common(1)[0]
    usual_plane, _ = Counter(map(_plane, slices)).most_common(1)[0]
    usual = [header for header in slices if _image_type(header) == usual_type]

    def is_stray(header: Dataset) -> bool:
        """A projection or an overview that a workstation added to the series."""
        if _image_type(header)[:1] != ("DERIVED",) or _image_type(header) == usual_type:
            return False
        if _plane(header) != usual_plane:
            return True
        return usual_type[:1] == ("ORIGINAL",) and not _continues(header, usual)

    return [tuple(path for path, header in series.items() if not is_stray(header))]


def _continues(header: Dataset, stack: Sequence[Dataset]) -> bool:
    """Whether this is a slice, and lies where the stack has none."""
    if not header.get("ImagePositionPatient") or PROJECTIONS & set(_image_type(header)):
        return False
    positions = np.array([other.ImagePositionPatient for other in stack], float)
    distances = np.linalg.norm(positions - np.array(header.ImagePositionPatient, float), axis=1)
    gaps = np.linalg.norm(positions - positions[distances.argmin()], axis=1)
    # One that lies between two neighbours is at most half of their gap from either.
    return bool(distances.min() > 0.75 * min(gaps[gaps > 0], default=0))


def _is_scout(header: Dataset) -> bool:
    return "LOCALIZER" in _image_type(header) and kind_of(header) != "mask"


def _is_enhanced_slice(path: Path, header: Dataset) -> bool:
    """Whether it is a multi-frame file with just one frame, which has a position."""
    if header.get("NumberOfFrames") != 1:
        return False
    return Frame(path, 0, read_header(path)).position is not None


def _study(header: Dataset, path: Path) -> object:
    return header.get("StudyInstanceUID") or path.parent


def _image_type(header: Dataset) -> tuple[str, ...]:
    words = header.get("ImageType") or ()
    return (words,) if isinstance(words, str) else tuple(words)


def _plane(header: Dataset) -> tuple[object, ...]:
    cosines = (round(cosine, 2) for cosine in header.get("ImageOrientationPatient") or ())
    return header.get("Rows"), header.get("Columns"), *cosines
