"""Syncs a run to MLflow, and serves MLflow's web interface for it."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from locum.audit.ledger import Ledger
from locum.audit.study import StudyIndex
from locum.support.errors import RunError, UserError, listing
from locum.support.ports import LOOPBACK, listens
from locum.views.mlflow.opening import view_of
from locum.views.mlflow.tracking import cause_of, team_server, tracking_uri, without_login

if TYPE_CHECKING:
    from locum.views.mlflow.view import MlflowView


def sync(run: Path) -> None:
    """Restore MLflow from the record."""
    if unrepaired := _synced(run).unrepaired:
        raise RunError(
            f"MLflow still differs from the ledger: {listing(unrepaired)}. Delete the model "
            "versions that Locum did not register, and sync again."
        )


def _synced(run: Path) -> "MlflowView":
    if not StudyIndex.is_in(run):
        Ledger.open(run)
    try:
        view = view_of(run)
        view.sync()
    except Exception as error:
        raise RunError(f"MLflow was not updated: {cause_of(error)}.") from None
    return view


def _page(run: Path) -> str:
    # Without the query MLflow opens its view for language models.
    view = _synced(run)
    return f"#/experiments/{view.experiment}/{view.landing}?workflowType=machine_learning"


@contextmanager
def serving(run: Path, *, port: int) -> Iterator[str]:
    """Serve on loopback, and yield the address once it answers. A team's server already does."""
    if (address := team_server()) and address.startswith("http"):
        yield f"{without_login(address).rstrip('/')}/{_page(run)}"
        return
    if listens(port):
        raise UserError(f"Port {port} is in use. Choose another with --port.")
    page = _page(run)
    command = [
        *(sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"),
        *("--host", LOOPBACK, "--port", str(port), "--backend-store-uri", tracking_uri(run)),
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
        while not listens(port):
            if server.poll() is not None:
                raise RunError(f"MLflow's server did not start. Details are in {log}.")
            time.sleep(0.2)
        yield f"http://{LOOPBACK}:{port}/{page}"
    finally:
        server.terminate()
        server.wait()
