"""Write a what-if scenario."""

import io
from datetime import date
from pathlib import Path

from ruamel.yaml import YAML

from locum.errors import UserError
from locum.files import write_durably
from locum.scenario.loading import load_scenario
from locum.scenario.timeline import arrivals
from locum.sim.timelines import random_timeline

KEPT_KEYS = {"labels", "method", "training", "plan", "gate"}


def generate(
    out: Path, *, sites: int, years: float, start: date, seed: int = 0, like: str | Path = "demo"
) -> int:
    """Its simulated sites are like the first that trains in `like`. Returns the events' number."""
    if out.exists():
        raise UserError(f"{out}: exists. Move it away, or choose another --out.")
    base = load_scenario(like)
    template = next(site for site in arrivals(base) if site.trains)
    days = max(1, round(365.25 * years))
    made, events = random_timeline(template, sites=sites, start=start, days=days, seed=seed)
    keys = base.model_dump(mode="json", exclude_defaults=True, include=KEPT_KEYS)
    name = f"{base.name[:40]}-{sites}-sites"
    yaml, text = YAML(typ="safe", pure=True), io.BytesIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.width = 200
    text.write(
        f"# {sites} simulated sites over {years:g} years, drawn with seed {seed}.\n".encode()
    )
    yaml.dump({"name": name, **keys, "sites": made, "events": events}, text)
    write_durably(out, text.getvalue())
    return len(events)
