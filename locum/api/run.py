"""Run a scenario, or carry on with one that was started."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from locum import __version__
from locum.api.record import current_user
from locum.audit.facts import RunStarted, ScenarioExtended
from locum.audit.ledger import FILE_NAME, Ledger
from locum.audit.study import Study
from locum.errors import RunError, UserError
from locum.reporting.follower import following
from locum.scenario.extension import changes_to_the_past
from locum.scenario.loading import load_scenario
from locum.scenario.schema import Scenario

LOCK_NAME = ".run.lock"


def run(
    scenario: str | Path,
    *,
    out: Path | None = None,
    overrides: Sequence[str] = (),
    device: str = "auto",
) -> Path:
    """Returns the run's folder."""
    name = load_scenario(scenario, overrides).name
    folder = out or Path("runs", name)
    with claimed(folder), following(folder):
        # PyTorch loads only now, beside MLflow's start-up and after the quick refusals.
        from locum.api.preflight import load, preflight
        from locum.learning.device import Device

        wanted = load(scenario, overrides)
        Device.choose(device)
        ledger = Ledger(folder)
        if ledger.entries:
            _refuse_changes_to_the_past(ledger, wanted.public())
        checked = preflight(wanted, folder, ledger.state if ledger.entries else None)
        _record(ledger, wanted.public())
        federate(folder, list(checked.inventories), device)
    return folder


@contextmanager
def claimed(folder: Path, *, is_study: bool = False) -> Iterator[None]:
    if (folder / FILE_NAME).exists() if is_study else Study.is_in(folder):
        raise UserError(f"{folder}: holds a {'run' if is_study else 'study'}. Use another --out.")
    if folder.is_file() or (
        folder.is_dir()
        and not any((folder / name).exists() for name in (LOCK_NAME, FILE_NAME, "sites"))
        and any(not path.name.startswith(".") for path in folder.iterdir())
    ):
        raise UserError(f"{folder}: holds other files. Choose a new or empty folder with --out.")
    (folder / "sites").mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK_NAME).acquire(blocking=False)
    except Timeout:
        raise UserError(f"{folder}: is in use by another Locum. Wait for it.") from None
    with held:
        yield


def _refuse_changes_to_the_past(ledger: Ledger, wanted: Scenario) -> None:
    state = ledger.state
    changes = changes_to_the_past(state.scenario, wanted, joined=state.sites, today=state.day)
    if problems := [
        f"{ledger.run}: already holds a run, and {change}. Undo that, or use another --out."
        for change in changes
    ]:
        raise UserError(*problems)


def _record(ledger: Ledger, scenario: Scenario) -> None:
    if not ledger.entries:
        ledger.append(RunStarted(scenario=scenario, locum=__version__, user=current_user()))
    elif scenario.model_dump() != ledger.state.scenario.model_dump():
        ledger.append(ScenarioExtended(scenario=scenario, user=current_user()))


def federate(run: Path, sites: Sequence[str], device: str, *, study: Path | None = None) -> None:
    from locum.clients.app import app as client
    from locum.clients.folder import SiteFolder
    from locum.server.app import app as server
    from locum.server.link import SiteFailure
    from locum.sim.grid import run_locally

    folders = [SiteFolder.in_run(run, site, study) for site in sites]
    for folder in folders:
        folder.path.mkdir(parents=True, exist_ok=True)
    try:
        run_locally(server, client, run=run, sites=folders, device=device)
    except SiteFailure as failure:
        log = SiteFolder.in_run(run, failure.site).log
        raise RunError(f"{failure} Details are in {log}. The same command resumes.") from None
