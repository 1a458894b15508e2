"""The report's charts as files for a paper, drawn by Matplotlib."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from locum.audit.ledger import Ledger
from locum.audit.study import StudyIndex
from locum.support.errors import printable
from locum.support.files import refuse_unless_empty
from locum.views.comparison import Comparison, compare_runs
from locum.views.html import figures
from locum.views.html.colours import colours_of
from locum.views.html.lanes import lanes_of
from locum.views.html.plot import Plot, Series, shortened
from locum.views.html.study_page import transfer_chart
from locum.views.results import results_of

ACROSS = 3
PIXELS_PER_INCH = 110
# Text stays text, in fonts that journals accept, and a dollar sign in a name starts no formula.
STYLE = {"svg.fonttype": "none", "pdf.fonttype": 42, "text.parse_math": False, "font.size": 8}
LINES = {"line": "o-", "steps": "--", "dashed": "--", "recalled": "x:", "named": "o", "area": "-"}


def save_figures(folder: Path, out: Path, kind: str) -> list[Path]:
    refuse_unless_empty(out)
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        drawn = _of_a_study(compare_runs(folder)) if StudyIndex.is_in(folder) else _of_a_run(folder)
        out.mkdir(parents=True, exist_ok=True)
        for name, figure in drawn.items():
            figure.savefig(out / f"{name}.{kind}")
    return [out / f"{name}.{kind}" for name in drawn]


def _of_a_run(run: Path) -> dict[str, Figure]:
    ledger = Ledger.open(run)
    state = ledger.state
    results, colours = results_of(state), colours_of(state.sites)
    charts: dict[str, Sequence[Plot | None]] = {
        "dice": figures.dice_by_version(state, lanes_of(ledger.entries), colours),
        "forgetting": figures.forgetting(state, results, colours),
        "transfer": [figures.transfer(results, colours)],
        "trajectories": figures.trajectories(state, colours),
        "labels": figures.growing_labels(state),
        "daily-scans": [figures.daily_scans(state, name, colours[name]) for name in state.sites],
    }
    return {
        name: _panels(list(filter(None, plots))) for name, plots in charts.items() if any(plots)
    }


def _of_a_study(study: Comparison) -> dict[str, Figure]:
    rows = [row for row in reversed(study.rows) if "final_dice" in row.figures]
    ranking = Figure((5, 0.8 + 0.25 * len(rows)), layout="constrained")
    axes = ranking.add_subplot(xlabel="Final Dice, with its standard deviation over runs")
    for row in rows:
        dice = row.figures["final_dice"]
        axes.errorbar([dice.mean], [printable(row.entrant)], xerr=dice.deviation, fmt="ko")
    transfer = transfer_chart(study)
    return {"final-dice": ranking} | ({"transfer": _panels([transfer])} if transfer else {})


def _panels(plots: Sequence[Plot]) -> Figure:
    columns, rows = min(len(plots), ACROSS), math.ceil(len(plots) / ACROSS)
    size = (
        columns * plots[0].width / PIXELS_PER_INCH,
        rows * plots[0].height / PIXELS_PER_INCH * 1.2,
    )
    figure = Figure(size, layout="constrained")
    for index, plot in enumerate(plots, start=1):
        axes = figure.add_subplot(rows, columns, index, xlabel=plot.x.title, ylabel=plot.y.title)
        axes.set(
            title=shortened(printable(plot.title), 40), xticks=plot.x.ticks, yticks=plot.y.ticks
        )
        axes.spines[["top", "right"]].set_visible(False)
        for x, text in (*plot.events, *((rule, "") for rule in plot.rules)):
            axes.axvline(x, color="grey", linewidth=0.6, linestyle=":")
            axes.text(x, plot.y.ticks[0], f" {text}", rotation=90, ha="right", va="bottom")
        for series in plot.series:
            _draw(series, axes)
    return figure


def _draw(series: Series, axes: Axes) -> None:
    across, up = [point.x for point in series.points], [point.y for point in series.points]
    steps = "steps-post" if series.style == "steps" else "default"
    axes.plot(across, up, LINES[series.style], color=series.colour, markersize=3, drawstyle=steps)
    for point in series.points:
        if point.interval:
            axes.vlines(point.x, *point.interval, color=series.colour, alpha=0.3, linewidth=3)
    if series.style == "named":
        axes.text(across[0], up[0], f" {shortened(printable(series.name))}")
