"""A hospital's commands in a deployment."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from locum.cli import options
from locum.cli.stopping import until_stopped

Kit = Annotated[Path, Argument(help="The kit that the coordinator sent.")]


def check(kit: Kit, sheet: options.Sheet = None) -> None:
    """Check the cases, and the way to the coordinator."""
    from locum.api import hospital
    from locum.cli.check_text import site_text

    found = hospital.check(kit, sheet=sheet)
    quoted = shlex.quote(str(kit))
    print(site_text(found.site.name, found.site, found.inventory, found.labels), end="\n\n")
    if found.unreachable:
        print(f"The coordinator at {found.address} cannot be reached now: {found.unreachable}.")
    else:
        print(f"The coordinator at {found.address} answers with the right certificate.")
    if found.has_changed:
        print("The cases have no problems. They or the settings have changed since the site was")
        print("started: stop it and start it again to use them.")
    elif found.is_running:
        print("The cases have no problems, and the site is running with them.")
    else:
        command = "start" if found.has_key else "key"
        print(f"The cases have no problems. Next:\n  locum site {command} {quoted}")


def start(
    kit: Kit,
    docker: Annotated[bool, Option("--docker", help="In a container, until `stop`.")] = False,
    device: options.Device = "auto",
) -> None:
    """Connect to the coordinator, and stay available for training and scoring."""
    from locum.api import hospital

    with until_stopped():
        hospital.start(kit, docker=docker, device=device)
        print(f"It runs in a container until `locum site stop {shlex.quote(str(kit))}`.")


def compose(kit: Kit, device: options.Device = "auto") -> None:
    """Prepare the kit's Compose file for this machine, to start it with Docker Compose."""
    from locum.api import hospital

    file = hospital.prepare_compose(kit, device=device)
    print(f"Next:\n  docker compose --file {shlex.quote(str(file))} up --detach")


def stop(kit: Kit) -> None:
    """Stop the container that `start --docker` made."""
    from locum.api import hospital

    hospital.stop(kit)
    print("Stopped.")


def key(kit: Kit) -> None:
    """Make this hospital's own key."""
    from locum.api import hospital

    print(f"Send {hospital.make_key(kit)} to the coordinator. The private half stays here.")


def predict(
    kit: Kit,
    images: options.Images,
    out: options.Masks,
    overwrite: options.Overwrite = False,
    dicom_seg: options.DicomSeg = False,
    force: options.Force = False,
    device: options.Device = "auto",
) -> None:
    """Segment images with the version that this site serves. It needs no coordinator."""
    from locum.api import hospital
    from locum.serving.masks import Output

    output = Output(out, overwrite, dicom_seg, force)
    predicted = hospital.predict(kit, images, output, device=device)
    print(predicted)
    predicted.problems.raise_if_any()


def monitor(kit: Kit, corrected: options.Corrected = None, as_csv: options.PerScan = False) -> None:
    """Show how the served model is doing on the scans of daily work."""
    from locum.api import hospital
    from locum.views.text.monitoring import monitoring_csv, monitoring_text

    scans = hospital.monitor(kit, corrected=corrected)
    print(monitoring_csv(scans) if as_csv else monitoring_text(scans))


def cases(kit: Kit, sheet: options.Sheet = None, device: options.Device = "auto") -> None:
    """List the validation and test cases from the worst to the best."""
    from locum.api import hospital
    from locum.api.cases import case_rows
    from locum.support.tables import table

    print(table(case_rows(hospital.cases(kit, sheet=sheet, device=device))))


def log(
    kit: Kit,
    version: Annotated[int | None, Option(help="Only this version's.")] = None,
    recalled: Annotated[bool, Option("--recalled", help="Only recalled versions'.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, with the hashes.")] = False,
) -> None:
    """List the predictions made here."""
    from locum.api import hospital
    from locum.support.tables import csv_text, table

    keys = ["time", "version", "image", "mask"]
    if as_csv:
        keys += ["model", "image_sha256", "mask_sha256", "verdict"]
    found = hospital.predictions(kit, version=version, recalled=recalled)
    rows = [
        keys,
        *([prediction.model_dump(mode="json")[key] for key in keys] for prediction in found),
    ]
    print(csv_text(rows) if as_csv else table(rows))
