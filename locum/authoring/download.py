"""Fetch a task of the Medical Segmentation Decathlon."""

import logging
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from monai.apps import DecathlonDataset, download_and_extract

from locum.scenario.fields import plain
from locum.support.errors import RunError, UserError, suggestion
from locum.support.progress import console, say

LICENCE = "CC BY-SA 4.0 (https://creativecommons.org/licenses/by-sa/4.0/)"
CREDIT = "Antonelli et al., The Medical Segmentation Decathlon, Nature Communications 13, 2022"


def download(name: str, *, out: Path, mirror: str | None = None) -> Path:
    """Returns the task's folder, which appears only once it is complete and its checksum right."""
    tasks: dict[str, str] = {
        plain(task.partition("_")[2]): task for task in DecathlonDataset.resource
    }
    aliases = {plain(word): task for task in tasks.values() for word in (task, task[:6])}
    if not (task := (tasks | aliases).get(plain(name))):
        raise UserError(f"'{name}' is not a Decathlon task. {suggestion(name, tasks)}")
    folder = out / task
    if folder.exists():
        raise UserError(f"{folder}: exists. Use it, or choose another folder with --out.")
    url = f"{mirror.rstrip('/')}/{task}.tar" if mirror else DecathlonDataset.resource[task]
    checksum = DecathlonDataset.md5[task]
    for line in (
        f"{task} from {url}",
        f"Licence: {LICENCE}",
        f"Cite: {CREDIT}",
        f"MD5: {checksum}",
    ):
        say(line)

    logging.getLogger("monai.apps.utils").disabled = True
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".download-", dir=out) as scratch:
        archive = Path(scratch, f"{task}.tar")
        try:
            download_and_extract(
                url, archive, scratch, checksum, "md5", progress=console.is_terminal
            )
        except (OSError, RuntimeError, ValueError, tarfile.TarError) as error:
            cause = "its checksum is wrong" if "check" in str(error) else error
            raise RunError(
                f"{url}: was not fetched ({cause}). Try again, or use --mirror."
            ) from None
        Path(scratch, task).rename(folder)
    return folder
