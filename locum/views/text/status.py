"""The status as plain text."""

import shlex
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from locum.support.errors import listing, printable
from locum.support.tables import figure, table
from locum.views import account
from locum.views.status import SiteStatus, Status


def status_text(status: Status, at: date | None = None, *, run: Path) -> str:
    rows = [["site", "serves", "model", "why"]]
    rows += [[name, *_cells(site)] for name, site in status.sites.items()]
    when = f" at the end of {at} (UTC)" if at else ""
    when = f" on {status.simulated_date} (simulated date)" if status.simulated_date else when
    return "\n".join(
        [f"What each site serves{when}", table(rows), *map(printable, notes(status, run))]
    )


def _cells(site: SiteStatus) -> list[str]:
    ordered, applied = account.serves(site.version), account.serves(site.applied_version)
    serves = [applied]
    if ordered != applied:
        serves.append(f"{ordered} is ordered")
    if site.pinned:
        serves.append("pinned")
    if not site.online:
        serves.append(site.presence)
    return [", ".join(serves), (site.model or "-")[:12], site.reason]


def notes(status: Status, run: Path) -> Iterator[str]:
    """`run` is the run's folder, as the commands in the notes are to name it."""
    folder = shlex.quote(str(run))
    for name, site in status.sites.items():
        if site.alarm and site.presence != "left":
            yield f"{name} has a {site.alarm}."
    for name, site in status.sites.items():
        if (drop := site.decline) and site.presence != "left":
            earlier = drop.earlier_version
            rollback = f"`locum rollback {folder} --site {name} --to {earlier} --reason WHY`"
            yield (
                f"{name} has got worse: {drop.label} has {figure(drop.dice)} on its validation "
                f"cases, and had {figure(drop.earlier_dice)} in version {earlier}"
                + (", which was recalled." if drop.is_recalled else f". {rollback} restores that.")
            )
    for name, site in status.sites.items():
        if site.withheld_labels:
            withheld = listing(site.withheld_labels)
            yield f"Left out of the masks at {name}, since it has not passed the gate: {withheld}."
        if site.unvalidated_labels:
            yield f"Served at {name} without validation there: {listing(site.unvalidated_labels)}."
    if status.recalled_versions:
        yield f"Recalled: version {listing(status.recalled_versions, most=50)}."
    if status.lost_visits:
        lost = listing((f"{site} ({why})" for site, why in status.lost_visits.items()), most=50)
        command = "deploy visit FOLDER SITE" if status.is_deployed else "run SCENARIO --repeat all"
        yield f"Lost visits: {lost}. Repeat them with `locum {command}`."
    outdated = [
        version for version in status.outdated_versions if version not in status.recalled_versions
    ]
    if outdated:
        sites = sorted({site for version in outdated for site in status.outdated_versions[version]})
        yield (
            f"Learnt from cases at {listing(sites)} that were changed or removed since: version "
            f"{listing(outdated, most=50)}. `locum recall {folder} --version {outdated[0]} "
            "--reason WHY` withdraws them."
        )
    if status.waiting:
        yield f"Still to come: {listing(status.waiting)}."
