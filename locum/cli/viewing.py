"""Commands that show a run's record."""

import json
import sys
import time
import webbrowser
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from locum.cli import options
from locum.cli.stopping import until_stopped
from locum.support.errors import RunError, UserError


def status(
    run: options.Run,
    at: Annotated[
        options.Date, options.date_option("At the end of this day, by the run's clock.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show which version each site serves."""
    from locum.api import record
    from locum.views.text.status import status_text

    found = record.status(run, at=at)
    print(json.dumps(asdict(found), indent=2) if as_json else status_text(found, at, run=run))


def results(
    run: options.Run,
    as_json: options.Json = False,
    as_csv: Annotated[
        bool, Option("--csv", help="Print a row per version, site and label.")
    ] = False,
    details: Annotated[
        bool, Option("--details", help="Add intervals, distances, groups and trajectories.")
    ] = False,
) -> None:
    """Show Dice per version and site and the transfer metrics, or a study's table."""
    from locum.api import record
    from locum.views.text.comparison import comparison_text, summary_csv
    from locum.views.text.results import results_csv, results_text

    if as_json and as_csv:
        raise UserError("--json and --csv exclude each other. Give one.")
    study = record.comparison(run)
    if as_json:
        print(json.dumps(asdict(study or record.results(run)), indent=2))
    elif study:
        print(summary_csv(study) if as_csv else comparison_text(study, details=details))
    else:
        found = record.results(run)
        print(results_csv(found) if as_csv else results_text(found, details=details))


def report(
    run: options.Run,
    out: Annotated[Path | None, Option(help="The file. By default RUN/report.html.")] = None,
    previews: Annotated[
        bool, Option("--previews", help="Show patients' scans from the sites that share them.")
    ] = False,
) -> None:
    """Write one HTML file with the results and the record of a run, or a study's."""
    from locum.views.html.writing import report

    written = report(run, out=out, previews=previews)
    warning = " It holds patients' images." if previews else ""
    print(f"Wrote {written.path}.{warning}")
    if written.fault:
        raise RunError(f"The record fails verification, as the report says. {written.fault}")


def card(
    run: options.Run,
    version: Annotated[int, Option(help="The version.")],
    out: Annotated[Path | None, Option(help="The file. By default RUN/card-N.html.")] = None,
) -> None:
    """Write a version's model card."""
    from locum.views.html.writing import write_card

    print(f"Wrote {write_card(run, version, out)}.")


def figures(
    run: options.Run,
    out: Annotated[Path, Option(help="The folder to write.")],
    kind: Annotated[Literal["svg", "pdf"], Option("--format")] = "svg",
) -> None:
    """Save the charts of a run or a study, each as a file."""
    from locum.views.drawing import save_figures

    print(*(f"Wrote {path}." for path in save_figures(run, out, kind)), sep="\n")


def sync(run: options.Run) -> None:
    """Restore MLflow from the record."""
    from locum.views.mlflow.ui import sync

    sync(run)
    print("MLflow shows what the record says.")


def ui(
    run: options.Run,
    port: Annotated[int, Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
    browser: Annotated[bool, Option(help="Open it in a browser.")] = True,
) -> None:
    """Open the run in MLflow."""
    from locum.views.mlflow.ui import serving

    print("Starting MLflow...", file=sys.stderr)
    with until_stopped(), serving(run, port=port) as address:
        print(f"{address}\nPress Ctrl-C to stop.", flush=True)
        if browser:
            webbrowser.open(address)
        while True:
            time.sleep(3600)
