"""Write a scenario for folders of data, or add them to one."""

import os
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from locum.authoring.proposals import Draft, propose_labels
from locum.imaging.case import Collection
from locum.imaging.layouts import find_cases, recognise
from locum.imaging.layouts.families import candidate_patterns
from locum.imaging.layouts.guessing import guess_layout
from locum.imaging.layouts.patients import hints
from locum.scenario.document import Document
from locum.scenario.fields import plain
from locum.scenario.loading import CHOOSE
from locum.scenario.schema import RESERVED_NAMES
from locum.scenario.source import DISTINCT, Source
from locum.support.errors import Problems, UserError, listing, printable
from locum.support.files import replacing

MOST_PROBLEMS_NOTED = 5


def init(
    folders: Sequence[Path], *, out: Path = Path("scenario.yaml"), add: bool = False
) -> list[str]:
    """Write a scenario with a site per folder. Returns the assumptions, also noted in the file.

    Problems with the data are raised only once the draft is written.
    """
    yaml = YAML()
    yaml.width, yaml.preserve_quotes = 1000, True
    yaml.indent(sequence=4, offset=2)
    Problems(
        f"{folder}: does not exist. Give a folder or a manifest."
        for folder in folders
        if not folder.exists()
    ).raise_if_any()
    scenario = _existing(out, yaml) if add else _new(out, folders)
    problems, notes = Problems(), []
    for folder in folders:
        name = _identifier(folder, taken=[str(site["name"]) for site in scenario["sites"]])
        draft = _draft(folder, name, out.absolute().parent, problems)
        _append(draft, scenario)
        notes += [f"{name}: {note}" for note in draft.notes]
    if not scenario["labels"]:
        scenario["labels"].append("foreground")
    with replacing(out) as file:
        yaml.dump(scenario, file)
    if problems:
        raise UserError(*problems, f"{out}: is written as a draft. Mend the above, and check it.")
    return notes


def _new(out: Path, folders: Sequence[Path]) -> CommentedMap:
    if out.exists():
        raise UserError(f"{out}: exists. Add to it with --add, or name another file with --out.")
    home = Path(os.path.commonpath([folder.absolute() for folder in folders]))
    return CommentedMap(
        name=_identifier(home, taken=[]),
        labels=_inline(CommentedSeq()),
        training=_inline(CommentedMap(preset="quick")),
        sites=CommentedSeq(),
    )


def _existing(out: Path, yaml: YAML) -> CommentedMap:
    """Loads a scenario with its comments and layout, once it has passed the usual limits."""
    content = Document.read(out).content if out.is_file() else None
    if not (isinstance(content, dict) and isinstance(content.get("sites"), list)):
        raise UserError(f"{out}: is no scenario to add to. Name one with --out, or drop --add.")
    scenario: CommentedMap = yaml.load(out)
    if not isinstance(scenario.get("labels"), list):
        scenario["labels"] = _inline(CommentedSeq(filter(None, [scenario.get("labels")])))
    return scenario


def _append(draft: Draft, scenario: CommentedMap) -> None:
    """Adds a site, with its labels spelt as the scenario has them, after all that is dated."""
    sites, known = scenario["sites"], {plain(str(label)): label for label in scenario["labels"]}
    own = draft.site.get("labels", {})
    if known and own and set(map(plain, own)) != set(known):
        draft.notes.append(
            f"Its labels differ from those of {sites[0]['name']}. Where they mean the same "
            "structure, give them one name."
        )
    scenario["labels"] += [label for label in own if plain(label) not in known]
    if draft.overlapping and not scenario.get("overlapping"):
        scenario.insert(list(scenario).index("labels") + 1, "overlapping", True)
    entry = CommentedMap(draft.site)
    if own:
        spelt = {known.get(plain(label), label): marks for label, marks in own.items()}
        entry["labels"] = _inline(CommentedMap(spelt))
    dated = (*sites, *scenario.get("events", ()))
    days = [str(part[key]) for part in dated for key in ("joins", "leaves", "date") if key in part]
    with suppress(ValueError):  # There is no date, or `check` will say what is wrong with it.
        entry["joins"] = date.fromisoformat(max(days)) + timedelta(days=1)
    sites.append(entry)
    comment = "\n".join(map(printable, draft.notes))
    sites.yaml_set_comment_before_after_key(len(sites) - 1, comment, indent=2)


