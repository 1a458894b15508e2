"""The scenarios and methods that are installed."""

import shutil
from pathlib import Path

from locum.scenario.loading import shipped_scenarios
from locum.support.errors import UserError, suggestion


def scenarios() -> dict[str, str]:
    """Returns each shipped scenario's name, with the first line of its file."""
    return {
        name: path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        for name, path in shipped_scenarios().items()
    }


def copy_scenario(name: str, out: Path) -> list[Path]:
    """Copy a shipped scenario and the tables that it names. Returns the files written."""
    path = shipped_scenarios().get(name)
    if not path:
        raise UserError(f"No scenario '{name}' ships. {suggestion(name, shipped_scenarios())}")
    text = path.read_text(encoding="utf-8")
    tables = [table for table in path.parent.glob("*.csv") if table.name in text]
    if (out / path.name).exists():
        raise UserError(f"{out / path.name}: exists. Move it away, or choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    wanted = [file for file in (path, *tables) if not (out / file.name).exists()]
    return [Path(shutil.copyfile(file, out / file.name)) for file in wanted]


def methods() -> dict[str, str]:
    """Returns each installed method's name, with the first line of its docstring."""
    from locum.methods.registry import METHODS

    return {
        name: (entry.load().__doc__ or "").partition("\n")[0]
        for name, entry in METHODS.installed.items()
    }
