"""Keeps MLflow up to date from a process of its own.

Creating its database takes seconds, which then pass while the run loads PyTorch, and no fault of
MLflow's can stop training.
"""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from locum.audit.ledger import Ledger

SECONDS_BETWEEN_LOOKS = 2


@contextmanager
def following(run: Path) -> Iterator[None]:
    """On leaving, MLflow shows all that the ledger holds."""
    # -P keeps a folder called mlflow or locum in the working folder from being imported.
    command = [sys.executable, "-P", "-m", __name__, str(run.resolve())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=run, start_new_session=True):
        yield


def _follow(run: Path) -> None:
    """Standard input closes when the run ends, however it ends."""
    ended = threading.Event()

    def wait_for_the_end() -> None:
        sys.stdin.read()
        ended.set()

    threading.Thread(target=wait_for_the_end, daemon=True).start()
    from locum.reporting.mlflow_view import MlflowView

    view, ledger, shown = MlflowView(run), Ledger(run), 0
    while True:
        is_last = ended.is_set()
        ledger.refresh()
        if len(ledger.entries) > shown:
            view.sync(ledger)
            shown = len(ledger.entries)
        if is_last:
            return
        ended.wait(SECONDS_BETWEEN_LOOKS)


if __name__ == "__main__":
    try:
        _follow(Path(sys.argv[1]))
    except Exception as error:
        cause = str(error).partition("\n")[0]
        sys.exit(f"MLflow was not updated ({cause}). Delete mlflow.db; `locum ui` rebuilds it.")
