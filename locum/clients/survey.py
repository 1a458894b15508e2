"""Finds, checks and splits a site's cases, and reports every problem at once."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from locum.clients.cache import purge
from locum.clients.checks import (
    ct_without_air,
    hidden_labels,
    inconsistent_cases,
    repeated_scans,
    ungrouped_patients,
)
from locum.clients.findings import examine
from locum.clients.folder import SiteFolder, SiteSettings, load
from locum.clients.inventory import Inventory, Item
from locum.clients.split import Split, draw_split, extend_split, refuse_empty_subsets
from locum.imaging.case import Subset
from locum.imaging.label_checks import SampleMarks, check_labels
from locum.imaging.layouts import find_cases
from locum.support.errors import Problems, UserError, listing


def survey(
    settings: SiteSettings,
    folder: SiteFolder,
    *,
    recorded: Collection[str] | None = None,
    earlier: Mapping[str, Subset] | None = None,
    neighbours: Sequence[Split] = (),
) -> Inventory:
    """Checks and splits a site's cases, and writes the outcome to its folder.

    `recorded` are the site's labels, once these cases are on record. Then their split is kept.
    For new data, `earlier` has the subsets of the patients that the site already has.
    `neighbours` are the splits of a simulation's other sites, which may have the same patients.
    """
    problems = Problems()
    with problems.gathering():
        collection = find_cases(settings.source, problems)
        examined = examine(collection, settings, folder, problems)
        found = [(case, finding) for case, _, findings in examined for finding in findings]
        if found:
            problems.extend([*inconsistent_cases(found), *repeated_scans(found)])
            if recorded is None:  # Cases that are on record have been trained on as they are.
                problems.extend([*ct_without_air(found), *hidden_labels(found, settings.labels)])
                if not (collection.grouping or settings.source.patient):
                    cases = [case for case, _, _ in examined]
                    thumbnails = [findings[0].measured.thumbnail for _, _, findings in examined]
                    problems.extend(ungrouped_patients(cases, settings.source, thumbnails))
            marked = [
                SampleMarks(case, finding.marks, finding.measured.labels) for case, finding in found
            ]
            alignment = settings.alignment.with_regions(collection.regions)
            mapping = check_labels(marked, alignment, settings.name, problems)
        scans = {
            case.name: findings[0].measured.image_digest
            for case, _, findings in examined
            if findings
        }
        kept = None if recorded is None else _kept_split(folder)
        if recorded is None and earlier is None:
            held: dict[str, set[int]] = {}
            for case, finding in found:
                held.setdefault(str(case.patient), set()).update(finding.measured.labels)
            twins = (
                other
                for other in neighbours
                if other.patients.keys() == {case.patient for case in collection.cases}
                and (collection.grouping or not other.scans.keys().isdisjoint(scans.values()))
            )
            split = draw_split(collection.cases, settings, held, like=next(twins, None))
            refuse_empty_subsets(split, settings)
        else:
            split = extend_split(kept, collection.cases, settings, earlier or {}, scans)
    problems.raise_if_any()

    subsets = split.subsets()
    inventory = Inventory(
        items=tuple(
            Item(case=case, stamp=stamp, subset=subsets[case.name], findings=tuple(findings))
            for case, stamp, findings in examined
        ),
        layout=replace(collection, cases=[]),
        labels=mapping.labels,
        dropped=mapping.dropped,
        annotates_all=len(mapping.labels) == len(settings.labels),
    )
    if recorded is not None and set(recorded) != set(inventory.labels):
        raise UserError(
            f"{settings.source.data}: site '{settings.name}' joined with the labels "
            f"{listing(recorded)}, and now has {listing(inventory.labels)}. Undo that, or add the "
            "cases as another site."
        )
    if earlier is None:
        _refuse_untrainable(inventory, settings)
    purge(inventory, folder)
    seen = (kept.scans if kept else {}) | {scan: subsets[name] for name, scan in scans.items()}
    split.model_copy(update={"scans": seen}).write(folder.split)
    settings.write(folder.settings)
    inventory.write(folder.inventory)
    return inventory


def _kept_split(folder: SiteFolder) -> Split:
    if not folder.split.exists():
        raise UserError(
            f"{folder.split}: is missing, and a new split could test on patients that were "
            "trained on. Restore it from a backup, or start a new run with --out."
        )
    return load(folder.split, Split)


def _refuse_untrainable(inventory: Inventory, settings: SiteSettings) -> None:
    seen = {value for sample in inventory.measurements("training") for value in sample.labels}
    unseen = [label for label in inventory.labels if settings.labels.index(label) + 1 not in seen]
    if unseen and settings.source.trains:
        raise UserError(
            f"{settings.source.data}: no training case of site '{settings.name}' has "
            f"{listing(unseen)}. Add cases that do, give a split, or change 'split_seed'."
        )
