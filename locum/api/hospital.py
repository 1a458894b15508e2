"""A hospital's commands."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from locum.clients.folder import SiteFolder
from locum.clients.serving import Prediction, ServedModel
from locum.deploy import hospital
from locum.deploy.folders import Kit
from locum.scenario.schema import Scenario, Site
from locum.scenario.source import Source
from locum.serving.masks import Predicted, write_masks
from locum.support.errors import UserError


def _simulate(site: Site, scenario: Scenario, folder: SiteFolder, delivery: int) -> Source:
    """Import the simulator only for a rehearsal, so that a real hospital never loads it."""
    from locum.sim.sites import simulate

    return simulate(site, scenario, folder, delivery)


check = partial(hospital.check, simulate=_simulate)
start = partial(hospital.start, simulate=_simulate)
prepare_compose = partial(hospital.prepare_compose, simulate=_simulate)
make_key, stop = hospital.make_key, hospital.stop


def predict(
    folder: Path,
    images: Sequence[Path],
    *,
    out: Path,
    overwrite: bool = False,
    dicom_seg: bool = False,
    device: str = "auto",
) -> Predicted:
    kit = Kit.open(folder)
    serving = ServedModel(SiteFolder(kit.state))
    card = serving.order.card
    if not card:
        raise UserError(f"{kit.path}: serves no version. The coordinator can say why.")
    (site,) = card.channels
    return write_masks(
        card,
        serving.store.get(card.model),
        images,
        site=site,
        out=out,
        overwrite=overwrite,
        dicom_seg=dicom_seg,
        device=device,
        written=lambda case, mask: serving.note(card, case, mask),
    )


def predictions(
    folder: Path, *, version: int | None = None, recalled: bool = False
) -> list[Prediction]:
    serving = ServedModel(SiteFolder(Kit.open(folder).state))
    withdrawn = serving.order.recalled
    return [
        prediction
        for prediction in serving.predictions()
        if version in (None, prediction.version) and (not recalled or prediction.model in withdrawn)
    ]
