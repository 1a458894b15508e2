"""Run a scenario, or carry on with one that was started."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from locum import __version__
from locum.api.output import claimed
from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.state import State
from locum.audit.store import SITES_FOLDER, ModelStore
from locum.scenario.amendment import amendments, changes_to_the_past
from locum.scenario.loading import load_scenario
from locum.scenario.schema import Scenario
from locum.support.errors import Problems, RunError, UserError
from locum.support.files import make_private_folder
from locum.support.users import current_user
from locum.views.html.writing import report
from locum.views.mlflow.follower import following

if TYPE_CHECKING:
    from locum.api.origin import Start

Runtime = Literal["local", "ray"]


def run(
    scenario: str | Path,
    *,
    out: Path | None = None,
    overrides: Sequence[str] = (),
    until: date | None = None,
    repeat: Sequence[str] = (),
    runtime: Runtime = "local",
    device: str = "auto",
) -> Path:
    """Returns the run's folder. `repeat` names the sites of lost visits, or 'all'."""
    name = load_scenario(scenario, overrides).name
    folder = out or Path("runs", name)
    with claimed(folder), following(folder):
        # PyTorch loads only now, beside MLflow's start-up and after the quick refusals.
        from locum.api.preflight import load, preflight
        from locum.learning.device import Device

        ledger = Ledger(folder)
        state = ledger.state if ledger.entries else None
        wanted = load(scenario, overrides, recorded=state.scenario.method if state else None)
        Device.choose(device)
        if state:
            _refuse_changes_to_the_past(ledger, wanted.public(), until)
        lost = _lost_visits(state, repeat)
        record(ledger, wanted.public(), preflight(wanted, folder, state).start)
        _purge_changed_offline_sites(ledger)
        for site in lost:
            ledger.append(facts.VisitRequested(site=site, user=current_user()))
        try:
            federate(folder, device, until=until, runtime=runtime)
        except RunError:
            with suppress(OSError, RunError):  # It must not hide why the run failed.
                report(folder)
            raise
        report(folder)
    return folder


def _refuse_changes_to_the_past(ledger: Ledger, wanted: Scenario, until: date | None) -> None:
    state = ledger.state
    if state.is_deployed:
        raise UserError(f"{ledger.run}: belongs to a deployment. Use `locum deploy up`.")
    changes = changes_to_the_past(state.scenario, wanted, happened=state.events, today=state.day)
    if until and state.day and until < state.day:
        changes.append(f"--until {until} is before its date, {state.day}")
    Problems(
        f"{ledger.run}: already holds a run, and {change}. Undo that, or use another --out."
        for change in changes
    ).raise_if_any()


def _purge_changed_offline_sites(ledger: Ledger) -> None:
    """They report the change when they return. A withdrawn case must not travel until then."""
    from locum.clients.folder import SiteFolder
    from locum.clients.stock import Stock
    from locum.server.lending import purge

    for name, site in ledger.state.sites.items():
        if site.presence == "offline" and site.lent:
            stock = Stock(SiteFolder.in_run(ledger.run, name), site.deliveries)
            if stock.inventory.digest != site.holdings.digest:
                purge(ledger, name)


def _lost_visits(state: State | None, wanted: Sequence[str]) -> list[str]:
    """One that was repeated already is passed over, so that the same command resumes."""
    if wanted and not state:
        raise UserError("--repeat: this run has not started, and has lost no visit. Leave it out.")
    if not state:
        return []
    for name in set(wanted) - {"all"}:
        if state.site(name).presence == "left":
            raise UserError(f"--repeat {name}: that site has left. Leave it out.")
    chosen = (name for name in state.lost if {name, "all"} & set(wanted))
    return [name for name in chosen if state.sites[name].presence != "left"]


def record(ledger: Ledger, scenario: Scenario, start: "Start | None") -> None:
    """Begin a ledger, or amend it. Each step is skipped if it is on record."""
    user = current_user()
    if not ledger.entries:
        ledger.append(facts.RunStarted(scenario=scenario, locum=__version__, user=user))
    elif scenario.model_dump() != (recorded := ledger.state.scenario).model_dump():
        changes = tuple(amendments(recorded, scenario))
        ledger.append(facts.ScenarioAmended(scenario=scenario, changes=changes, user=user))
    if start and not ledger.state.planned:
        ModelStore(ledger.run).put(start.model)
        ledger.append(start.provenance)
        ledger.append(start.planned)


def federate(
    run: Path,
    device: str,
    *,
    until: date | None = None,
    study: Path | None = None,
    runtime: Runtime = "local",
) -> None:
    from locum import protocol

    state = Ledger.open(run).state
    gone = {name for name, site in state.sites.items() if site.presence == "left"}
    sites = [site.name for site in state.scenario.sites if site.name not in gone]
    make_private_folder(run / SITES_FOLDER)
    for name in sites:
        (run / SITES_FOLDER / name).mkdir(exist_ok=True)
    settings = {
        protocol.RUN_FOLDER: str(run.resolve()),
        protocol.STUDY_FOLDER: str(study or ""),
        protocol.SITES: " ".join(sites),
        protocol.UNTIL: str(until or ""),
        protocol.DEVICE: device,
    }
    if runtime == "ray" and sites:
        from locum.sim.engine import run_on_ray

        run_on_ray(run.resolve(), len(sites), settings)
    else:
        from locum.clients.app import app as client
        from locum.server.app import app as server
        from locum.sim.grid import run_locally

        run_locally(server, client, len(sites), settings)
