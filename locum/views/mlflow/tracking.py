"""Chooses the MLflow tracking store for a run or a study, without importing MLflow."""

import os
import re
from pathlib import Path
from urllib.parse import quote

DATABASE = "mlflow.db"


def team_server() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def local_uri(folder: Path) -> str:
    return f"sqlite:///{quote((folder.resolve() / DATABASE).as_posix(), safe='/: ')}"


def tracking_uri(folder: Path) -> str:
    return team_server() or local_uri(folder)


def without_login(text: str) -> str:
    """Removes the name and password from each address in the text."""
    return re.sub(r"://[^/\s]*@", "://", text)


def cause_of(error: Exception) -> str:
    """Describes the error in one line, without any user name and password in an address."""
    if "Max retries exceeded" in str(error) or "timed out" in str(error):
        return "the server that MLFLOW_TRACKING_URI names does not answer"
    return without_login(str(error).partition("\n")[0])[:300]
