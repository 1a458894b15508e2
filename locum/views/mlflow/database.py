"""Keeps a run's own MLflow database usable after a move, a crash or an upgrade of MLflow."""

import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

from alembic.script import ScriptDirectory
from mlflow.store import db_migrations

from locum.support.progress import say

OWN_LOCATIONS = (
    "SELECT artifact_location FROM experiments WHERE artifact_location LIKE 'file:%/artifacts'"
)
MOVES = [
    f"UPDATE {table} SET {column} = replace({column}, :was, :now)"
    for table, column in [
        ("experiments", "artifact_location"),
        ("runs", "artifact_uri"),
        ("model_versions", "source"),
        ("model_versions", "storage_location"),
    ]
]
# SQLITE_ERROR means a missing table. A full disk or a lock says nothing about the file.
DAMAGE = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR)


def repair_database(path: Path, artifacts: str) -> None:
    """Points the database at `artifacts`, or sets it aside if this MLflow cannot open it.

    The ledger can fill a new one.
    """
    if not path.exists():
        return
    try:
        with closing(sqlite3.connect(path, timeout=20)) as database, database:
            revisions = database.execute("SELECT version_num FROM alembic_version").fetchall()
            if revisions == [(_installed_revision(),)]:
                _move_artifacts(database, artifacts)
                return
        cause = "is of another version of MLflow"
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in DAMAGE:
            raise
        cause = "is damaged"
    names = (path.with_suffix(f".old{number}") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    say(f"{path}: {cause}, so it is built again from the record. {kept.name} is the old file.")


def _installed_revision() -> str | None:
    return ScriptDirectory(db_migrations.__path__[0]).get_current_head()


def _move_artifacts(database: sqlite3.Connection, artifacts: str) -> None:
    """Rewrites the absolute paths that MLflow stores, in case the folder has moved."""
    for (was,) in database.execute(OWN_LOCATIONS).fetchall():
        if was != artifacts:
            for statement in MOVES:
                database.execute(statement, {"was": was, "now": artifacts})
