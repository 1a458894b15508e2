"""Where DICOM frames lie. A classic series, a multi-frame file and a SEG all go through this."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from locum.imaging.geometry import TOLERANCE_IN_VOXELS, Array, Grid
from locum.imaging.scan import check_size, reading
from locum.support.errors import UserError

# By PS3.3 10.7.1, PixelSpacing is calibrated to the patient, and so comes before the detector's.
SPACING_TAGS = (
    *("PixelSpacing", "ImagerPixelSpacing"),
    *("NominalScannedPixelSpacing", "ImagePlanePixelSpacing"),
)
CENTIMETRES = 3
AXIAL = (1, 0, 0, 0, 1, 0)
# Fewer gaps of another size than this are missing slices, and not a part with its own spacing.
FEWEST_GAPS = 3
# A gap that is this many times what its neighbours or its slices' thickness explain has a hole.
WIDEST_GAP = 1.2


@dataclass(frozen=True)
class Frame:
    path: Path
    index: int
    """Its place in its file."""
    header: Dataset

    def value(self, group: str, tag: str) -> Any:
        """Looks a tag up in the frame's functional groups, then the shared ones, then the file."""
        own = self.header.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.header.get("SharedFunctionalGroupsSequence") or []
        for groups in (*own[self.index : self.index + 1], *shared):
            for item in groups.get(group) or ():
                if item.get(tag) is not None:
                    return item.get(tag)
        detectors = self.header.get("DetectorInformationSequence") or []
        values = (item.get(tag) for item in (self.header, *detectors))
        return next((value for value in values if value is not None), None)

    @property
    def shape(self) -> tuple[int, int]:
        return self.header.Rows, self.header.Columns

    @property
    def position(self) -> Array | None:
        stated = self.value("PlanePositionSequence", "ImagePositionPatient")
        return np.array(stated, float) if stated else None

    @property
    def steps(self) -> Array:
        """The steps in millimetres to the next column and to the next row, as two columns."""
        cosines = self.value("PlaneOrientationSequence", "ImageOrientationPatient") or AXIAL
        return np.asarray(np.reshape(np.array(cosines, float), (2, 3)).T * self._spacing[::-1])

    @property
    def thickness(self) -> float:
        return float(self.value("PixelMeasuresSequence", "SliceThickness") or 0)

    @property
    def normal(self) -> Array:
        across = np.cross(*self.steps.T)
        return np.asarray(across / np.linalg.norm(across))

    @property
    def _spacing(self) -> Array:
        """The distances between rows and between columns."""
        for tag in SPACING_TAGS:
            stated = np.array(self.value("PixelMeasuresSequence", tag) or 0, float)
            if stated.all():
                return np.broadcast_to(stated, 2)
        # PS3.3 C.8.5.5. A region whose axes are not both lengths is a trace, such as Doppler's.
        for region in self.header.get("SequenceOfUltrasoundRegions") or ():
            units = (region.get(f"PhysicalUnits{axis}Direction") for axis in "XY")
            if set(units) == {CENTIMETRES} and region.PhysicalDeltaX and region.PhysicalDeltaY:
                return 10 * np.abs([region.PhysicalDeltaY, region.PhysicalDeltaX])
        return np.ones(2)


