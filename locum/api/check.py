"""Check a scenario without training, and say what a run would do."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from locum.clients.folder import SiteFolder, SiteSettings
from locum.learning.device import Device
from locum.methods.registry import make_method
from locum.methods.scenario import load
from locum.scenario.schema import Scenario
from locum.sim.estimate import expected_seconds
from locum.sim.preflight import Preflight, preflight
from locum.views.sheet import write_site_sheet

# A run imports PyTorch first, and waits for MLflow last.
START_AND_END_SECONDS = 6
# It checks each case, preprocesses it, and measures the distances between masks.
PASSES_OVER_CASES = 3


@dataclass(frozen=True)
class Checked:
    scenario: Scenario
    found: Preflight
    own_network: str | None
    """The name of the method's own network, if it brings one."""
    device: str
    seconds: float
    """The expected time for training and scoring, from a dry run of the method on this machine."""
    reading_seconds: float
    """How long it took to read every case once."""

    @property
    def whole_seconds(self) -> float:
        """The expected time for a whole run."""
        return START_AND_END_SECONDS + PASSES_OVER_CASES * self.reading_seconds + self.seconds


def check(
    scenario: str | Path,
    *,
    overrides: Sequence[str] = (),
    sheet: Path | None = None,
    device: str = "auto",
) -> Checked:
    """`sheet` is a folder for a contact sheet of each site."""
    loaded = load(scenario, overrides)
    Device.choose(device)
    began = time.perf_counter()
    with TemporaryDirectory(prefix="locum-") as scratch:
        found = preflight(loaded, Path(scratch))
        reading = time.perf_counter() - began
        if sheet:
            for site in loaded.sites:
                settings = SiteSettings.read(SiteFolder.in_run(Path(scratch), site.name).settings)
                write_site_sheet(sheet, found.inventories[site.name], settings)
    where = Device.choose(device, found.recipe.precision)
    seconds = expected_seconds(loaded, found, where)
    own_network = make_method(loaded.method).own_network
    return Checked(loaded, found, own_network, where.description()["device"], seconds, reading)
