"""The views as plain text and CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

from locum.audit import facts
from locum.errors import listing, printable
from locum.reporting.results import Results
from locum.reporting.status import Status

SUMMARY_NAMES = {
    "visit_dice": "Dice after each site's visit",
    "final_dice": "Final Dice",
    "bwt": "Backward transfer (BWT)",
    "forgetting": "Forgetting",
}


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(f"  {line}" for line in lines)


def results_text(results: Results) -> str:
    if not results.versions:
        return "No version has been trained yet."
    rows = [["version", "trained at", *results.sites]]
    rows += [
        [str(it.version), it.trained_at, *map(_figure, it.dice.values())] for it in results.versions
    ]
    rows.append(["served", "", *(_figure(site.served_dice) for site in results.sites.values())])
    summary = []
    for key, name in SUMMARY_NAMES.items():
        partial = results.summary.partial.get(key)
        note = "" if partial is None else f"(partial: {partial:.3f} over the sites measured)"
        summary.append([name, _figure(getattr(results.summary, key)), note])
    parts = [
        "Test Dice of the travelling model ('-' is not measured)",
        table(rows),
        "",
        table(summary),
    ]
    if results.simulated_sites:
        parts += ["", f"Simulated sites: {listing(results.simulated_sites)}."]
    return "\n".join(parts)


def results_csv(results: Results) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["version", "parent", "trained_at", "site", "label", "dice"])
    for it in results.versions:
        for site, labels in it.labels.items():
            for label, dice in labels.items():
                writer.writerow([it.version, it.parent, it.trained_at, site, _inert(label), dice])
    return text.getvalue().rstrip("\n")


def status_text(status: Status) -> str:
    rows = [["site", "serves", "why"]]
    for name, site in status.sites.items():
        notes = [
            word for word, true in (("pinned", site.pinned), ("left", not site.online)) if true
        ]
        serves = f"version {site.version}" if site.version else "nothing"
        why = site.refused if site.refused and not site.pinned else site.reason
        rows.append([name, ", ".join([serves, *notes]), why])
    when = f" on {status.simulated_date} (simulated date)" if status.simulated_date else ""
    parts = [f"What each site serves{when}", table(rows)]
    if status.waiting:
        parts.append(f"Still to come: {listing(status.waiting)}.")
    return "\n".join(parts)


def log_text(entries: Iterable[facts.Entry]) -> str:
    rows: list[list[object]] = [["entry", "time (UTC)", "simulated date", "what happened"]]
    rows += [
        [entry.index, f"{entry.time:%F %T}", entry.simulated_date or "-", _sentence(entry.fact)]
        for entry in entries
    ]
    return table(rows)


def _sentence(fact: facts.Fact) -> str:
    match fact:
        case facts.RunStarted():
            return f"{fact.user} started '{fact.scenario.name}' with {fact.scenario.method.name}"
        case facts.ScenarioExtended():
            return f"{fact.user} extended the scenario to {len(fact.scenario.sites)} sites"
        case facts.SiteJoined():
            counts = listing(f"{count} {name}" for name, count in fact.holdings.cases.items())
            return (
                f"{fact.site} joined with {counts} cases, disjoint by {fact.holdings.disjoint_by}"
            )
        case facts.SiteLeft():
            return f"{fact.site} left"
        case facts.PlanFixed():
            return f"the plan was fixed from {fact.site}"
        case facts.VersionTrained():
            origin = f"version {fact.parent}" if fact.parent else "scratch"
            return f"{fact.site} trained version {fact.version} from {origin} ({fact.model[:12]})"
        case facts.VersionScored():
            validation, test = (
                _figure(facts.mean_of_measured(it.values())) for it in (fact.validation, fact.test)
            )
            return (
                f"{fact.site} scored version {fact.version}: validation {validation}, test {test}"
            )
        case facts.GateDecided():
            verb = "serves" if fact.serves else "refused"
            return f"{fact.site} {verb} version {fact.version}: {fact.reason}"
        case facts.RolledBack():
            return f"{fact.user} pinned {fact.site} to version {fact.version}: {fact.reason}"
        case facts.Released():
            return f"{fact.user} released {fact.site}: {fact.reason}"
        case facts.TornLineSetAside():
            return f"an unfinished line was moved to ledger.torn-{fact.sha256[:12]}"


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
