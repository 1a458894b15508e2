"""A study's comparison as plain text, CSV and LaTeX."""

import re
from dataclasses import astuple
from itertools import chain

from locum.support.errors import listing, printable
from locum.support.tables import csv_text, figure, table
from locum.views.comparison import BY_SITE, FEW_PATIENTS, FEWEST_TRAININGS, Comparison, Pair, Spread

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
MOST_SITES = 6
LATEX = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"±": r"$\pm$", "<": "$<$", ">": "$>$", "[": "{[}"}
)


def comparison_text(comparison: Comparison, *, details: bool = False) -> str:
    if not comparison.rows:
        return "No run of this study has finished yet."
    title = f"{comparison.name}: the travelling model on test cases, mean ± standard deviation"
    by_site = ["", "Final Dice by site", table(_cells(comparison, site_columns(comparison)))]
    cells = _cells(comparison, columns_of(comparison))
    behind = distances(comparison)
    cells[0] += ["ms/step", "behind the best"]
    for line, row in zip(cells[1:], comparison.rows, strict=True):
        line += [f"{1000 * row.figures['seconds_per_step'].mean:.0f}", behind.get(row.entrant, "")]
    return "\n".join([title, table(cells), *(by_site if details else []), "", *caveats(comparison)])


def summary_latex(comparison: Comparison) -> str:
    """Returns the summary as a LaTeX table, which needs the package booktabs."""
    sites = site_columns(comparison)
    cells = _cells(comparison, (sites if len(sites) <= MOST_SITES else {}) | columns_of(comparison))
    header, *rows = (
        " & ".join(re.sub(r"^-(?=\d)", "$-$", cell.translate(LATEX)) for cell in row) + r" \\"
        for row in cells
    )
    caption = "Final Dice and transfer on test cases: mean and standard deviation over the runs."
    notes = (f"% {printable(note)}" for note in (caption, *caveats(comparison)[1:]))
    start = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
    parts = [start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join([*notes, *parts])


def columns_of(comparison: Comparison) -> dict[str, str]:
    """Returns the headings of the summary table's figures, by key."""
    keys = [key for key in COLUMNS if any(key in row.figures for row in comparison.rows)]
    return {key: COLUMNS[key] for key in keys if comparison.has_grid or key != "validation_dice"}


def site_columns(comparison: Comparison) -> dict[str, str]:
    return {key: key.removeprefix(BY_SITE) for key in _keys(comparison) if key.startswith(BY_SITE)}


def distances(comparison: Comparison) -> dict[str, str]:
    """Returns how far each chosen entrant is behind the best."""
    best = comparison.best.entrant if comparison.best else None
    return {pair.second: behind_text(pair) for pair in comparison.pairs if pair.first == best}


def caveats(comparison: Comparison) -> list[str]:
    notes = [
        "Differences are paired by patient, with 95% intervals and Holm's adjusted p."
        if any(pair.interval for pair in comparison.pairs)
        else f"Spreads and tests need {FEWEST_TRAININGS} seeds or folds, and enough patients."
    ]
    if comparison.has_grid:
        notes.append("* marks the setting that is best on validation cases. Report that one.")
    if any(run.is_partial for run in comparison.runs):
        notes.append(
            "Partial: final and validation Dice leave out sites that were not there to be measured."
        )
    if comparison.small_sites:
        notes.append(
            f"Under {FEW_PATIENTS} test patients at {listing(comparison.small_sites)}. A method's "
            "own spread leaves out the chance of which patients those are. --folds tests on all."
        )
    if comparison.unfinished:
        notes.append(f"{comparison.unfinished} runs are unfinished. The same command resumes them.")
    if comparison.simulated_sites:
        notes.append(f"Simulated sites: {listing(comparison.simulated_sites)}.")
    return notes


def summary_csv(comparison: Comparison) -> str:
    return csv_text(summary_rows(comparison))


def summary_rows(comparison: Comparison) -> list[list[object]]:
    keys = _keys(comparison)
    header = ["method", "runs", "chosen", *(key + end for key in keys for end in ("", "_sd"))]
    rows: list[list[object]] = [[*header]]
    for row in comparison.rows:
        pairs = (astuple(row.figures[key]) if key in row.figures else (None, None) for key in keys)
        rows.append([row.entrant, row.runs, row.chosen, *chain(*pairs)])
    return rows


def run_rows(comparison: Comparison) -> list[list[object]]:
    keys = _keys(comparison)
    rows: list[list[object]] = [["method", "order", "seed", "run", *keys, "fold"]]
    for run in comparison.runs:
        rows.append(
            [
                run.entrant,
                " ".join(run.order),
                run.seed,
                run.run,
                *map(run.figures.get, keys),
                run.fold,
            ]
        )
    return rows


def comparison_files(comparison: Comparison) -> dict[str, str]:
    pairs = (
        [
            pair.first,
            pair.second,
            *astuple(pair.difference),
            pair.verdict,
            *(pair.interval or (None, None)),
            pair.p,
        ]
        for pair in comparison.pairs
    )
    return {
        "summary.csv": summary_csv(comparison),
        "summary.tex": summary_latex(comparison),
        "runs.csv": csv_text(run_rows(comparison)),
        "pairs.csv": csv_text(
            [["first", "second", "difference", "sd", "verdict", "low", "high", "p"], *pairs]
        ),
    }


def spread_text(spread: Spread | None) -> str:
    if spread is None:
        return "-"
    return figure(spread.mean) + ("" if spread.deviation is None else f" ± {spread.deviation:.3f}")


def _cells(comparison: Comparison, columns: dict[str, str]) -> list[list[str]]:
    return [["method", "runs", *columns.values()]] + [
        [
            f"{row.entrant} *" if comparison.has_grid and row.chosen else row.entrant,
            str(row.runs),
            *(spread_text(row.figures.get(key)) for key in columns),
        ]
        for row in comparison.rows
    ]


def behind_text(pair: Pair) -> str:
    if not pair.interval:
        return figure(pair.difference.mean)
    test = f"{' to '.join(map(figure, pair.interval))}, p = {pair.p:.2g}"
    return f"{figure(pair.difference.mean)} ({test}{', tie' if pair.verdict == 'tie' else ''})"


def _keys(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys(key for run in comparison.runs for key in run.figures))
