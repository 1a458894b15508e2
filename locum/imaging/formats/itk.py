"""NRRD, Slicer segmentations and MetaImage, through SimpleITK."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from locum.imaging.formats.names import suffix_of
from locum.imaging.geometry import Array, Grid
from locum.imaging.scan import Scan, check_size

# Naming the decoder makes the suffix's case irrelevant, and spares trying every other one.
DECODERS = {".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
MODALITY_TAG = "0008|0060"

sitk.ProcessObject.SetGlobalWarningDisplay(False)


def read_itk(path: Path) -> Scan:
    reader = _with_header(path)
    check_size(path, (*reader.GetSize(), reader.GetNumberOfComponents()))
    image = reader.Execute()

    voxels = sitk.GetArrayFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, -1, 0)
    shape = (*image.GetSize(), 1)[2::-1]
    stored = image.GetDimension()
    spatial = min(stored, 3)
    steps, origin = np.eye(3), np.zeros(3)
    direction = np.reshape(image.GetDirection(), (stored, stored))
    steps[:spatial, :spatial] = (direction * image.GetSpacing())[:spatial, :spatial]
    origin[:spatial] = image.GetOrigin()[:spatial]
    keys = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    return Scan(
        voxels.reshape(-1, *shape),
        Grid.of(shape, steps=steps, origin=origin),
        modality=keys.get(MODALITY_TAG, "").strip() or None,
        segments=_segments(keys),
    )


def write_itk(path: Path, voxels: Array, grid: Grid, *, like: Path, origin: str) -> None:
    """Writes an image. The file `like` decides whether a single slice is stored as 2D or as 3D."""
    reader = _with_header(like)
    axes = min(reader.GetDimension(), 3)
    spacing = np.linalg.norm(grid.steps, axis=0)
    frames = []
    for layer in voxels:
        frame = sitk.GetImageFromArray(layer.reshape(grid.shape[-axes:]))
        frame.SetSpacing(spacing[:axes].tolist())
        frame.SetOrigin(grid.origin[:axes].tolist())
        frame.SetDirection((grid.steps / spacing)[:axes, :axes].ravel().tolist())
        frames.append(frame)
    stack = sitk.JoinSeries if reader.GetDimension() > 3 else sitk.Compose
    image = stack(frames) if len(frames) > 1 else frames[0]
    if origin:
        image.SetMetaData("Description", origin)
    sitk.WriteImage(image, str(path), True)


def _with_header(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(DECODERS.get(suffix_of(path), "NrrdImageIO"))
    reader.ReadImageInformation()
    return reader


def _segments(keys: dict[str, str]) -> dict[str, tuple[int, int]]:
    segments: dict[str, tuple[int, int]] = {}
    index = 0
    while name := keys.get(f"Segment{index}_Name"):
        if name in segments:
            name = f"{name} ({index + 1})"
        # Before Slicer 4.11 each segment had a layer of its own.
        layer = keys.get(f"Segment{index}_Layer", index)
        segments[name] = int(layer), int(keys.get(f"Segment{index}_LabelValue", 1))
        index += 1
    return segments
