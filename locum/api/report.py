"""Write a run's or a study's report."""

from dataclasses import dataclass
from pathlib import Path

from locum.audit.ledger import Ledger
from locum.audit.store import REPORT_FILE
from locum.audit.study import Study
from locum.audit.verification import Verified, verify
from locum.errors import RunError, UserError
from locum.files import OWNER_ONLY, write_durably
from locum.reporting.comparison import compare_runs
from locum.reporting.report.run_page import run_page
from locum.reporting.report.study_page import study_page


@dataclass(frozen=True)
class Report:
    path: Path
    fault: str | None = None
    """Why the record fails verification."""


def report(folder: Path, *, out: Path | None = None, previews: bool = False) -> Report:
    """With `previews` it shows patients' scans, from the sites that share them."""
    path = out / REPORT_FILE if out and out.is_dir() else out or folder / REPORT_FILE
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{path}: is not the name of an HTML file. End it in .html.")
    if Study.is_in(folder):
        if previews:
            raise UserError("--previews: a study has none. Leave it out.")
        write_durably(path, study_page(compare_runs(folder)).encode())
        return Report(path)
    ledger = Ledger.open(folder)
    if previews and not any("previews" in it.lent for it in ledger.state.sites.values()):
        raise UserError(
            "--previews: no site has shared any. Where a site agrees, add previews to its "
            "'shares', and run the scenario again. Phantoms are shown without this option."
        )
    try:
        checked: Verified | str = verify(folder)
    except RunError as error:
        checked = str(error).replace(str(folder), folder.name)
    page = run_page(ledger, checked, phantoms=True, previews=previews)
    write_durably(path, page.encode(), mode=OWNER_ONLY if previews else 0o666)
    return Report(path, checked if isinstance(checked, str) else None)
