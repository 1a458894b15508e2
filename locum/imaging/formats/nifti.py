"""NIfTI through nibabel. ITK's reader silently pads a truncated file and turns NaN into 0."""

import gzip
import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip
from numpy.lib.recfunctions import structured_to_unstructured

from locum.imaging.formats.names import companions
from locum.imaging.geometry import Array, Grid
from locum.imaging.scan import Scan, check_size, reading
from locum.support.errors import UserError

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
MILLIMETRES_PER = {1: 1000.0, 3: 0.001}
"""By the code in the lowest three bits of `xyzt_units`: metres and micrometres."""
CHUNK_BYTES = 1 << 22
MOST_INFLATION = 1032
"""The highest compression ratio that deflate can reach."""


def read_nifti(path: Path) -> Scan:
    with _open(path, "rb") as file:
        header = _read_header(file)
        shape = (*header.get_data_shape(), 1, 1)
        check_size(path, header.get_data_shape())
        declared = math.prod(map(int, shape)) * header.get_data_dtype().itemsize
        if declared > path.stat().st_size * (MOST_INFLATION if _is_gzipped(path) else 1):
            raise EOFError("it ends before its last voxel")
        file.seek(max(header.get_data_offset(), header.single_vox_offset))
        voxels = np.empty(shape[::-1], header.get_data_dtype())
        # One large read would hold the scan in memory twice.
        buffer = voxels.reshape(-1).view(np.uint8).data
        for start in range(0, len(buffer), CHUNK_BYTES):
            chunk = buffer[start : start + CHUNK_BYTES]
            if file.readinto(chunk) < len(chunk):
                raise EOFError("it ends before its last voxel")
        file.read(1)  # Reaching the end makes gzip test its checksum.
    layers = _layers(voxels, shape, header)
    return Scan(layers, _grid(header, layers.shape[1:]))


def read_pair(path: Path) -> Scan:
    """Reads an .hdr file and its .img, in NIfTI's format or in Analyze's."""
    transforms = [file for file in companions(path) if file.suffix.lower() == ".mat"]
    if not (beside := [file for file in companions(path) if file not in transforms]):
        raise UserError(f"{path}: has no .img file of its name beside it. Restore that.")
    with path.open("rb") as file, _open(beside[0], "rb") as data:
        is_nifti = file.read()[344:347] == b"ni1"
        file.seek(0)
        kind = nibabel.nifti1.Nifti1PairHeader if is_nifti else nibabel.Spm2AnalyzeHeader
        header = kind.from_fileobj(file, check=False)
        check_size(path, header.get_data_shape())
        voxels = np.array(header.raw_data_from_fileobj(data)).T
    layers = _layers(voxels, (*header.get_data_shape(), 1, 1), header)
    if is_nifti:
        return Scan(layers, _grid(header, layers.shape[1:]))
    affine = header.get_best_affine()
    if transforms:
        files = {"header": path, "image": beside[0], "mat": transforms[0]}
        holders = {part: nibabel.FileHolder(str(file)) for part, file in files.items()}
        with reading(transforms[0]):
            affine = nibabel.Spm2AnalyzeImage.from_file_map(holders).affine
    affine = RAS_TO_LPS @ affine
    return Scan(layers, Grid.of(layers.shape[1:], steps=affine[:3, :3], origin=affine[:3, 3]))


def _layers(voxels: Array, shape: tuple[int, ...], header: Any) -> Array:
    if voxels.dtype.names:
        voxels = np.moveaxis(structured_to_unstructured(voxels)[..., :3], -1, 0)
    voxels = voxels.astype(voxels.dtype.newbyteorder("="), copy=False).reshape(-1, *shape[2::-1])
    # Writers leave either as NaN, or the slope as 0, to say that there is none.
    slope, intercept = np.nan_to_num([header["scl_slope"], header["scl_inter"]], posinf=0)
    if slope and (slope, intercept) != (1, 0):
        voxels = voxels * np.float32(slope) + np.float32(intercept)
    return voxels


def write_nifti(
    path: Path, voxels: Array, grid: Grid, *, like: Path | None = None, origin: str = ""
) -> None:
    """Copies the qform and sform of `like`, so that every program sees one grid in both files."""
    data = voxels.T if len(voxels) > 1 else voxels[0].T
    if like is None:
        image = nibabel.Nifti1Image(
            data, RAS_TO_LPS @ grid.affine[:, [2, 1, 0, 3]], dtype=data.dtype
        )
        image.set_qform(image.affine, code=1)
        image.header.set_xyzt_units("mm")
    else:
        with _open(like, "rb") as file:
            source = _read_header(file)
        if len(source.get_data_shape()) == 2:
            data = data[..., 0]
        is_nifti2 = isinstance(source, nibabel.Nifti2Header)
        image = (nibabel.Nifti2Image if is_nifti2 else nibabel.Nifti1Image)(data, None)
        for field in source:
            if field.startswith(("pixdim", "xyzt", "qform", "sform", "quatern", "qoffset", "srow")):
                image.header[field] = source[field]
    image.header["descrip"] = origin
    with _open(path, "wb") as file:
        image.to_stream(file)


def _is_gzipped(path: Path) -> bool:
    return path.name.lower().endswith(".gz")


def _open(path: Path, mode: str) -> Any:
    if not _is_gzipped(path):
        return path.open(mode)
    # Inflating is most of the time spent on a large scan, and ISA-L is faster at it than zlib.
    # With no time stamp, equal masks make equal files.
    opened: gzip.GzipFile = igzip.IGzipFile("", mode, 1, path.open(mode), mtime=0)
    opened.myfileobj = opened.fileobj  # type: ignore[assignment]
    return opened


def _read_header(file: Any) -> Any:
    block = file.read(nibabel.Nifti1Header.sizeof_hdr)
    if nibabel.Nifti1Header.may_contain_header(block):
        return nibabel.Nifti1Header(block, check=False)
    block += file.read(nibabel.Nifti2Header.sizeof_hdr - len(block))
    if nibabel.Nifti2Header.may_contain_header(block):
        return nibabel.Nifti2Header(block, check=False)
    raise ValueError("it has no NIfTI header")


def _grid(header: Any, shape: tuple[int, ...]) -> Grid:
    zooms = np.abs(header["pixdim"][1:4])
    header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *np.where(zooms > 0, zooms, 1)]
    if header["sform_code"] or header["qform_code"]:
        affine = RAS_TO_LPS @ header.get_best_affine()
    else:
        affine = np.diag([*header["pixdim"][1:4], 1.0])
    affine[:3] *= MILLIMETRES_PER.get(int(header["xyzt_units"]) & 7, 1.0)
    return Grid.of(shape, steps=affine[:3, :3], origin=affine[:3, 3])
