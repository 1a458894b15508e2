"""Continual learning for medical segmentation across hospital sites."""

from locum.switches import set_switches

__version__ = "0.1.0"

# Flower, MLflow, MONAI and PyTorch read their switches once, when they are imported.
set_switches()
