"""Proposes a site's labels from what its masks hold."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from locum.imaging.case import Case, Collection
from locum.imaging.mask_values import Smoothed
from locum.imaging.masks import read_structures
from locum.imaging.samples import read_image
from locum.imaging.scan import Mark, Structure
from locum.scenario.fields import plain
from locum.scenario.source import Source
from locum.support.errors import Problems, UserError, listing
from locum.support.progress import in_parallel

# What a planning system adds to every patient, and nobody wants to learn.
HELPERS = re.compile(r"background|body|external|skin|(body|patient)?outline|couch.*")
FEWEST_CASES, LEAST_SHARE = 3, 0.25
CASES_DRAWN = 12
# Neighbouring contours share a few voxels by accident.
LEAST_OVERLAP = 0.2


@dataclass
class Draft:
    """A site's entry in the scenario, with notes on what was assumed."""

    site: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    overlapping: bool = False


def propose_labels(draft: Draft, collection: Collection, problems: Problems) -> None:
    found = _marks_by_case(draft, collection, problems)
    distinct = {mark for marks in found for mark in marks if mark.by_name or mark.name != "ignore"}
    marks = sorted(distinct, key=lambda mark: (mark.value or 0, str(mark)))
    if collection.regions:
        values = {mark.value for mark in marks}
        draft.site["labels"] = {
            name: [value for value in region if value in values]
            for name, region in collection.regions.items()
            if values & set(region)
        }
        draft.overlapping = True
        draft.notes.append("Its dataset.json has regions, so labels may overlap.")
    elif marks == [Mark(1, None), Mark(255, None)] and all(len(held) < 2 for held in found):
        # Programs disagree on whether a binary mask is 1 or 255.
        draft.site["labels"] = {"foreground": [1, 255]}
        draft.notes.append("Some masks use 1 and others 255. Took both for the same label.")
    else:
        _by_marks(draft, marks, found)
        if any(mark.by_name for mark in marks):
            with problems.gathering():
                _by_overlap(draft, collection, found)


def _structures(draft: Draft, case: Case, collection: Collection) -> list[Structure]:
    source = Source(threshold=draft.site.get("threshold"))
    frames = read_structures(case, read_image(case), collection.value_names, source)
    return [structure for structures in frames.values() for structure in structures]


def _marks_by_case(draft: Draft, collection: Collection, problems: Problems) -> list[list[Mark]]:
    errors: list[UserError] = []

    def marks_in(case: Case) -> list[Mark]:
        try:
            return [structure.mark for structure in _structures(draft, case, collection)]
        except UserError as error:
            errors.append(error.with_traceback(None))
            return []

    found = in_parallel(marks_in, collection.cases, f"Reading {draft.site['name']}")
    halves = [error.half for error in errors if isinstance(error, Smoothed)]
    if halves and all(halves):
        draft.site["threshold"] = max(filter(None, halves))
        draft.notes.append("The masks have smoothed edges. 'threshold' cuts them at half.")
        return _marks_by_case(draft, collection, problems)
    problems.extend(sorted(problem for error in errors for problem in error.problems))
    return found


def _by_marks(draft: Draft, marks: Sequence[Mark], found: Sequence[Sequence[Mark]]) -> None:
    uses = Counter(name for held in found for name in {plain(mark.name or "") for mark in held})
    fewest = min(len(found), max(FEWEST_CASES, LEAST_SHARE * len(found)))
    labels: dict[str, int | str] = {}
    dropped, partial = set(), []
    for mark in marks:
        name = mark.name or ("foreground" if len(marks) == 1 else f"label_{mark.value}")
        is_helper = HELPERS.fullmatch(plain(name)) and len(uses) > 1
        is_rare = uses[plain(name)] < fewest
        if plain(name) == "background" or (mark.by_name and (is_helper or is_rare)):
            dropped.add(name)
        elif plain(name) not in map(plain, labels):
            labels[name] = name if mark.by_name else mark.value or 0
            if mark.by_name and uses[plain(name)] < len(found):
                partial.append(f"{name} ({uses[plain(name)]})")
    draft.site["labels"] = labels
    if dropped:
        draft.site["drop"] = "others"
        draft.notes.append(f"Rare, or only an outline, and so dropped: {listing(sorted(dropped))}.")
    if partial:
        draft.site["absent"] = "unknown"
        draft.notes.append(
            f"Contoured in only some of {len(found)} cases: {listing(partial)}. Elsewhere it is "
            "unknown, and so neither taught nor scored. 'absent: empty' says that it is not there."
        )


def _by_overlap(draft: Draft, collection: Collection, found: Sequence[Sequence[Mark]]) -> None:
    """Looks for labels that lie within others, in the cases that have most structures."""
    names = {plain(name): name for name in draft.site["labels"]}
    richest = sorted(zip(collection.cases, found, strict=True), key=lambda pair: -len(pair[1]))
    covered = set()
    for case, _ in richest[:CASES_DRAWN] if len(names) > 1 else ():
        drawn = {
            names[key]: np.flatnonzero(structure.draw())
            for structure in _structures(draft, case, collection)
            if (key := plain(structure.mark.name or "")) in names
        }
        voxels, counts = np.unique(np.concatenate([[-1], *drawn.values()]), return_counts=True)
        for name, own in drawn.items():
            if np.isin(own, voxels[counts > 1]).sum() > LEAST_OVERLAP * len(own):
                covered.add(name)
    if covered:
        draft.overlapping = True
        draft.notes.append(f"Labels may overlap, since others cover {listing(sorted(covered))}.")
