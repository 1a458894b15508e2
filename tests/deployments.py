"""Real deployments on loopback."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from ruamel.yaml import YAML

from locum.audit.ledger import Ledger
from locum.support.ports import free_port
from tests.making import scenario_file, sites_in


def small_scenario(folder, names="abc", **keys):
    gate = {"min_dice": 0, "max_dice_drop": 1}
    keys = {"training": {"steps": 10}, "plan": {"width": 4}, "gate": gate} | keys
    return scenario_file(folder, sites_in(folder, names), **keys)


class Deployment:
    def __init__(self, locum, scenario, *options, host="127.0.0.1"):
        self.folder, self.port = Path(scenario).parent / "deployment", free_port()
        address = f"{host}:{self.port}"
        locum("deploy", "init", scenario, "--out", self.folder, "--address", address, *options)
        self.run, self._locum = self.folder / "coordinator/run", locum

    def kit(self, site):
        return self.folder / "sites" / site

    def status(self):
        return json.loads(self._locum("deploy", "status", self.folder, "--json").out)

    @contextmanager
    def up(self):
        try:
            self._locum("deploy", "up", self.folder)
            yield
        finally:
            self._locum("deploy", "down", self.folder)

    @contextmanager
    def site(self, name):
        command = [sys.executable, "-m", "locum", "site", "start", self.kit(name)]
        with (
            (self.folder / f"{name}.log").open("ab") as log,
            subprocess.Popen(command, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()

    def wait_until(self, condition):
        """`condition` gets the run's state."""
        ledger, deadline = Ledger(self.run), time.monotonic() + 600
        while not condition(ledger.state):
            log = self.folder / "coordinator/coordinator.log"
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
            ledger.refresh()
        return ledger.state


def has_scored(version, *sites):
    return lambda state: all(
        site in state.sites and version in state.sites[site].decisions for site in sites
    )


def edit(kit, **keys):
    content = YAML().load(kit / "site.yaml")
    content["sites"][0].update(keys)
    YAML().dump(content, kit / "site.yaml")
