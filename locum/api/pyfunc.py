"""What `mlflow.pyfunc.load_model` returns. Stored models name this module, so it must not move."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from locum.api.segmenter import Segmenter
from locum.audit.card import FILE_NAME, Card
from locum.audit.store import ModelStore
from locum.errors import Problems, UserError, listing, suggestion
from locum.imaging.geometry import Array
from locum.imaging.inputs import find_inputs
from locum.learning.heads import Branched


class Model:
    def __init__(self, folder: Path) -> None:
        self._card = Card.read(folder / FILE_NAME)
        self._weights = ModelStore(folder).get(self._card.model)
        self._segmenters: dict[str, Segmenter] = {}

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> list[Array]:
        """A mask per image, as (z, y, x) or (y, x), from a path, a list or a column of paths."""
        site = self._site((params or {}).get("site"))
        problems = Problems()
        cases = find_inputs(_paths(model_input), self._card.channels[site], problems)
        problems.raise_if_any()
        masks = (self._segmenter(site)(case)[0] for case in cases)
        return [mask.squeeze(tuple(it for it in (0, 1) if mask.shape[it] == 1)) for mask in masks]

    def _site(self, given: str | None) -> str:
        """A model cannot see the alias that it was loaded by."""
        sites = self._card.channels
        if given:
            if given not in sites:
                raise UserError(f"There is no site '{given}'. {suggestion(given, sites)}")
            return given
        site = self._card.tasks[-1].site
        if len(set(sites.values())) > 1 or isinstance(self._segmenter(site).network, Branched):
            raise UserError(
                "This model differs by site. Call predict(images, params={'site': NAME}) with one "
                f"of: {listing(sites)}."
            )
        return site

    def _segmenter(self, site: str) -> Segmenter:
        if site not in self._segmenters:
            self._segmenters[site] = Segmenter(self._card, self._weights, site=site)
        return self._segmenters[site]


def _load_pyfunc(path: str) -> Model:
    return Model(Path(path))


def _paths(given: Any) -> list[Path]:
    items = np.asarray(given, object).ravel()
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise UserError("Give the paths of images, since an array has no spacing or orientation.")
    return [Path(item) for item in items]
