"""Write a run's or a study's report."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from locum.audit.keys import heads_at
from locum.audit.ledger import Ledger
from locum.audit.store import REPORT_FILE
from locum.audit.study import StudyIndex
from locum.audit.verification import verify
from locum.support.errors import RunError, UserError
from locum.support.files import OWNER_ONLY, write_durably
from locum.views.comparison import compare_runs
from locum.views.html.model_card import model_card
from locum.views.html.run_page import failure_page, run_page
from locum.views.html.study_page import study_page


@dataclass(frozen=True)
class Report:
    path: Path
    fault: str | None = None
    """Why the record fails verification."""


def report(folder: Path, *, out: Path | None = None, previews: bool = False) -> Report:
    """Writes the report. With `previews` it shows patients' scans from sites that share them."""
    path = _target(out, REPORT_FILE) if out else folder / REPORT_FILE
    try:
        page, fault = _page(folder, previews)
    except RunError as error:
        fault = _without_path(error, folder)
        page = failure_page(folder.resolve().name, fault)
    write_durably(path, page.encode(), mode=OWNER_ONLY if previews else 0o666)
    if fault and path != folder / REPORT_FILE and (folder / REPORT_FILE).exists():
        with suppress(OSError):  # The folder's own page would go on calling the record intact.
            report(folder)
    return Report(path, fault)


def write_card(run: Path, version: int, out: Path | None) -> Path:
    ledger = Ledger.open(run)
    if version not in ledger.state.recalled:
        ledger.state.version(version)
    path = _target(out or run, f"card-{version}.html")
    write_durably(path, model_card(ledger, version).encode())
    return path


def _target(out: Path, name: str) -> Path:
    path = out / name if out.is_dir() else out
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{path}: is not the name of an HTML file. End it in .html.")
    return path


def _page(folder: Path, previews: bool) -> tuple[str, str | None]:
    """Returns the page, and why the record fails verification if it does."""
    if StudyIndex.is_in(folder):
        if previews:
            raise UserError("--previews: a study has none. Leave it out.")
        return study_page(compare_runs(folder)), None
    try:
        ledger = Ledger.open(folder)
    except UserError:
        if heads_at(folder) and (folder / REPORT_FILE).exists():
            raise RunError(f"{folder}: has lost its ledger. Restore it from a backup.") from None
        raise
    if previews and not any("previews" in site.lent for site in ledger.state.sites.values()):
        raise UserError(
            "--previews: no site has shared any. Where a site agrees, add previews to its "
            "'shares', and run the scenario again. Phantoms are shown without this option."
        )
    try:
        return run_page(ledger, verify(folder), phantoms=True, previews=previews), None
    except RunError as error:
        fault = _without_path(error, folder)
        return run_page(ledger, fault, phantoms=True, previews=previews), fault


def _without_path(error: RunError, folder: Path) -> str:
    """Returns the message without the folders above the run's, since a report is handed on."""
    return str(error).replace(str(folder), folder.name) if folder.name else str(error)
