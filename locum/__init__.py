"""Continual learning for medical segmentation across hospital sites."""

from importlib import import_module
from typing import TYPE_CHECKING

from locum.support.errors import RunError, UserError
from locum.support.switches import set_switches

__all__ = ["Run", "RunError", "ScenarioFile", "Study", "UserError", "compare", "load", "run"]
__version__ = "0.3.0"
LIBRARIES = ("torch", "numpy", "scipy", "monai", "flwr")
"""The libraries whose versions a model's last bits depend on."""

# Flower, MLflow, MONAI and PyTorch read their switches once, when they are imported.
set_switches()

if TYPE_CHECKING:
    from locum.api.notebook import Run, ScenarioFile, Study, compare, load, run
else:

    def __getattr__(name: str) -> object:
        """Import the API on first use, so that a command imports only what it needs."""
        if name not in __all__:
            raise AttributeError(f"module 'locum' has no attribute {name!r}")
        return getattr(import_module("locum.api.notebook"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
