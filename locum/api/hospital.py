"""A hospital's commands."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from locum.audit.card import Card
from locum.clients.folder import SiteFolder
from locum.clients.monitoring import DailyScan, daily_scans, standing_alarm
from locum.clients.predictions import Prediction, PredictionLog
from locum.clients.serving import ServedModel
from locum.deploy import hospital
from locum.deploy.folders import Kit
from locum.scenario.schema import Scenario, Site
from locum.scenario.source import Source
from locum.serving.masks import Output, Predicted, write_masks
from locum.support.errors import UserError
from locum.support.progress import say

if TYPE_CHECKING:
    from locum.api.cases import CaseResult


def _simulate(site: Site, scenario: Scenario, folder: SiteFolder, delivery: int) -> Source:
    """Import the simulator only for a rehearsal, so that a real hospital never loads it."""
    from locum.sim.sites import simulate

    return simulate(site, scenario, folder, delivery)


check = partial(hospital.check, simulate=_simulate)
start = partial(hospital.start, simulate=_simulate)
prepare_compose = partial(hospital.prepare_compose, simulate=_simulate)
make_key, stop = hospital.make_key, hospital.stop


def predict(
    folder: Path, images: Sequence[Path], output: Output, *, device: str = "auto"
) -> Predicted:
    kit = Kit.open(folder)
    state = SiteFolder(kit.state)
    (site, card), log = _served(kit), PredictionLog(state)
    store = ServedModel(state).store
    predicted = write_masks({site: card}, store, images, output, device=device, note=log.note)
    if standing_alarm(daily_scans(log)):
        say("warning: this site has a drift alarm. See `locum site monitor`.")
    return predicted


def monitor(folder: Path, *, corrected: Path | None = None) -> list[DailyScan]:
    kit = Kit.open(folder)
    log = PredictionLog(SiteFolder(kit.state))
    if corrected:
        from locum.clients.corrections import hand_back

        site, card = _served(kit)
        hand_back(corrected, log, card, site)
    return daily_scans(log)


def cases(folder: Path, *, sheet: Path | None, device: str) -> list["CaseResult"]:
    from locum.api.cases import ranked
    from locum.clients.cases import SiteCases
    from locum.serving.segmenter import Segmenter

    kit = Kit.open(folder)
    (site, card), state = _served(kit), SiteFolder(kit.state)
    segmenter = Segmenter(card, site, ServedModel(state).store.get, device)
    return ranked(SiteCases(state, 0), segmenter, sheet)


def _served(kit: Kit) -> tuple[str, Card]:
    if not (card := ServedModel(SiteFolder(kit.state)).order.card):
        raise UserError(f"{kit.path}: serves no version. The coordinator can say why.")
    (site,) = card.channels
    return site, card


def predictions(
    folder: Path, *, version: int | None = None, recalled: bool = False
) -> list[Prediction]:
    state = SiteFolder(Kit.open(folder).state)
    withdrawn = ServedModel(state).order.recalled
    return [
        prediction
        for prediction in PredictionLog(state).predictions()
        if version in (None, prediction.version) and (not recalled or prediction.model in withdrawn)
    ]