def _draft(folder: Path, name: str, home: Path, problems: Problems) -> Draft:
    is_near = folder.absolute().is_relative_to(home) or not folder.is_absolute()
    data = Path(os.path.relpath(folder.resolve(), home.resolve())) if is_near else folder
    own = folder.resolve().name
    title = {"title": own} if folder.is_dir() and own != name and own.isprintable() else {}
    draft, found = Draft({"name": name, **title, "data": data.as_posix()}), Problems()
    with found.gathering():
        layout = _propose_layout(draft, folder) if folder.is_dir() else {}
        # What is wrong with one candidate need not be wrong with the one that is chosen.
        tentative = Problems() if layout != _chosen(layout) else found
        collection = find_cases(
            Source.model_validate({"data": folder, **_chosen(layout)}), tentative
        )
        propose_labels(draft, collection, tentative)
        _propose_patients(draft, collection)
        if not draft.site["labels"] and not found:
            found.append(f"{folder}: no label is marked in enough cases. List them in 'labels'.")
    draft.notes += [f"To mend: {problem}" for problem in found[:MOST_PROBLEMS_NOTED]]
    problems.extend(found)
    return draft


def _propose_layout(draft: Draft, folder: Path) -> dict[str, Any]:
    known = None
    with suppress(UserError):  # `find_cases` says so again, if no pattern is found either.
        known = recognise(folder, Problems())
    if known and known.layout in ("dataset.json", "DICOM"):
        return {}
    images, masks = candidate_patterns(folder)
    layout: dict[str, Any] = {}
    if len(masks) < 2 and known and any(case.masks for case in known.cases):
        return {}
    if len(masks) < 2:
        layout = guess_layout(folder)
    if masks and not layout:
        layout = {"images": _choice(images), "masks": _choice(masks)}
    draft.site |= layout
    if layout != _chosen(layout):
        draft.notes.append(
            f"Several sets of files fit. Put the right one in place of each '{CHOOSE}'. "
            "`locum check --sheet` then shows what it holds."
        )
    elif layout:
        said = listing(f"{key}: {value}" for key, value in layout.items())
        draft.notes.append(f"Guessed {said}. Other files are not used; check it.")
    return layout


def _propose_patients(draft: Draft, collection: Collection) -> None:
    count = len(collection.cases)
    if collection.grouping:
        patients = len({case.patient for case in collection.cases})
        draft.notes.append(f"{count} cases of {patients} patients, by {collection.grouping}.")
    elif found := list(hints(collection.cases)):
        draft.site["patient"] = {
            CHOOSE: [*filter(None, (hint.setting for hint in found)), DISTINCT]
        }
        draft.notes.append(
            f"{count} cases, and {found[0].evidence}. In place of '{CHOOSE}', put what groups "
            f"them into patients, or '{DISTINCT}' if each case is another patient's."
        )
    else:
        draft.notes.append(f"{count} cases. Assumed one patient per case; if not, set 'patient'.")
    if collection.unused:
        draft.notes.append(f"Unused columns: {listing(collection.unused)}.")


def _choice(candidates: Sequence[str]) -> object:
    return candidates[0] if len(candidates) == 1 else {CHOOSE: list(candidates)}


def _chosen(layout: dict[str, Any]) -> dict[str, Any]:
    """Takes the first candidate of each choice."""
    return {
        key: value[CHOOSE][0] if isinstance(value, dict) else value for key, value in layout.items()
    }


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
