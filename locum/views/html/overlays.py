"""A slice of one test case at each site, with its true mask and each version's."""

import base64
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from locum.audit.state import State
from locum.audit.store import PreviewStore
from locum.imaging.geometry import Array
from locum.views.html.colours import ON_SCANS, WRONG, colours_of

MOST_VERSIONS = 7
OPACITY = 0.55


class Overlay(NamedTuple):
    version: int | None
    """The version that predicted the mask, or None for the true mask."""
    address: str


def overlays(run: Path, state: State, name: str, *, of_patients: bool) -> list[Overlay]:
    """Paints the served version, the site's own first one, and as many of the newest as fit."""
    site = state.sites[name]
    store = PreviewStore(run, name, of_patients=of_patients)
    own = next(
        (trained.version for trained in state.versions.values() if name in trained.data), None
    )
    wanted = dict.fromkeys([site.version, own, *sorted(site.scores, reverse=True)])
    kept = [
        number
        for number in wanted
        if number and number in site.scores and store.path(number).exists()
    ]
    colours = list(colours_of(state.scenario.labels, ON_SCANS).values())
    found: list[Overlay] = []
    for version in sorted(kept[:MOST_VERSIONS]):
        try:
            grey, truth, mask = np.moveaxis(np.asarray(Image.open(store.path(version))), -1, 0)
        except (OSError, ValueError):  # A preview is no part of the record.
            continue
        if not found:
            found.append(Overlay(None, _painted(grey, truth, truth, colours)))
        found.append(Overlay(version, _painted(grey, truth, mask, colours)))
    return found


def _painted(grey: Array, truth: Array, mask: Array, colours: list[str]) -> str:
    inks = np.array([ImageColor.getrgb(colour) for colour in (WRONG, *colours)], np.float32)
    is_wrong = mask != truth
    cover = np.where(is_wrong, 1, OPACITY * (mask > 0))[..., None]
    picture = (1 - cover) * grey[..., None] + cover * inks.take(mask * ~is_wrong, 0, mode="clip")
    file = io.BytesIO()
    Image.fromarray(picture.astype(np.uint8)).save(file, "JPEG", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
