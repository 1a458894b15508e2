"""Whether bookkeeping and the commands keep up with 100 sites."""

import json
import statistics
import sys
from collections.abc import Iterator

import numpy as np
from PIL import Image

from benchmarks.harness import LOCUM, WORK, Figures, Row, fresh, stage, timed

FEW, MANY = 10, 100


def scale() -> Iterator[Row]:
    few, many = (small_sites(count) for count in (FEW, MANY))
    first, second = (1000 * it["framework"] / it["scores"] for it in (few, many))
    yield Row(
        f"Bookkeeping per score, {MANY} sites against {FEW}",
        "at most 2",
        f"{second / first:.2f} ({second:.1f} against {first:.1f} ms)",
    )
    for words in ("status", "results", "audit log", "audit verify"):
        command = [LOCUM, *words.split(), many["folder"]]
        seconds = statistics.median(
            timed(command)["seconds"] for _ in range(1 if "verify" in words else 5)
        )
        yield Row(
            f"`locum {words}`, {MANY} sites", "under 1 s" * (words == "status"), f"{seconds:.2f} s"
        )


@stage
def small_sites(count: int) -> Figures:
    """Three pictures each, and a lax gate, so that every site serves every version."""
    folder, sites = fresh(WORK / "data" / f"sites{count}"), []
    for site in range(count):
        for case in range(3):
            random = np.random.default_rng([site, case])
            mask = np.linalg.norm(np.indices((16, 16)).T - random.uniform(5, 11, 2), axis=-1) < 4
            for part, array in (("images", random.normal(60 + 120 * mask, 9)), ("labels", mask)):
                (folder / f"s{site}" / part).mkdir(parents=True, exist_ok=True)
                Image.fromarray(array.astype(np.uint8)).save(folder / f"s{site}/{part}/{case}.png")
        sites.append({"name": f"s{site}", "data": f"s{site}"})
    keys = {
        "training": {"steps": 2},
        "plan": {"width": 2},
        "gate": {"min_dice": 0, "max_dice_drop": 1},
    }
    scenario = folder / "scenario.yaml"
    scenario.write_text(json.dumps({"name": "many", "labels": ["disc"], "sites": sites, **keys}))
    run, report = fresh(WORK / "runs" / f"sites{count}"), folder / "report.json"
    timed([sys.executable, "-m", "benchmarks.own_bookkeeping", scenario, run, report])
    return {"folder": str(run), **json.loads(report.read_text())}
