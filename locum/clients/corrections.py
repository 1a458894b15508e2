"""Scores the logged predictions against the corrected masks that are handed back."""

from pathlib import Path

from locum.audit.card import Card
from locum.audit.profile import LabelProfile
from locum.audit.scores import mean_of_measured
from locum.clients.predictions import Correction, Prediction, PredictionLog, digest_of_files
from locum.imaging.case import Case
from locum.imaging.formats import read_scan
from locum.imaging.formats.names import entries, is_image, stem_of
from locum.imaging.geometry import Array
from locum.imaging.labels import Alignment
from locum.imaging.layouts.folders import MASK_ENDING
from locum.imaging.layouts.locating import image_files, mask_files
from locum.imaging.masks import read_structures
from locum.imaging.scan import Scan
from locum.metrics.masks import dice, label_pairs
from locum.scenario.source import Source
from locum.serving.reference import Reference
from locum.support.errors import Problems, UserError, listing

# A corrected mask counts against the model if its Dice is further below the usual than both.
MOST_DROP, RARE_DEVIATIONS = 0.1, 1.65


def hand_back(folder: Path, log: PredictionLog, card: Card, site: str) -> int:
    """Logs the Dice of each mask that a file in `folder` is named after. Returns their count."""
    if not folder.is_dir():
        raise UserError(f"{folder}: is not a folder. Give the one with the corrected masks.")
    logged: dict[str, dict[Path, Prediction]] = {}
    for prediction in log.predictions():
        if prediction.mask:
            logged.setdefault(stem_of(prediction.mask), {})[prediction.image] = prediction
    files = [path for path in entries(folder) if path.is_dir() or is_image(path)]
    problems, corrections = Problems(), []
    for path in files:
        with problems.gathering():
            found = logged.get(stem_of(path)) or logged.get(MASK_ENDING.sub("", stem_of(path)), {})
            if len(found) != 1:
                raise UserError(
                    f"{path}: is named like {len(found)} logged masks, and not like one. Give it "
                    "the name of the mask that it corrects, and scans names of their own."
                )
            (prediction,) = found.values()
            corrections.append(_correction(path, prediction, card, site))
    problems.raise_if_any()
    for correction in corrections:
        log.correct(correction)
    return len(corrections)


def _correction(path: Path, prediction: Prediction, card: Card, site: str) -> Correction:
    mask = prediction.mask
    if not (mask and mask.exists() and digest_of_files([mask]) == prediction.mask_sha256):
        raise UserError(
            f"{mask}: is gone or was edited, so {path.name} has nothing to be compared with. "
            "Predict that scan again into another folder, and correct only copies."
        )
    labels = card.plan.labels
    # A corrected mask has the values or the names that the predicted one had.
    rules = {label: (value, label) for value, label in enumerate(labels, start=1)}
    source = Source() if len(labels) == 1 else Source(labels=rules)
    alignment = Alignment(source, labels, card.plan.overlapping)
    scan = read_scan(image_files(prediction.image))
    predicted, corrected = (_painted(file, scan, alignment) for file in (mask, path))
    values = {label: labels.index(label) + 1 for label in prediction.volumes}
    scores = [
        dice(*pair)
        for frame, truth in corrected.items()
        for _, pair in label_pairs(
            predicted.get(frame, 0 * truth), truth, alignment.coding, values, ()
        )
        if pair
    ]
    usual = Reference.at(site, card).labels
    mean = mean_of_measured(scores)
    return Correction(
        key=prediction.key,
        dice=1.0 if mean is None else mean,
        least_dice=mean_of_measured(_least(usual[label]) for label in values if label in usual),
    )


def _least(usual: LabelProfile) -> float:
    """Where Dice varies widely, a fixed drop would doubt more scans than the alarm allows for."""
    return usual.dice - max(MOST_DROP, RARE_DEVIATIONS * usual.deviation)


def _painted(path: Path, scan: Scan, alignment: Alignment) -> dict[int | None, Array]:
    frames = read_structures(Case("", {}, mask_files(path)), scan, {})
    for structures in frames.values():
        marks = [structure.mark for structure in structures]
        if odd := [
            mark for mark in marks if not (mark.by_name or alignment.labels_of(mark, marks))
        ]:
            raise UserError(
                f"{path}: has the values {listing(odd)}, which are no labels. Number them as the "
                "predicted mask does."
            )
    return {frame: alignment.paint(found, scan.grid.shape).mask for frame, found in frames.items()}
