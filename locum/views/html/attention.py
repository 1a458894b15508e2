"""The report's opening text: how well the sites are served, and what needs a person."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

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
    finals = [site.final_dice for site in results.sites.values() if site.final_dice is not None]
    if finals:
        words = (
            f"The travelling model, version {results.final_version}, has {figure(fmean(finals))}"
        )
        if len(finals) < len(results.sites):
            words += f" at the {counted(len(finals), 'site')} where it was measured"
        yield f"{words}."
    partial = results.summary.partial.get("bwt")
    if (bwt := results.summary.bwt if partial is None else partial) is not None:
        change = f"{'gained' if bwt > 0 else 'lost'} {figure(abs(bwt))} on average"
        change = change if round(bwt, 3) else "changed by under 0.001 on average"
        sites = "the earlier sites" + ("" if partial is None else " that measured it")
        yield f"At {sites} it has {change}."


def concerns(state: State, status: Status) -> Iterator[str]:
    """Yields the most pressing concern first. Refusals come last: there the gate did its job."""
    present = {name: site for name, site in status.sites.items() if site.presence != "left"}
    yield from notes(status, Path())  # The report lies in the run's folder.
    alike: dict[str, list[str]] = {}
    for name, site in present.items():
        for concern in _pressing(state, name, site):
            alike.setdefault(concern, []).append(name)
    yield from (f"{listing(names, most=50)}: {concern}." for concern, names in alike.items())
    if offline := [name for name, site in present.items() if not site.online]:
        yield f"Offline: {listing(offline, most=50)}."
    keeping: dict[str, list[str]] = {}
    for name, site in present.items():
        if site.version and site.refused and not site.pinned:
            keeping.setdefault(site.refused.partition(":")[0], []).append(name)
    for outcome, names in keeping.items():
        yield f"{listing(names, most=50)}: {outcome}, and kept an earlier one. The table says why."


def _pressing(state: State, name: str, site: SiteStatus) -> Iterator[str]:
    if site.awaiting_approval:
        yield f"waits for a person to approve version {site.awaiting_approval[-1]}"
    elif not site.version:
        yield "serves nothing"
    if site.version != site.applied_version:
        yield "has yet to apply its latest order"
    if site.pinned:
        yield f"pinned to version {site.version}; it was {site.reason.rstrip('.')}"
    elif site.version and not site.decline:
        scores = state.validated(name, site.version)
        least = state.scenario.gate.min_dice
        if poor := [
            label
            for label, dice in scores.items()
            if dice < least and label not in site.withheld_labels
        ]:
            yield f"serves a version that does badly on its validation cases for {listing(poor)}"
