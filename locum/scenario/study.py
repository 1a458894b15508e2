"""The orders and settings that a study goes through."""

import json
import math
import re
from collections.abc import Collection, Sequence
from itertools import permutations, product

from locum.scenario.document import Document
from locum.scenario.schema import Scenario
from locum.scenario.timeline import arrivals
from locum.support.errors import UserError, listing

SiteOrder = tuple[str, ...]
Grid = dict[str, list[str]]
Setting = dict[str, str]

MOST_TRIALS = 10_000
VARIABLE_SECTIONS = ("method", "training", "plan", "gate")


def orders_of(scenario: Scenario, wanted: Sequence[str]) -> list[SiteOrder]:
    """Parse `--orders`: 'listed', 'reversed', 'all', or the training sites' names with commas."""
    listed = tuple(site.name for site in arrivals(scenario) if site.trains)
    orders: list[SiteOrder] = []
    texts = [text for given in wanted for text in given.split(";") if text.strip()]
    for text in texts or ["listed"]:
        names = tuple(re.findall(r"[^\s,>]+", text))
        match names:
            case ("all",):
                refuse_too_many(math.factorial(len(listed)))
                orders += permutations(listed)
            case ("listed",):
                orders.append(listed)
            case ("reversed",):
                orders.append(listed[::-1])
            case _ if sorted(names) == sorted(listed):
                orders.append(names)
            case _:
                raise UserError(
                    f"--orders {text}: does not name each training site once. Give listed, "
                    f"reversed, all, or an order like {','.join(listed[::-1])}."
                )
    return list(dict.fromkeys(orders))


def without_streams(scenario: Scenario) -> Scenario:
    """A study compares methods on the same cases, so none may get more by raising an alarm."""
    events = tuple(event for event in scenario.events if event.do != "stream")
    return scenario.model_copy(update={"events": events})


def reordered(scenario: Scenario, order: SiteOrder) -> Scenario:
    """Put the training sites in this order. Each takes the dates of the site that it replaces."""
    places = [site for site in arrivals(scenario) if site.trains]
    if scenario.events and order != tuple(site.name for site in places):
        raise UserError("--orders: the scenario's events belong to its own order. Leave one out.")
    moved = {
        place.name: scenario.site(name).model_copy(
            update={"joins": place.joins, "leaves": place.leaves}
        )
        for place, name in zip(places, order, strict=True)
    }
    sites = tuple(moved.get(site.name, site) for site in scenario.sites)
    return scenario.model_copy(update={"sites": sites})


def grid_of(texts: Sequence[str], methods: Collection[str]) -> Grid:
    """Parse `--grid` texts like 'ewc.strength=1e3,1e4'."""
    grid: Grid = {}
    for text in texts:
        key, _, values = text.partition("=")
        section, _, name = key.strip().partition(".")
        if not (values.strip() and name and section in (*VARIABLE_SECTIONS, *methods)):
            raise UserError(
                f"--grid {text}: is not SECTION.KEY=VALUE,VALUE. The section is one of: "
                f"{listing([*VARIABLE_SECTIONS, *methods], most=30)}."
            )
        parsed = Document.parse(f"[{values}]", f"--grid {text}").content
        shown = (
            value if isinstance(value, str) else json.dumps(value, default=str) for value in parsed
        )
        grid[key.strip()] = list(dict.fromkeys([*grid.get(key.strip(), []), *shown]))
    return grid


def settings_for(method: str, fields: Collection[str], grid: Grid) -> list[Setting]:
    """Return each combination of the grid's values for a method, as overrides of the scenario."""
    axes = {}
    for key, values in grid.items():
        section, _, name = key.partition(".")
        if section == method or (section == "method" and name in fields):
            axes[f"method.{name}"] = values
        elif section in VARIABLE_SECTIONS[1:]:
            axes[key] = values
    refuse_too_many(math.prod(map(len, axes.values())))
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def refuse_too_many(runs: int) -> None:
    if runs > MOST_TRIALS:
        raise UserError(
            f"The study would take over {MOST_TRIALS} runs. Give fewer orders, seeds or settings."
        )
