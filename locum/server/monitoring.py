"""Has sites measure their profiles, and report on their daily work."""

from collections.abc import Iterable
from datetime import date, timedelta

from locum import protocol
from locum.audit import facts
from locum.audit.card import Card
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.monitoring import Monitored
from locum.audit.state import State
from locum.scenario.events import Event
from locum.server.link import Answer, Link
from locum.server.replies import check_profile
from locum.server.scoring import inference_at, stored_model
from locum.support.progress import say


def record_profiles(sites: Iterable[str], ledger: Ledger, link: Link) -> None:
    """Records each site's profile for the version that it serves, and the newest that waits."""
    state = ledger.state
    wanted: dict[int, list[str]] = {}
    for name in sites:
        site = state.sites[name]
        for version in {site.version, max(site.awaiting, default=None)}:
            if version and version not in site.profiles:
                wanted.setdefault(version, []).append(name)
    for version, names in sorted(wanted.items()):
        trained = state.versions[version]
        weights = stored_model(ledger, trained.model).weights
        fields, payloads = inference_at(
            names, weights, state.scenario.method, trained.visited, trained.one_piece, state
        )
        requests = {name: protocol.MakeProfile(**fields[name]) for name in names}
        for name, answer in link.ask_each(requests, payloads).items():
            check_profile(state, name, answer.body.profile)
            ledger.append(
                facts.VersionProfiled(
                    version=version, site=name, traffic=answer.traffic, **dict(answer.body)
                )
            )


def record_daily_work(site: str, ledger: Ledger, link: Link) -> None:
    """Records what a deployed site has logged, if there is anything new."""
    known = ledger.state.sites[site]
    answer = link.ask(site, protocol.Monitor(after=known.scans_reported))
    if answer.body.blocks or known.is_news(answer.body.alarm):
        ledger.append(_monitored(site, answer, ledger.state))


def stream_day(event: Event, day: date, ledger: Ledger, link: Link) -> facts.Fact:
    """Has a simulated site segment the day's scan, and those of days that it missed."""
    state, site = ledger.state, ledger.state.sites[event.site]
    if not (site.online and site.version):
        cause = f"{event.site} {'serves nothing' if site.online else 'is not online'}."
        return facts.EventSkipped(site=event.site, action="daily scan", cause=cause)
    record_profiles([event.site], ledger, link)
    card = Card.of(state, site.version).for_site(event.site)
    request = protocol.SegmentStream(
        after=site.scans_reported, card=card, day=day, scans=(day - event.date).days + 1
    )
    answer = link.ask(event.site, request, ModelStore(ledger.run).get(card.model))
    return _monitored(event.site, answer, state)


def is_visit_due(event: Event, day: date, state: State) -> bool:
    """Whether the scenario answers the site's alarm today."""
    site = state.sites[event.site]
    if not (site.episode and site.online and site.trains and event.changes):
        return False
    if event.visit_after is None or site.episode.is_visit_requested:
        return False
    return day >= max(site.episode.raised + timedelta(event.visit_after), event.changes)


def _monitored(site: str, answer: Answer[Monitored], state: State) -> facts.ScansMonitored:
    if state.sites[site].is_news(answer.body.alarm):
        say(
            f"{site} raises a drift alarm"
            if answer.body.alarm
            else f"The alarm at {site} has ended"
        )
    return facts.ScansMonitored(site=site, traffic=answer.traffic, **dict(answer.body))
