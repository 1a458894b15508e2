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
from typing import TYPE_CHECKING

from locum.audit.ledger import FILE_NAME
from locum.audit.study import Study

if TYPE_CHECKING:
    from locum.reporting.mlflow_study import StudyView
    from locum.reporting.mlflow_view import RunView

SECONDS_BETWEEN_LOOKS = 2


@contextmanager
def following(run: Path) -> Iterator[None]:
    """On leaving, MLflow shows all that the ledger holds."""
    # -P keeps a folder called mlflow or locum in the working folder from being imported.
    command = [sys.executable, "-P", "-m", __name__, str(run.resolve())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=run, start_new_session=True):
        yield


def view_of(folder: Path) -> "RunView | StudyView":
    from locum.reporting.mlflow_study import StudyView
    from locum.reporting.mlflow_view import RunView

    return StudyView(folder) if Study.is_in(folder) else RunView(folder)


def _follow(run: Path) -> None:
    """Standard input closes when the run ends, however it ends."""
    ended = threading.Event()

    def wait_for_the_end() -> None:
        sys.stdin.read()
        ended.set()

    threading.Thread(target=wait_for_the_end, daemon=True).start()
    view, shown = view_of(run), None
    while True:
        is_last = ended.is_set()
        sizes = [path.stat().st_size for it in ("", "runs/*/") for path in run.glob(it + FILE_NAME)]
        if sizes != shown and any(sizes):
            view.sync()
            shown = sizes
        if is_last:
            return
        ended.wait(SECONDS_BETWEEN_LOOKS)


if __name__ == "__main__":
    try:
        _follow(Path(sys.argv[1]))
    except Exception as error:
        cause = str(error).partition("\n")[0]
        sys.exit(f"MLflow was not updated ({cause}). Delete mlflow.db; `locum ui` rebuilds it.")
