"""Peak memory on large scans, and on many small ones."""

from collections.abc import Iterator

from benchmarks.data import inventory, scenario
from benchmarks.harness import Figures, Row, stage
from benchmarks.own import cold_run, own_predict


def memory() -> Iterator[Row]:
    for task, figures in (("run", watched_run("ct")), ("predict", watched_predict("ct"))):
        measured = f"{figures['megabytes'] / 1024:.1f} GB, in {figures['seconds']:.0f} s"
        yield Row(f"`{task}` on ten CTs of 512x512x150", measured)
    few, many = (watched_run(f"small{count}")["private"] for count in (50, 500))
    measured = f"{many / few - 1:+.1%} ({few:.0f} to {many:.0f} MB)"
    yield Row("Private memory from 50 to 500 cases", measured)


@stage
def watched_run(name: str) -> Figures:
    return cold_run(scenario(name), f"{name}-watched", memory=True)


@stage
def watched_predict(name: str) -> Figures:
    images = [item.case.path for item in inventory(name).items]
    return own_predict(watched_run(name)["folder"], images)
