"""Seeded what-if timelines: arrivals, outages, new scanners and departures."""

import random
from datetime import date, timedelta
from typing import Any

from locum.scenario.schema import Site

# Events per site and year.
RATES = {"offline": 0.6, "new_data": 0.15, "leaves": 0.05}
LONGEST_OUTAGE_DAYS = 60

Keys = dict[str, Any]

DAYS_BEFORE_A_CHANGE = 10
STREAM: Keys = {"do": "stream", "days": 35, "visit_after": 5}


def random_timeline(
    template: Site, *, sites: int, start: date, days: int, seed: int
) -> tuple[list[Keys], list[Keys]]:
    """Returns sites like `template`, each with a scanner of its own, and their events."""
    draw = random.Random(seed)
    events: list[Keys] = []
    hidden = {"name", "title", "joins", "leaves"}
    keys = template.model_dump(mode="json", exclude_defaults=True, exclude=hidden)
    made = []
    for number, first in enumerate(sorted([0, *draw.choices(range(days), k=sites - 1)]), start=1):
        name = f"site-{number:0{len(str(sites))}}"
        simulate = keys.get("simulate", {}) | {"scanner": _scanner(draw)}
        if template.data:
            simulate["share"] = f"{number}/{sites}"
        site = {"name": name, "joins": start + timedelta(first), **keys, "simulate": simulate}
        day = first
        while True:
            day += 1 + int(draw.expovariate(sum(RATES.values()) / 365))
            if day >= days:
                break
            (action,) = draw.choices(list(RATES), list(RATES.values()))
            when = start + timedelta(day)
            event = {"date": when, "site": name, "do": action}
            if action == "leaves":
                site["leaves"] = when
                break
            if action == "new_data":
                event["simulate"] = simulate | {"scanner": _scanner(draw)}
                if not any(other["site"] == name and "days" in other for other in events):
                    # Its first new scanner comes unannounced, and has to be noticed.
                    event |= STREAM | {"changes": when + timedelta(DAYS_BEFORE_A_CHANGE)}
                    day += STREAM["days"]
                events.append(event)
                continue
            day += draw.randint(1, LONGEST_OUTAGE_DAYS)
            events += [event, event | {"date": start + timedelta(day), "do": "online"}]
        made.append(site)
    return made, sorted(events, key=lambda event: event["date"])


def _scanner(draw: random.Random) -> Keys:
    gamma = draw.lognormvariate(0, 0.35)
    return {
        "contrast": [round((knot / 4) ** gamma, 2) for knot in range(5)],
        "bias": round(draw.uniform(0, 0.2), 2),
        "noise": round(draw.uniform(0, 0.04), 3),
    }
