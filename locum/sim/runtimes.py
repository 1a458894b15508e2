"""Runs a recorded scenario's two Flower apps, in this process or on Ray."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from locum.audit.ledger import Ledger
from locum.audit.store import SITES_FOLDER
from locum.support.files import make_private_folder

if TYPE_CHECKING:
    from flwr.clientapp import ClientApp

Runtime = Literal["local", "ray"]


def run_apps(
    run: Path,
    device: str,
    *,
    until: date | None = None,
    common: Path | None = None,
    client: "ClientApp | None" = None,
    runtime: Runtime = "local",
) -> None:
    """Run the ServerApp, and a ClientApp for each site that has not left.

    `common` holds the sites' cases, if runs share them. Ray always runs the plain client.
    """
    from locum import protocol

    state = Ledger.open(run).state
    gone = {name for name, site in state.sites.items() if site.presence == "left"}
    sites = [site.name for site in state.scenario.sites if site.name not in gone]
    make_private_folder(run / SITES_FOLDER)
    for name in sites:
        (run / SITES_FOLDER / name).mkdir(exist_ok=True)
    settings = {
        protocol.RUN_FOLDER: str(run.resolve()),
        protocol.COMMON_FOLDER: str(common or ""),
        protocol.SITES: " ".join(sites),
        protocol.UNTIL: str(until or ""),
        protocol.DEVICE: device,
    }
    if runtime == "ray" and sites:
        from locum.sim.engine import run_on_ray

        run_on_ray(run.resolve(), len(sites), settings)
    else:
        from locum.clients.app import app as plain_client
        from locum.server.app import app as server
        from locum.sim.grid import run_locally

        run_locally(server, client or plain_client, len(sites), settings)
