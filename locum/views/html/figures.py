"""A run's charts. Each site has its own, so that fifty are as legible as two."""

from collections.abc import Iterator, Mapping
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
    """The travelling model beside the one that was served when it was the newest."""
    pairs = [(name, it) for name, site in state.sites.items() for it in site.holdings.labels]
    by_label = len(state.scenario.labels) > 1 and len(pairs) <= MOST_PANELS_BY_LABEL
    panels = {}
    for name, label in pairs if by_label else [(name, None) for name in state.sites]:
        scores = state.sites[name].scores
        served = [
            point._replace(interval=None)
            for number, version in lanes.sites[name].while_newest.items()
            if (point := _point(number, scores.get(version or 0), label))
        ]
        travelling = [it for n in sorted(scores) if (it := _point(n, scores[n], label))]
        if travelling:
            panels[f"{name}: {label}" if label else name] = [
                Series("travelling", colours[name], travelling),
                *[Series("served", INK, served, "steps")] * bool(served),
            ]
    x = Axis.counting("version", len(state.versions))
    y = dice_axis(it for series in panels.values() for it in series)
    return [Plot(title, x, y, series) for title, series in panels.items()]


def trajectories(state: State, colours: Colours) -> list[Plot]:
    line = state.lineage
    starts = list(accumulate((it.steps for it in line), initial=0))
    series = [
        Series(name, colours[name], points)
        for name in state.sites
        if (
            points := [
                Point(start + point.step, dice)
                for version, start in zip(line, starts, strict=False)
                for point in version.trajectory
                if (dice := point.validation.get(name)) is not None
            ]
        )
    ]
    x, y = Axis.around("step", starts, least=5), dice_axis(series)
    return [Plot(it.name, x, y, [it], starts[1:]) for it in series]


def transfer(results: Results, colours: Colours) -> Plot | None:
    """The first site has no forward transfer, and the last no backward one."""
    figures = [("mean", INK, results.summary.bwt, results.summary.fwt)]
    figures += [(name, colours[name], it.bwt, it.fwt) for name, it in results.sites.items()]
    return transfer_plot(
        [
            Series(name, colour, [Point(bwt, fwt)], "named")
            for name, colour, bwt, fwt in figures
            if bwt is not None and fwt is not None
        ]
    )


def growing_labels(state: State) -> list[Plot]:
    """Each label from the version that first learnt it, where the omega scores judge it."""
    line = [it.version for it in state.lineage]
    if not line or state.learnt_labels(line[0]) == state.learnt_labels(line[-1]):
        return []
    cells = {cell for site in state.trainers() for cell in cells_of(state, site)}

    def points(label: str) -> Iterator[Point]:
        judges = [state.sites[site].scores for site, its in cells if its == label]
        for number in (it for it in line if label in state.learnt_labels(it)):
            dice = mean_of_measured(dice_of(it.get(number), label) for it in judges)
            if dice is not None:
                yield Point(number, dice)

    colours = colours_of(state.scenario.labels)
    series = [Series(it, colours[it], found) for it in colours if (found := list(points(it)))]
    x, y = Axis.counting("version", line[-1]), dice_axis(series)
    return [Plot(it.name, x, y, [it]) for it in series]


def _point(number: int, scores: Scores | None, label: str | None) -> Point | None:
    if scores is None or (dice := dice_of(scores, label)) is None:
        return None
    details = scores.details.get(label) if label else scores
    return Point(number, dice, details.interval if details else None)
