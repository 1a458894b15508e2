"""The Flower ServerApp."""

from datetime import date
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from locum.audit.ledger import Ledger
from locum.protocol import RUN_FOLDER, UNTIL
from locum.server.coordinator import Coordinator
from locum.server.link import Link

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    run, until = (str(context.run_config[key]) for key in (RUN_FOLDER, UNTIL))
    Coordinator(Ledger.open(Path(run)), Link(grid)).run(
        date.fromisoformat(until) if until else None
    )
