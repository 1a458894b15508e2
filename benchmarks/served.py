"""The shipped real scenarios as their sites serve them, and their held-out cases."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from benchmarks.harness import LOCUM, WORK, Figures, stage, timed
from locum.audit.card import Card
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.state import State
from locum.clients.folder import SiteFolder, SiteSettings
from locum.clients.inventory import Inventory
from locum.imaging.case import Case, Subset
from locum.imaging.samples import Sample, read_samples
from locum.serving.segmenter import Segmenter


@stage
def shipped(name: str, method: str = "") -> Figures:
    folder = WORK / "served" / (f"{name}-{method}" if method else name)
    chosen = [f"--set=method={method}"] if method else []
    timed([LOCUM, "run", name, "--out", folder, "--set=baselines=[]", *chosen])
    return {"folder": str(folder)}


@cache
def state_of(run: Path) -> State:
    return Ledger.open(run).state


def segmenter(run: Path, site: str, version: int | None = None) -> Segmenter:
    state = state_of(run)
    card = Card.of(state, version or state.sites[site].version or len(state.versions))
    return Segmenter(card, site, ModelStore(run).get)


def samples(run: Path, site: str, *subsets: Subset) -> Iterator[tuple[Case, Sample]]:
    folder = SiteFolder.in_run(run, site)
    inventory, settings = Inventory.read(folder.inventory), SiteSettings.read(folder.settings)
    for item in inventory.of(*subsets):
        for sample in read_samples(item.case, inventory.layout, settings.alignment):
            yield item.case, sample
