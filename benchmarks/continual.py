"""The studies behind the methods' results. Each is one `locum compare`."""

import json
import subprocess
from collections.abc import Iterator

from benchmarks.artefacts import scenario_with_artefacts
from benchmarks.harness import LOCUM, WORK, Figures, Row, stage, timed

BOTH_ORDERS = "--orders listed --orders reversed"
SIX_RUNS = f"--seeds 3 {BOTH_ORDERS}"
PAIR = "adapters,independent"
OTHERS = "aclseg,ewc,fedavg,joint,lwf,mib,rehearsal,rw,sequential"
STEPS = {"hippocampus": 300, "retina": 100, "headneck": 200, "artefacts": 300}
SHOWN = ("final_dice", "bwt", "fwt", "omega_base", "omega_new", "omega_all", "omega_ideal_dice")

# By name: the scenario, a factor on its steps, the methods, and other options.
STUDIES = {
    "hippocampus-orders": ("hippocampus", 1, f"{PAIR},refit,rehearsal,sequential", SIX_RUNS),
    "retina-orders": ("retina", 1, f"{PAIR},refit,sequential", SIX_RUNS),
    "hippocampus": ("hippocampus", 1, f"{PAIR},refit,{OTHERS}", "--seeds 3"),
    "retina": ("retina", 1, f"{PAIR},refit,{OTHERS}", "--seeds 3"),
    "headneck": ("headneck", 1, f"{PAIR},{OTHERS}", BOTH_ORDERS),
    "artefacts": ("artefacts", 1, f"{PAIR},sequential", "--seeds 3"),
    "hippocampus-longer": ("hippocampus", 4, PAIR, ""),
    "retina-longer": ("retina", 4, PAIR, ""),
    "headneck-longer": ("headneck", 4, "adapters", ""),
    **{
        f"{name}-{change}": (name, 1, PAIR, f"--grid adapters.{change} --seeds 3")
        for name in ("hippocampus", "retina")
        for change in ("body_rate=0", "distillation=0", "mixers=false")
    },
}


def continual() -> Iterator[Row]:
    for name in STUDIES:
        for row in study(name)["rows"]:
            figures = {key: it for key, it in row["figures"].items() if key in SHOWN}
            words = (
                f"{key} {it['mean']:.4f} ± {it['deviation'] or 0:.4f}"
                for key, it in figures.items()
            )
            yield Row(f"{name}: `{row['entrant']}`", "", ", ".join(words))


@stage
def study(name: str) -> Figures:
    """A scenario's studies share a folder, so that what they have in common is trained once."""
    scenario, factor, methods, options = STUDIES[name]
    folder, steps = WORK / "studies" / scenario, f"training.steps={factor * STEPS[scenario]}"
    source = scenario_with_artefacts() if scenario == "artefacts" else scenario
    command = [LOCUM, "compare", source, "--set", steps, "--out", folder, *options.split()]
    timed([*command, "--methods", methods], environment={"OMP_NUM_THREADS": "1"})
    figures: Figures = json.loads(subprocess.check_output([LOCUM, "results", folder, "--json"]))
    return figures
