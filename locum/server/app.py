"""The Flower ServerApp."""

from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from locum.audit.ledger import Ledger
from locum.protocol import RUN_FOLDER
from locum.server.coordinator import Coordinator
from locum.server.link import Link

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    Coordinator(Ledger.open(Path(str(context.run_config[RUN_FOLDER]))), Link(grid)).run()
