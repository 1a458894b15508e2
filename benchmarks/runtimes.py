"""What each runtime adds to a visit. The models are tiny, so nearly all the time is its own."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import LOCUM, WORK, Figures, Row, fresh, stage, timed
from locum.audit.ledger import Ledger
from tests.deployments import Deployment, has_scored, small_scenario

SITES = "abc"
VISITS = 2


def runtimes() -> Iterator[Row]:
    for name in ("local", "ray", "deployed"):
        found = visit_cost(name)
        yield Row(f"A visit with {len(SITES)} sites scoring, {name}", f"{found['visit']:.2f} s")


@stage
def visit_cost(runtime: str) -> Figures:
    """From the last decision on one version to the last on the next, less the training itself."""
    folder, last = fresh(WORK / "runs" / f"runtime-{runtime}"), len(SITES) + VISITS
    if runtime == "deployed":
        deployment = Deployment(_locum, small_scenario(folder, SITES))
        with deployment.up(), ExitStack() as sites:
            for name in SITES:
                sites.enter_context(deployment.site(name))
            deployment.wait_until(lambda state: len(state.versions) == len(SITES))
            for name in SITES[:VISITS]:
                _locum("deploy", "visit", deployment.folder, name)
            deployment.wait_until(has_scored(last, *SITES))
        run = deployment.run
    else:
        events = [{"date": "2024-01-01", "site": site, "do": "new_data"} for site in SITES[:VISITS]]
        scenario, run = small_scenario(folder, SITES, events=events), folder / "run"
        _locum("run", scenario, "--out", run, "--runtime", runtime)
    ledger = Ledger(run)
    ends = {
        entry.fact.version: entry.time
        for entry in ledger.entries
        if entry.fact.kind == "gate_decided"
    }
    training = sum(ledger.state.versions[last - back].seconds for back in range(VISITS))
    return {"visit": ((ends[last] - ends[len(SITES)]).total_seconds() - training) / VISITS}


def _locum(*arguments: str | Path) -> None:
    timed([LOCUM, *arguments])
