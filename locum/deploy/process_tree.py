"""Runs a command so that none of its descendants outlives the caller, however either ends."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

SECONDS_TO_TIDY_UP = 5


@contextmanager
def process_tree(
    command: Sequence[object], *, log: Path, environment: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("ab") as output,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            env=environment,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        finally:  # After Ctrl-C, Popen itself would not wait.
            process.communicate()


def _supervise(command: Sequence[str]) -> int:
    """Run the command until it ends or standard input closes, then end all its descendants.

    Standard input closes when the caller leaves `process_tree`, or dies.
    """
    released = threading.Event()

    def wait_for_release() -> None:
        os.read(sys.stdin.fileno(), 1)
        released.set()

    threading.Thread(target=wait_for_release, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: released.set())
    child = psutil.Popen(command, stdin=subprocess.DEVNULL)
    # Remembered, since a process whose parent has died is nobody's descendant.
    family: set[psutil.Process] = {child}
    while child.poll() is None and not released.wait(0.5):
        candidates = (*family, *psutil.Process().children(True))
        family = {process for process in candidates if process.is_running()}
    family |= set(psutil.Process().children(True))
    for ending in (signal.SIGTERM, signal.SIGKILL):
        for process in family:
            with suppress(psutil.Error):
                process.send_signal(ending)
        _, alive = psutil.wait_procs(list(family), SECONDS_TO_TIDY_UP)
        family = set(alive)
    return child.returncode or 0


if __name__ == "__main__":
    sys.exit(_supervise(sys.argv[1:]))
