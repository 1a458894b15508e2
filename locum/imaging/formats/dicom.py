"""DICOM series: pydicom reads the headers, and SimpleITK decodes the pixels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset

from locum.imaging.formats.itk import read_itk
from locum.imaging.geometry import TOLERANCE_IN_VOXELS, Array, Grid
from locum.imaging.scan import Scan, check_size, reading
from locum.support.errors import Problems, UserError

MASK_MODALITIES = ("RTSTRUCT", "SEG")

# Real files break the standard's rules for values all the time, and read well nonetheless.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE


def read_header(path: Path, tags: Sequence[str] | None = None) -> Dataset:
    with reading(path):
        return pydicom.dcmread(path, stop_before_pixels=True, specific_tags=tags)  # type: ignore[arg-type]


def group_series(
    paths: Iterable[Path], problems: Problems
) -> tuple[list[tuple[Path, ...]], list[Path]]:
    """Returns the image series among DICOM files, and the files that hold masks."""
    series: dict[str | Path, list[Path]] = defaultdict(list)
    masks = []
    for path in paths:
        with problems.gathering():
            header = read_header(path, ["Modality", "SeriesInstanceUID", "Rows", "ImageType"])
            if header.get("Modality") in MASK_MODALITIES:
                masks.append(path)
            elif _is_slice(header):
                series[header.get("SeriesInstanceUID") or path.parent].append(path)
    return [tuple(files) for files in series.values()], masks


def _is_slice(header: Dataset) -> bool:
    if header.get("Modality") == "RTDOSE" or "LOCALIZER" in header.get("ImageType", ()):
        return False
    # A file that is cut off early has no Rows, and must not pass for a plan or a report.
    return "Rows" in header or header.get("Modality") in (None, "CT", "MR", "PT")


def sorted_slices(paths: Sequence[Path]) -> tuple[list[Path], Grid]:
    """Returns the files in the order of their positions, and the grid that they make."""
    tags = ["ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows", "Columns"]
    headers = [read_header(path, tags) for path in paths]
    first = headers[0]
    for path, header in zip(paths, headers, strict=True):
        if missing := [tag for tag in tags if not header.get(tag)]:
            raise UserError(f"{path}: lacks {missing[0]}, so it has no place. Export it again.")
        if not all(np.allclose(header[tag].value, first[tag].value, atol=1e-3) for tag in tags[1:]):
            raise UserError(
                f"{path}: differs from the rest of its series in size or orientation. "
                "Move it out of the series."
            )
    along_row, along_column = np.reshape(np.array(first.ImageOrientationPatient, float), (2, 3))
    positions = np.array([header.ImagePositionPatient for header in headers], float)
    order = np.argsort(positions @ np.cross(along_row, along_column))
    # The step between slices need not be their normal: the gantry may be tilted.
    step = _even_step(positions[order], paths[0].parent)
    row_spacing, column_spacing = map(float, first.PixelSpacing)
    steps = np.column_stack([along_row * column_spacing, along_column * row_spacing, step])
    shape = (len(paths), first.Rows, first.Columns)
    grid = Grid.of(shape, steps=steps, origin=positions[order[0]])
    return [paths[index] for index in order], grid


def read_series(paths: Sequence[Path]) -> Scan:
    files, grid = sorted_slices(paths)
    check_size(files[0].parent, grid.shape)
    voxels: Array | None = None
    for index, path in enumerate(files):
        piece = read_single(path)
        if voxels is None:
            voxels = np.empty((len(piece.voxels), *grid.shape), piece.voxels.dtype)
        # Each slice has its own rescaling, and with it its own type.
        voxels = voxels.astype(np.result_type(voxels, piece.voxels), copy=False)
        voxels[:, index] = piece.voxels[:, 0]
    assert voxels is not None
    return Scan(voxels, grid, modality=piece.modality)


def read_single(path: Path) -> Scan:
    with reading(path):
        _refuse_truncated(path)
        return read_itk(path)


def _refuse_truncated(path: Path) -> None:
    """Refuses a truncated slice, for which GDCM would fill in zeros or end the whole process."""
    pixels = pydicom.dcmread(path, defer_size=1024).get_item("PixelData", keep_deferred=True)
    if not isinstance(pixels, pydicom.dataelem.RawDataElement):
        raise EOFError("it has no pixels")
    if pixels.length != 0xFFFFFFFF and pixels.value_tell + pixels.length > path.stat().st_size:
        raise EOFError("it ends before its last pixel")


def _even_step(positions: Array, folder: Path) -> Array:
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if gaps.min() < 1e-3:
        raise UserError(
            f"{folder}: has several slices at one position. Remove copies, or export one echo "
            "or time frame per series."
        )
    step: Array = (positions[-1] - positions[0]) / len(gaps)
    drift = np.linalg.norm(positions - positions[0] - np.outer(range(len(positions)), step), axis=1)
    if drift.max() > TOLERANCE_IN_VOXELS * gaps.min():
        raise UserError(
            f"{folder}: a slice is missing after the one at {positions[gaps.argmax()].tolist()}: "
            f"the gap is {gaps.max():.4g} mm, and elsewhere {gaps.min():.4g} mm. "
            "Export the whole series, with even spacing."
        )
    return step
