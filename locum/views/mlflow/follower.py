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

from locum.audit.ledger import FILE_NAME
from locum.views.mlflow.opening import view_of
from locum.views.mlflow.tracking import cause_of

SECONDS_BETWEEN_LOOKS = 2
SECONDS_AFTER_A_FAILURE = 30


@contextmanager
def following(folder: Path) -> Iterator[None]:
    """Syncs in the background. On exit MLflow is up to date, or a printed line says why not."""
    with _start(folder):
        yield


def _start(folder: Path) -> subprocess.Popen[bytes]:
    # -P keeps a folder called mlflow or locum in the working folder from being imported.
    command = [sys.executable, "-P", "-m", __name__, str(folder.resolve())]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def _follow(folder: Path) -> str | None:
    """Syncs until standard input closes, which it does however the run ends.

    Returns what went wrong in the last attempt, if anything.
    """
    ended = threading.Event()

    def wait_for_the_end() -> None:
        sys.stdin.read()
        ended.set()

    threading.Thread(target=wait_for_the_end, daemon=True).start()
    view, shown = None, None
    while True:
        is_last = ended.is_set()
        failure = None
        sizes = [
            path.stat().st_size
            for prefix in ("", "runs/*/")
            for path in folder.glob(prefix + FILE_NAME)
        ]
        try:
            view = view or view_of(folder)
            view.is_thorough = False
            view.connect()
            if sizes != shown and any(sizes):
                view.sync()
                shown = sizes
        except Exception as error:
            view = None
            failure = f"MLflow was not updated: {cause_of(error)}. `locum sync` tries again."
        if is_last:
            return failure
        ended.wait(SECONDS_AFTER_A_FAILURE if failure else SECONDS_BETWEEN_LOOKS)


if __name__ == "__main__":
    sys.exit(_follow(Path(sys.argv[1])))
