"""What `mlflow.pyfunc.load_model` returns. Stored models name this module, so it must not move."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from locum.api.monitoring import note_locally, post_alarms
from locum.audit.card import FILE_NAME, Card
from locum.audit.model_store import ModelStore
from locum.imaging.case import Case
from locum.imaging.coding import Coding
from locum.imaging.geometry import Array
from locum.imaging.inputs import find_inputs
from locum.serving.masks import row_of
from locum.serving.routing import Segmented, segment_case
from locum.serving.segmenter import Segmenter
from locum.support.errors import Problems, UserError, suggestion
from locum.views.mlflow.current_card import CurrentCard

RELOAD = "Load the site's own alias again."


class Model:
    def __init__(self, folder: Path) -> None:
        card = Card.read(folder / FILE_NAME)
        self._weights = ModelStore(folder).get(card.model)
        self._current = CurrentCard(folder, card)
        self._segmenters: dict[str, Segmenter] = {}

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> list[Any]:
        """Returns a mask per image, given a path, a list or a column.

        With the param `verdicts`, each is a dictionary with the columns of predictions.csv.
        """
        card, params = self._current.card(), params or {}
        if card.recall is not None:
            raise UserError(f"Version {card.version} was recalled ({card.recall}). {RELOAD}")
        force, site = bool(params.get("force")), params.get("site")
        segmenters = [self._segmenter(card, name) for name in _sites(card, site, force)]
        problems = Problems()
        cases = find_inputs(_paths(model_input), card.channels[segmenters[0].site], problems)
        problems.raise_if_any()
        answers: list[Any] = []
        for case in cases:
            try:
                segmented = segment_case(case, segmenters, force=force)
            except UserError as error:
                problems.extend(error.problems)
                refusal = {"mask": None, "verdict": "refused", "reason": str(error)}
                answers.append({"image": str(case.path), **refusal})
                continue
            self._log(case, segmented, is_routed=not site)
            mask, assessment = _mask(segmented), segmented.assessment
            answers.append({"image": str(case.path), "mask": mask, **row_of(segmented)})
            if mask is None:
                problems.append(
                    f"{case.path}: is refused. {assessment.reason} See the param 'force'."
                )
            elif assessment.verdict != "ok" and not params.get("verdicts"):
                warnings.warn(f"{case.path}: needs review. {assessment.reason}", stacklevel=1)
        if (ledger := self._current.ledger) and site in ledger.state.sites:
            post_alarms(ledger, str(site))
        if params.get("verdicts"):
            return answers
        problems.raise_if_any()
        return [answer["mask"] for answer in answers]

    def _segmenter(self, card: Card, site: str) -> Segmenter:
        if site not in self._segmenters:
            self._segmenters[site] = Segmenter(card, site, lambda _: self._weights)
        self._segmenters[site].follow(card)
        return self._segmenters[site]

    def _log(self, case: Case, segmented: Segmented, *, is_routed: bool) -> None:
        if ledger := self._current.ledger:
            note_locally(ledger, case, segmented, None, is_routed=is_routed)


def _sites(card: Card, given: str | None, force: bool) -> list[str]:
    """Returns the sites to route among, since a model cannot see the alias it was loaded by."""
    if given and given not in card.channels:
        raise UserError(f"There is no site '{given}'. {suggestion(given, card.channels)}")
    accepting = [name for name in card.channels if name not in card.objections]
    sites = [given] if given else accepting or [card.tasks[-1].site]
    if objection := card.objections.get(sites[0]):
        if not force:
            raise UserError(f"{objection}. {RELOAD} To study this one, set the param 'force'.")
        warnings.warn(f"{objection}.", stacklevel=1)
    return sites


def _mask(segmented: Segmented) -> Array | None:
    """Returns (z, y, x), or (y, x) for a picture. Labels that overlap add a first axis."""
    if (masks := segmented.masks) is None:
        return None
    mask = masks.squeeze(tuple(axis for axis in (0, 1) if masks.shape[axis] == 1))
    coding = Coding.of(segmented.card.plan)
    if coding.overlapping:
        return np.stack([coding.inside(mask, label) for label in coding.labels]).view(np.uint8)
    return mask


def _load_pyfunc(path: str) -> Model:
    return Model(Path(path))


def _paths(given: Any) -> list[Path]:
    items = np.asarray(given, object).ravel()
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise UserError("Give the paths of images, since an array has no spacing or orientation.")
    return [Path(item) for item in items]
