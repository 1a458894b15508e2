"""Test Dice and its price, for Locum's presets and for nnU-Net."""

from collections.abc import Iterator
from itertools import product
from statistics import fmean

from benchmarks.harness import CORES, Figures, Row, side_by_side, stage
from benchmarks.own import DATA, cold_run, own_run, source_of
from benchmarks.peer import peer_dice, peer_training

PRESETS = ("quick", "standard")
SEEDS = (0, 1, 2)
PEER_STEPS = {"acdc": 500}
OWN_STEPS = (25, 50, 100, 200, 400, 800)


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


def race() -> Iterator[Row]:
    """How long each trains for the Dice that nnU-Net has after some minutes."""
    for name, steps in PEER_STEPS.items():
        goal = peer_dice(name, "small_batch", steps)["dice"]
        theirs = peer_training(name, "small_batch", steps)["seconds"]
        yield Row(f"{name}: nnU-Net after {steps} steps", f"{goal:.3f} in {theirs:.0f} s")
        for own_steps in OWN_STEPS:
            run = short_run(name, own_steps)
            measured = f"{run['dice']:.3f} in {run['training']:.1f} s"
            yield Row(f"{name}: Locum after {own_steps} steps", measured)
            if run["dice"] >= goal:
                break


@stage
def short_run(name: str, steps: int) -> Figures:
    return cold_run(source_of(name), f"{name}-{steps}", training__steps=steps)


def _mean(values: list[float]) -> str:
    return f"{fmean(values):.4f} ({', '.join(f'{value:.3f}' for value in values)})"
