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
    """None for the truth."""
    address: str


def overlays(run: Path, state: State, name: str, *, of_patients: bool) -> list[Overlay]:
    """The served version, the site's own first one, and the newest, as far as there is room."""
    site, store = state.sites[name], PreviewStore(run, name, of_patients=of_patients)
    own = next((it.version for it in state.versions.values() if name in it.data), None)
    wanted = dict.fromkeys([site.version, own, *sorted(site.scores, reverse=True)])
    kept = [it for it in wanted if it and it in site.scores and store.path(it).exists()]
    colours = list(colours_of(state.scenario.labels, ON_SCANS).values())
    found: list[Overlay] = []
    for version in sorted(kept[:MOST_VERSIONS]):
        try:
            grey, truth, mask = np.moveaxis(np.asarray(Image.open(store.path(version))), -1, 0)
        except (OSError, ValueError):  # It is no part of the record.
            continue
        found = found or [Overlay(None, _painted(grey, truth, truth, colours))]
        found.append(Overlay(version, _painted(grey, truth, mask, colours)))
    return found


def _painted(grey: Array, truth: Array, mask: Array, colours: list[str]) -> str:
    inks = np.array([ImageColor.getrgb(it) for it in (WRONG, *colours)], np.float32)
    is_wrong = mask != truth
    cover = np.where(is_wrong, 1, OPACITY * (mask > 0))[..., None]
    picture = (1 - cover) * grey[..., None] + cover * inks.take(mask * ~is_wrong, 0, mode="clip")
    file = io.BytesIO()
    Image.fromarray(picture.astype(np.uint8)).save(file, "JPEG", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
