"""PNG, JPEG and TIFF through Pillow, which unlike ITK keeps a palette and applies EXIF turns."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence
from PIL.PngImagePlugin import PngInfo
from PIL.TiffImagePlugin import BITSPERSAMPLE

from locum.imaging.formats.names import companions
from locum.imaging.geometry import Array, Grid
from locum.imaging.scan import Scan, check_size
from locum.support.errors import UserError

Image.MAX_IMAGE_PIXELS = None  # `check_size` is the one limit, for every format.
JPEG_NOISE = 48


def read_picture(path: Path, *, as_mask: bool) -> Scan:
    """Reads a picture, and ignores its print resolution. The pages of a TIFF are slices."""
    with Image.open(path) as picture:
        count = getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1
        check_size(path, (*picture.size, count, len(picture.getbands())))
        pages = ImageSequence.Iterator(picture) if count > 1 else [picture]
        is_lossy = picture.format in ("JPEG", "MPO")
        to_labels = partial(_black_or_white, path) if is_lossy else _labels
        convert = to_labels if as_mask else _intensities
        if _has_deep_colour(picture):
            voxels = _deep_colour(path, picture)
        else:
            voxels = np.stack([convert(ImageOps.exif_transpose(page)) for page in pages], axis=1)
    if len(voxels) > 1 and (voxels[1:] == voxels[0]).all():
        voxels = voxels[:1]
    if as_mask and len(voxels) > 1:
        red, green, blue = voxels.astype(np.int32) >> 8 * (voxels.itemsize - 1)
        voxels = (red << 16 | green << 8 | blue)[None]
    steps = np.diag(_spacing(path)[::-1])
    return Scan(voxels, Grid.of(voxels.shape[1:], steps=steps, origin=np.zeros(3)), placed=False)


def write_picture(path: Path, mask: Array, origin: str) -> None:
    first, *rest = (Image.fromarray(np.ascontiguousarray(page)) for page in mask)
    text = PngInfo()
    text.add_text("Description", origin)
    first.save(path, save_all=bool(rest), append_images=rest, pnginfo=text, description=origin)


def _spacing(path: Path) -> Sequence[float]:
    """Returns the spacing in the file that nnU-Net keeps beside a TIFF, or else ones."""
    for file in companions(path):
        content = json.loads(file.read_text(encoding="utf-8-sig"))
        if isinstance(content, dict) and "spacing" in content:
            return [1.0, *map(float, content["spacing"])][-3:]
    return 1.0, 1.0, 1.0


def _has_deep_colour(picture: Any) -> bool:
    """Whether it has several bands of over 8 bits, of which Pillow would keep only 8."""
    if len(picture.getbands()) == 1 or not picture.tile:
        return False
    if picture.format == "TIFF":
        return bool(np.max(picture.tag_v2.get(BITSPERSAMPLE, 8)) > 8)
    codec, *_, arguments = picture.tile[0]
    return bool(arguments[-1] > 255 if codec == "ppm" else ";16B" in str(arguments))


def _deep_colour(path: Path, picture: Any) -> Array:
    if picture.format == "PPM":
        values = np.fromfile(path, ">u2", offset=picture.tile[0].offset).astype(np.uint16)
    else:
        import SimpleITK as sitk

        values = sitk.GetArrayFromImage(sitk.ReadImage(path, imageIO=f"{picture.format}ImageIO"))
    pages = getattr(picture, "n_frames", 1)
    bands = np.moveaxis(values.reshape(pages, picture.height, picture.width, -1), -1, 0)
    return bands[:3] if len(bands) > 2 else bands[:1]  # Without the alpha band.


def _intensities(page: Image.Image) -> Array:
    if page.mode == "L" or page.mode[0] in "IF":
        return np.asarray(page)[None]
    return np.moveaxis(np.asarray(page.convert("RGBA"))[..., :3], -1, 0)


def _black_or_white(path: Path, page: Image.Image) -> Array:
    """JPEG smears a mask's values, so only the two extremes can be told apart."""
    grey = np.asarray(page.convert("L"))[None]
    white = grey > 127
    strays = np.count_nonzero((grey > JPEG_NOISE) & (grey < 255 - JPEG_NOISE))
    if strays > np.count_nonzero(white) or (grey.any() and not white.any()):
        raise UserError(f"{path}: is a JPEG mask, but not black and white. Export it as PNG.")
    return white * np.uint8(255)


def _labels(page: Image.Image) -> Array:
    """Returns grey levels, colours, or a coloured palette's indices. Transparency is background."""
    values = _intensities(page)
    if page.mode == "P" and (values[1:] != values[0]).any():
        values = np.asarray(page)[None]
    if page.has_transparency_data and page.mode[0] not in "IF":
        opaque = np.asarray(page.convert("RGBA"))[..., 3] > 0
        # Some programs draw the mask in black on a transparent sheet.
        drawn_in_black = not (values * opaque).any() and not opaque.all()
        values = opaque[None] * np.uint8(255) if drawn_in_black else values * opaque
    return values
