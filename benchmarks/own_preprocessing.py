"""The part of `locum run` that leads from files to the cache, at nnU-Net's resolution."""

import sys
from pathlib import Path

from locum.clients.cache import cached_samples
from locum.clients.folder import SiteFolder, SiteSettings
from locum.clients.folder import load as load_stored
from locum.methods.scenario import load
from locum.sim.preflight import preflight


def main(scenario: str, run: str) -> None:
    found = preflight(load(scenario, ["training.preset=full"]), Path(run))
    for name, inventory in found.inventories.items():
        folder = SiteFolder.in_run(Path(run), name)
        cached_samples(inventory, load_stored(folder.settings, SiteSettings), folder, found.plan)


if __name__ == "__main__":
    main(*sys.argv[1:])
