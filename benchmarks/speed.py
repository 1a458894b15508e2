"""The same work in both programs: training steps, files to cache, and files to masks."""

import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.data import inventory, scenario
from benchmarks.harness import WORK, Figures, Row, fresh, stage, timed
from benchmarks.own import cold_run, own_predict
from benchmarks.peer import STEPS_TIMED, configuration, peer_predict, peer_preprocessing, unit

PRECISIONS = ("auto", "float32")
# The network that nnU-Net plans for the CTs would take a CPU an hour to slide over them.
VARIANTS = {"hippocampus": "shipped", "ct": "narrow"}


def steps() -> Iterator[Row]:
    for precision in PRECISIONS:
        run = twin_run("hippocampus", precision)
        ratio = unit() * run["steps"] / run["training"]
        yield Row(f"Training steps per second, precision {precision}", "1.25 x", f"{ratio:.2f} x")


def preprocessing() -> Iterator[Row]:
    for name in VARIANTS:
        yield _compared(
            f"Files to cache, {name}", own_preprocessing(name), peer_preprocessing(name)
        )


def masks() -> Iterator[Row]:
    for name in VARIANTS:
        for precision in PRECISIONS:
            measure = f"Files to masks, {name}, precision {precision}"
            yield _compared(measure, own_masks(name, precision), peer_masks(name))


@stage
def twin_run(name: str, precision: str) -> Figures:
    """A short run with nnU-Net's spacing, patch, network and batch."""
    planned = configuration(name, VARIANTS[name])
    network = planned["architecture"]["arch_kwargs"]
    keys: dict[str, Any] = {
        "training__preset": "full",
        "training__steps": STEPS_TIMED,
        "training__batch_size": planned["batch_size"],
        "training__precision": precision,
        "plan__spacing": planned["spacing"],
        "plan__patch": planned["patch_size"],
        "plan__features": network["features_per_stage"],
        "plan__kernels": network["kernel_sizes"],
        "plan__strides": network["strides"],
    }
    return cold_run(scenario(name), f"{name}-twin-{precision}", method="sequential", **keys)


@stage
def own_preprocessing(name: str) -> Figures:
    arguments = scenario(name), fresh(WORK / "runs" / f"{name}-cache")
    return timed([sys.executable, "-m", "benchmarks.own_preprocessing", *arguments], memory=True)


@stage
def own_masks(name: str, precision: str) -> Figures:
    images = [item.case.path for item in inventory(name).of("test")]
    return own_predict(twin_run(name, precision)["folder"], images)


@stage
def peer_masks(name: str) -> Figures:
    cases = [item.case.name for item in inventory(name).of("test")]
    return peer_predict(name, VARIANTS[name], STEPS_TIMED, cases, mirror=False)


def _compared(measure: str, own: Figures, peer: Figures) -> Row:
    """All of Locum's processes against nnU-Net's largest, since it forks."""
    return Row(
        measure,
        "2 x, less memory",
        f"{peer['seconds'] / own['seconds']:.1f} x ({own['seconds']:.1f} s), "
        f"{own['megabytes'] / peer['largest']:.0%} of the memory ({own['megabytes']:.0f} MB)",
    )
