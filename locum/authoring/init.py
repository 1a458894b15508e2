"""Write a scenario for folders of data."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from locum.imaging.case import Case, Collection
from locum.imaging.layouts import find_cases, recognise
from locum.imaging.layouts.guessing import guess_layout, guess_patient
from locum.imaging.masks import read_structures
from locum.imaging.samples import read_image
from locum.imaging.scan import Mark
from locum.scenario.fields import plain
from locum.scenario.schema import RESERVED_NAMES
from locum.scenario.source import Source
from locum.support.errors import Problems, UserError, listing
from locum.support.files import replacing
from locum.support.progress import in_parallel


@dataclass
class _Draft:
    """A site's entry in the scenario, with notes on what was assumed."""

    site: dict[str, Any]
    notes: list[str] = field(default_factory=list)


def init(folders: Sequence[Path], *, out: Path = Path("scenario.yaml")) -> list[str]:
    """Write a scenario with a site per folder. Returns the assumptions, also noted in the file."""
    if out.exists():
        raise UserError(f"{out}: exists. Move it away, or name another file with --out.")
    problems = Problems()
    drafts: list[_Draft] = []
    for folder in folders:
        with problems.gathering():
            name = _identifier(folder, taken=[draft.site["name"] for draft in drafts])
            drafts.append(_draft(folder, name, out.absolute().parent, problems))
    problems.raise_if_any()

    for draft in drafts[1:]:
        if {*map(plain, draft.site["labels"])} != {*map(plain, drafts[0].site["labels"])}:
            draft.notes.append(
                f"Its labels differ from those of {drafts[0].site['name']}. Where they mean the "
                "same structure, give them one name."
            )
    # Sites must agree on how a label is spelt.
    spellings: dict[str, str] = {}
    sites = CommentedSeq()
    for draft in drafts:
        labels = {
            spellings.setdefault(plain(label), label): marks
            for label, marks in draft.site["labels"].items()
        }
        sites.append(CommentedMap(draft.site | {"labels": _inline(CommentedMap(labels))}))
        sites.yaml_set_comment_before_after_key(len(sites) - 1, "\n".join(draft.notes), indent=2)
    home = Path(os.path.commonpath([folder.absolute() for folder in folders]))
    scenario = {
        "name": _identifier(home, taken=[]),
        "labels": _inline(CommentedSeq(spellings.values())),
        "training": _inline(CommentedMap(preset="quick")),
        "sites": sites,
    }
    yaml = YAML()
    yaml.width = 1000
    yaml.indent(sequence=4, offset=2)
    with replacing(out) as file:
        yaml.dump(scenario, file)
    return [f"{draft.site['name']}: {note}" for draft in drafts for note in draft.notes]


def _draft(folder: Path, name: str, home: Path, problems: Problems) -> _Draft:
    is_near = folder.absolute().is_relative_to(home) or not folder.is_absolute()
    data = Path(os.path.relpath(folder.resolve(), home.resolve())) if is_near else folder
    own = folder.resolve().name
    title = {"title": own} if folder.is_dir() and own != name and own.isprintable() else {}
    draft = _Draft({"name": name, **title, "data": data.as_posix()})
    guess = {}
    if folder.is_dir() and not recognise(folder, Problems()):
        guess = guess_layout(folder)
    if guess:
        said = listing(f"{key}: {value}" for key, value in guess.items())
        draft.notes.append(f"Guessed {said}. Other files are not used; check it.")
    collection = find_cases(Source.model_validate({"data": folder, **guess}), problems)
    draft.site |= guess
    _propose_labels(draft, collection, folder, problems)

    count = len(collection.cases)
    if collection.grouping:
        patients = len({case.patient for case in collection.cases})
        draft.notes.append(f"{count} cases of {patients} patients, by {collection.grouping}.")
    elif expression := guess_patient([case.name for case in collection.cases]):
        draft.site["patient"] = expression
        groups: dict[str, list[str]] = {}
        for case in collection.cases:
            groups.setdefault(re.findall(expression, case.name)[0], []).append(case.name)
        largest = max(groups.values(), key=len)
        draft.notes.append(
            f"{count} cases. Their names suggest the 'patient' grouping, which takes "
            f"{listing(largest, most=4)} for one person; check it."
        )
    else:
        draft.notes.append(f"{count} cases. Assumed one patient per case; if not, set 'patient'.")
    return draft


def _propose_labels(
    draft: _Draft, collection: Collection, folder: Path, problems: Problems
) -> None:
    def marks_in(case: Case) -> list[Mark]:
        with problems.gathering():
            frames = read_structures(case, read_image(case), collection.value_names)
            return [structure.mark for structures in frames.values() for structure in structures]
        return []

    found = in_parallel(marks_in, collection.cases, f"Reading {draft.site['name']}")
    distinct = {mark for case_marks in found for mark in case_marks}
    marks = sorted(distinct, key=lambda mark: (mark.value or 0, str(mark)))
    uses = Counter(
        name for case_marks in found for name in {plain(mark.name or "") for mark in case_marks}
    )
    if any(mark.name == "ignore" and not mark.by_name for mark in marks):
        raise UserError(
            f"{folder}: has voxels labelled 'ignore', and Locum learns from whole masks only. "
            "Move the partly labelled cases away."
        )
    # Programs disagree on whether a binary mask is 1 or 255.
    has_one_mark_each = all(len(case_marks) < 2 for case_marks in found)
    if marks == [Mark(1, None), Mark(255, None)] and has_one_mark_each:
        draft.site["labels"] = {"foreground": [1, 255]}
        draft.notes.append("Some masks use 1 and others 255. Took both for the same label.")
        return
    labels: dict[str, int | str] = {}
    skipped = set()
    for mark in marks:
        name = mark.name or ("foreground" if len(marks) == 1 else f"label_{mark.value}")
        if plain(name) == "background" or (mark.by_name and uses[plain(name)] < len(found)):
            skipped.add(name)
        elif plain(name) not in map(plain, labels):
            labels[name] = name if mark.by_name else mark.value or 0
    if not labels and not problems:
        raise UserError(f"{folder}: no label is marked throughout. Write the scenario by hand.")
    draft.site["labels"] = labels
    if skipped:
        draft.site["drop"] = "others"
        draft.notes.append(f"Not in every case, and so dropped: {listing(sorted(skipped))}.")
    if any(mark.by_name for mark in marks) and len(labels) > 1:
        draft.notes.append("Where structures overlap, the one later in the top 'labels' wins.")


def _identifier(path: Path, taken: Sequence[str]) -> str:
    stem = path.resolve().stem if path.is_file() else path.resolve().name
    letters = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9_]+", "-", letters).strip("-_")[:56] or "site"
    if re.fullmatch(RESERVED_NAMES, name, re.IGNORECASE):
        name = f"site-{name}"
    candidates = (
        name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2)
    )
    return next(
        candidate
        for candidate in candidates
        if candidate.casefold() not in map(str.casefold, taken)
    )


def _inline(collection: CommentedMap | CommentedSeq) -> CommentedMap | CommentedSeq:
    collection.fa.set_flow_style()
    return collection
