"""A study's report."""

import statistics
from collections.abc import Iterator

from locum.support.errors import listing
from locum.views.comparison import Comparison
from locum.views.html.colours import colours_of
from locum.views.html.plot import Axis, Plot, Point, Series, transfer_plot
from locum.views.html.rendering import render
from locum.views.text.comparison import (
    behind_text,
    caveats,
    columns_of,
    distances,
    site_columns,
    spread_text,
)

HEAD_SETTINGS = {"method.heads", "method.body", "method.split"}


def study_page(comparison: Comparison) -> str:
    rows, by_order = comparison.rows, _by_order(comparison)
    colours = colours_of(sorted(row.entrant for row in rows))
    spreads = [
        spread
        for row in rows
        for key, spread in row.figures.items()
        if key in ("final_dice", "visit_dice")
    ]
    ends = (spread.mean + side * (spread.deviation or 0) for spread in spreads for side in (-1, 1))
    return render(
        "study.html",
        study=comparison,
        answer=" ".join(_answer(comparison)),
        caveats=caveats(comparison),
        columns=columns_of(comparison),
        sites=site_columns(comparison),
        behind=distances(comparison),
        colours=colours,
        axis=Axis.around("Dice", ends, least=0.02),
        transfer=transfer_chart(comparison),
        by_order=by_order,
        ranges={
            name: max(dice) - min(dice)
            for name in colours
            if (dice := [means[name] for means in by_order.values() if name in means])
        },
        with_heads=[row for row in rows if HEAD_SETTINGS & row.setting.keys()],
    )


def transfer_chart(comparison: Comparison) -> Plot | None:
    colours = colours_of(sorted(row.entrant for row in comparison.rows))
    return transfer_plot(
        [
            Series(row.entrant, colours[row.entrant], [Point(bwt.mean, fwt.mean)], "named")
            for row in comparison.rows
            if (bwt := row.figures.get("bwt")) and (fwt := row.figures.get("fwt"))
        ]
    )


def _answer(comparison: Comparison) -> Iterator[str]:
    if not (best := comparison.best):
        yield "No run of this study has finished yet."
        return
    dice = spread_text(best.figures.get("final_dice"))
    among = " of the settings that are best on validation cases" if comparison.has_grid else ""
    yield f"{best.entrant} ends highest{among}, with a final Dice of {dice}."
    pairs = [pair for pair in comparison.pairs if pair.first == best.entrant]
    if ties := [pair.second for pair in pairs if pair.verdict == "tie"]:
        yield f"No difference from {listing(ties)} is shown."
    if behind := next((pair for pair in pairs if pair.verdict not in ("tie", "worse")), None):
        yield f"{behind.second} is behind by {behind_text(behind)}."
    if pairs and not any(pair.verdict for pair in pairs):
        yield "That is from too few seeds or patients to tell a difference from chance."


def _by_order(comparison: Comparison) -> dict[tuple[str, ...], dict[str, float]]:
    """Returns each entrant's final Dice by order, as a mean over seeds."""
    found: dict[tuple[str, ...], dict[str, list[float]]] = {}
    for run in comparison.runs:
        if (dice := run.figures["final_dice"]) is not None:
            found.setdefault(run.order, {}).setdefault(run.entrant, []).append(dice)
    return {
        order: {entrant: statistics.fmean(values) for entrant, values in by_entrant.items()}
        for order, by_entrant in found.items()
    }
