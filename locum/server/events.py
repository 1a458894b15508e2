"""Turns the timeline's moments, and changes to a site's cases, into facts."""

from datetime import date

from locum import protocol
from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.scenario.timeline import Moment
from locum.server import interventions
from locum.server.lending import purge
from locum.server.link import Link
from locum.server.monitoring import is_visit_due, record_profiles, stream_day
from locum.server.replies import check_holdings
from locum.support.errors import UserError, listing
from locum.support.progress import say
from locum.support.users import current_user

SCRIPTED = "scripted in the scenario"


def apply_moment(moment: Moment, ledger: Ledger, link: Link) -> None:
    """Each moment becomes exactly one entry, so the ledger knows how far the timeline has got."""
    site = moment.site
    when = f" on {moment.day}" if moment.day else ""
    if moment.action in ("leaves", "offline") and site in ledger.state.online:
        record_profiles([site], ledger, link)  # It goes on serving, and cannot be asked later.
    fact: facts.Fact
    match moment.action:
        case "joins":
            fact = join(site, ledger, link, when)
        case "new_data":
            answer = link.ask(site, _count_request(ledger, site, more=1))
            fact = facts.DataArrived(
                site=site, holdings=answer.body.holdings, traffic=answer.traffic
            )
            say(f"{site} has new data{when}, and now {sum(fact.holdings.cases.values())} cases")
        case "stream":
            assert moment.event and moment.day
            if is_visit_due(moment.event, moment.day, ledger.state):
                _answer_alarm(site, moment.day, ledger, link)
            fact = stream_day(moment.event, moment.day, ledger, link)
        case "leaves":
            fact = facts.PresenceChanged(site=site, now="left")
            say(f"{site} leaves{when}")
        case "offline" | "online":
            fact = facts.PresenceChanged(site=site, now=moment.action)
            say(f"{site} is {moment.action}{when}")
        case "rollback" | "release":
            with ledger.writing():
                ledger.append(_ordered(moment, ledger), day=moment.day, scripted=True)
            return
    ledger.append(fact, day=moment.day, scripted=True)
    if moment.action == "online":
        count_cases([site], ledger, link)


def join(site: str, ledger: Ledger, link: Link, when: str = "") -> facts.SiteJoined:
    answer = link.ask(site, protocol.CountCases(deliveries=0, known=None))
    holdings = answer.body.holdings
    check_holdings(ledger.state, site, holdings)
    say(f"{site} joins{when} with {sum(holdings.cases.values())} cases")
    return facts.SiteJoined(site=site, holdings=holdings, traffic=answer.traffic)


def count_cases(sites: list[str], ledger: Ledger, link: Link, day: date | None = None) -> None:
    """Has the sites count their cases, and records any that differ from those on record."""
    state = ledger.state
    requests = {site: _count_request(ledger, site) for site in sites}
    for site, answer in link.ask_each(requests).items():
        found = answer.body
        known = state.sites[site].holdings
        if found.holdings == known:
            continue
        check_holdings(state, site, found.holdings)
        purge(
            ledger,
            site,
            keep=found.holdings.shares if found.holdings.digest == known.digest else (),
        )
        taught = {
            number
            for number, version in state.versions.items()
            if version.data.get(site) in found.outdated
        }
        fact = facts.DataAmended(
            site=site,
            versions=tuple(state.with_descendants(taught)),
            user=current_user(),
            traffic=answer.traffic,
            holdings=found.holdings,
            added=found.added,
            changed=found.changed,
            removed=found.removed,
        )
        ledger.append(fact, day=day)
        if fact.holdings.shares != known.shares:
            say(f"{site} now shares: {listing(fact.holdings.shares)}")
        if fact.added or fact.changed or fact.removed:
            say(f"{site}: {fact.added} cases added, {fact.changed} changed, {fact.removed} removed")
        counts = found.holdings.cases
        empty = [subset for subset in counts if known.cases[subset] > 0 and counts[subset] == 0]
        if empty:
            say(f"  it has no {listing(empty)} case left, and is not measured there")
        if fact.versions:
            say(f"  versions that learnt from the old ones: {listing(fact.versions)}")


def _answer_alarm(site: str, day: date, ledger: Ledger, link: Link) -> None:
    """Does what a hospital would: it annotates scans from its new scanner, and asks for a visit."""
    say(f"{site} has annotated new scans by {day}")
    link.ask(site, protocol.AnnotateStream())
    count_cases([site], ledger, link, day)
    ledger.append(facts.VisitRequested(site=site, user=current_user()), day=day)


def _count_request(ledger: Ledger, site: str, more: int = 0) -> protocol.CountCases:
    known = ledger.state.sites[site]
    return protocol.CountCases(deliveries=known.deliveries + more, known=known.holdings.digest)


def _ordered(moment: Moment, ledger: Ledger) -> facts.Fact:
    """Returns the fact for a scripted rollback or release, which is skipped if it is impossible.

    That ends no run, since what a gate lets through is not known when the script is written.
    """
    assert moment.event
    site = moment.site
    reason = moment.event.reason or SCRIPTED
    try:
        if moment.action == "release":
            released = interventions.release(ledger, site=site, reason=reason)
            say(f"{site} is released on {moment.day}")
            return released
        fact = interventions.rollback(ledger, site=site, to=moment.event.to, reason=reason)
    except UserError as error:
        say(f"The {moment.action} on {moment.day} is skipped. {error}")
        return facts.EventSkipped(site=site, action=moment.action, cause=str(error))
    say(f"{site} is rolled back to version {fact.version} on {moment.day}")
    return fact
