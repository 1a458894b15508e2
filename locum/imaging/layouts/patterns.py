"""Finds cases by two patterns, such as '{case}/ct.nii.gz' and '{case}/{structure}.nii.gz'."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from locum.imaging.case import Collection
from locum.imaging.formats.names import composed, entries, is_image
from locum.imaging.layouts.locating import Pairing
from locum.support.errors import Problems, UserError

Fields = dict[str, str]


def find_by_patterns(root: Path, images: str, masks: str, problems: Problems) -> Collection:
    """A case is named by the fields in both patterns. {channel} and {structure} name its parts."""
    identity = [name for name in _fields_in(images) if name in _fields_in(masks)]
    if not identity:
        raise UserError(
            f"{root}: the patterns '{images}' and '{masks}' share no field. "
            "Put {case} in both, where the case's name is."
        )
    found_images, found_masks = matches(root, images), matches(root, masks)
    # 'a_seg.nii' fits '{case}.nii' too, and 'ct.nii' fits '{structure}.nii'. The narrower wins.
    if _literal_length(masks) >= _literal_length(images):
        found_images = {path: found_images[path] for path in found_images.keys() - found_masks}
    else:
        found_masks = {path: found_masks[path] for path in found_masks.keys() - found_images}
    for pattern, found in ((images, found_images), (masks, found_masks)):
        if not found:
            raise UserError(f"{root}: nothing matches '{pattern}'. Correct the pattern.")

    def name_of(fields: Fields) -> str:
        return "_".join(fields[name] for name in identity)

    pairing = Pairing(problems)
    for path, fields in sorted(found_images.items()):
        pairing.add_image(name_of(fields), path, fields.get("channel", ""))
    for path, fields in sorted(found_masks.items()):
        pairing.add_mask(name_of(fields), path, fields.get("structure", ""))
    attributes = {name_of(fields): fields for fields in found_images.values()}
    cases = [replace(case, attributes=attributes[case.name]) for case in pairing.cases()]
    return Collection(cases, "patterns")


def matches(root: Path, pattern: str) -> dict[Path, Fields]:
    """Finds matching paths, ignoring case. `*` and each {field} stand for a part of one name."""
    steps = [step for step in re.split(r"[/\\]", composed(pattern)) if step not in ("", ".")]
    return dict(_descend(root, steps, {}))


def _descend(path: Path, steps: list[str], fields: Fields) -> Iterator[tuple[Path, Fields]]:
    if not steps:
        if path.is_dir() or is_image(path):
            yield path, fields
    elif path.is_dir():
        expression = _expression(steps[0], fields)
        for entry in entries(path):
            if match := expression.fullmatch(composed(entry.name)):
                yield from _descend(entry, steps[1:], fields | match.groupdict())


def _expression(step: str, known: Fields) -> re.Pattern[str]:
    expression = ""
    for part in re.split(r"(\{[A-Za-z]\w*\}|\*+)", step):
        if not _fields_in(part):
            expression += ".*" if part.startswith("*") else re.escape(part)
        elif (name := part[1:-1]) in known:
            expression += re.escape(known[name])
        else:
            expression += f"(?P={name})" if f"<{name}>" in expression else f"(?P<{name}>.+)"
    return re.compile(expression, re.IGNORECASE)


def _fields_in(pattern: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\{([A-Za-z]\w*)\}", pattern)))


def _literal_length(pattern: str) -> int:
    return len(re.sub(r"\{\w+\}|\*", "", pattern))
