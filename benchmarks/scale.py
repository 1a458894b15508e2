"""Whether bookkeeping and the commands keep up with 100 sites."""

import json
import shutil
import sys
from collections.abc import Iterator

import numpy as np
from PIL import Image

from benchmarks.harness import LOCUM, WORK, Figures, Row, fresh, stage, timed
from locum.audit.keys import configuration_folder

FEW, MANY = 10, 100


def scale() -> Iterator[Row]:
    few, many = (small_sites(count) for count in (FEW, MANY))
    first, second = (1000 * figures["framework"] / figures["scores"] for figures in (few, many))
    yield Row(
        f"Bookkeeping per score, {MANY} sites against {FEW}",
        f"{second / first:.2f} ({second:.1f} against {first:.1f} ms)",
    )
    for words, (small, large) in command_times().items():
        yield Row(f"`locum {words}`, {FEW} and {MANY} sites", f"{small:.2f}, {large:.2f} s")


@stage
def command_times() -> Figures:
    """On copies, since orders change a run."""
    found: Figures = {}
    for count in (FEW, MANY):
        scratch, data = fresh(WORK / "scratch"), WORK / "data" / f"sites{count}"
        run = shutil.copytree(small_sites(count)["folder"], scratch / "run")
        scenario, site, why = data / "scenario.yaml", ["--site", "s0"], ["--reason", "Timing"]
        config = shutil.copytree(configuration_folder(), scratch / "configuration")
        commands = {
            "sync": [run],
            "init": [*sorted(data.glob("s*/")), "--out", scratch / "scenario.yaml"],
            "check": [scenario],
            "run": [scenario, "--out", run],
            **{words: [run] for words in ("status", "results", "report", "audit log")},
            "audit verify": [run],
            "audit export": [run, "--out", scratch / "export"],
            "predict": [run, data / "s0/images/0.png", *site, "--out", scratch / "masks"],
            "rollback": [run, *site, *why],
            "release": [run, *site, *why],
            "recall": [run, "--version", count, *why],
            "generate": ["--sites", count, "--out", scratch / "generated.yaml"],
            "deploy init": [scenario, "--out", scratch / "deployment"],
            "deploy status": [scratch / "deployment"],
            "deploy add": [scratch / "deployment", "another"],
            "site check": [scratch / "deployment/sites/s0"],
        }
        for words, arguments in commands.items():
            command = [LOCUM, *words.split(), *arguments]
            seconds = timed(command, environment={"LOCUM_CONFIG": str(config)})["seconds"]
            found.setdefault(words, []).append(seconds)
    return found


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
