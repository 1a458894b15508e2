"""PNG, JPEG and TIFF through Pillow, which unlike ITK keeps a palette and applies EXIF turns."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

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
        voxels = np.stack([convert(ImageOps.exif_transpose(page)) for page in pages], axis=1)
    if len(voxels) > 1 and (voxels[1:] == voxels[0]).all():
        voxels = voxels[:1]
    if as_mask and len(voxels) > 1:
        red, green, blue = voxels.astype(np.int32)
        voxels = (red << 16 | green << 8 | blue)[None]
    return Scan(voxels, Grid.unplaced(voxels.shape[1:]), placed=False)


def write_picture(path: Path, mask: Array) -> None:
    first, *rest = (Image.fromarray(np.ascontiguousarray(page)) for page in mask)
    first.save(path, save_all=bool(rest), append_images=rest)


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
