"""Commands that use a run's models, or change which one a site serves."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from locum.cli import options


def predict(
    run: options.Run,
    images: Annotated[list[Path], Argument(help="Files, folders of them, or DICOM folders.")],
    site: options.Site,
    out: Annotated[Path, Option(help="The folder for the masks.")],
    version: Annotated[int | None, Option(help="Use this version, served or not.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier masks.")] = False,
    dicom_seg: Annotated[bool, Option("--dicom-seg", help="Write DICOM SEG.")] = False,
    device: options.Device = "auto",
) -> None:
    """Segment images with the version that a site serves."""
    from locum.api.predict import predict

    done = predict(
        run,
        images,
        site=site,
        out=out,
        version=version,
        overwrite=overwrite,
        dicom_seg=dicom_seg,
        device=device,
    )
    count = len(done.masks)
    print(f"Wrote {count} mask{'s' * (count != 1)} from version {done.version} to {out}.")


def rollback(
    run: options.Run,
    site: options.Site,
    reason: options.Reason,
    to: Annotated[int | None, Option(help="The version. By default the previous one.")] = None,
) -> None:
    """Pin a site to a version that it served before."""
    from locum.api.rollback import rollback

    version = rollback(run, site=site, reason=reason, to=to)
    print(f"{site} serves version {version}, and keeps it until `locum release`.")


def release(run: options.Run, site: options.Site, reason: options.Reason) -> None:
    """Unpin a site, so that its gate decides again."""
    from locum.api import record
    from locum.api.rollback import release
    from locum.reporting.text import status_text

    release(run, site=site, reason=reason)
    print(status_text(record.status(run)))
