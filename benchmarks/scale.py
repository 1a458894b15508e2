"""Whether bookkeeping and the commands keep up with 100 sites."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import LOCUM, WORK, Figures, Row, fresh, stage, timed
from benchmarks.own import cold_run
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


def disk() -> Iterator[Row]:
    few, many = (models_on_disk(count)["megabytes"] for count in (4, 40))
    yield Row("Models on disk, 40 sites against 4", f"{many / few:.1f} ({many:.0f} MB)")


@stage
def models_on_disk(count: int) -> Figures:
    """With MLflow's, and with a network as large as that which `quick` plans for slices."""
    scenario = _small_scenario(f"disk{count}", count, {"width": 32, "depth": 5})
    run = Path(cold_run(scenario, f"disk{count}", threads=1)["folder"])
    files = [path.stat() for path in run.glob("**/models/**/*") if path.is_file()]
    return {"megabytes": sum({file.st_ino: file.st_size for file in files}.values()) / 1e6}


@stage
def small_sites(count: int) -> Figures:
    scenario = _small_scenario(f"sites{count}", count, {"width": 2})
    run, report = fresh(WORK / "runs" / f"sites{count}"), scenario.with_name("report.json")
    timed([sys.executable, "-m", "benchmarks.own_bookkeeping", scenario, run, report])
    return {"folder": str(run), **json.loads(report.read_text())}


def _small_scenario(name: str, count: int, plan: dict[str, int]) -> Path:
    """Three pictures each, and a lax gate, so that every site serves every version."""
    folder, sites = fresh(WORK / "data" / name), []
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
        "plan": plan,
        "gate": {"min_dice": 0, "max_dice_drop": 1},
    }
    scenario = folder / "scenario.yaml"
    scenario.write_text(json.dumps({"name": "many", "labels": ["disc"], "sites": sites, **keys}))
    return scenario
