"""Test Dice and its price, for Locum's presets and for nnU-Net."""

from collections.abc import Iterator
from itertools import product
from statistics import fmean

from benchmarks.harness import CORES, HAS_GPU, Row, side_by_side
from benchmarks.own import DATA, own_run
from benchmarks.peer import peer_dice, peer_step

PRESETS = ("quick", "standard")
SEEDS = (0, 1, 2)
PEER_STEPS = (250, 1000)


def presets() -> Iterator[Row]:
    # Runs share a GPU, since one alone leaves it idle. Their times then say nothing.
    side_by_side(own_run, product(DATA, PRESETS, SEEDS), CORES if HAS_GPU else 1)
    for name, preset in product(DATA, PRESETS):
        runs = [own_run(name, preset, seed) for seed in SEEDS]
        each = ", ".join(f"{run['dice']:.3f}" for run in runs)
        yield Row(f"{name}, `{preset}`: Dice", f"{fmean(run['dice'] for run in runs):.4f} ({each})")
        distances = (
            f"{label} {fmean(run['hd95'][label] for run in runs):.1f}" for label in runs[0]["hd95"]
        )
        yield Row(f"{name}, `{preset}`: HD95", ", ".join(distances))
        if not HAS_GPU:
            whole, visit = (fmean(run[key] for run in runs) for key in ("seconds", "longest_visit"))
            yield Row(f"{name}, `{preset}`: time", f"{whole:.0f} s, longest visit {visit:.0f} s")


def peer_accuracy() -> Iterator[Row]:
    """Hours on a CPU, and minutes on a GPU."""
    for name, steps in product(("acdc", "hippocampus"), PEER_STEPS):
        dice = peer_dice(name, "shipped", steps)["dice"]
        yield Row(f"nnU-Net on {name} after {steps} steps", f"{dice:.3f}")


def peer_pace() -> Iterator[Row]:
    for name in ("acdc", "hippocampus"):
        yield Row(f"A step of nnU-Net on {name}", f"{peer_step(name):.3g} s")
