"""The status and the ledger as plain text."""

from collections.abc import Iterable

from locum.audit import facts
from locum.audit.scores import Scores
from locum.errors import listing
from locum.reporting.status import Status
from locum.reporting.tables import figure, table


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
            return f"{fact.site} scored version {fact.version}: {_both(fact)}"
        case facts.BaselineTrained():
            return f"{fact.site} trained the {fact.baseline} baseline ({fact.model[:12]})"
        case facts.BaselineScored():
            name = f"{fact.baseline} baseline ({fact.model[:12]})"
            return f"{fact.site} scored the {name}: {_both(fact)}"
        case facts.CasesCollected():
            return f"{fact.site} shared {fact.cases} cases for {fact.purpose} ({fact.sha256[:12]})"
        case facts.CasesDelivered():
            return f"{fact.to} received {fact.cases} cases of {fact.site} ({fact.sha256[:12]})"
        case facts.GateDecided():
            verb = "serves" if fact.serves else "refused"
            return f"{fact.site} {verb} version {fact.version}: {fact.reason}"
        case facts.RolledBack():
            return f"{fact.user} pinned {fact.site} to version {fact.version}: {fact.reason}"
        case facts.Released():
            return f"{fact.user} released {fact.site}: {fact.reason}"
        case facts.TornLineSetAside():
            return f"an unfinished line was moved to ledger.torn-{fact.sha256[:12]}"


def _both(scores: Scores) -> str:
    return f"validation {figure(scores.validation_dice)}, test {figure(scores.dice)}"
