"""Locum, called as a user calls it."""

import json
from pathlib import Path

from benchmarks.data import scenario
from benchmarks.harness import CORES, LOCUM, WORK, Figures, fresh, stage, timed
from locum.api.record import results
from locum.audit.ledger import Ledger

DATA = ("heart", "headneck", "hippocampus", "retina")


def cold_run(
    source: Path | str, folder: str, *, memory: bool = False, threads: int = CORES, **keys: object
) -> Figures:
    """A whole `locum run` in an empty folder. In `keys`, two underscores stand for a dot."""
    run = fresh(WORK / "runs" / folder)
    overrides = [
        f"--set={key.replace('__', '.')}={json.dumps(value)}" for key, value in keys.items()
    ]
    command, cores = [LOCUM, "run", source, "--out", run, *overrides], str(threads)
    figures = timed(command, memory=memory, environment={"OMP_NUM_THREADS": cores})
    state, found = Ledger.open(run).state, results(run)
    distances = {
        f"{site} {label}": details["hd95"]
        for site, labels in found.versions[-1].details.items()
        for label, details in labels.items()
    }
    return figures | {
        "folder": str(run),
        "training": sum(version.seconds for version in state.versions.values()),
        "longest_visit": max(version.seconds for version in state.versions.values()),
        "steps": state.recipe.steps,
        "visit_dice": found.summary.visit_dice,
        "dice": found.summary.final_dice,
        "bwt": found.summary.bwt,
        "hd95": distances,
        "first_dice": found.versions[0].dice[next(iter(state.sites))],
    }


@stage
def own_run(name: str, preset: str, seed: int) -> Figures:
    """Seed 0 is timed, and has the machine to itself. The others run side by side."""
    keys = {"training__preset": preset, "seed": seed, "threads": 1 if seed else CORES}
    return cold_run(source_of(name), f"{name}-{preset}-{seed}", **keys)


def source_of(name: str) -> Path | str:
    return name if name in ("heart", "retina") else scenario(name)


def own_predict(run: str, images: list[Path]) -> Figures:
    options = ("--site", "site", "--version", 1, "--out", fresh(WORK / "masks"))
    return timed([LOCUM, "predict", run, *images, *options], memory=True)
