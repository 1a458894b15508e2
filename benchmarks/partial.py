"""What it costs when an archive lacks some organs in most patients."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd
import SimpleITK as sitk

from benchmarks.data import HEAD_AND_NECK, inventory
from benchmarks.harness import WORK, Figures, Row, fresh, stage
from benchmarks.own import cold_run
from locum.imaging.case import SUBSETS


def partial() -> Iterator[Row]:
    for percent in (0, 40):
        dice = without_organs(percent)["dice"]
        yield Row(f"headneck, {percent}% of organs removed: test Dice", f"{dice:.3f}")


@stage
def without_organs(percent: int) -> Figures:
    """Test masks stay whole, so that every run is scored on the same organs."""
    folder, random, rows = fresh(WORK / "data" / f"partial{percent}"), np.random.default_rng(0), []
    folder.mkdir()
    labels = {name: value for value, name in enumerate(HEAD_AND_NECK, start=1)}
    for subset in SUBSETS:
        for item in inventory("headneck").of(subset):
            image = item.case.path
            mask = sitk.ReadImage(image.parents[1] / "labelsTr" / image.name)
            removed = [value for value in labels.values() if random.random() < percent / 100]
            if subset != "test":
                mask = sitk.ChangeLabel(mask, changeMap=dict.fromkeys(removed, 0))
            sitk.WriteImage(mask, folder / image.name)
            rows.append({"image": image, "mask": folder / image.name, "split": subset})
    pd.DataFrame(rows).to_csv(folder / "cases.csv", index=False)
    site = {"name": "site", "data": "cases.csv", "labels": labels, "modality": "CT"}
    scenario = {"name": "partial", "labels": HEAD_AND_NECK, "sites": [site | {"absent": "unknown"}]}
    (folder / "scenario.yaml").write_text(json.dumps(scenario))
    return cold_run(folder / "scenario.yaml", f"partial{percent}", threads=1)
