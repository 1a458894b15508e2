"""The report's opening text: how well the sites are served, and what needs a person."""

from collections.abc import Iterator

from locum.audit.scores import mean_of_measured
from locum.audit.state import State
from locum.support.errors import counted, listing
from locum.support.tables import figure
from locum.views.results import Results
from locum.views.status import SiteStatus, Status
from locum.views.text.status import notes


def answer(state: State, status: Status, results: Results) -> Iterator[str]:
    if not results.versions:
        yield "No version has been trained yet."
        return
    present = {name: site for name, site in status.sites.items() if site.presence != "left"}
    serving = {name: site.applied_version for name, site in present.items() if site.applied_version}
    verb = "serves" if len(serving) == 1 else "serve"
    sites = counted(len(present), "site" if len(present) == len(status.sites) else "remaining site")
    words = f"{len(serving)} of {sites} {verb} a model"
    scores = {name: state.sites[name].scores.get(version) for name, version in serving.items()}
    dice = {
        name: scored.dice for name, scored in scores.items() if scored and scored.dice is not None
    }
    if len(dice) > 1:
        lowest = min(dice, key=lambda name: dice[name])
        words += f", with a mean test Dice of {figure(mean_of_measured(dice.values()))}. "
        words += f"The lowest is {figure(dice[lowest])}, at {lowest}"
    elif dice:
        words += f", with a test Dice of {figure(*dice.values())} at {next(iter(dice))}"
    yield f"{words}."
    partial = results.summary.partial.get("final_dice")
    final = results.summary.final_dice if partial is None else partial
    if final is not None:
        words = f"The travelling model, version {results.final_version}, has {figure(final)}"
        if partial is not None:
            words += " at the sites where it was measured"
        if (bwt := results.summary.bwt) is None:
            yield f"{words}."
        else:
            change = f"{'gained' if bwt > 0 else 'lost'} {figure(abs(bwt))} on average"
            change = change if round(bwt, 3) else "changed by under 0.001 on average"
            yield f"{words}. At the earlier sites it has {change}."


def concerns(state: State, status: Status) -> Iterator[str]:
    """Yields the most pressing concern first. Refusals come last: there the gate did its job."""
    present = {name: site for name, site in status.sites.items() if site.presence != "left"}
    for name, site in present.items():
        yield from (f"{name} {concern}." for concern in _pressing(state, name, site))
    yield from notes(status)
    if offline := [name for name, site in present.items() if not site.online]:
        yield f"Offline: {listing(offline, most=50)}."
    for name, site in present.items():
        if site.version and site.refused and not site.pinned:
            yield f"{name} {site.refused}. It keeps version {site.version}."


def _pressing(state: State, name: str, site: SiteStatus) -> Iterator[str]:
    if site.awaiting_approval:
        yield f"waits for a person to approve version {site.awaiting_approval[-1]}"
    elif not site.version:
        yield "serves nothing" + (f", and {site.refused}" if site.refused else "")
    if site.version != site.applied_version:
        yield "has yet to apply its latest order"
    if site.pinned:
        yield f"is pinned to version {site.version}; it was {site.reason.rstrip('.')}"
    elif site.version and not site.decline:
        scores = state.validated(name, site.version)
        least = state.scenario.gate.min_dice
        if poor := [label for label, dice in scores.items() if dice < least]:
            yield f"serves a version that does badly on its validation cases for {listing(poor)}"
