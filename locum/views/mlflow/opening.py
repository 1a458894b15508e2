"""The MLflow view of a folder. MLflow takes seconds to import, so that waits until it is needed."""

from pathlib import Path
from typing import TYPE_CHECKING

from locum.audit.study import StudyIndex

if TYPE_CHECKING:
    from locum.views.mlflow.view import MlflowView


def view_of(folder: Path, *, repairs: bool = True) -> "MlflowView":
    from locum.views.mlflow.run_view import RunView
    from locum.views.mlflow.study_view import StudyView

    return (StudyView if StudyIndex.is_in(folder) else RunView)(folder, repairs=repairs)