def frames_of(path: Path, header: Dataset) -> list[Frame]:
    with reading(path):
        if not (header.get("Rows") and header.get("Columns")):
            raise EOFError("it has no pixels")
        count = int(header.get("NumberOfFrames") or 1)
        check_size(path, (header.Rows, header.Columns, count // 8 + 1))
        return [Frame(path, index, header) for index in range(count)]


def stacked(frames: Sequence[Frame]) -> tuple[list[Frame], Grid]:
    """Returns the frames in the order of their positions, and the grid that they make."""
    first = frames[0]
    is_one_file = first.path == frames[-1].path
    place = first.path if is_one_file else first.path.parent
    if is_one_file and (len(frames) == 1 or not _has_own_positions(first)):
        return list(frames), _by_stated_spacing(frames)
    _refuse_odd_frames(frames)
    positions = np.array([frame.position for frame in frames])
    order = np.argsort(positions @ first.normal)
    positions = positions[order]
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if gaps.min() < 1e-3:
        raise UserError(
            f"{place}: has several slices at one position. Remove copies, or export one echo "
            "or time frame per series."
        )
    # The step between slices need not be their normal: the gantry may be tilted.
    span = positions[-1] - positions[0]
    shares = (positions - positions[0]) @ span / (span @ span)
    count, planes = len(frames), None
    if _strays(positions, np.linspace(0, 1, count), gaps):
        if _strays(positions, shares, gaps) or not _changes_spacing(gaps):
            hole: int | None = _oddest(gaps)
        else:
            hole = _first_hole(gaps, np.array([frames[index].thickness for index in order]))
        if hole is not None:
            usual = np.percentile(gaps, 25)
            raise UserError(
                f"{place}: a slice is missing after the one at {positions[hole].tolist()}: the "
                f"gap is {gaps[hole]:.4g} mm, and elsewhere {usual:.4g} mm. "
                "Export the whole series."
            )
        count = round(gaps.sum() / np.percentile(gaps, 5)) + 1
        planes = shares * (count - 1)
    steps = np.column_stack([first.steps, span / (count - 1)])
    grid = Grid.of((count, *first.shape), steps=steps, origin=positions[0])
    return [frames[index] for index in order], replace(grid, planes=planes)


def _has_own_positions(frame: Frame) -> bool:
    return "PerFrameFunctionalGroupsSequence" in frame.header and frame.position is not None


def _by_stated_spacing(frames: Sequence[Frame]) -> Grid:
    first = frames[0]
    gap = float(first.value("PixelMeasuresSequence", "SpacingBetweenSlices") or 1)
    steps = np.column_stack([first.steps, first.normal * gap])
    origin = np.zeros(3) if first.position is None else first.position
    return Grid.of((len(frames), *first.shape), steps=steps, origin=origin)


def _refuse_odd_frames(frames: Sequence[Frame]) -> None:
    """Names a frame that differs from most, so that a sound slice is never blamed."""
    planes = np.array([[*frame.shape, *frame.steps.flat] for frame in frames])
    rounded = [tuple(plane.round(2)) for plane in planes]
    usual = planes[rounded.index(Counter(rounded).most_common(1)[0][0])]
    for frame, plane in zip(frames, planes, strict=True):
        if frame.position is None:
            raise UserError(
                f"{frame.path}: lacks ImagePositionPatient, so it has no place. Export it again."
            )
        if not np.allclose(plane, usual, atol=1e-3):
            own, rest = (np.linalg.norm(row[2:].reshape(3, 2), axis=0) for row in (plane, usual))
            cause = "orientation" if np.allclose(own, rest, atol=1e-3) else "pixel spacing"
            if (plane[:2] != usual[:2]).any():
                cause = "size"
            raise UserError(
                f"{frame.path}: differs from the rest of its series in {cause}. "
                "Export one stack of slices per series."
            )


def _strays(positions: Array, shares: Array, gaps: Array) -> bool:
    """Whether any slice lies away from its share of the line from the first to the last."""
    expected = positions[0] + np.outer(shares, positions[-1] - positions[0])
    return bool(
        np.linalg.norm(positions - expected, axis=1).max() > TOLERANCE_IN_VOXELS * gaps.min()
    )


def _changes_spacing(gaps: Array) -> bool:
    """Whether the series has parts with their own spacings, and at most one odd gap between."""
    changes = np.abs(np.diff(np.log(gaps), prepend=np.log(gaps[0]))) > 0.1
    parts = [
        gaps[list(members)] for _, members in groupby(range(len(gaps)), np.cumsum(changes).item)
    ]
    for index, part in enumerate(parts):
        if len(part) >= FEWEST_GAPS:
            continue
        if len(part) > 1 or index in (0, len(parts) - 1):
            return False
        thin, thick = sorted([parts[index - 1][-1], parts[index + 1][0]])
        if thick < 1.1 * thin or part[0] > WIDEST_GAP * thick:
            return False
    return True


def _first_hole(gaps: Array, thicknesses: Array) -> int | None:
    """Returns the index of a wide gap that is not one between thick slices, if there is any."""
    holes = np.zeros(len(gaps), bool)
    if thicknesses.all():
        widths = gaps / np.maximum(thicknesses[:-1], thicknesses[1:])
        # Slices may overlap in one part, or have space between them throughout.
        holes |= widths > WIDEST_GAP * max(1, np.sort(widths)[FEWEST_GAPS - 1])
    if not (thicknesses.all() and np.ptp(thicknesses)):
        # Unless its slices are thicker, a coarse part is believed only at an end of the series.
        before, after = np.minimum.accumulate(gaps), np.minimum.accumulate(gaps[::-1])[::-1]
        holes |= gaps > WIDEST_GAP * np.maximum(before, after)
    return int(holes.argmax()) if holes.any() else None


def _oddest(gaps: Array) -> int:
    """Returns the index of the gap that most exceeds its neighbours."""
    padded = np.pad(gaps, 1, mode="reflect")
    return int((gaps / np.maximum(padded[:-2], padded[2:]) + gaps / gaps.sum()).argmax())
