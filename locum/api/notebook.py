"""What `import locum` offers: the commands' own functions, with objects and DataFrames."""

import datetime
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING

from locum.api import audit, interventions, monitoring, record
from locum.api import predict as predicting
from locum.api import run as running
from locum.audit.ledger import Ledger
from locum.audit.verification import Verified
from locum.scenario.loading import find_scenario
from locum.scenario.schema import Scenario
from locum.serving.masks import Output
from locum.sim.runtimes import Runtime
from locum.support.errors import RunError, UserError
from locum.views.comparison import compare_runs
from locum.views.html import writing as reporting
from locum.views.results import Summary
from locum.views.status import SiteStatus
from locum.views.text.comparison import run_rows, summary_rows
from locum.views.text.monitoring import scan_rows
from locum.views.text.results import results_rows

if TYPE_CHECKING:
    from pandas import DataFrame

Where = str | Path
Day = str | datetime.date


@dataclass(frozen=True)
class ScenarioFile:
    """A scenario with its overrides. A run reads the file again, so an edit takes effect."""

    path: Path
    overrides: tuple[str, ...]
    settings: Scenario = field(repr=False)
    """The settings as they were when the file was loaded."""


class Run:
    """A run's folder. Each call reads the record as it is then."""

    def __init__(self, path: Where) -> None:
        self.path = Ledger.open(_path(path)).run

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def results(self) -> "DataFrame":
        """Test scores, with a row per version, site and label."""
        return _frame(results_rows(record.results(self.path)))

    def summary(self) -> Summary:
        """Final Dice and the transfer metrics."""
        return record.results(self.path).summary

    def status(self, *, at: Day | None = None) -> "DataFrame":
        """What each site serves, now or at the end of a day."""
        sites = record.status(self.path, at=_day(at)).sites
        rows = ([name, *asdict(site).values()] for name, site in sites.items())
        frame = _frame([["site", *(column.name for column in fields(SiteStatus))], *rows])
        return frame.astype({"version": "Int64", "applied_version": "Int64"}).set_index("site")

    def predict(
        self,
        images: Where | Sequence[Where],
        *,
        out: Where,
        site: str | None = None,
        version: int | None = None,
        overwrite: bool = False,
        dicom_seg: bool = False,
        force: bool = False,
        device: str = "auto",
    ) -> list[Path]:
        """Write masks and predictions.csv. If a scan is refused, it raises once all are done."""
        given = [images] if isinstance(images, Where) else images
        predicted = predicting.predict(
            self.path,
            [_path(image) for image in given],
            Output(_path(out), overwrite, dicom_seg, force),
            site=site,
            version=_number(version),
            device=device,
        )
        predicted.problems.raise_if_any()
        return predicted.masks

    def monitor(self, *, site: str, corrected: Where | None = None) -> "DataFrame":
        """The site's logged scans, after scoring the corrected masks in a folder."""
        folder = _path(corrected) if corrected else None
        return _frame(scan_rows(monitoring.monitor(self.path, site=site, corrected=folder)))

    def rollback(self, *, site: str, reason: str, to: int | None = None) -> int:
        """Pin a site to a version that it served before, and return that."""
        return interventions.rollback(self.path, site=site, reason=reason, to=_number(to))

    def release(self, *, site: str, reason: str) -> None:
        """Unpin a site, so that its gate decides again."""
        interventions.release(self.path, site=site, reason=reason)

    def approve(self, *, site: str, version: int, reason: str) -> None:
        """Let a site serve a version that waits for a person."""
        interventions.approve(self.path, site=site, version=int(version), reason=reason)

    def recall(self, *, version: int, reason: str) -> tuple[int, ...]:
        """Withdraw a version and its descendants for good, and return them."""
        return interventions.recall(self.path, version=int(version), reason=reason)

    def verify(self) -> Verified:
        """Raises a `RunError` if the ledger or a model was changed."""
        return audit.verify(self.path)

    def report(self, *, out: Where | None = None, previews: bool = False) -> Path:
        """Write the HTML report. `previews` shows scans from the sites that share them."""
        return _written(
            reporting.report(self.path, out=_path(out) if out else None, previews=previews)
        )


