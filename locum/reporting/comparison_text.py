"""A study's comparison as plain text and CSV."""

from dataclasses import astuple
from itertools import chain

from locum.errors import listing
from locum.reporting.comparison import Comparison, Pair, Spread
from locum.reporting.tables import csv_text, table

COLUMNS = {
    "validation_dice": "validation",
    "final_dice": "final Dice",
    "bwt": "BWT",
    "fwt": "FWT",
    "omega_base": "omega base",
    "omega_new": "omega new",
    "omega_all": "omega all",
    "omega_ideal_dice": "ideal Dice",
}


def comparison_text(comparison: Comparison) -> str:
    rows = comparison.rows
    if not rows:
        return "No run of this study has finished yet."
    has_grid = not all(row.chosen for row in rows)
    keys = [key for key in COLUMNS if any(key in row.figures for row in rows)]
    keys = [key for key in keys if has_grid or key != "validation_dice"]
    best = next(row.entrant for row in rows if row.chosen)
    behind = {it.second: _behind(it) for it in comparison.pairs if it.first == best}
    lines: list[list[object]] = [
        ["method", "runs", *map(COLUMNS.get, keys), "ms/step", "behind the best"]
    ]
    lines += [
        [
            row.entrant + " *" * (has_grid and row.chosen),
            row.runs,
            *(spread_text(row.figures.get(key)) for key in keys),
            f"{1000 * row.figures['seconds_per_step'].mean:.0f}",
            behind.get(row.entrant, ""),
        ]
        for row in rows
    ]
    notes = ["Differences are paired by order and seed, and one within its spread is a tie."]
    if has_grid:
        notes.append("* marks the setting that is best on validation cases. Report that one.")
    if any(run.is_partial for run in comparison.runs):
        notes.append(
            "Partial: final and validation Dice leave out sites that were not there to be measured."
        )
    if comparison.unfinished:
        notes.append(f"{comparison.unfinished} runs are unfinished. The same command resumes them.")
    if comparison.simulated_sites:
        notes.append(f"Simulated sites: {listing(comparison.simulated_sites)}.")
    title = f"{comparison.name}: the travelling model on test cases, mean ± standard deviation"
    return "\n".join([title, table(lines), "", *notes])


def summary_csv(comparison: Comparison) -> str:
    keys = _keys(comparison)
    header = ["method", "runs", "chosen", *(key + end for key in keys for end in ("", "_sd"))]
    rows: list[list[object]] = [[*header]]
    for row in comparison.rows:
        pairs = (astuple(row.figures[key]) if key in row.figures else (None, None) for key in keys)
        rows.append([row.entrant, row.runs, row.chosen, *chain(*pairs)])
    return csv_text(rows)


def comparison_files(comparison: Comparison) -> dict[str, str]:
    keys = _keys(comparison)
    runs = (
        [it.entrant, " ".join(it.order), it.seed, it.run, *map(it.figures.get, keys)]
        for it in comparison.runs
    )
    pairs = ([it.first, it.second, *astuple(it.difference), it.verdict] for it in comparison.pairs)
    return {
        "summary.csv": summary_csv(comparison),
        "runs.csv": csv_text([["method", "order", "seed", "run", *keys], *runs]),
        "pairs.csv": csv_text([["first", "second", "difference", "sd", "verdict"], *pairs]),
    }


def spread_text(spread: Spread | None) -> str:
    if spread is None:
        return "-"
    return f"{spread.mean:.3f}" + ("" if spread.deviation is None else f" ± {spread.deviation:.3f}")


def _behind(pair: Pair) -> str:
    return spread_text(pair.difference) + " (tie)" * (pair.verdict == "tie")


def _keys(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys(key for it in comparison.runs for key in it.figures))
