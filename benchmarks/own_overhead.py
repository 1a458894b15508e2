"""Runs a scenario, and counts all as framework that is not known to be a site's own work."""

import importlib
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

work: list[float] = []


def as_work(function: Callable[..., Any]) -> Callable[..., Any]:
    def counted(*arguments: Any, **options: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments, **options)
        work.append(time.perf_counter() - start)
        return result

    return counted


def main(scenario: str, out: str, report: str) -> None:
    start = time.perf_counter()
    from locum.api.run import run

    preflight = as_work(importlib.import_module)("locum.sim.preflight")
    from locum.clients.client import SiteClient

    preflight.preflight = as_work(preflight.preflight)
    SiteClient.train, SiteClient.score = as_work(SiteClient.train), as_work(SiteClient.score)
    run(scenario, out=Path(out), overrides=["training.preset=standard"])
    seconds, follower = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    figures = {
        "seconds": seconds,
        "framework": seconds - sum(work),
        "mlflow": follower.ru_utime + follower.ru_stime,
    }
    Path(report).write_text(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
