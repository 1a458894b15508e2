"""Continual learning for medical segmentation across hospital sites."""

from locum.switches import set_switches

__version__ = "0.1.0"
LIBRARIES = ("torch", "monai", "numpy", "scipy", "flwr")
"""Those whose versions a model's last bits depend on."""

# Flower, MLflow, MONAI and PyTorch read their switches once, when they are imported.
set_switches()
