"""The pixels of a DICOM image, whether it is a series of files or one."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

from locum.imaging.formats.dicom_files import class_of, kind_of, read_header
from locum.imaging.formats.dicom_frames import Frame, frames_of, stacked
from locum.imaging.geometry import Array, Grid
from locum.imaging.scan import Scan, check_size, reading
from locum.support.errors import UserError

PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
IMAGE_PIXEL_MODULE = slice(0x00280002, 0x00280104)


def read_stack(paths: Sequence[Path]) -> tuple[list[Frame], Grid]:
    """Returns an image's frames in order, and its grid, from the headers alone."""
    frames = []
    for path in paths:
        header = read_header(path)
        _refuse_unless_image(path, header)
        frames += frames_of(path, header)
    with reading(paths[0]):
        return stacked(frames)


def read_dicom(paths: Sequence[Path]) -> Scan:
    frames, grid = read_stack(paths)
    check_size(paths[0], (*grid.shape, frames[0].header.get("SamplesPerPixel") or 1))
    voxels: Array | None = None
    decoded: dict[Path, Array] = {}
    for index, frame in enumerate(frames):
        with reading(frame.path):
            if frame.path not in decoded:
                decoded = {frame.path: stored_values(frame.path)}
            plane = _rescaled(decoded[frame.path][frame.index], frame)
        if voxels is None:
            voxels = np.empty((len(plane), len(frames), *frame.shape), plane.dtype)
        # Each slice has its own rescaling, and with it its own type.
        voxels = voxels.astype(np.result_type(voxels, plane), copy=False)
        voxels[:, index] = plane
    assert voxels is not None
    return Scan(grid.interpolated(voxels), grid, modality=frames[0].header.get("Modality") or None)


def stored_values(path: Path) -> Array:
    """Decodes a file's pixels, as (frame, colour, row, column)."""
    dataset = pydicom.dcmread(path, force=True)
    if not any(dataset.get(tag) for tag in PIXEL_TAGS):
        raise EOFError("it has no pixels")
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = _syntax_of(dataset)
    syntax = dataset.file_meta.TransferSyntaxUID
    values = dataset.pixel_array if _pydicom_decodes(syntax) else _through_gdcm(dataset)
    bits = dataset.get("BitsStored", 0)
    if tables := dataset.get("ModalityLUTSequence"):
        values, bits = apply_modality_lut(values, dataset), tables[0].LUTDescriptor[2]
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(values, dataset)[..., :3]
        if not syntax.is_little_endian and "RedPaletteColorLookupTableData" in dataset:
            colours = colours.byteswap()  # pydicom reads such a table as little-endian.
        values = colours >> 8 * (colours.itemsize - values.itemsize)  # As deep as its indices.
    elif dataset.PhotometricInterpretation == "MONOCHROME1":  # Its lowest value is white.
        values = ~values if values.dtype.kind == "i" else (1 << bits) - 1 - values
    count = int(dataset.get("NumberOfFrames") or 1)
    return np.moveaxis(values.reshape(count, dataset.Rows, dataset.Columns, -1), -1, 1)


def _syntax_of(dataset: Dataset) -> uid.UID:
    is_implicit, is_little_endian = dataset.original_encoding
    if is_implicit:
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian


def _pydicom_decodes(syntax: uid.UID) -> bool:
    # Pillow, which pydicom would use for these, lacks JPEG's 12 bits and some of JPEG 2000.
    is_beyond_pillow = syntax in (uid.JPEGExtended12Bit, uid.JPEG2000, uid.JPEG2000Lossless)
    return not is_beyond_pillow and get_decoder(syntax).is_available


def _through_gdcm(dataset: Dataset) -> Array:
    """Decodes with SimpleITK, which gets only the pixels, or it would rescale them."""
    import SimpleITK as sitk

    bare = dataset[IMAGE_PIXEL_MODULE]
    bare.file_meta = dataset.file_meta
    bare.SOPClassUID, bare.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
    bare["PixelData"] = dataset["PixelData"]
    if bare.SamplesPerPixel == 1:
        bare.PhotometricInterpretation = "MONOCHROME2"
    with TemporaryDirectory(prefix="locum-") as scratch:
        bare.save_as(Path(scratch, "pixels.dcm"), enforce_file_format=True)
        image = sitk.ReadImage(Path(scratch, "pixels.dcm"), imageIO="GDCMImageIO")
    return np.asarray(sitk.GetArrayFromImage(image))


def _rescaled(stored: Array, frame: Frame) -> Array:
    slope = float(frame.value("PixelValueTransformationSequence", "RescaleSlope") or 1)
    intercept = float(frame.value("PixelValueTransformationSequence", "RescaleIntercept") or 0)
    # A lookup table takes the place of both.
    if (slope, intercept) == (1, 0) or frame.header.get("ModalityLUTSequence"):
        return stored
    values = (stored * slope + intercept).astype(np.float32)
    is_whole = slope.is_integer() and intercept.is_integer() and stored.dtype.kind != "f"
    return values.astype(np.int16) if is_whole and np.abs(values).max() < 2**15 else values


def _refuse_unless_image(path: Path, header: Dataset) -> None:
    if kind_of(header) in ("mask", "other"):
        cause = f"is {class_of(header).name}, and no image. Give the folder of a series"
    elif "TotalPixelMatrixRows" in header:
        cause = "is a slide in tiles. Export the region to segment as one picture"
    elif "MOSAIC" in (header.get("ImageType") or ()):
        cause = "is a mosaic of slices. Convert it to NIfTI, as dcm2niix does"
    else:
        return
    raise UserError(f"{path}: {cause}.")
