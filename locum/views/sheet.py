"""A contact sheet: a slice of each case with its masks. It shows patients, so it is private."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageOps

from locum.clients.folder import SiteSettings
from locum.clients.inventory import Inventory, Item
from locum.clients.outliers import outliers
from locum.imaging.geometry import Array
from locum.imaging.samples import Sample, read_samples
from locum.support.errors import printable
from locum.support.files import OWNER_ONLY, write_durably
from locum.support.progress import in_parallel, say
from locum.views.html.colours import ON_SCANS, colours_of
from locum.views.html.plot import shortened

SIDE, LINE, ACROSS = 220, 16, 6
MOST_CASES = 60
OPACITY = 0.45


def write_site_sheet(folder: Path, inventory: Inventory, settings: SiteSettings) -> None:
    """Draws the outliers, and then cases from all over the site."""
    odd = [case.name for case, _ in outliers(inventory, settings.labels)]
    first = [item for item in inventory.items if item.case.name in odd]
    others = [item for item in inventory.items if item.case.name not in odd]
    items = [*first, *others[:: math.ceil(len(others) / MOST_CASES) or 1]][:MOST_CASES]

    def draw(item: Item) -> Image.Image:
        sample = next(read_samples(item.case, inventory.layout, settings.alignment))
        caption = f"outlier: {item.case.name}" if item.case.name in odd else item.case.name
        return tile(sample, sample.mask, caption, settings.labels)

    path = folder / f"{settings.name}.png"
    write_sheet(path, in_parallel(draw, items, f"Drawing {settings.name}"), settings.labels)
    say(f"Wrote {path}. It shows patients.")


def tile(sample: Sample, mask: Array, caption: str, labels: Sequence[str]) -> Image.Image:
    """Draws `mask` on the slice in which the sample's own mask has most, at its true aspect."""
    spacing = np.array(sample.grid.spacing)
    axis = int(np.argmin(mask.shape) if 1 in mask.shape else spacing.argmax())
    labelled = np.moveaxis(sample.coding.labelled(sample.mask), axis, 0).sum(axis=(1, 2))
    index = int(labelled.argmax()) if labelled.any() else len(labelled) // 2
    grey = sample.image[len(sample.image) // 2].take(index, axis).astype(np.float32)
    low, high = np.percentile(grey, [1, 99.5])
    grey = (255 * (grey - low) / (high - low or 1)).clip(0, 255)[..., None]
    values = sample.coding.flattened(mask.take(index, axis))
    inks = np.array([(0, 0, 0), *map(ImageColor.getrgb, colours_of(labels, ON_SCANS).values())])
    cover = OPACITY * (values > 0)[..., None]
    painted = ((1 - cover) * grey + cover * inks[values]).astype(np.uint8)
    # The head is at the top of a slice that is not axial.
    picture = Image.fromarray(painted[::-1] if axis else painted)
    extent = np.delete(spacing, axis)[::-1] * picture.size
    size = np.maximum(np.rint(extent * SIDE / extent.max()), 1).astype(int)
    drawn = Image.new("RGB", (SIDE, SIDE + LINE))
    drawn.paste(ImageOps.pad(picture.resize(size.tolist()), (SIDE, SIDE)))
    ImageDraw.Draw(drawn).text((3, SIDE + 2), shortened(printable(caption), 40))
    return drawn


def write_sheet(path: Path, tiles: Sequence[Image.Image], labels: Sequence[str]) -> None:
    top = LINE * math.ceil(len(labels) / ACROSS)
    rows = math.ceil(len(tiles) / ACROSS)
    sheet = Image.new("RGB", (ACROSS * SIDE, top + rows * (SIDE + LINE)))
    pen = ImageDraw.Draw(sheet)
    for index, (label, colour) in enumerate(colours_of(labels, ON_SCANS).items()):
        row, column = divmod(index, ACROSS)
        pen.circle((column * SIDE + 8, row * LINE + 8), 5, colour)
        pen.text((column * SIDE + 18, row * LINE + 2), shortened(printable(label)))
    for index, drawn in enumerate(tiles):
        row, column = divmod(index, ACROSS)
        sheet.paste(drawn, (column * SIDE, top + row * (SIDE + LINE)))
    file = io.BytesIO()
    sheet.save(file, "PNG")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_durably(path, file.getvalue(), mode=OWNER_ONLY)
