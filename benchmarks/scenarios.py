"""What the default method costs in a whole run, and how well `check` foresees that."""

from collections.abc import Iterator

from benchmarks.harness import Figures, Row, stage
from benchmarks.own import DATA, cold_run, own_run, source_of
from locum.api.check import check


def whole_runs() -> Iterator[Row]:
    ours, plain = own_run("heart", "quick", 0), shipped_run("heart", "sequential")
    for key, words in (("training", "Training"), ("seconds", "A whole run")):
        yield Row(f"{words} of `heart`, against `sequential`", f"{ours[key] / plain[key]:.2f}")


def networks() -> Iterator[Row]:
    for name in ("unet", "monai.SegResNet"):
        run = heart_with(name)
        scores = f"Dice {run['dice']:.3f}, BWT {run['bwt']:+.4f}"
        yield Row(f"heart, `{name}`", f"{scores}, {run['steps']} steps, {run['seconds']:.0f} s")


def heart_with(network: str) -> Figures:
    return own_run("heart", "quick", 0) if network == "unet" else other_network(network)


@stage
def other_network(name: str) -> Figures:
    return cold_run("heart", f"heart-{name}", network=name)


def estimates() -> Iterator[Row]:
    for name in DATA:
        run, expected = own_run(name, "quick", 0), estimate(name)["seconds"]
        measured = f"{expected / run['seconds']:.2f} ({expected:.0f} s of {run['seconds']:.0f} s)"
        yield Row(f"{name}: `check`'s estimate, against the whole run", measured)


@stage
def estimate(name: str) -> Figures:
    return {"seconds": check(source_of(name)).whole_seconds}


@stage
def shipped_run(name: str, method: str) -> Figures:
    return cold_run(name, f"{name}-{method}", method=method)
