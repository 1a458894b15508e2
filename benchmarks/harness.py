"""Timing whole commands, and remembering finished stages so that a benchmark can resume."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch

from locum.support.files import write_durably

WORK = Path(os.environ.get("LOCUM_BENCHMARK_WORK", Path(__file__).parent / "work")).resolve()
LOCUM = str(Path(sys.executable).with_name("locum"))

HAS_GPU = torch.cuda.is_available()
CORES = os.cpu_count() or 1

Figures = dict[str, Any]


class Row(NamedTuple):
    measure: str
    measured: str


def stage(measure: Callable[..., Figures]) -> Callable[..., Figures]:
    """Keep the result in work/stages. Delete its file to measure it again."""

    @wraps(measure)
    def remembered(*arguments: str | int) -> Figures:
        path = WORK / "stages" / f"{'-'.join([measure.__name__, *map(str, arguments)])}.json"
        if not path.exists():
            print(f"measuring {path.stem}", file=sys.stderr)
            write_durably(path, json.dumps(measure(*arguments)).encode())
        figures: Figures = json.loads(path.read_text())
        return figures

    return remembered


def side_by_side(
    measure: Callable[..., Figures], jobs: Iterable[Sequence[Any]], workers: int
) -> list[Figures]:
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(lambda arguments: measure(*arguments), jobs))


def timed(
    command: Sequence[object], *, environment: Mapping[str, str] | None = None, memory: bool = False
) -> Figures:
    """Wall seconds, and on request the peak memory of the process and its children.

    `private` is their anonymous memory. `megabytes` adds the mapped files of the one with most,
    since they share their libraries. Both count a forked page twice, so they err high. `largest`
    is one process alone, and errs low.
    """
    WORK.mkdir(parents=True, exist_ok=True)
    peaks = {"megabytes": 0.0, "private": 0.0, "largest": 0.0}
    with (WORK / "commands.log").open("ab") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=log,
            stderr=log,
            env={**os.environ, **(environment or {})},
        )
        while memory and process.poll() is None:
            with suppress(psutil.Error, OSError):
                children = psutil.Process(process.pid).children(recursive=True)
                uses = [_memory(pid) for pid in (process.pid, *(child.pid for child in children))]
                private, mapped = sum(use[0] for use in uses), max(use[1] for use in uses)
                peaks["private"] = max(peaks["private"], private)
                peaks["megabytes"] = max(peaks["megabytes"], private + mapped)
                peaks["largest"] = max(peaks["largest"], *map(sum, uses))
            time.sleep(0.1)
        if code := process.wait():
            raise RuntimeError(f"{command} exited with {code}. See {log.name}.")
    return {"seconds": time.perf_counter() - start, **(peaks if memory else {})}


def fresh(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _memory(pid: int) -> tuple[float, float]:
    """From counters. Exact figures need a walk of the page tables, which slows what is watched."""
    status = Path(f"/proc/{pid}/status").read_text()
    used = {kind: int(size) / 1024 for kind, size in re.findall(r"Rss(\w+):\s*(\d+)", status)}
    return used.get("Anon", 0), used.get("File", 0) + used.get("Shmem", 0)
