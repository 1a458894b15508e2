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
        pace = peer_training("hippocampus", variant, STEPS_TIMED)["fastest"]
        yield _against("hippocampus", variant, math.ceil(20 * seconds / pace), pace, seconds, dice)


def peer_elsewhere() -> Iterator[Row]:
    # On the head and neck even its hurried pace gives it more time than it is owed.
    for name, timed in (("hrf", STEPS_TIMED), ("headneck", FEWEST_PEER_STEPS)):
        own, pace = own_run(name, "quick", 0), peer_training(name, "batch2", timed)["fastest"]
        steps = max(FEWEST_PEER_STEPS, math.ceil(5 * own["seconds"] / pace))
        yield _against(name, "batch2", steps, pace, own["seconds"], own["dice"])


def _against(name: str, variant: str, steps: int, pace: float, seconds: float, dice: float) -> Row:
    """`pace` is its fastest step, and start-up is free, so that it gets no less than it is owed."""
    return Row(
        f"nnU-Net ({variant}) on {name}",
        "lower Dice than `quick`",
        f"{peer_dice(name, variant, steps)['dice']:.3f} after {steps} steps, or "
        f"{steps * pace / seconds:.0f} times the time; `quick` has {dice:.3f}",
    )


def _in_units(seconds: float) -> str:
    return f"{seconds / unit():.1f} units ({seconds:.0f} s)"
