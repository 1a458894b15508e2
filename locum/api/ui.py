"""MLflow's interface for a run."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from locum.audit.ledger import Ledger
from locum.audit.study import Study
from locum.errors import RunError, UserError
from locum.reporting.follower import view_of
from locum.reporting.mlflow_store import tracking_uri

HOST = "127.0.0.1"


@contextmanager
def serving(run: Path, *, port: int) -> Iterator[str]:
    """Serve on loopback, and yield the address once it answers."""
    if not Study.is_in(run):
        Ledger.open(run)
    if _listens(port):
        raise UserError(f"Port {port} is in use. Choose another with --port.")
    experiment = view_of(run).sync()
    command = [
        *(sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"),
        *("--host", HOST, "--port", str(port), "--backend-store-uri", tracking_uri(run)),
        *(
            "--no-serve-artifacts",
            "--default-artifact-root",
            (run.resolve() / "artifacts").as_uri(),
        ),
    ]
    log = run / "mlflow-server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, cwd=run, stdout=output, stderr=output)
    try:
        while not _listens(port):
            if server.poll() is not None:
                raise RunError(f"MLflow's server did not start. Details are in {log}.")
            time.sleep(0.2)
        # Without the query MLflow opens its view for language models.
        yield f"http://{HOST}:{port}/#/experiments/{experiment}/runs?workflowType=machine_learning"
    finally:
        server.terminate()
        server.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
