"""A site's daily work as plain text and CSV. It names scans, and is shown only at the site."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta
from pathlib import Path
from statistics import median

from locum.audit.scores import mean_of_measured
from locum.clients.monitoring import DailyScan, standing_alarm
from locum.metrics.drift import SCANS_PER_FALSE_ALARM
from locum.support.tables import csv_text, figure, table
from locum.views.drift import REMEDIES, alarm_words

MOST_ROWS = 24
PERIODS: dict[str, Callable[[date], date]] = {
    "day": lambda day: day,
    "week from": lambda day: day - timedelta(day.weekday()),
    "month from": lambda day: day.replace(day=1),
}
VERDICTS = ("ok", "review", "refused")


def monitoring_text(scans: Sequence[DailyScan]) -> str:
    if not scans:
        return "No scan is logged yet. `predict` logs each one that it segments for this site."
    for heading, start_of in PERIODS.items():  # noqa: B007
        periods: dict[date, list[DailyScan]] = {}
        for scan in scans:
            periods.setdefault(start_of(scan.prediction.day), []).append(scan)
        if len(periods) <= MOST_ROWS:
            break
    labels, unit = _labels(scans), scans[-1].prediction.volume_unit
    rows: list[list[object]] = [
        [
            heading,
            "version",
            *VERDICTS,
            "expected Dice",
            "true Dice",
            *(f"{label}, {unit}" for label in labels),
        ]
    ]
    rows += [[start, *_cells(found, labels)] for start, found in sorted(periods.items())]
    if alarm := standing_alarm(scans):
        day = scans[alarm.scan - 1].prediction.day
        outcome = f"DRIFT ALARM since {day}: {alarm_words(alarm)}. {REMEDIES[alarm.remedy]}."
    else:
        outcome = "There is no drift alarm."
    rate = (
        f"While 9 in 10 usual scans are ok, under 1 in {SCANS_PER_FALSE_ALARM} raises one falsely."
    )
    return f"Verdicts, mean Dice and median volumes\n{table(rows)}\n\n{outcome} {rate}"


def monitoring_csv(scans: Sequence[DailyScan]) -> str:
    return csv_text(scan_rows(scans))


def scan_rows(scans: Sequence[DailyScan]) -> list[list[object]]:
    labels = _labels(scans)
    keys = ["day", "image", "version", "verdict", "reason", "expected_dice"]
    rows: list[list[object]] = [[*keys, "true_dice", *(f"volume_{label}" for label in labels)]]
    for scan in scans:
        own = (getattr(scan.prediction, key) for key in keys)
        cells = (str(cell) if isinstance(cell, Path) else cell for cell in own)
        rows.append([*cells, scan.true_dice, *map(scan.prediction.volumes.get, labels)])
    return rows


def _labels(scans: Sequence[DailyScan]) -> list[str]:
    return list(dict.fromkeys(label for scan in scans for label in scan.prediction.volumes))


def _cells(scans: Sequence[DailyScan], labels: Sequence[str]) -> list[object]:
    predictions = [scan.prediction for scan in scans]
    verdicts = [prediction.verdict for prediction in predictions]
    volumes = (
        [prediction.volumes[label] for prediction in predictions if label in prediction.volumes]
        for label in labels
    )
    return [
        predictions[-1].version,
        *map(verdicts.count, VERDICTS),
        figure(mean_of_measured(prediction.expected_dice for prediction in predictions)),
        figure(mean_of_measured(scan.true_dice for scan in scans)),
        *(f"{median(found):.4g}" if found else "-" for found in volumes),
    ]
