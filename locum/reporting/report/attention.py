"""The answer in plain words: how well the sites are served, and what needs a person."""

from collections.abc import Iterator

from locum.audit.scores import mean_of_measured
from locum.audit.state import State
from locum.reporting.results import Results
from locum.reporting.status import SiteStatus, Status
from locum.reporting.status_text import notes
from locum.reporting.tables import counted, figure

NOTABLE_DROP = 0.01


def answer(status: Status, results: Results) -> Iterator[str]:
    if not results.versions:
        yield "No version has been trained yet."
        return
    serving = [name for name, it in status.sites.items() if it.version]
    verb = "serves" if len(serving) == 1 else "serve"
    words = f"{len(serving)} of {counted(len(status.sites), 'site')} {verb} a model"
    dice = {name: it for name in serving if (it := results.sites[name].served_dice) is not None}
    if len(dice) > 1:
        lowest = min(dice, key=lambda it: dice[it])
        words += f", with a mean test Dice of {figure(mean_of_measured(dice.values()))}. "
        words += f"The lowest is {figure(dice[lowest])}, at {lowest}"
    elif dice:
        words += f", with a test Dice of {figure(*dice.values())} at {next(iter(dice))}"
    yield f"{words}."
    if (final := results.summary.final_dice) is not None:
        words = f"The travelling model, version {results.final_version}, has {figure(final)}"
        if (bwt := results.summary.bwt) is None:
            yield f"{words}."
        else:
            change = f"{'gained' if bwt > 0 else 'lost'} {figure(abs(bwt))} on average"
            change = change if round(bwt, 3) else "changed by under 0.001 on average"
            yield f"{words}. At the earlier sites it has {change} since their visits."


def concerns(state: State, status: Status) -> Iterator[str]:
    for name, site in status.sites.items():
        if site.presence != "left":
            yield from (f"{name} {it}." for it in _at_a_site(state, name, site))
    yield from notes(status)


def _at_a_site(state: State, name: str, site: SiteStatus) -> Iterator[str]:
    if site.awaiting_approval:
        yield f"waits for a person to approve version {site.awaiting_approval[-1]}"
    elif site.pinned:
        yield f"is pinned to version {site.version}; it was {site.reason.rstrip('.')}"
    elif not site.version:
        yield "serves nothing" + (f", and {site.refused}" if site.refused else "")
    elif site.refused:
        yield f"{site.refused}. It stays on version {site.version}"
    if site.version != site.applied_version:
        yield "has yet to apply its latest order"
    if not site.online:
        yield "is offline"
    if site.version and not site.pinned:
        yield from _declines(state, name, site.version)


def _declines(state: State, name: str, version: int) -> Iterator[str]:
    """Those that a gate which is off or wide has let through. On validation cases, as it sees."""
    now = state.validated(name, version)
    drops = [
        (dice - now[label], label, dice, earlier)
        for earlier in state.sites[name].earlier_versions
        for label, dice in state.validated(name, earlier).items()
        if label in now
    ]
    if drops and max(drops)[0] > NOTABLE_DROP:
        _, label, dice, earlier = max(drops)
        yield (
            f"has got worse: {label} has {figure(now[label])} on its validation cases, and had "
            f"{figure(dice)} in version {earlier}, to which it can be rolled back"
        )
