"""Checks that compare cases with each other and with the plan."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from locum.clients.findings import Finding
from locum.clients.inventory import Inventory, Item
from locum.imaging.case import SUBSETS, Case
from locum.imaging.fingerprint import mostly_ct
from locum.imaging.layouts.patients import Hint, hints
from locum.imaging.likeness import near_neighbours
from locum.imaging.preprocessing import AIR_BELOW_HU, misfit
from locum.imaging.traits import LOWEST_WITHOUT_INTERCEPT
from locum.scenario.fields import plain
from locum.scenario.source import DISTINCT, Source
from locum.scenario.training import Plan, Window
from locum.support.errors import counted, listing

TISSUE_WITHOUT_INTERCEPT = 900
THINNEST_KEPT = 0.8
"""A label must be this many of the plan's voxels thick."""

Found = Sequence[tuple[Case, Finding]]


def inconsistent_cases(found: Found) -> Iterator[str]:
    traits: dict[str, Callable[[Case, Finding], object]] = {
        "the channel files": lambda case, _: [*case.images] if len(case.images) > 1 else "-",
        "a channel count of": lambda _, finding: len(finding.channels),
        "a dimension count of": lambda _, finding: 2 if 1 in finding.measured.shape else 3,
    }
    reported = set()
    for words, trait in traits.items():
        values = [str(trait(case, finding)) for case, finding in found]
        usual, _ = Counter(values).most_common(1)[0]
        for (case, _), value in zip(found, values, strict=True):
            if value != usual and case.name not in reported:
                reported.add(case.name)
                yield (
                    f"{case.path}: has {words} {value}, and most cases {usual}. "
                    "Export it like the others, or move it away."
                )


def repeated_scans(found: Found) -> Iterator[str]:
    """One patient may have a scan twice, as with two raters, since both land in one subset."""
    first: dict[str, Case] = {}
    for case, finding in found:
        other = first.setdefault(finding.measured.image_digest, case)
        if other.patient != case.patient:
            yield (
                f"{case.path}: is the same scan as {other.path}, so it could be in both training "
                "and test. Move one away, or group them with 'patient'."
            )


def ungrouped_patients(
    cases: Sequence[Case], source: Source, thumbnails: Sequence[str] = ()
) -> Iterator[str]:
    """Yields the first sign that some cases are one patient's, which the split would part."""
    signs = list(hints(cases))
    if near := near_neighbours(thumbnails):
        pair = f"{cases[near[0]].name} and {cases[near[0] + 1].name}"
        signs.append(Hint(f"{len(near)} images are nearly the same as the next, like {pair}", None))
    if signs:
        evidence, setting = next((sign for sign in signs if sign.setting), signs[0])
        remedy = f"'{setting}'" if setting else "a column, an expression or a table"
        yield (
            f"{source.data}: {evidence}, so one patient could be in both training and test. Set "
            f"the site's 'patient' to {remedy}, or to '{DISTINCT}' if no two share one."
        )


def ct_without_air(found: Found) -> Iterator[str]:
    """Yields each case whose air is at 0 and its tissue at 1000, where others' air is at -1000."""
    for channel in range(min(len(finding.measured.levels) for _, finding in found)):
        levels = [finding.measured.levels[channel] for _, finding in found]
        is_ct = [finding.measured.is_ct[channel] for _, finding in found]
        if any(ct and level[0] < AIR_BELOW_HU for ct, level in zip(is_ct, levels, strict=True)):
            for (case, _), (lowest, _, highest) in zip(found, levels, strict=True):
                if lowest > LOWEST_WITHOUT_INTERCEPT and highest > TISSUE_WITHOUT_INTERCEPT:
                    yield (
                        f"{case.path}: is not in Hounsfield units as other cases are, since its "
                        f"values start at {lowest:g}. Export it with its rescale intercept."
                    )


