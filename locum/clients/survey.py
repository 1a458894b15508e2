"""Finds, checks and splits a site's cases, and reports every problem at once."""

from dataclasses import replace

from locum.clients.checks import odd_ones_out, repeated_scans
from locum.clients.findings import examine
from locum.clients.folder import SiteFolder, SiteSettings, load, save
from locum.clients.inventory import Inventory, Item
from locum.clients.split import Split, draw_split
from locum.errors import Problems, UserError, listing
from locum.imaging.label_checks import Marked, check_labels
from locum.imaging.layouts import find_cases


def survey(settings: SiteSettings, folder: SiteFolder, *, recorded: str | None = None) -> Inventory:
    """`recorded` is the digest of the site's data in the ledger, if the site has joined."""
    problems = Problems()
    with problems.gathering():
        collection = find_cases(settings.source, problems)
        examined = examine(collection, settings, folder, problems)
        if found := [(case, finding) for case, _, findings in examined for finding in findings]:
            problems.extend([*odd_ones_out(found), *repeated_scans(found)])
            marked = [Marked(case, it.marks, it.measured.labels) for case, it in found]
            mapping = check_labels(marked, settings.alignment, settings.name, problems)
        split = _kept_split(folder) if recorded else draw_split(collection.cases, settings)
    problems.raise_if_any()

    subsets = split.subsets()
    inventory = Inventory(
        items=tuple(
            Item(
                case=case,
                stamp=stamp,
                subset=subsets.get(case.name, "training"),
                findings=tuple(it),
            )
            for case, stamp, it in examined
        ),
        layout=replace(collection, cases=[]),
        labels=mapping.labels,
        dropped=mapping.dropped,
        annotates_all=len(mapping.labels) == len(settings.labels),
    )
    if recorded:
        _refuse_changes(inventory, recorded, settings, folder)
    else:
        _refuse_untrainable(inventory, settings)
        save(folder.split, split)
    save(folder.settings, settings)
    save(folder.inventory, inventory)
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


def _refuse_changes(
    inventory: Inventory, recorded: str, settings: SiteSettings, folder: SiteFolder
) -> None:
    if inventory.digest != recorded:
        earlier = load(folder.inventory, Inventory).items if folder.inventory.exists() else ()
        before, now = (
            {(it.case.name, it.digest) for it in its} for its in (earlier, inventory.items)
        )
        names = listing(sorted(dict(before ^ now)))
        cause = f"cases were relabelled, changed, added or removed ({names})"
    elif len({(it.case.patient, it.subset) for it in inventory.items}) > len(
        {it.case.patient for it in inventory.items}
    ):
        cause = "'patient' was changed, and now has patients in two subsets"
    else:
        return
    raise UserError(
        f"{settings.source.data}: since site '{settings.name}' joined this run, {cause}. Its "
        "scores would not be comparable. Undo the change, or start a new run with --out."
    )
