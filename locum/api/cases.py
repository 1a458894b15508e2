"""A site's own held-out cases, from the worst to the best. Nothing of this leaves the site."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from locum.audit.card import Card
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.scores import DiceByLabel, mean_of_measured
from locum.clients.cases import SiteCases
from locum.clients.folder import SiteFolder, SiteSettings
from locum.clients.inventory import Inventory, Item
from locum.imaging.geometry import Reorientation
from locum.imaging.samples import read_samples
from locum.metrics.masks import dice, label_pairs
from locum.serving.routing import segment_case
from locum.serving.segmenter import Segmenter
from locum.support.errors import UserError
from locum.support.progress import say, track
from locum.support.tables import figure
from locum.views.sheet import MOST_CASES, tile, write_sheet

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class CaseResult:
    name: str
    subset: str
    dice: DiceByLabel
    verdict: str
    pictures: tuple["Image", ...]

    @property
    def mean(self) -> float | None:
        return mean_of_measured(self.dice.values())


def cases(
    run: Path, *, site: str, version: int | None, sheet: Path | None, device: str
) -> list[CaseResult]:
    state = Ledger.open(run).state
    known, folder = state.site(site), SiteFolder.in_run(run, site)
    if not folder.inventory.exists():
        raise UserError(
            f"{folder.path}: lacks the site's cases. At a hospital, use `locum site cases`."
        )
    if not (number := version or known.version):
        raise UserError(f"Site '{site}' serves no version. Name one with --version.")
    card = Card.of(state, state.version(number).version)
    segmenter = Segmenter(card, site, ModelStore(run).get, device)
    return ranked(SiteCases(folder, known.deliveries), segmenter, sheet)


def ranked(site_cases: SiteCases, segmenter: Segmenter, sheet: Path | None) -> list[CaseResult]:
    """`sheet` is a folder for a picture of the worst, each beside its true mask."""
    held_out = [
        (item, inventory, settings)
        for inventory, settings, _ in site_cases.parts.values()
        for item in inventory.of("validation", "test")
    ]
    work = track(held_out, "Segmenting", len(held_out))
    found = [result for part in work for result in _results(*part, segmenter, draws=bool(sheet))]
    found.sort(key=lambda result: 1 if result.mean is None else result.mean)
    if sheet:
        path = sheet / f"{segmenter.site}-version-{segmenter.card.version}.png"
        tiles = [picture for result in found for picture in result.pictures]
        write_sheet(path, tiles[:MOST_CASES], segmenter.card.plan.labels)
        say(f"Wrote {path}. It shows patients.")
    return found


def _results(
    item: Item, inventory: Inventory, settings: SiteSettings, segmenter: Segmenter, *, draws: bool
) -> Iterator[CaseResult]:
    segmented = segment_case(item.case, [segmenter], force=True)
    assert segmented.masks is not None
    masks, labels = (
        Reorientation.to_standard(segmented.grid).apply(segmented.masks),
        settings.labels,
    )
    values = {label: labels.index(label) + 1 for label in inventory.labels}
    for sample in read_samples(item.case, inventory.layout, settings.alignment):
        mask = masks[sample.frame or 0]
        name = item.case.name + ("" if sample.frame is None else f", frame {sample.frame}")
        pairs = label_pairs(mask, sample.mask, sample.coding, values, sample.unknown)
        scores = {label: dice(*pair) if pair else None for label, pair in pairs}
        captions = f"truth: {name}", f"model: Dice {figure(mean_of_measured(scores.values()))}"
        shown = zip((sample.mask, mask), captions, strict=True) if draws else ()
        pictures = tuple(tile(sample, drawn, caption, labels) for drawn, caption in shown)
        yield CaseResult(name, item.subset, scores, segmented.assessment.verdict, pictures)


def case_rows(found: list[CaseResult]) -> list[list[str]]:
    labels = list(found[0].dice) if found else []
    return [["case", "subset", "Dice", *labels, "verdict"]] + [
        [
            result.name,
            result.subset,
            *map(figure, (result.mean, *result.dice.values())),
            result.verdict,
        ]
        for result in found
    ]
