"""What Flower, the ledger and MLflow cost, and how soon the commands answer."""

import json
import statistics
import sys
from collections.abc import Iterator

from benchmarks.harness import LOCUM, WORK, Figures, Row, fresh, stage, timed
from benchmarks.scenarios import shipped_run

REPEATS = 9


def framework() -> Iterator[Row]:
    run = retina_at_standard()
    cost = run["framework"] + run["mlflow"]
    measured = f"{cost / run['seconds']:.1%} ({cost:.1f} s of {run['seconds']:.0f} s)"
    yield Row("Flower, ledger and MLflow", measured)


def commands() -> Iterator[Row]:
    run = shipped_run("demo", "sequential")["folder"]
    for words in ("--help", "status", "results", "audit log"):
        command = [LOCUM, *words.split(), *([] if words == "--help" else [run])]
        seconds = statistics.median(timed(command)["seconds"] for _ in range(REPEATS))
        yield Row(f"`locum {words}`", f"{seconds:.2f} s")


@stage
def retina_at_standard() -> Figures:
    run, report = fresh(WORK / "runs" / "retina-standard"), WORK / "overhead.json"
    timed([sys.executable, "-m", "benchmarks.own_overhead", "retina", run, report])
    figures: Figures = json.loads(report.read_text())
    return figures
