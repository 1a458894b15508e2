"""Test Dice against time, for Locum's presets and for nnU-Net with far more time."""

import math
from collections.abc import Iterator
from statistics import fmean

from benchmarks.harness import Row
from benchmarks.own import own_run
from benchmarks.peer import STEPS_TIMED, peer_dice, peer_training, unit

SEEDS = (0, 1, 2)
FEWEST_PEER_STEPS = 100


def presets() -> Iterator[Row]:
    for preset, dice, units in (("quick", 0.88, 5), ("standard", 0.895, 25)):
        runs = [own_run("hippocampus", preset, seed) for seed in SEEDS]
        mean = {key: fmean(run[key] for run in runs) for key in ("dice", "seconds", "training")}
        each = ", ".join(f"{run['dice']:.3f}" for run in runs)
        yield Row(f"`{preset}`: test Dice", f"{dice}", f"{mean['dice']:.4f} ({each})")
        yield Row(f"`{preset}`: whole run", f"{units} units", _in_units(mean["seconds"]))
        limit = "2 units" if preset == "quick" else ""
        yield Row(f"`{preset}`: training", limit, _in_units(mean["training"]))


def peer_on_hippocampus() -> Iterator[Row]:
    runs = [own_run("hippocampus", "quick", seed) for seed in SEEDS]
    seconds, dice = (fmean(run[key] for run in runs) for key in ("seconds", "dice"))
    for variant in ("shipped", "batch2"):
        # By its fastest step, so that it gets no less than it is owed.
        steps = math.ceil(
            20 * seconds / peer_training("hippocampus", variant, STEPS_TIMED)["fastest"]
        )
        yield _against("hippocampus", variant, steps, seconds, dice)


def peer_elsewhere() -> Iterator[Row]:
    for name in ("hrf", "headneck"):
        own, steps = own_run(name, "quick", 0), FEWEST_PEER_STEPS
        if (share := peer_training(name, "batch2", steps)["seconds"] / own["seconds"]) < 5:
            steps = math.ceil(1.1 * steps * 5 / share)
        yield _against(name, "batch2", steps, own["seconds"], own["dice"])


def _against(name: str, variant: str, steps: int, seconds: float, dice: float) -> Row:
    peer = peer_dice(name, variant, steps)
    return Row(
        f"nnU-Net ({variant}) on {name}",
        "lower Dice than `quick`",
        f"{peer['dice']:.3f} after {steps} steps in {peer['seconds'] / seconds:.0f} times the "
        f"time; `quick` has {dice:.3f}",
    )


def _in_units(seconds: float) -> str:
    return f"{seconds / unit():.1f} units ({seconds:.0f} s)"
