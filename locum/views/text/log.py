"""The ledger in sentences."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from locum.audit import facts
from locum.audit.scores import Scores
from locum.support.errors import listing
from locum.support.tables import figure, table
from locum.views.drift import alarm_words


def selected(
    entries: Iterable[facts.Entry],
    *,
    site: str | None = None,
    version: int | None = None,
    since: date | None = None,
    until: date | None = None,
) -> Iterator[facts.Entry]:
    """Yields the entries that pass every filter.

    A recall concerns every site. Dates are simulated ones, where the scenario has any.
    """
    entries = list(entries)
    is_simulated = entries[-1].simulated_date is not None
    for entry in entries:
        fact = dict(entry.fact)
        day = entry.day_on(simulated_clock=is_simulated)
        sites = (fact.get("site"), fact.get("to"), *fact.get("data", ()))
        versions = (fact.get("version"), *fact.get("versions", ()))
        if (
            (site is None or site in sites or fact["kind"] == "recalled")
            and (version is None or (version in versions and fact["kind"] != "started_from"))
            and (since or date.min) <= day <= (until or date.max)
        ):
            yield entry


def log_text(entries: Sequence[facts.Entry]) -> str:
    rows: list[list[object]] = [["entry", "time (UTC)", "simulated date", "what happened"]]
    rows += [
        [entry.index, f"{entry.time:%F %T}", entry.simulated_date or "-", sentence(entry)]
        for entry in entries
    ]
    return table(rows)


def sentence(entry: facts.Entry) -> str:
    match fact := entry.fact:
        case facts.RunStarted():
            method = fact.scenario.method["name"]
            return f"{fact.user} started '{fact.scenario.name}' with {method}"
        case facts.ScenarioAmended():
            return f"{fact.user} amended the scenario: {listing(fact.changes)}"
        case facts.StartedFrom():
            return f"it starts from version {fact.version} of '{fact.name}' ({fact.model[:12]})"
        case facts.PlanFixed():
            return f"the plan was fixed from {fact.site}"
        case facts.ClockAdvanced():
            return "the run stopped at this date, as asked"
        case facts.EventSkipped():
            return f"a scripted {fact.action} was skipped: {fact.cause}"
        case facts.SiteJoined():
            return f"{fact.site} joined with {_cases(fact.holdings)}"
        case facts.PresenceChanged():
            went = "left" if fact.now == "left" else f"went {fact.now}"
            return f"{fact.site} {went}" + (f": it {fact.cause}" if fact.cause else "")
        case facts.SiteEnrolled():
            return f"{fact.user} enrolled {fact.site} with the key ending in {fact.key[-16:]}"
        case facts.SiteRevoked():
            return f"{fact.user} revoked {fact.site}: {fact.reason}"
        case facts.Applied():
            serves = f"version {fact.version}" if fact.version else "nothing"
            return f"{fact.site} applied its order, and serves {serves}"
        case facts.DataArrived():
            return f"{fact.site} has new data, and now {_cases(fact.holdings)}"
        case facts.DataAmended(added=0, changed=0, removed=0, versions=()):
            return f"{fact.site} has the same cases, and shares: {listing(fact.holdings.shares)}"
        case facts.DataAmended():
            return (
                f"{fact.site} has {fact.added} cases added, {fact.changed} changed and "
                f"{fact.removed} removed; this outdates versions: {listing(fact.versions)}"
            )
        case facts.CasesCollected(purpose="previews"):
            return f"{fact.site} shared a preview of one slice ({fact.sha256[:12]})"
        case facts.CasesCollected():
            return f"{fact.site} shared {fact.cases} cases for {fact.purpose} ({fact.sha256[:12]})"
        case facts.CasesDelivered():
            return f"{fact.to} received {fact.cases} cases of {fact.site} ({fact.sha256[:12]})"
        case facts.CasesPurged():
            return f"what {fact.site} shared for {fact.purpose} was deleted"
        case facts.VersionTrained():
            origin = f" from version {fact.parent}" if fact.parent else ""
            return f"{fact.site} trained version {fact.version}{origin} ({fact.model[:12]})"
        case facts.VisitDiscarded():
            cause = "it diverged" if fact.cause == "diverged" else "its parent was recalled"
            return f"a model from {fact.site} was discarded, since {cause}"
        case facts.VisitRequested():
            return f"{fact.user} asked for another visit to {fact.site}"
        case facts.BaselineTrained():
            return f"{fact.site} trained the {fact.baseline} baseline ({fact.model[:12]})"
        case facts.VersionScored():
            return f"{fact.site} scored version {fact.version}: {_dice_text(fact)}"
        case facts.BaselineScored():
            name = f"{fact.baseline} baseline ({fact.model[:12]})"
            return f"{fact.site} scored the {name}: {_dice_text(fact)}"
        case facts.VersionProfiled(profile=None):
            return f"{fact.site} has too few patients for a profile of version {fact.version}"
        case facts.VersionProfiled():
            return f"{fact.site} measured its profile for version {fact.version}"
        case facts.ScansMonitored():
            scans = sum(block.scans for block in fact.blocks)
            alarm = f"a drift alarm, since {alarm_words(fact.alarm)}" if fact.alarm else "no alarm"
            return f"{fact.site} reported on {scans or 'no'} more scans, and has {alarm}"
        case facts.GateDecided():
            return str(fact)
        case facts.Approved():
            return f"{fact.user} approved version {fact.version} at {fact.site}: {fact.reason}"
        case facts.RolledBack():
            return f"{fact.user} pinned {fact.site} to version {fact.version}: {fact.reason}"
        case facts.Released():
            return f"{fact.user} released {fact.site}: {fact.reason}"
        case facts.Recalled():
            return f"{fact.user} recalled version {listing(fact.versions, most=100)}: {fact.reason}"
        case facts.SignerChanged():
            return f"{fact.user} signs from here on, with the key {entry.signer}"
        case facts.KeyTrusted():
            return f"{fact.user} trusts the key {fact.key}: {fact.reason}"
        case facts.OlderCopyContinued():
            return f"{fact.user} goes on with a copy that lacks the entry {fact.head[:12]}"
        case facts.TornLineSetAside():
            return f"an unfinished line was moved to ledger.torn-{fact.sha256}"


def _cases(holdings: facts.Holdings) -> str:
    counts = listing(f"{count} {name}" for name, count in holdings.cases.items())
    return f"{counts} cases, disjoint by {holdings.disjoint_by}"


def _dice_text(scores: Scores) -> str:
    return f"validation {figure(scores.validation_dice)}, test {figure(scores.dice)}"
