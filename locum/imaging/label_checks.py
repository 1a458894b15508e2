"""Checks on a site's label mapping that need all of its masks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from locum.imaging.case import Case
from locum.imaging.labels import Alignment
from locum.imaging.scan import Mark
from locum.support.errors import Problems, listing


class SampleMarks(NamedTuple):
    """The marks in one sample's mask files, and the values in its aligned mask."""

    case: Case
    marks: Sequence[Mark]
    values: Sequence[int]


@dataclass(frozen=True)
class Mapping:
    """Which of a site's marks became which label, and which became none."""

    labels: dict[str, list[Mark]]
    """The labels that the site annotates, with the marks that make up each."""
    dropped: list[Mark]


def check_labels(
    samples: Sequence[SampleMarks], alignment: Alignment, site: str, problems: Problems
) -> Mapping:
    uses: dict[str | None, dict[Mark, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case, marks, _ in samples:
        for mark in marks:
            labels: Sequence[str | None] = alignment.labels_of(mark, marks)
            for label in labels or ([] if alignment.ignores(mark) else [None]):
                uses[label][mark].append(case)
    unmapped = uses.pop(None, {})
    source = alignment.source
    annotated = [label for label in alignment.labels if label in (source.labels or uses)]
    mapping = Mapping({label: list(uses[label]) for label in annotated}, list(unmapped))
    found = sorted({*unmapped, *(mark for marks in uses.values() for mark in marks)}, key=_order)

    if kept := sorted((mark for mark in unmapped if not alignment.drops(mark)), key=_order):
        cases = list({case.name: case for mark in kept for case in unmapped[mark]}.values())
        problems.append(
            f"{_masks_of(cases)}: {listing(kept)} stand for no label. List them under 'labels' of "
            f"site '{site}', or make them background with 'drop: others'."
        )
    elif not annotated:
        problems.append(f"{source.data}: no mask marks anything. Point 'data' at labelled cases.")
    has_ignored = any(alignment.ignores(mark) for sample in samples for mark in sample.marks)
    if source.ignore and unmapped and not has_ignored:
        problems.append(
            f"{source.data}: {source.ignore[0]!r} never occurs in the masks, which hold "
            f"{listing(found)}. Correct 'ignore' of site '{site}', or remove it."
        )
    counts = Counter(mark for marks in mapping.labels.values() for mark in marks)
    if not alignment.overlapping and (shared := [mark for mark in counts if counts[mark] > 1]):
        problems.append(
            f"{source.data}: {listing(shared)} belong to several labels. Set 'overlapping: true' "
            f"in the scenario, or give each to one under 'labels' of site '{site}'."
        )
        return mapping
    for label, marks in mapping.labels.items():
        if (
            not source.labels
            and len(marks) > 1
            and not all(mark.is_called(label) for mark in marks)
        ):
            problems.append(
                f"{_masks_of(uses[label][marks[-1]])}: marks {marks[-1]}, and other masks "
                f"{listing(marks[:-1])}. Say which are '{label}' under 'labels' of site '{site}'."
            )
        for key in source.labels.get(label, ()):
            if not any(mark.is_called(key) for mark in marks):
                problems.append(
                    f"{source.data}: {key!r} never occurs in the masks, which hold "
                    f"{listing(found)}. Correct the label '{label}' of site '{site}'."
                )
        _check_presence(samples, alignment, label, problems)
    return mapping


def _check_presence(
    samples: Sequence[SampleMarks], alignment: Alignment, label: str, problems: Problems
) -> None:
    """Reports a label that is empty in every mask, or that some cases' named structures lack.

    Where structures go by name, one that is missing was more likely skipped than empty.
    """
    value = alignment.labels.index(label) + 1
    lacking = [
        case
        for case, marks, _ in samples
        if any(mark.by_name for mark in marks)
        and not any(label in alignment.labels_of(mark, marks) for mark in marks)
    ]
    if any(value in sample.values for sample in samples):
        if lacking and alignment.source.absent == "refuse":
            problems.append(
                f"{_masks_of(lacking)}: no structure stands for '{label}'. Add its name there to "
                "'labels'. Or set 'absent: unknown' if it was not contoured, and 'absent: empty' "
                "if there is nothing to mark."
            )
    elif any(
        label in alignment.labels_of(mark, sample.marks)
        for sample in samples
        for mark in sample.marks
    ):
        problems.append(
            f"{alignment.source.data}: '{label}' is empty, or hidden by later labels, in every "
            "mask. Set 'overlapping: true' in the scenario, list it after the labels that cover "
            "it, or leave it out at this site."
        )


def _masks_of(cases: Sequence[Case]) -> str:
    masks = list(cases[0].masks)
    first = masks[0] if len(masks) == 1 else masks[0].parent
    return f"{first} and {len(cases) - 1} more" if len(cases) > 1 else str(first)


def _order(mark: Mark) -> tuple[int, str]:
    return mark.value or 0, mark.name or ""
