"""One reader and one writer for all formats. Each library is imported when it is first needed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from locum.imaging.formats.names import IMAGES, ITK, NIFTI, PAIR, PICTURES, is_dicom, suffix_of
from locum.imaging.geometry import Array, Grid
from locum.imaging.scan import Scan, reading
from locum.support.errors import UserError
from locum.support.files import replacing


def read_scan(files: Sequence[Path], *, as_mask: bool = False, as_colours: bool = False) -> Scan:
    """Read one file, or the slices of one DICOM series.

    With `as_colours`, a mask picture's greys are colours too: white is 0xffffff, and 255 is blue.
    """
    with reading(files[0]):
        scan = _decode(files, as_mask, as_colours)
        if not (scan.voxels.size and abs(np.linalg.det(scan.grid.steps)) > 0):
            raise ValueError("its header gives it no size or no direction")
        if scan.voxels.dtype.kind not in "uif":
            raise ValueError(f"its values are {scan.voxels.dtype}, not real numbers")
    bad = np.count_nonzero(~np.isfinite(scan.voxels)) if scan.voxels.dtype.kind == "f" else 0
    if bad:
        raise UserError(
            f"{files[0]}: has {bad:,} NaN or infinite voxels. "
            "Replace them with the background value."
        )
    return scan


def mask_suffix(image: Path) -> str:
    """Returns the image's suffix if its format is one lossless file, or else the nearest such."""
    suffix = suffix_of(image)
    if suffix in PICTURES:
        return suffix if suffix in (".tif", ".tiff") else ".png"
    if suffix in ITK:
        return ".mha" if suffix in (".mha", ".mhd") else ".nrrd"
    return suffix if suffix in NIFTI else ".nii.gz"


def write_mask(path: Path, mask: Array, grid: Grid, *, like: Path, origin: str = "") -> None:
    """Write layers of labels on the grid of the image file `like`, with `origin` in the header."""
    with replacing(path) as draft:
        if suffix_of(path) in NIFTI:
            from locum.imaging.formats.nifti import write_nifti

            write_nifti(
                draft, mask, grid, like=like if suffix_of(like) in NIFTI else None, origin=origin
            )
        elif suffix_of(path) in ITK:
            from locum.imaging.formats.itk import write_itk

            write_itk(draft, mask, grid, like=like, origin=origin)
        else:
            from locum.imaging.formats.pictures import write_picture

            write_picture(draft, mask[0], origin)


def _decode(files: Sequence[Path], as_mask: bool, as_colours: bool) -> Scan:
    path = files[0]
    suffix = suffix_of(path)
    if suffix in NIFTI:
        from locum.imaging.formats.nifti import read_nifti

        return read_nifti(path)
    if suffix == PAIR:
        from locum.imaging.formats.nifti import read_pair

        return read_pair(path)
    if suffix in PICTURES:
        from locum.imaging.formats.pictures import read_picture

        return read_picture(path, as_mask=as_mask, as_colours=as_colours)
    if suffix in ITK:
        from locum.imaging.formats.itk import read_itk

        return read_itk(path)
    if is_dicom(path):
        from locum.imaging.formats.dicom import read_dicom

        return read_dicom(files)
    raise UserError(f"{path}: is not an image. Give DICOM or one of {', '.join(IMAGES)}.")
