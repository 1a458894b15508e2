"""The shipped scenarios as they are, and with plain fine-tuning."""

from collections.abc import Iterator

from benchmarks.harness import Figures, Row, stage
from benchmarks.own import cold_run


def scenarios() -> Iterator[Row]:
    for name in ("demo", "retina", "hippocampus"):
        for method in ("sequential", "ewc"):
            run = shipped_run(name, method)
            yield Row(
                f"`{name}` with `{method}`",
                "",
                f"Dice {run['visit_dice']:.3f} after each visit, {run['dice']:.3f} at the end, "
                f"BWT {run['bwt']:.3f}, in {run['seconds']:.0f} s",
            )


@stage
def shipped_run(name: str, method: str) -> Figures:
    return cold_run(name, f"{name}-{method}", method=method)
