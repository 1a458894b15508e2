"""The shim: a Flower app with no code, which only names the Locum that each side has installed."""

import io
import tomllib
import zlib
from collections.abc import Mapping
from typing import Any
from zipfile import BadZipFile, ZipFile

from locum import __version__

PROJECT_FILE = "pyproject.toml"
MANIFEST = ".info/CONTENT"
MOST_BYTES = 100_000
COMPONENTS = {"serverapp": "locum.server.app:app", "clientapp": "locum.clients.app:app"}


def project(settings: Mapping[str, str], version: str = __version__) -> dict[str, Any]:
    """The content of the app's one file."""
    about = {"name": "locum", "version": version, "description": "Locum", "license": "Apache-2.0"}
    app = {"publisher": "locum", "components": COMPONENTS, "config": dict(settings)}
    return {"project": about | {"dependencies": []}, "tool": {"flwr": {"app": app}}}


def is_shim(bundle: bytes) -> bool:
    """Whether a Flower app bundle holds only the shim's file. It is read, and never unpacked."""
    try:
        with ZipFile(io.BytesIO(bundle)) as archive:
            if sorted(archive.namelist()) != [MANIFEST, PROJECT_FILE]:
                return False
            with archive.open(PROJECT_FILE) as file:
                found = tomllib.loads(file.read(MOST_BYTES).decode())
        # Another version is told apart by its messages, which gives a better error.
        return found == project(found["tool"]["flwr"]["app"]["config"], found["project"]["version"])
    except (BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, LookupError, TypeError):
        return False
