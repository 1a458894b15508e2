"""The same work in both programs: training steps, files to cache, and files to masks."""

import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.data import inventory, scenario
from benchmarks.harness import HAS_GPU, WORK, Figures, Row, fresh, stage, timed
from benchmarks.own import cold_run, own_predict
from benchmarks.peer import STEPS_TIMED, configuration, peer_predict, peer_preprocessing, peer_step

# Locum's time includes its first steps, in which a GPU chooses its kernels.
OWN_STEPS = 1000 if HAS_GPU else STEPS_TIMED
# The network that nnU-Net plans for the CTs would take a CPU an hour to slide over them.
VARIANTS = {"hippocampus": "shipped", "ct": "narrow"}


def steps() -> Iterator[Row]:
    run = twin_run("hippocampus")
    own, peer = run["training"] / run["steps"], peer_step("hippocampus")
    yield Row("Training steps per second", f"{peer / own:.2f} x ({own:.3g} s against {peer:.3g} s)")


def preprocessing() -> Iterator[Row]:
    for name in VARIANTS:
        yield _compared(
            f"Files to cache, {name}", own_preprocessing(name), peer_preprocessing(name)
        )


def masks() -> Iterator[Row]:
    for name in VARIANTS:
        yield _compared(f"Files to masks, {name}", own_masks(name), peer_masks(name))


@stage
def twin_run(name: str) -> Figures:
    """A short run with nnU-Net's spacing, patch, network and batch."""
    planned = configuration(name, VARIANTS[name])
    network = planned["architecture"]["arch_kwargs"]
    keys: dict[str, Any] = {
        "training__preset": "full",
        "training__steps": OWN_STEPS,
        "training__batch_size": planned["batch_size"],
        "plan__spacing": planned["spacing"],
        "plan__patch": planned["patch_size"],
        "plan__features": network["features_per_stage"],
        "plan__kernels": network["kernel_sizes"],
        "plan__strides": network["strides"],
    }
    return cold_run(scenario(name), f"{name}-twin", method="sequential", **keys)


@stage
def own_preprocessing(name: str) -> Figures:
    arguments = scenario(name), fresh(WORK / "runs" / f"{name}-cache")
    return timed([sys.executable, "-m", "benchmarks.own_preprocessing", *arguments], memory=True)


@stage
def own_masks(name: str) -> Figures:
    images = [item.case.path for item in inventory(name).of("test")]
    return own_predict(twin_run(name)["folder"], images)


@stage
def peer_masks(name: str) -> Figures:
    cases = [item.case.name for item in inventory(name).of("test")]
    return peer_predict(name, VARIANTS[name], STEPS_TIMED, cases, mirror=False)


def _compared(measure: str, own: Figures, peer: Figures) -> Row:
    """All of Locum's processes against nnU-Net's largest, since it forks."""
    return Row(
        measure,
        f"{peer['seconds'] / own['seconds']:.1f} x ({own['seconds']:.1f} s), "
        f"{own['megabytes'] / peer['largest']:.0%} of the memory ({own['megabytes']:.0f} MB)",
    )
