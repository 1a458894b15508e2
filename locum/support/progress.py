"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeVar

from rich.console import Console

from locum.support.errors import printable

Item = TypeVar("Item")
Result = TypeVar("Result")

LOG_VARIABLE = "LOCUM_PROGRESS_LOG"
"""Names a log file for the processes that Flower starts, whose output is lost among Flower's."""
SECONDS_BETWEEN_LINES = 5
# Each worker holds a whole scan, so more cores must not mean ever more memory.
MOST_WORKERS = 8

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


if os.environ.get(LOG_VARIABLE):
    console.file = Path(os.environ[LOG_VARIABLE]).open("a", encoding="utf-8")  # noqa: SIM115


def say(text: str) -> None:
    console.print(printable(text))


@contextmanager
def logging_to(file: TextIO) -> Iterator[None]:
    before = console.file
    console.file = file
    try:
        yield
    finally:
        console.file = before


@contextmanager
def relaying(path: Path) -> Iterator[None]:
    """Show the lines that other processes log to `path`, which their LOG_VARIABLE names."""
    ended = threading.Event()

    def relay(file: TextIO) -> None:
        while True:
            is_last = ended.wait(0.3)
            for line in file.read().splitlines():
                say(line)
            if is_last:
                return

    with path.open("w+", encoding="utf-8") as file:
        thread = threading.Thread(target=relay, args=[file])
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            path.unlink()


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def track(items: Iterable[Item], task: str, total: int) -> Iterator[Item]:
    if console.is_terminal:
        return _with_bar(items, task, total)
    return _with_lines(items, task, total)


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item], task: str) -> list[Result]:
    """Map `work` over the items in threads, and show the progress."""
    # Threads suffice, since decompression and array arithmetic release the GIL.
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_WORKERS))
    try:
        return list(track(pool.map(work, items), task, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)


def _with_bar(items: Iterable[Item], task: str, total: int) -> Iterator[Item]:
    from rich import progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=2,
    ) as bar:
        yield from bar.track(items, total=total, description=task)


def _with_lines(items: Iterable[Item], task: str, total: int) -> Iterator[Item]:
    start = last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        # Lines thin out, so that a job of days does not fill the log.
        if now - last_line >= max(SECONDS_BETWEEN_LINES, (now - start) / 10) and done < total:
            say(f"{task}: {done}/{total}, {duration((now - start) / done * (total - done))} left")
            last_line = now
