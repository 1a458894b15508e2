"""What `locum check` prints. It runs where the data is, so it may show paths and names."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from locum.clients.inventory import Inventory
from locum.clients.outliers import outliers
from locum.imaging.case import SUBSETS
from locum.imaging.fingerprint import mostly_ct
from locum.metrics.gate import USUAL_DICE, USUAL_GAIN, detectable_drop
from locum.scenario.schema import Gate, Site
from locum.scenario.training import Window
from locum.support.errors import counted, listing
from locum.support.progress import duration
from locum.support.tables import table

if TYPE_CHECKING:
    from locum.api.check import Checked


MOST_OUTLIERS_SHOWN = 10
SCHEMES = {
    "zscore": "z-score per image",
    "none": "as stored",
    "unit_range": "0 to 1 per image",
    "byte_range": "divided by 255",
}


def check_text(checked: "Checked") -> str:
    found = checked.found
    parts = [
        site_text(name, found.sites[name], inventory, found.plan.labels, checked.scenario.gate)
        for name, inventory in found.inventories.items()
    ]
    parts.append(f"Plan (z, y, x)\n{table(_plan_rows(checked))}")
    if found.plan.reasons:
        parts.append("Why this plan\n" + "\n".join(f"  {reason}" for reason in found.plan.reasons))
    parts.append(
        f"No problems found. A run should take about {duration(checked.whole_seconds)} "
        f"on {checked.device}."
    )
    return "\n\n".join(parts)


def site_text(
    name: str, site: Site, inventory: Inventory, labels: tuple[str, ...], gate: Gate | None = None
) -> str:
    power = [("gate", _power(inventory, gate))] if gate and gate.enabled else []
    rows = table([*_site_rows(site, inventory, labels), *power])
    return f"Site {name}{' (simulated)' if site.simulate else ''}\n{rows}"


def _site_rows(
    site: Site, inventory: Inventory, labels: tuple[str, ...]
) -> Iterable[tuple[str, str]]:
    holdings = inventory.holdings()
    samples = inventory.measurements(*SUBSETS)
    if site.data:
        yield "data", f"{site.data}" + ("" if site.simulate else f" ({inventory.layout.layout})")
    for name, counts in (("cases", holdings.cases), ("patients", holdings.patients)):
        split = listing(f"{count} {subset}" for subset, count in counts.items())
        yield name, f"{sum(counts.values())}: {split}"
    yield "split", f"disjoint by {holdings.disjoint_by}"
    kinds = ("CT" if is_ct else "not CT" for is_ct in mostly_ct(samples))
    named = zip(inventory.channel_names, kinds, strict=True)
    channels = [f"{name} ({kind})" if name else kind for name, kind in named]
    is_alike = len(channels) > 1 and len(set(channels)) == 1
    yield "channels", f"{len(channels)}, each {channels[0]}" if is_alike else listing(channels)
    yield "size", _spread([sample.shape for sample in samples])
    yield "spacing", _spread([sample.spacing for sample in samples]) + " mm"
    for label, marks in inventory.labels.items():
        yield "label", f"{label} <- {listing(marks)}"
        yield from (("", line) for line in _presence(inventory, labels.index(label) + 1))
    yield "shares", listing(site.shares)
    if inventory.dropped:
        yield "dropped", listing(inventory.dropped, most=40)
    if inventory.layout.unused:
        yield "unused columns", listing(inventory.layout.unused, most=40)
    odd = list(outliers(inventory, labels))
    for case, how in odd[:MOST_OUTLIERS_SHOWN]:
        yield "outlier", f"{case.name} {how}"
    if rest := odd[MOST_OUTLIERS_SHOWN:]:
        yield "outlier", listing(case.name for case, _ in rest)


def _power(inventory: Inventory, gate: Gate) -> str:
    patients = inventory.holdings().patients["validation"]
    if not patients:
        return "has no validation patient"
    usual, wide = (
        detectable_drop(patients, gate.max_dice_drop, spread) for spread in (USUAL_GAIN, USUAL_DICE)
    )
    return (
        f"stops a drop of {usual:.2f} to {wide:.2f} Dice 19 times in 20, if its patients' changes "
        f"spread by {USUAL_GAIN} to {USUAL_DICE}"
    )


def _presence(inventory: Inventory, value: int) -> Iterable[str]:
    """Says how much of the image a label fills, and which cases lack it."""
    shares, lacking = [], defaultdict(list)
    for item in inventory.items:
        for sample in (finding.measured for finding in item.findings):
            if value in sample.voxels:
                shares.append(100 * sample.voxels[value] / math.prod(sample.shape))
            else:
                lacking["unknown" if value in sample.unknown else "empty"].append(item.case.name)
    if shares:
        yield f"fills {np.median(shares):.2g}% of an image ({min(shares):.2g} to {max(shares):.2g})"
    for state, names in lacking.items():
        yield f"{state} in {counted(len(names), 'case')}: {listing(names, most=6)}"


def _plan_rows(checked: "Checked") -> Iterable[tuple[str, str]]:
    plan, recipe = checked.found.plan, checked.found.recipe
    first = next(iter(checked.found.inventories.values())).measurements(*SUBSETS)[0]
    flat_kind = "2D" if 1 in first.shape else "2D, slice-wise"
    kind = "3D" if plan.flat_axis is None else flat_kind
    yield "network", f"{kind} {checked.own_network or plan.network.name}"
    if not checked.own_network:
        for argument, value in (plan.network.model_extra or {}).items():
            yield f"  {argument}", _argument(value)
    yield "spacing", _dimensions(plan.spacing) + " mm"
    yield "patch", _dimensions(plan.patch)
    for scheme in dict.fromkeys(plan.normalisation):
        yield "intensity", _window(scheme) if isinstance(scheme, Window) else SCHEMES[scheme]
    if plan.prune:
        yield "stray pieces", "removed from each label that a site's masks show as one piece"
    yield "training", f"{recipe.steps} steps per visit, batch {recipe.batch_size}"
    yield "method", listing(f"{key} {value}" for key, value in checked.scenario.method)


def _argument(value: object) -> str:
    if not isinstance(value, list):
        return str(value)
    stages = (
        _dimensions(stage).replace(" ", "") if isinstance(stage, list) else stage for stage in value
    )
    return ", ".join(map(str, stages))


def _window(window: Window) -> str:
    focus = f", with most contrast near {window.mean:g}" if window.compress else ""
    return f"{window.low:g} to {window.high:g} HU{focus}"


def _spread(values: Sequence[Sequence[float]]) -> str:
    low, high = np.min(values, axis=0), np.max(values, axis=0)
    return _dimensions(low) if (low == high).all() else f"{_dimensions(low)} to {_dimensions(high)}"


def _dimensions(sizes: Iterable[float | None]) -> str:
    return " x ".join("any" if size is None else f"{size:.4g}" for size in sizes)
