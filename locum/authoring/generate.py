"""Write a what-if scenario."""

from datetime import date
from pathlib import Path

from locum.scenario.document import write_yaml
from locum.scenario.loading import load_scenario
from locum.scenario.timeline import arrivals
from locum.sim.timelines import random_timeline
from locum.support.errors import UserError

KEPT_KEYS = {"labels", "overlapping", "method", "network", "training", "plan", "gate"}


def generate(
    out: Path, *, sites: int, years: float, start: date, seed: int = 0, like: str | Path = "demo"
) -> int:
    """Write a scenario with a random timeline, and return the number of its events.

    Its simulated sites are modelled on the first site that trains in `like`.
    """
    if out.exists():
        raise UserError(f"{out}: exists. Move it away, or choose another --out.")
    base = load_scenario(like)
    template = max(arrivals(base), key=lambda site: site.trains)
    days = max(1, round(365.25 * years))
    made, events = random_timeline(template, sites=sites, start=start, days=days, seed=seed)
    keys = base.model_dump(mode="json", exclude_defaults=True, include=KEPT_KEYS)
    name = f"{base.name[:40]}-{sites}-sites"
    note = f"{sites} simulated sites over {years:g} years, drawn with seed {seed}."
    write_yaml(out, {"name": name, **keys, "sites": made, "events": events}, note)
    return len(events)
