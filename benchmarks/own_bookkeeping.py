"""Runs a scenario, and counts the coordinator's time outside the sites' training and scoring."""

import json
import sys
import time
from pathlib import Path

from benchmarks.own_overhead import as_work, work
from locum.api.run import run
from locum.audit.ledger import Ledger
from locum.clients.client import SiteClient
from locum.server.coordinator import Coordinator


def main(scenario: str, out: str, report: str) -> None:
    seconds, coordinate = [], Coordinator.run

    def counted(*arguments: object) -> None:
        start = time.perf_counter()
        coordinate(*arguments)
        seconds.append(time.perf_counter() - start)

    Coordinator.run = counted
    SiteClient.train, SiteClient.score = as_work(SiteClient.train), as_work(SiteClient.score)
    run(scenario, out=Path(out))
    scores = sum(entry.fact.kind == "version_scored" for entry in Ledger(Path(out)).entries)
    Path(report).write_text(json.dumps({"framework": seconds[0] - sum(work), "scores": scores}))


if __name__ == "__main__":
    main(*sys.argv[1:])