class Study:
    """A study's folder."""

    def __init__(self, path: Where) -> None:
        self.path = _path(path)
        if not record.comparison(self.path):
            raise UserError(f"{self.path}: is not a study. Give the folder that `compare` wrote.")

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    def summary(self) -> "DataFrame":
        """Each method's means and standard deviations, the best first."""
        return _frame(summary_rows(compare_runs(self.path))).set_index("method")

    def results(self) -> "DataFrame":
        """The study's results, with a row per run."""
        return _frame(run_rows(compare_runs(self.path)))

    def report(self, *, out: Where | None = None) -> Path:
        return _written(reporting.report(self.path, out=_path(out) if out else None))


def load(scenario: Where, overrides: Mapping[str, object] | None = None) -> ScenarioFile:
    """Load a YAML file or a shipped scenario. `overrides` has dotted keys, as `--set` does."""
    from locum.methods.scenario import load as load_checked

    path = find_scenario(scenario).resolve()
    given = tuple(f"{key}={_yaml(value)}" for key, value in (overrides or {}).items())
    return ScenarioFile(path, given, load_checked(path, given))


def run(
    scenario: ScenarioFile | Where,
    *,
    out: Where | None = None,
    until: Day | None = None,
    repeat: Sequence[str] = (),
    runtime: Runtime = "local",
    device: str = "auto",
) -> Run:
    """Run a scenario, or go on with it, as `locum run` does."""
    path, overrides = _source(scenario)
    folder = running.run(
        path,
        out=_path(out) if out else None,
        overrides=overrides,
        until=_day(until),
        repeat=_words(repeat),
        runtime=runtime,
        device=device,
    )
    return Run(folder)


def compare(
    scenario: ScenarioFile | Where,
    *,
    methods: Sequence[str] = (),
    grid: Mapping[str, Sequence[object]] | None = None,
    orders: Sequence[str | Sequence[str]] = (),
    seeds: int = 1,
    folds: int | None = None,
    out: Where | None = None,
    runtime: Runtime = "local",
    device: str = "auto",
) -> Study:
    """Run a study, or go on with it, as `locum compare` does."""
    from locum.studies import compare as comparing

    path, overrides = _source(scenario)
    site_orders = [orders] if isinstance(orders, str) else orders
    folder, _ = comparing.compare(
        path,
        methods=_words(methods),
        grid=[f"{key}={','.join(map(_yaml, values))}" for key, values in (grid or {}).items()],
        orders=[",".join(_words(order)) for order in site_orders],
        seeds=seeds,
        folds=folds,
        out=_path(out) if out else None,
        overrides=overrides,
        runtime=runtime,
        device=device,
    )
    return Study(folder)


def _written(report: reporting.Report) -> Path:
    if report.fault:
        raise RunError(f"The record fails verification, as {report.path} says. {report.fault}")
    return report.path


def _source(scenario: ScenarioFile | Where) -> tuple[Where, tuple[str, ...]]:
    if isinstance(scenario, ScenarioFile):
        return scenario.path, scenario.overrides
    return scenario, ()


def _frame(rows: list[list[object]]) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(rows[1:], columns=rows[0])


def _path(given: Where) -> Path:
    """Make a path absolute, since a notebook may change its working folder."""
    return Path(given).expanduser().absolute()


def _day(given: Day | None) -> datetime.date | None:
    try:
        return datetime.date.fromisoformat(str(given)[:10]) if given else None
    except ValueError:
        raise UserError(f"{given!r} is not a date. Write it like 2024-01-15.") from None


def _number(given: int | None) -> int | None:
    """Convert to a plain int, since a number taken from a DataFrame is NumPy's."""
    return None if given is None else int(given)


def _words(given: Sequence[str]) -> list[str]:
    return given.replace(",", " ").split() if isinstance(given, str) else list(given)


def _yaml(value: object) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)
