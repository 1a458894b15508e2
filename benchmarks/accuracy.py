"""Test Dice and its price, for Locum's presets and for nnU-Net."""

from collections.abc import Iterator
from itertools import product
from statistics import fmean

from benchmarks.harness import CORES, Row, side_by_side
from benchmarks.own import DATA, own_run
from benchmarks.peer import peer_dice, peer_step

PRESETS = ("quick", "standard")
SEEDS = (0, 1, 2)
PEER_STEPS = (250, 1000)


def presets() -> Iterator[Row]:
    side_by_side(own_run, product(DATA, PRESETS, SEEDS[1:]), CORES)
    for name, preset in product(DATA, PRESETS):
        runs, title = [own_run(name, preset, seed) for seed in SEEDS], f"{name}, `{preset}`"
        yield Row(f"{title}: Dice", _mean([run["dice"] for run in runs]))
        if name == "heart":
            yield Row(f"{title}: `acdc` alone", _mean([run["first_dice"] for run in runs]))
        distances = (
            f"{label} {fmean(run['hd95'][label] for run in runs):.1f}" for label in runs[0]["hd95"]
        )
        yield Row(f"{title}: HD95", ", ".join(distances))
        whole, visit = runs[0]["seconds"], runs[0]["longest_visit"]
        yield Row(f"{title}: time", f"{whole:.0f} s, with a longest visit of {visit:.0f} s")


def peer_accuracy() -> Iterator[Row]:
    """Hours on a CPU, and minutes on a GPU."""
    for name, steps in product(("acdc", "hippocampus"), PEER_STEPS):
        dice = peer_dice(name, "shipped", steps)["dice"]
        yield Row(f"nnU-Net on {name} after {steps} steps", f"{dice:.3f}")


def peer_pace() -> Iterator[Row]:
    for name in ("acdc", "hippocampus"):
        yield Row(f"A step of nnU-Net on {name}", f"{peer_step(name):.3g} s")


def _mean(values: list[float]) -> str:
    return f"{fmean(values):.4f} ({', '.join(f'{value:.3f}' for value in values)})"
