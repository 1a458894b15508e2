"""The shipped scenarios as they are, and with plain fine-tuning."""

from collections.abc import Iterator

from benchmarks.continual import STEPS
from benchmarks.harness import Figures, Row, stage
from benchmarks.own import cold_run

PARTS = {"training": "training", "seconds": "the whole run"}


def scenarios() -> Iterator[Row]:
    for name in ("demo", "retina", "hippocampus"):
        for method in ("sequential", "adapters"):
            run = shipped_run(name, method)
            yield Row(
                f"`{name}` with `{method}`",
                "",
                f"Dice {run['visit_dice']:.3f} after each visit, {run['dice']:.3f} at the end, "
                f"BWT {run['bwt']:.3f}, in {run['seconds']:.0f} s",
            )


def whole_runs() -> Iterator[Row]:
    for name, steps in STEPS.items():
        if name != "artefacts":
            ours, plain = (short_run(name, it, steps) for it in ("adapters", "sequential"))
            ratios = (f"{ours[key] / plain[key]:.2f} for {words}" for key, words in PARTS.items())
            yield Row(
                f"`adapters` against `sequential`, `{name}`", "at most 1.5", ", ".join(ratios)
            )


@stage
def short_run(name: str, method: str, steps: int) -> Figures:
    keys = {"method": method, "training__steps": steps, "baselines": []}
    return cold_run(name, f"{name}-{method}-short", **keys)


@stage
def shipped_run(name: str, method: str) -> Figures:
    return cold_run(name, f"{name}-{method}", method=method)
