"""A run's charts. Each site has its own, so that fifty are as legible as two."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from itertools import accumulate, groupby

from locum.audit.scores import Scores, mean_of_measured
from locum.audit.state import State
from locum.metrics.transfer import cells_of, dice_of
from locum.views.html.colours import INK, WRONG, colours_of
from locum.views.html.lanes import Lanes
from locum.views.html.plot import Axis, Plot, Point, Series, dice_axis, transfer_plot
from locum.views.results import Results

Colours = Mapping[str, str]

MOST_PANELS_BY_LABEL = 18


def dice_by_version(
    state: State, lanes: Lanes, colours: Colours, most_by_label: int = MOST_PANELS_BY_LABEL
) -> list[Plot]:
    """Plots each version's Dice beside that of the one served while it was the newest."""
    pairs = [(name, label) for name, site in state.sites.items() for label in site.holdings.labels]
    by_label = len(state.scenario.labels) > 1 and len(pairs) <= most_by_label
    panels = {}
    for name, label in pairs if by_label else [(name, None) for name in state.sites]:
        scores = state.sites[name].scores
        points = {number: _point(number, scores[number], label) for number in sorted(scores)}
        if panel := _family(state, points, colours[name]):
            panel += _served(lanes.sites[name].while_newest, points)
            panels[f"{name}: {label}" if label else name] = panel
    x = Axis.counting("version", len(state.versions))
    y = dice_axis(series for panel in panels.values() for series in panel)
    return [Plot(title, x, y, panel) for title, panel in panels.items()]


def forgetting(state: State, results: Results, colours: Colours) -> list[Plot]:
    series = []
    for name in state.sites:
        stages = (stage for stage in results.stages if stage.site == name and not stage.label)
        points = [
            Point(stage.version, stage.forgetting or 0)
            for stage in stages
            if stage.dice is not None
        ]
        if len(points) > 1:
            series.append(Series(name, colours[name], points))
    y = Axis.around("forgetting", (point.y for curve in series for point in curve.points))
    return [
        Plot(curve.name, Axis.counting("version", len(state.versions)), y, [curve])
        for curve in series
    ]


def _family(state: State, points: Mapping[int, Point | None], colour: str) -> list[Series]:
    """Joins each version to its parent alone, and marks those that were recalled."""
    lines: list[Series] = []
    ends: dict[int | None, list[Point]] = {}
    for number, point in points.items():
        parent = state.versions[number].parent
        if not point:
            continue
        if number in state.recalled:
            start = points.get(parent or 0)
            lines.append(
                Series("recalled", WRONG, [start, point] if start else [point], "recalled")
            )
        elif parent in ends:
            ends[number] = ends.pop(parent)
            ends[number].append(point)
        else:
            ends[number] = [point]
            lines.append(Series("travelling", colour, ends[number]))
    return lines


def _served(
    while_newest: Mapping[int, int | None], points: Mapping[int, Point | None]
) -> list[Series]:
    """Returns a line for each stretch in which the site served a version that it has scored."""
    served = ((number, points.get(version or 0)) for number, version in while_newest.items())
    stretches = (list(stretch) for _, stretch in groupby(served, lambda pair: pair[1] is None))
    lines = (
        [Point(number, point.y) for number, point in stretch if point] for stretch in stretches
    )
    return [Series("served", INK, line, "steps") for line in lines if line]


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
