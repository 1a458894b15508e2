"""Check a scenario without training, and say what a run would do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from locum.learning.device import Device
from locum.methods.registry import make_method
from locum.methods.scenario import load
from locum.scenario.schema import Scenario
from locum.sim.estimate import expected_seconds
from locum.sim.preflight import Preflight, preflight


@dataclass(frozen=True)
class Checked:
    scenario: Scenario
    found: Preflight
    own_network: str | None
    """The name of the method's own network, if it brings one."""
    device: str
    seconds: float
    """The expected time for training and scoring, from a dry run of the method on this machine."""


def check(scenario: str | Path, *, overrides: Sequence[str] = (), device: str = "auto") -> Checked:
    loaded = load(scenario, overrides)
    Device.choose(device)
    with TemporaryDirectory(prefix="locum-") as scratch:
        found = preflight(loaded, Path(scratch))
    where = Device.choose(device, found.recipe.precision)
    seconds = expected_seconds(loaded, found, where)
    own_network = make_method(loaded.method).own_network
    return Checked(loaded, found, own_network, where.description()["device"], seconds)
