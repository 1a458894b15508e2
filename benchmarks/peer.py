"""nnU-Net, in its own environment, on the cases and split that Locum uses."""

import json
import os
import statistics
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from benchmarks.data import inventory
from benchmarks.harness import CORES, HAS_GPU, WORK, Figures, fresh, stage, timed
from locum.imaging.formats.names import suffix_of
from locum.support.files import write_durably

BIN = Path(os.environ.get("NNUNET_ENV", WORK / "nnunet-env")) / "bin"
HOME = WORK / "nnunet"
IDS = {"hippocampus": 1, "acdc": 2, "ct": 4}
STEPS_TIMED = 250 if HAS_GPU else 9
# It compiles, and its loaders fill their queues, during these first steps.
STEPS_OF_WARM_UP = STEPS_TIMED // 3


def dataset(name: str) -> str:
    return f"Dataset{IDS[name]:03}_{name}"


def base_configuration(name: str) -> str:
    return "2d" if name == "acdc" else "3d_fullres"


def call(
    program: str,
    *arguments: object,
    results: str = "none",
    memory: bool = False,
) -> Figures:
    settings = {f"nnUNet_{part}": str(HOME / part) for part in ("raw", "preprocessed")}
    settings["nnUNet_results"] = str(HOME / "results" / results)
    # Importing Locum sets this, and nnU-Net is to run as it ships.
    settings["THP_MEM_ALLOC_ENABLE"] = "0"
    return timed([BIN / program, *arguments], environment=settings, memory=memory)


@stage
def peer_preprocessing(name: str) -> Figures:
    _export(name)
    fresh(HOME / "preprocessed" / dataset(name))
    figures = call(
        *("nnUNetv2_plan_and_preprocess", "-d", IDS[name], "-c", base_configuration(name)),
        *("-np", CORES, "-npfp", CORES, "--no_pbar"),
        memory=True,
    )
    cases = {
        subset: [item.case.name for item in inventory(name).of(subset)]
        for subset in ("training", "validation")
    }
    split = [{"train": cases["training"], "val": cases["validation"]}]
    (HOME / "preprocessed" / dataset(name) / "splits_final.json").write_text(json.dumps(split))
    return figures


def configuration(name: str, variant: str) -> dict[str, Any]:
    """nnU-Net's plan as `shipped`, with a `small_batch`, or with a `narrow` network and patch."""
    peer_preprocessing(name)
    path = HOME / "preprocessed" / dataset(name) / "nnUNetPlans.json"
    plans = json.loads(path.read_text())
    chosen: dict[str, Any] = json.loads(
        json.dumps(plans["configurations"][base_configuration(name)])
    )
    if variant != "shipped":
        chosen["batch_size"] = 4 if len(chosen["patch_size"]) == 2 else 2
    if variant == "narrow":
        chosen["patch_size"] = [48, 96, 96]
        network = chosen["architecture"]["arch_kwargs"]
        network |= {
            key: value[:5] for key, value in network.items() if key in ("kernel_sizes", "strides")
        }
        network |= {"n_stages": 5, "features_per_stage": [16, 32, 64, 128, 256]}
        network |= {"n_conv_per_stage": [2] * 5, "n_conv_per_stage_decoder": [2] * 4}
    plans["configurations"][variant] = chosen
    write_durably(path, json.dumps(plans).encode())
    return chosen


@stage
def peer_training(name: str, variant: str, steps: int) -> Figures:
    configuration(name, variant)
    report = WORK / f"steps-{name}-{steps}.json"
    script = Path(__file__).with_name("peer_training.py")
    arguments = ("-P", script, dataset(name), variant, steps, report)
    call("python", *arguments, results=f"{variant}-{steps}")
    times = json.loads(report.read_text())
    return {"step": statistics.fmean(times[STEPS_OF_WARM_UP:]), "seconds": sum(times)}


def peer_step(name: str) -> float:
    """Seconds for one of nnU-Net's training steps."""
    return float(peer_training(name, "shipped", STEPS_TIMED)["step"])


def peer_predict(name: str, variant: str, steps: int, cases: list[str], *, mirror: bool) -> Figures:
    """The masks are in the returned `folder`."""
    peer_training(name, variant, steps)
    inputs, masks = (fresh(HOME / part / f"{name}-{variant}-{steps}") for part in ("in", "masks"))
    inputs.mkdir()
    for case in cases:
        for image in (HOME / "raw" / dataset(name) / "imagesTr").glob(f"{case}_0000.*"):
            (inputs / image.name).symlink_to(image)
    figures = call(
        "nnUNetv2_predict",
        *("-i", inputs, "-o", masks, "-d", IDS[name], "-c", variant, "-f", 0),
        *("-device", "cuda" if HAS_GPU else "cpu", "-npp", 1, "-nps", 1, "--disable_progress_bar"),
        *(() if mirror else ("--disable_tta",)),
        results=f"{variant}-{steps}",
        memory=True,
    )
    return figures | {"folder": str(masks)}


@stage
def peer_dice(name: str, variant: str, steps: int) -> Figures:
    """On the test cases, with the test-time mirroring that it uses by default."""
    items = inventory(name).of("test")
    masks = peer_predict(name, variant, steps, [item.case.name for item in items], mirror=True)
    by_label: dict[int, list[float]] = {}
    for item in items:
        file = item.case.name + suffix_of(item.case.path)
        predicted, true = (
            sitk.GetArrayFromImage(sitk.ReadImage(folder / file))
            for folder in (Path(masks["folder"]), HOME / "raw" / dataset(name) / "labelsTr")
        )
        for label in range(1, len(inventory(name).labels) + 1):
            if total := (predicted == label).sum() + (true == label).sum():
                overlap = ((predicted == label) & (true == label)).sum()
                by_label.setdefault(label, []).append(2 * overlap / total)
    return {"dice": statistics.fmean(map(statistics.fmean, by_label.values()))}


def _export(name: str) -> None:
    found, folder = inventory(name), fresh(HOME / "raw" / dataset(name))
    for part in ("imagesTr", "labelsTr"):
        (folder / part).mkdir(parents=True)
    for item in found.items:
        case, suffix = item.case, suffix_of(item.case.path)
        (folder / "imagesTr" / f"{case.name}_0000{suffix}").symlink_to(case.path)
        mask, target = next(iter(case.masks)), folder / "labelsTr" / f"{case.name}{suffix}"
        target.symlink_to(mask)
    is_ct = found.measurements("training")[0].is_ct
    description = {
        "channel_names": {index: "CT" if flag else "zscore" for index, flag in enumerate(is_ct)},
        "labels": {label: value for value, label in enumerate(["background", *found.labels])},
        "numTraining": len(found.items),
        "file_ending": suffix,
    }
    (folder / "dataset.json").write_text(json.dumps(description))
