"""What `mlflow.pyfunc.load_model` returns. Stored models name this module, so it must not move."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from locum.audit.card import FILE_NAME, Card
from locum.audit.model_store import ModelStore
from locum.imaging.geometry import Array
from locum.imaging.inputs import find_inputs
from locum.networks.heads import Branched
from locum.serving.segmenter import Segmenter
from locum.support.errors import Problems, UserError, listing, suggestion
from locum.views.mlflow.current_card import CurrentCard

RELOAD = "Load the site's own alias again."


class Model:
    def __init__(self, folder: Path) -> None:
        card = Card.read(folder / FILE_NAME)
        self._weights = ModelStore(folder).get(card.model)
        self._current = CurrentCard(folder, card)
        self._segmenters: dict[str, Segmenter] = {}

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> list[Array]:
        """Returns a mask per image, as (z, y, x) or (y, x), given a path, a list or a column."""
        card = self._current.card()
        params = params or {}
        if card.recall is not None:
            raise UserError(f"Version {card.version} was recalled ({card.recall}). {RELOAD}")
        site = self._site(card, params.get("site"))
        if objection := card.objections.get(site):
            if not params.get("force"):
                raise UserError(f"{objection}. {RELOAD} To study this one, set the param 'force'.")
            warnings.warn(f"{objection}.", stacklevel=1)
        problems = Problems()
        cases = find_inputs(_paths(model_input), card.channels[site], problems)
        problems.raise_if_any()
        masks = (self._segmenter(card, site)(case, card.withheld_at(site))[0] for case in cases)
        return [
            mask.squeeze(tuple(axis for axis in (0, 1) if mask.shape[axis] == 1)) for mask in masks
        ]

    def _site(self, card: Card, given: str | None) -> str:
        """Choose the site to segment for, since a model cannot see the alias it was loaded by."""
        sites = card.channels
        if given:
            if given not in sites:
                raise UserError(f"There is no site '{given}'. {suggestion(given, sites)}")
            return given
        site = next((name for name in sites if name not in card.objections), card.tasks[-1].site)
        network = self._segmenter(card, site).network
        ways = {(channels, card.pruned_at(name)) for name, channels in sites.items()}
        if len(ways) > 1 or isinstance(network, Branched):
            raise UserError(
                "This model differs by site. Call predict(images, params={'site': NAME}) with one "
                f"of: {listing(sites)}."
            )
        return site

    def _segmenter(self, card: Card, site: str) -> Segmenter:
        if site not in self._segmenters:
            self._segmenters[site] = Segmenter(card, self._weights, site=site)
        return self._segmenters[site]


def _load_pyfunc(path: str) -> Model:
    return Model(Path(path))


def _paths(given: Any) -> list[Path]:
    items = np.asarray(given, object).ravel()
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise UserError("Give the paths of images, since an array has no spacing or orientation.")
    return [Path(item) for item in items]
