"""What a site does when it is asked. It keeps nothing in memory from one request to the next."""

import math
import platform
import time
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

from locum import __version__, protocol
from locum.audit.facts import DiceByLabel, mean_of_measured
from locum.clients.cache import CachedSample, cached_samples
from locum.clients.checks import misfits
from locum.clients.folder import SiteFolder, SiteSettings, load
from locum.clients.inventory import Inventory
from locum.errors import Problems
from locum.imaging.case import Subset
from locum.learning.checkpoint import Checkpoint
from locum.learning.device import Device
from locum.learning.inference import segment
from locum.learning.patches import Patches
from locum.learning.scores import dice
from locum.methods.registry import make_method
from locum.methods.visiting import served_network, visit_site
from locum.progress import track

LIBRARIES = ("torch", "monai", "numpy", "scipy", "flwr")


class Site:
    def __init__(self, folder: SiteFolder, device: str) -> None:
        self.folder = folder
        self.settings = load(folder.settings, SiteSettings)
        self._device = device

    @cached_property
    def inventory(self) -> Inventory:
        """As the site's survey left it before the site came online."""
        return load(self.folder.inventory, Inventory)

    def train(self, request: protocol.Train, model: bytes | None) -> tuple[protocol.Trained, bytes]:
        device = Device.choose(self._device, request.recipe.precision)
        patches = Patches(self._samples(request)["training"], request.plan, request.recipe, device)
        start = time.perf_counter()
        trained, loss = visit_site(
            make_method(request.method),
            Checkpoint.from_bytes(model) if model else None,
            patches,
            site=self.settings.name,
            visited=request.visited,
            seed=request.seed,
        )
        reply = protocol.Trained(
            loss=loss if math.isfinite(loss) else None,
            seconds=round(time.perf_counter() - start, 2),
            environment={**_software(), **device.description()},
        )
        return reply, trained.to_bytes()

    def score(self, request: protocol.Score, model: bytes) -> protocol.Scored:
        name, plan = self.settings.name, request.plan
        device = Device.choose(self._device, request.recipe.precision)
        method = make_method(request.method)
        network = served_network(method, model, plan, device, site=name, visited=request.visited)
        values = {label: plan.labels.index(label) + 1 for label in self.inventory.labels}
        samples = self._samples(request)

        def mean_dice(subset: Subset) -> DiceByLabel:
            scores: dict[str, list[float | None]] = {label: [] for label in values}
            for sample in track(samples[subset], f"Scoring at {name}", len(samples[subset])):
                prepared, truth = sample.for_scoring()
                mask = segment(network, prepared, plan, device)
                for label, value in values.items():
                    scores[label].append(dice(mask == value, truth == value))
            return {label: mean_of_measured(its) for label, its in scores.items()}

        return protocol.Scored(validation=mean_dice("validation"), test=mean_dice("test"))

    def _samples(self, request: protocol.Work[Any]) -> dict[Subset, list[CachedSample]]:
        problems = Problems(misfits(self.inventory, request.plan, self.settings.name))
        if self.inventory.digest != request.holdings:
            problems.append(f"{self.folder.inventory}: is not the data on record. Run again.")
        problems.raise_if_any()
        return cached_samples(self.inventory, self.settings, self.folder, request.plan)


@cache
def _software() -> dict[str, str]:
    versions = {name: version(name) for name in LIBRARIES}
    return {"locum": __version__, "python": platform.python_version(), **versions}
