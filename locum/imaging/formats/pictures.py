"""PNG, JPEG and TIFF through Pillow, which unlike ITK keeps a palette and applies EXIF turns."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence
from PIL.PngImagePlugin import PngInfo
from PIL.TiffImagePlugin import BITSPERSAMPLE, IMAGEDESCRIPTION

from locum.imaging.formats.names import companions
from locum.imaging.geometry import Array, Grid
from locum.imaging.scan import Scan, check_size
from locum.support.errors import UserError

Image.MAX_IMAGE_PIXELS = None  # `check_size` is the one limit, for every format.
JPEG_NOISE = 48


def read_picture(path: Path, *, as_mask: bool, as_colours: bool) -> Scan:
    """Reads a picture, and ignores its print resolution. The pages of a TIFF are slices."""
    with Image.open(path) as picture:
        count = getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1
        check_size(path, (*picture.size, count, len(picture.getbands())))
        if count > 1:
            _refuse_hyperstack(path, picture)
        pages: Iterable[Image.Image] = ImageSequence.Iterator(picture) if count > 1 else [picture]
        is_lossy = picture.format in ("JPEG", "MPO")
        to_labels = partial(_black_or_white, path) if is_lossy else _labels
        convert = to_labels if as_mask else _intensities
        if as_colours:
            pages = [page.convert("RGBA") if page.mode == "P" else page.copy() for page in pages]
        if _pillow_alters(picture):
            voxels = _stored_values(path, picture)
        else:
            voxels = np.stack([convert(ImageOps.exif_transpose(page)) for page in pages], axis=1)
    if as_colours:
        voxels = np.broadcast_to(voxels, (3, *voxels.shape[1:]))
    elif len(voxels) > 1 and (voxels[1:] == voxels[0]).all():
        voxels = voxels[:1]
    if as_mask and len(voxels) > 1:
        voxels = _colour_codes(path, voxels)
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


def _refuse_hyperstack(path: Path, picture: Any) -> None:
    """ImageJ stores channels, slices and time frames alike as pages."""
    description = str(picture.tag_v2.get(IMAGEDESCRIPTION))
    stated = dict(re.findall(r"^(\w+)=(\w+)$", description, re.MULTILINE))
    axes = [axis for axis in ("channels", "slices", "frames") if stated.get(axis, "1") != "1"]
    # Scripts often call the one axis of a plain stack channels, but give them no colours.
    if len(axes) > 1 or (axes == ["channels"] and stated.get("mode") in ("composite", "color")):
        raise UserError(
            f"{path}: is an ImageJ hyperstack, whose pages are {' and '.join(axes)}. "
            "Save each channel or time frame as a TIFF of its own."
        )


def _pillow_alters(picture: Any) -> bool:
    """Pillow keeps only 8 bits of each colour, and stretches a PGM or PPM to its full range."""
    if picture.format == "PPM":
        return bool(picture.mode != "1" and picture.tile[0].codec_name != "raw")
    if len(picture.getbands()) == 1 or not picture.tile:
        return False
    if picture.format == "TIFF":
        return bool(np.max(picture.tag_v2.get(BITSPERSAMPLE, 8)) > 8)
    return ";16B" in str(picture.tile[0].args)


def _stored_values(path: Path, picture: Any) -> Array:
    if picture.format == "PPM":
        codec, _, offset, (_, highest) = picture.tile[0]
        kind = np.dtype(np.uint16 if highest > 255 else np.uint8)
        content = path.read_bytes()[offset:]
        count = picture.height * picture.width * len(picture.getbands())
        if codec == "ppm_plain":
            values = np.array(re.sub(rb"#.*", b"", content).split(), kind).reshape(count)
        else:
            values = np.frombuffer(content, kind.newbyteorder(">"), count).astype(kind)
    else:
        import SimpleITK as sitk

        values = sitk.GetArrayFromImage(sitk.ReadImage(path, imageIO=f"{picture.format}ImageIO"))
    pages = getattr(picture, "n_frames", 1)
    bands = np.moveaxis(values.reshape(pages, picture.height, picture.width, -1), -1, 0)
    return bands[:3] if len(bands) > 2 else bands[:1]  # Without the alpha band.


def _colour_codes(path: Path, bands: Array) -> Array:
    """Returns each colour as 0xRRGGBB, which holds the upper 8 bits of a deeper one."""
    red, green, blue = bands.astype(np.int32) >> 8 * (bands.itemsize - 1)
    codes: Array = red << 16 | green << 8 | blue
    if bands.itemsize > 1:
        colours = np.unique(bands[:, bands.any(axis=0)], axis=1)
        if colours.shape[1] > np.count_nonzero(np.unique(codes)):
            raise UserError(
                f"{path}: is a 16-bit colour mask, with colours that are alike in their upper 8 "
                "bits. Save it with grey levels, or with 8-bit colours."
            )
    return codes[None]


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
