"""A run's charts. Each site has its own, so that fifty are as legible as two."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from itertools import accumulate

from locum.audit.scores import Scores, mean_of_measured
from locum.audit.state import State
from locum.metrics.transfer import cells_of, dice_of
from locum.views.html.colours import INK, colours_of
from locum.views.html.lanes import Lanes
from locum.views.html.plot import Axis, Plot, Point, Series, dice_axis, transfer_plot
from locum.views.results import Results

Colours = Mapping[str, str]

MOST_PANELS_BY_LABEL = 18


def dice_by_version(state: State, lanes: Lanes, colours: Colours) -> list[Plot]:
    """Plots each version's Dice beside that of the one served while it was the newest."""
    pairs = [(name, label) for name, site in state.sites.items() for label in site.holdings.labels]
    by_label = len(state.scenario.labels) > 1 and len(pairs) <= MOST_PANELS_BY_LABEL
    panels = {}
    for name, label in pairs if by_label else [(name, None) for name in state.sites]:
        scores = state.sites[name].scores
        served = [
            point._replace(interval=None)
            for number, version in lanes.sites[name].while_newest.items()
            if (point := _point(number, scores.get(version or 0), label))
        ]
        travelling = [
            point for number in sorted(scores) if (point := _point(number, scores[number], label))
        ]
        if travelling:
            panel = [Series("travelling", colours[name], travelling)]
            if served:
                panel.append(Series("served", INK, served, "steps"))
            panels[f"{name}: {label}" if label else name] = panel
    x = Axis.counting("version", len(state.versions))
    y = dice_axis(series for panel in panels.values() for series in panel)
    return [Plot(title, x, y, panel) for title, panel in panels.items()]


def trajectories(state: State, colours: Colours) -> list[Plot]:
    line = state.lineage
    starts = list(accumulate((version.steps for version in line), initial=0))
    series = []
    for name in state.sites:
        points = [
            Point(start + point.step, dice)
            for version, start in zip(line, starts, strict=False)
            for point in version.trajectory
            if (dice := point.validation.get(name)) is not None
        ]
        if points:
            series.append(Series(name, colours[name], points))
    x, y = Axis.around("step", starts, least=5), dice_axis(series)
    return [Plot(curve.name, x, y, [curve], starts[1:]) for curve in series]


def daily_scans(state: State, name: str, colour: str) -> Plot | None:
    """Plots a site's expected and true Dice by scan, with its alarms and what led to them."""
    site = state.sites[name]
    middles = [block.last - (block.scans - 1) / 2 for block in site.blocks]
    expected = [block.expected_dice for block in site.blocks]
    true = [block.true_dice for block in site.blocks]

    def points(scores: list[float | None]) -> list[Point]:
        return [Point(x, y) for x, y in zip(middles, scores, strict=True) if y is not None]

    both = Series("expected", colour, points(expected)), Series("true", INK, points(true), "dashed")
    if not (series := [curve for curve in both if curve.points]):
        return None
    events = [(episode.alarm.scan, "alarm") for episode in site.episodes]
    if stream := state.scenario.stream_at(name):  # Its scans come one a day.
        answers = (episode.answer for episode in site.episodes if episode.answer)
        days = [(day + timedelta(1), f"version {version}") for version, day in answers]
        days += [(stream.changes, "new scanner")] if stream.changes else []
        events += [((day - stream.date).days + 1, text) for day, text in days]
    x = Axis.around("scan", [0, site.scans_reported], least=10)
    shown = sorted(event for event in events if event[0] <= x.ticks[-1])
    return Plot(
        f"Daily scans at {name}", x, dice_axis(series), series, width=560, height=220, events=shown
    )


def transfer(results: Results, colours: Colours) -> Plot | None:
    """Plots the sites that have both transfers. The first has no forward, the last no backward."""
    figures = [("mean", INK, results.summary.bwt, results.summary.fwt)]
    figures += [(name, colours[name], site.bwt, site.fwt) for name, site in results.sites.items()]
    return transfer_plot(
        [
            Series(name, colour, [Point(bwt, fwt)], "named")
            for name, colour, bwt, fwt in figures
            if bwt is not None and fwt is not None
        ]
    )


def growing_labels(state: State) -> list[Plot]:
    """Plots each label's Dice since it was first learnt, at the sites that omega scores use."""
    line = [version.version for version in state.lineage]
    if not line or state.learnt_labels(line[0]) == state.learnt_labels(line[-1]):
        return []
    cells = {cell for site in state.trainers() for cell in cells_of(state, site)}

    def points(label: str) -> Iterator[Point]:
        judges = [state.sites[site].scores for site, cell_label in cells if cell_label == label]
        for number in (version for version in line if label in state.learnt_labels(version)):
            dice = mean_of_measured(dice_of(scores.get(number), label) for scores in judges)
            if dice is not None:
                yield Point(number, dice)

    colours = colours_of(state.scenario.labels)
    series = [
        Series(label, colours[label], found) for label in colours if (found := list(points(label)))
    ]
    x, y = Axis.counting("version", line[-1]), dice_axis(series)
    return [Plot(curve.name, x, y, [curve]) for curve in series]


def _point(number: int, scores: Scores | None, label: str | None) -> Point | None:
    if scores is None or (dice := dice_of(scores, label)) is None:
        return None
    details = scores.details.get(label) if label else scores
    return Point(number, dice, details.interval if details else None)
