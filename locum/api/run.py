"""Run a scenario, or carry on with one that was started."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.recorded_scenario import public
from locum.scenario.loading import load_scenario
from locum.sim.output import claimed
from locum.sim.resuming import lost_visits, purge_changed_offline_sites, refuse_changes_to_the_past
from locum.sim.runtimes import Runtime, run_apps
from locum.support.errors import RunError
from locum.support.users import current_user
from locum.views.html.writing import report
from locum.views.mlflow.follower import following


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
        from locum.learning.device import Device
        from locum.methods.scenario import load
        from locum.server.origin import record
        from locum.sim.preflight import preflight
        from locum.studies import reuse

        ledger = Ledger(folder)
        state = ledger.state if ledger.entries else None
        wanted = load(scenario, overrides, recorded=state.scenario.method if state else None)
        Device.choose(device)
        if state:
            refuse_changes_to_the_past(ledger, public(wanted), until)
        lost = lost_visits(state, repeat)
        record(ledger, wanted, preflight(wanted, folder, state).start)
        purge_changed_offline_sites(ledger)
        for site in lost:
            ledger.append(facts.VisitRequested(site=site, user=current_user()))
        try:
            client = reuse.with_baselines if wanted.baselines else None
            run_apps(folder, device, until=until, client=client, runtime=runtime)
        except RunError:
            with suppress(OSError, RunError):  # It must not hide why the run failed.
                report(folder)
            raise
        report(folder)
    return folder
