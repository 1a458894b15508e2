"""Locum, called as a user calls it."""

import json
from pathlib import Path

from benchmarks.data import scenario
from benchmarks.harness import LOCUM, WORK, Figures, fresh, stage, timed
from locum.api.record import results
from locum.audit.ledger import Ledger


def cold_run(source: Path | str, folder: str, *, memory: bool = False, **keys: object) -> Figures:
    """A whole `locum run` in an empty folder. In `keys`, two underscores stand for a dot."""
    run = fresh(WORK / "runs" / folder)
    overrides = [f"--set={key.replace('__', '.')}={json.dumps(it)}" for key, it in keys.items()]
    figures = timed([LOCUM, "run", source, "--out", run, *overrides], memory=memory)
    state, summary = Ledger.open(run).state, results(run).summary
    return figures | {
        "folder": str(run),
        "training": sum(version.seconds for version in state.versions.values()),
        "steps": state.recipe.steps,
        "visit_dice": summary.visit_dice,
        "dice": summary.final_dice,
        "bwt": summary.bwt,
    }


@stage
def own_run(name: str, preset: str, seed: int) -> Figures:
    return cold_run(scenario(name), f"{name}-{preset}-{seed}", training__preset=preset, seed=seed)


def own_predict(run: str, images: list[Path]) -> Figures:
    options = ("--site", "site", "--version", 1, "--out", fresh(WORK / "masks"))
    return timed([LOCUM, "predict", run, *images, *options], memory=True)
