"""A run's results as plain text and CSV."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from locum.support.errors import listing
from locum.support.tables import csv_text, figure, table
from locum.views.results import Results, VersionResult

SUMMARY_NAMES = {
    "visit_dice": "Dice after each site's visit",
    "final_dice": "Final Dice",
    "bwt": "Backward transfer (BWT)",
    "fwt": "Forward transfer (FWT)",
    "forgetting": "Forgetting",
}
DETAILS = ("cases", "worst_dice", "hd95", "surface_dice", "components", "true_components")
NOT_MEASURED = ("0", "not measured", *"-----")
TRANSFER = ("bwt", "relative_bwt", "fwt", "relative_fwt", "forgetting")


def results_text(results: Results, *, details: bool = False) -> str:
    if not results.versions:
        return "No version has been trained yet."
    parts = [_dice(results), _summary(results)]
    if details and results.final_version:
        parts += _details(results, results.versions[results.final_version - 1])
    if results.simulated_sites:
        parts.append(f"Simulated sites: {listing(results.simulated_sites)}.")
    return "\n\n".join(parts)


def results_csv(results: Results) -> str:
    return csv_text(results_rows(results))


def results_rows(results: Results) -> list[list[object]]:
    """Returns a header, and a row per version, site and label."""
    stages = {(stage.version, stage.site, stage.label): asdict(stage) for stage in results.stages}
    header = ["version", "parent", "trained_at", "site", "label", "dice", "dice_low", "dice_high"]
    rows: list[list[object]] = [[*header, *DETAILS, *TRANSFER]]
    for version in results.versions:
        for site, labels in version.labels.items():
            for label, dice in labels.items():
                stage = stages.get((version.version, site, label), {})
                found = version.details[site].get(label, {}) | stage
                row = [version.version, version.parent, version.trained_at, site, label, dice]
                interval = found.get("interval") or (None, None)
                rows.append([*row, *interval, *map(found.get, (*DETAILS, *TRANSFER))])
    return rows


def _dice(results: Results) -> str:
    rows = [["version", "trained at", *results.sites]]
    for version in results.versions:
        heading = f"{version.version} (recalled)" if version.recalled else str(version.version)
        rows.append([heading, version.trained_at, *map(figure, version.dice.values())])
    rows.append(["served", "", *(figure(site.served_dice) for site in results.sites.values())])
    rows += [[name, "", *map(figure, dice.values())] for name, dice in results.baselines.items()]
    return f"Test Dice of the travelling model ('-' is not measured)\n{table(rows)}"


def _summary(results: Results) -> str:
    rows = []
    for key, name in SUMMARY_NAMES.items():
        partial = results.summary.partial.get(key)
        note = "" if partial is None else f"(partial: {partial:.3f} over the sites measured)"
        if key == "fwt" and "independent" not in results.baselines:
            note = "(needs baselines: [independent])"
        rows.append([name, figure(getattr(results.summary, key)), note])
    if omega := results.omega:
        rows += [
            [f"Omega {key}", figure(getattr(omega, key)), ""] for key in ("base", "new", "all")
        ]
    return table(rows)


def _details(results: Results, last: VersionResult) -> Iterator[str]:
    rows = [
        [
            "site",
            "label",
            "cases",
            "Dice",
            "95% interval",
            "worst",
            "HD95",
            "surface Dice",
            "pieces",
        ]
    ]
    for site in results.sites:
        for label, dice in last.labels.get(site, {"all": None}).items():
            details = last.details.get(site, {}).get(label)
            rows.append([site, label, *(_label_cells(dice, details) if details else NOT_MEASURED)])
    pointer = "`locum cases` lists a site's cases from the worst to the best."
    yield f"Version {last.version} by label\n{table(rows)}\n{pointer}"
    for site, columns in last.groups.items():
        for column, groups in columns.items():
            rows = [[column, "patients", "Dice"]]
            rows += [
                [name, group["patients"], figure(group["dice"])] for name, group in groups.items()
            ]
            yield f"Version {last.version} at {site}, without small groups\n{table(rows)}"
    if results.inter_task:
        rows = [["trained at", *results.sites]]
        rows += [[site, *map(figure, dice.values())] for site, dice in results.inter_task.items()]
        yield f"Test Dice of models trained at one site alone\n{table(rows)}"
    rows = [["version", "step", *results.sites]]
    rows += [
        [
            str(version.version),
            point["step"],
            *map(figure, map(point["validation"].get, results.sites)),
        ]
        for version in results.versions
        for point in version.trajectory
    ]
    if len(rows) > 1:
        yield f"Validation Dice during the visits\n{table(rows)}"
    rows = [["version", "steps", "seconds per step"]]
    rows += [
        [str(version.version), str(version.steps), figure(version.seconds_per_step)]
        for version in results.versions
    ]
    yield f"Cost\n{table(rows)}"


def _label_cells(dice: float | None, details: dict[str, Any]) -> list[str]:
    return [
        str(details["cases"]),
        figure(dice),
        " to ".join(map(figure, details["interval"] or [None])),
        figure(details["worst_dice"]),
        f"{details['hd95']:.1f} mm",
        figure(details["surface_dice"]),
        f"{details['components']:.1f} for {details['true_components']:.1f}",
    ]
