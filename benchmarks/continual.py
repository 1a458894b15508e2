"""The studies behind the methods' results, at the presets' own schedules."""

import json
import subprocess
from collections.abc import Iterator
from statistics import fmean, stdev

from benchmarks.harness import CORES, LOCUM, WORK, Figures, Row, side_by_side, stage, timed

PAIR = "adapters,independent"
ALL = f"{PAIR},aclseg,ewc,fedavg,joint,lwf,mib,refit,rehearsal,rw,sequential"
SHOWN = ("final_dice", "bwt", "fwt", "omega_base", "omega_new", "omega_all", "omega_ideal_dice")

# By name: the scenario, its seeds, the methods, and other options.
STUDIES = {
    "heart": ("heart", (0,), ALL, ""),
    "headneck": ("headneck", (417,), "aclseg", "--set baselines=[]"),
    "retina": ("retina", (0,), "ewc,lwf,mib,rw,sequential", ""),
}


def continual() -> Iterator[Row]:
    jobs = [(name, seed) for name, (_, seeds, _, _) in STUDIES.items() for seed in seeds]
    side_by_side(study, jobs, CORES)
    for name, (_, seeds, _, _) in STUDIES.items():
        by_seed = [study(name, seed) for seed in seeds]
        for entrant, figures in by_seed[0].items():
            words = (
                f"{key} {_spread([found[entrant][key] for found in by_seed])}"
                for key in SHOWN
                if key in figures
            )
            yield Row(f"{name}: `{entrant}`", ", ".join(words))


@stage
def study(name: str, seed: int) -> Figures:
    scenario, _, methods, options = STUDIES[name]
    folder = WORK / "studies" / f"{scenario}-{seed}"
    command = [LOCUM, "compare", scenario, f"--set=seed={seed}", "--out", folder, *options.split()]
    timed([*command, "--methods", methods], environment={"OMP_NUM_THREADS": "1"})
    rows = json.loads(subprocess.check_output([LOCUM, "results", folder, "--json"]))["rows"]
    return {
        row["entrant"]: {key: spread["mean"] for key, spread in row["figures"].items()}
        for row in rows
    }


def _spread(values: list[float]) -> str:
    return f"{fmean(values):.4f}" + (f" ± {stdev(values):.4f}" if len(values) > 1 else "")
