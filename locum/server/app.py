"""The Flower ServerApp."""

from contextlib import suppress
from datetime import date
from pathlib import Path

from filelock import FileLock
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from locum import protocol
from locum.audit.ledger import COORDINATOR_LOCK, FAILURE_FILE, Ledger
from locum.server.coordinator import Coordinator
from locum.server.link import Link, SiteFailure, ask_names
from locum.server.live import LiveCoordinator
from locum.support.errors import RunError

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    run = Path(str(context.run_config[protocol.RUN_FOLDER]))
    # A coordinator that a crash has orphaned must end before the next may write.
    with FileLock(run / COORDINATOR_LOCK):
        ledger = Ledger.open(run)
        if ledger.state.is_deployed:
            hours = float(context.run_config[protocol.HOURS_PER_REQUEST])
            LiveCoordinator(ledger, grid, hours_per_request=hours).run()
        else:
            _simulate(ledger, grid, context)


def _simulate(ledger: Ledger, grid: Grid, context: Context) -> None:
    sites = str(context.run_config[protocol.SITES])
    until = str(context.run_config[protocol.UNTIL])
    try:
        link = Link(grid, ask_names(grid, len(sites.split())))
        Coordinator(ledger, link).run(date.fromisoformat(until) if until else None)
    except RunError as error:
        text = str(error)
        if isinstance(error, SiteFailure):
            log = ledger.run / "sites" / error.site / "site.log"
            text += f" Details are in {log}. The same command resumes."
        with suppress(OSError):
            (ledger.run / FAILURE_FILE).write_text(text, encoding="utf-8")
        raise RunError(text) from None