def hidden_labels(found: Found, labels: Sequence[str]) -> Iterator[str]:
    for value, label in enumerate(labels, start=1):
        if cases := [case for case, finding in found if value in finding.hidden]:
            yield (
                f"{next(iter(cases[0].masks))}: later labels hide '{label}', in "
                f"{counted(len(cases), 'case')}. Set 'overlapping: true' in the scenario, or list "
                "it after the labels that cover it."
            )


def vanishing_labels(inventory: Inventory, plan: Plan, site: str) -> Iterator[str]:
    """Yields each label that is thinner than the plan's voxels, so that resampling erases it."""
    for label in inventory.labels:
        value = plan.labels.index(label) + 1
        samples = [
            sample for sample in inventory.measurements("training") if value in sample.chords
        ]
        if not samples:
            continue
        thickness = np.median([sample.chords[value] for sample in samples], axis=0)
        own = np.median([sample.spacing for sample in samples], axis=0)
        planned = np.array([new or old for new, old in zip(plan.spacing, own, strict=True)])
        is_lost = (thickness < THINNEST_KEPT * planned) & (planned > 1.2 * own)
        if is_lost.any():
            enough = np.where(is_lost, thickness, planned).round(2).tolist()
            yield (
                f"{inventory.items[0].case.path}: '{label}' is {thickness[is_lost].min():.2g} mm "
                f"thick at site '{site}', and the plan's spacing of {list(plan.spacing)} mm would "
                f"erase much of it. In a new run, set plan.spacing to {enough} or finer."
            )


def leaks_between(inventories: Mapping[str, Inventory]) -> Iterator[str]:
    trained_on: dict[str, tuple[str, Item]] = {
        finding.measured.image_digest: (site, item)
        for site, inventory in inventories.items()
        for item in inventory.of("training")
        for finding in item.findings
    }
    for site, inventory in inventories.items():
        for item in inventory.of("validation", "test"):
            if twin := trained_on.get(item.findings[0].measured.image_digest):
                twin_site, twin_item = twin
                yield (
                    f"{item.case.path}: is in {item.subset} at '{site}', and the same scan "
                    f"({twin_item.case.path}) in training at '{twin_site}'. Keep it at one site."
                )


def swapped_channels(inventories: Mapping[str, Inventory]) -> Iterator[str]:
    """Sites may call a channel differently, but one name must not stand in two places."""
    first: dict[str, tuple[str, int]] = {}
    for site, inventory in inventories.items():
        names = [plain(name) for name in inventory.channel_names]
        for place, name in enumerate(names):
            if name and names.count(name) == 1:
                other, other_place = first.setdefault(name, (site, place))
                if other_place != place and len(names) == len(inventories[other].channel_names):
                    yield (
                        f"{inventory.items[0].case.path}: site '{site}' has the channels "
                        f"{listing(inventory.channel_names)}, and site '{other}' "
                        f"{listing(inventories[other].channel_names)}. "
                        "Put them in the same order with 'channels'."
                    )


def misfits(inventory: Inventory, plan: Plan, site: str) -> Iterator[str]:
    """Yields each reason why a site's images cannot go through a plan that another site fixed."""
    samples = inventory.measurements(*SUBSETS)
    path = inventory.items[0].case.path
    count = len(samples[0].is_ct)
    if count != plan.channels:
        yield (
            f"{path}: site '{site}' has {count} channels, and the model takes {plan.channels}. "
            "Pick the same ones at every site with 'channels'."
        )
        return
    for is_ct, scheme in zip(mostly_ct(samples), plan.normalisation, strict=True):
        if isinstance(scheme, Window) and not is_ct:
            yield (
                f"{path}: site '{site}' does not look like CT, for which the model is planned. "
                "Set its 'modality: CT' if it is, or else set plan.normalisation to zscore."
            )
    for item in inventory.items:
        sample = item.findings[0].measured
        if cause := misfit(sample.shape, sample.spacing, plan):
            yield f"{item.case.path}: {cause}"
