"""Commands that use a run's models, or change which one a site serves."""

from pathlib import Path
from typing import Annotated

from typer import Option

from locum.cli import options


def predict(
    run: options.Run,
    images: options.Images,
    out: options.Masks,
    site: Annotated[str | None, Option(help="By default the one that fits each scan best.")] = None,
    version: Annotated[int | None, Option(help="Use this version, served or not.")] = None,
    overwrite: options.Overwrite = False,
    dicom_seg: options.DicomSeg = False,
    force: options.Force = False,
    device: options.Device = "auto",
) -> None:
    """Segment images with what a site serves, and give a verdict on each."""
    from locum.api.predict import predict
    from locum.serving.masks import Output

    output = Output(out, overwrite, dicom_seg, force)
    predicted = predict(run, images, output, site=site, version=version, device=device)
    print(predicted)
    predicted.problems.raise_if_any()


def monitor(
    run: options.Run,
    site: options.Site,
    corrected: options.Corrected = None,
    as_csv: options.PerScan = False,
) -> None:
    """Show how the served model is doing on the scans of a site's daily work."""
    from locum.api.monitoring import monitor
    from locum.views.text.monitoring import monitoring_csv, monitoring_text

    scans = monitor(run, site=site, corrected=corrected)
    print(monitoring_csv(scans) if as_csv else monitoring_text(scans))


def cases(
    run: options.Run,
    site: options.Site,
    version: Annotated[int | None, Option(help="By default the one that it serves.")] = None,
    sheet: options.Sheet = None,
    device: options.Device = "auto",
) -> None:
    """List a site's validation and test cases from the worst to the best."""
    from locum.api.cases import case_rows, cases
    from locum.support.tables import table

    print(table(case_rows(cases(run, site=site, version=version, sheet=sheet, device=device))))


def rollback(
    run: options.Run,
    site: options.Site,
    reason: options.Reason,
    to: Annotated[int | None, Option(help="The version. By default the previous one.")] = None,
) -> None:
    """Pin a site to a version that it served before."""
    from locum.api import record
    from locum.api.interventions import rollback
    from locum.support.tables import figure

    version = rollback(run, site=site, reason=reason, to=to)
    print(f"{site} is pinned to version {version} until `locum release`.{_delay(run)}")
    dice = record.results(run).versions[version - 1].dice[site]
    print(f"Its test Dice there is {figure(dice)}. `locum results` has the other versions'.")


def release(run: options.Run, site: options.Site, reason: options.Reason) -> None:
    """Unpin a site, so that its gate decides again."""
    from locum.api.interventions import release

    release(run, site=site, reason=reason)
    _show_status(run)


def approve(
    run: options.Run,
    site: options.Site,
    version: Annotated[int, Option(help="A version that waits for approval there.")],
    reason: options.Reason,
) -> None:
    """Let a site serve a version that has passed its gate, or that it could not decide."""
    from locum.api.interventions import approve

    approve(run, site=site, version=version, reason=reason)
    print(f"Version {version} is approved at {site}.{_delay(run)}")


def recall(
    run: options.Run,
    version: Annotated[int, Option(help="The first version to withdraw.")],
    reason: options.Reason,
) -> None:
    """Withdraw a version and its descendants everywhere, for good."""
    from locum.api.interventions import recall

    recall(run, version=version, reason=reason)
    _show_status(run)


def _delay(run: Path) -> str:
    from locum.api import record

    if record.status(run).is_deployed:
        return " It is ordered; `locum status` shows when it is applied."
    return ""


def _show_status(run: Path) -> None:
    from locum.api import record
    from locum.views.text.status import status_text

    print(status_text(record.status(run), run=run))
