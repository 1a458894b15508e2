"""How the served model is doing on the scans of daily work, from the site's own log."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from locum.audit.monitoring import MOST_BLOCKS, Alarm, Block, Monitored
from locum.clients.predictions import Correction, Prediction, PredictionLog
from locum.metrics.drift import Drift, drifts

# A version that came this few scans before a drift may have caused it.
RECENT_SCANS = 10


@dataclass(frozen=True)
class DailyScan:
    prediction: Prediction
    correction: Correction | None

    @property
    def true_dice(self) -> float | None:
        return self.correction.dice if self.correction else self.prediction.simulated_dice

    @property
    def is_doubtful(self) -> bool:
        """A corrected mask overrules the verdict."""
        if self.correction and self.correction.least_dice is not None:
            return self.correction.dice < self.correction.least_dice
        return self.prediction.verdict != "ok"


def daily_scans(log: PredictionLog) -> list[DailyScan]:
    """Returns each scan once per served version, without the files that were no scans."""
    corrections = {correction.key: correction for correction in log.corrections()}
    counted = {
        prediction.key: prediction
        for prediction in log.predictions()
        if prediction.verdict and prediction.is_served and "file" not in prediction.objections
    }
    return [DailyScan(prediction, corrections.get(key)) for key, prediction in counted.items()]


def standing_alarm(scans: Sequence[DailyScan]) -> Alarm | None:
    found = drifts(scan.is_doubtful for scan in scans)
    return _alarm(found[-1], scans) if found and found[-1].end is None else None


def summary(scans: Sequence[DailyScan], *, after: int, size: int) -> Monitored:
    """Returns what may leave the site: the whole blocks of `size` that follow scan `after`.

    A block always has the same scans, so that no two replies give a single one away.
    """
    ends = range(size * (after // size + 1), len(scans) + 1, size)[:MOST_BLOCKS]
    blocks = tuple(block_of(scans[end - size : end], end) for end in ends)
    return Monitored(blocks=blocks, alarm=standing_alarm(scans))


def block_of(scans: Sequence[DailyScan], last: int) -> Block:
    verdicts = [scan.prediction.verdict for scan in scans]
    return Block(
        last=last,
        scans=len(scans),
        review=verdicts.count("review"),
        refused=verdicts.count("refused"),
        expected_dice=_mean_of_all([scan.prediction.expected_dice for scan in scans]),
        true_dice=_mean_of_all([scan.true_dice for scan in scans]),
    )


def _mean_of_all(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), 3) if len(known) == len(values) else None


def _alarm(drift: Drift, scans: Sequence[DailyScan]) -> Alarm:
    """If a new version came shortly before, and the scans look as ever, the version is to blame."""
    span = scans[drift.start : drift.raised + 1]
    flagged = [scan.prediction for scan in span if scan.is_doubtful]
    looks_changed = fmean("scan" in prediction.objections for prediction in flagged) >= 0.5
    before = scans[max(drift.start - RECENT_SCANS, 0)].prediction
    has_new_version = before.version < flagged[-1].version
    remedy = "rollback" if has_new_version and not looks_changed else "visit"
    return Alarm.model_validate(
        {"scan": drift.raised + 1, "flagged": len(flagged), "among": len(span), "remedy": remedy}
    )
