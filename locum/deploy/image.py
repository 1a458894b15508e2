"""Docker's build context: a Dockerfile, and a wheel of this Locum, which is on no package index."""

from importlib.metadata import distribution, version
from importlib.resources import files
from pathlib import Path

from wheel.wheelfile import WheelFile

from locum import LIBRARIES, __version__

CONTAINER_UID = 10001
DOCKERFILE = f"""\
ARG BASE=python:3.12-slim
FROM ${{BASE}}
COPY *.whl constraints.txt /tmp/locum/
RUN python -m pip install --no-cache-dir --constraint /tmp/locum/constraints.txt /tmp/locum/*.whl
# PyTorch asks for the user's name, which a bare number lacks.
ENV HOME=/tmp USER=locum
USER {CONTAINER_UID}
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: locum\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_context(folder: Path) -> None:
    folder.mkdir()
    (folder / "Dockerfile").write_text(DOCKERFILE, encoding="utf-8")
    pins = (f"{name}=={version(name).partition('+')[0]}\n" for name in LIBRARIES)
    (folder / "constraints.txt").write_text("".join(pins), encoding="utf-8")
    _write_wheel(folder / f"locum-{__version__}-py3-none-any.whl")


def _write_wheel(path: Path) -> None:
    installed = distribution("locum")
    info = f"locum-{__version__}.dist-info"
    texts = {
        "METADATA": installed.read_text("METADATA") or installed.read_text("PKG-INFO"),
        "entry_points.txt": installed.read_text("entry_points.txt"),
        "WHEEL": WHEEL,
    }
    with WheelFile(path, "w") as wheel:
        for package in ("locum", "locum_scenarios"):
            root = Path(str(files(package)))
            for file in sorted(root.rglob("*")):
                if file.suffix in (".py", ".typed", ".yaml", ".csv", ".html", ".css"):
                    wheel.write(str(file), f"{package}/{file.relative_to(root).as_posix()}")
        for name, text in texts.items():
            wheel.writestr(f"{info}/{name}", str(text))
