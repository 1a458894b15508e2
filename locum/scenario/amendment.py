"""Whether a scenario continues a recorded one, or would rewrite its past."""

from collections.abc import Iterator
from datetime import date
from itertools import zip_longest
from typing import Any

from locum.scenario.schema import Scenario
from locum.scenario.timeline import timeline

# Neither shaped a model or a decision, and consent may be withdrawn at any time.
FREE_KEYS = {"sites", "events", "baselines"}
FREE_SITE_KEYS = {"title", "shares", "leaves"}


def changes_to_the_past(
    recorded: Scenario, wanted: Scenario, *, happened: int, today: date | None
) -> list[str]:
    """`happened` counts the recorded timeline's moments. What is still to come may change."""
    past, moments = timeline(recorded)[:happened], timeline(wanted)
    changes = list(_differences(*(it.model_dump(exclude=FREE_KEYS) for it in (recorded, wanted))))
    sites = {site.name: site for site in wanted.sites}
    for name in (moment.site for moment in past if moment.action == "joins"):
        if name not in sites:
            changes.append(f"site '{name}' was removed")
            continue
        both = (it.model_dump(exclude=FREE_SITE_KEYS) for it in (recorded.site(name), sites[name]))
        changes += _differences(*both, prefix=f"sites.{name}.")
    if past and "fedavg" in set(wanted.baselines) - set(recorded.baselines):
        changes.append("'baselines' has gained fedavg, which needs to see every arrival")
    if changes:
        return changes
    for old, new in zip_longest(past, moments[:happened]):
        if old != new:
            key = "events" if old.event or (new and new.event) else "sites"
            if new and old[:3] == new[:3]:
                return [f"the event {old} was edited in '{key}'"]
            return [f"'{key}' has {new or 'nothing'} where the record has {old}"]
    early = [it for it in moments[happened:] if (it.day or date.min) < (today or date.min)]
    return [f"'{'events' if it.event else 'sites'}' has {it}, before {today}" for it in early]


def amendments(recorded: Scenario, wanted: Scenario) -> list[str]:
    """For the record."""
    before, after = ({site.name: site for site in it.sites} for it in (recorded, wanted))
    old, new = (list(map(str, timeline(it))) for it in (recorded, wanted))
    changes = [f"added {it}" for it in new if it not in old]
    changes += [f"removed {it}" for it in old if it not in new]
    changes += _differences(*(it.model_dump(include={"baselines"}) for it in (recorded, wanted)))
    for name in (name for name in before if name in after):
        both = (it[name].model_dump(exclude={"joins", "leaves"}) for it in (before, after))
        changes += _differences(*both, prefix=f"sites.{name}.")
    return changes


def changed_settings(recorded: Scenario, wanted: Scenario, keys: set[str]) -> list[str]:
    return list(
        _differences(*(scenario.model_dump(include=keys) for scenario in (recorded, wanted)))
    )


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
