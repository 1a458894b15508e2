"""Checks whether a scenario continues a recorded one, or would rewrite its past."""

from collections.abc import Iterator
from datetime import date
from itertools import zip_longest
from typing import Any

from locum.scenario.schema import Scenario
from locum.scenario.timeline import timeline

# These are left out of the comparison of settings, and each is checked by a rule of its own.
FREE_KEYS = {"sites", "events", "baselines", "intended_use"}
# These shaped no model or decision, and consent may be withdrawn at any time.
FREE_SITE_KEYS = {"title", "shares", "leaves", "fewest_validation"}


def changes_to_the_past(
    recorded: Scenario, wanted: Scenario, *, happened: int, today: date | None
) -> list[str]:
    """Describe how `wanted` would rewrite the past. What is still to come may change.

    `happened` is how many moments of the recorded timeline are past.
    """
    past = timeline(recorded)[:happened]
    moments = timeline(wanted)
    changes = list(
        _differences(recorded.model_dump(exclude=FREE_KEYS), wanted.model_dump(exclude=FREE_KEYS))
    )
    sites = {site.name: site for site in wanted.sites}
    for name in (moment.site for moment in past if moment.action == "joins"):
        if name not in sites:
            changes.append(f"site '{name}' was removed")
            continue
        before = recorded.site(name).model_dump(exclude=FREE_SITE_KEYS)
        after = sites[name].model_dump(exclude=FREE_SITE_KEYS)
        changes += _differences(before, after, prefix=f"sites.{name}.")
    if past and "fedavg" in set(wanted.baselines) - set(recorded.baselines):
        changes.append("'baselines' has gained fedavg, which needs to see every arrival")
    if changes:
        return changes
    for old, new in zip_longest(past, moments[:happened]):
        if old != new:
            key = "events" if old.event or (new and new.event) else "sites"
            if new and (old.day, old.action, old.site) == (new.day, new.action, new.site):
                return [f"the event {old} was edited in '{key}'"]
            return [f"'{key}' has {new or 'nothing'} where the record has {old}"]
    for moment in moments[happened:]:
        if (moment.day or date.min) < (today or date.min):
            key = "events" if moment.event else "sites"
            changes.append(f"'{key}' has {moment}, before {today}")
    return changes


def amendments(recorded: Scenario, wanted: Scenario) -> list[str]:
    """Describe the changes to the timeline, the baselines and the sites, for the ledger."""
    old = [str(moment) for moment in timeline(recorded)]
    new = [str(moment) for moment in timeline(wanted)]
    changes = [f"added {moment}" for moment in new if moment not in old]
    changes += [f"removed {moment}" for moment in old if moment not in new]
    changes += changed_settings(recorded, wanted, {"baselines", "intended_use"})
    wanted_sites = {site.name: site for site in wanted.sites}
    for site in recorded.sites:
        if site.name in wanted_sites:
            before = site.model_dump(exclude={"joins", "leaves"})
            after = wanted_sites[site.name].model_dump(exclude={"joins", "leaves"})
            changes += _differences(before, after, prefix=f"sites.{site.name}.")
    return changes


def changed_settings(recorded: Scenario, wanted: Scenario, keys: set[str]) -> list[str]:
    return list(_differences(recorded.model_dump(include=keys), wanted.model_dump(include=keys)))


def _differences(old: dict[str, Any], new: dict[str, Any], *, prefix: str = "") -> Iterator[str]:
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(before, after, prefix=f"{prefix}{key}.")
        elif before != after:
            yield f"{prefix}{key} was {_shown(before)} and is now {_shown(after)}"


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(str, value))}]"
    return "unset" if value is None else str(value)
