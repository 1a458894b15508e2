"""Environment switches, most of which stop a library from calling out. Children inherit them."""

import os

FLOWER_HOME = "LOCUM_FLWR_HOME"
SWITCHES = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
}


def set_switches() -> None:
    os.environ.update(SWITCHES)
    # Huge pages for PyTorch's large tensors. Faulting in small ones costs a fifth of a large step.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # MLflow's own patience with a server that is down would hold a finished run for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    # Flower's own ~/.flwr lists its vendor's hosted service.
    usual = os.path.expanduser("~/.cache/locum/flwr")  # noqa: PTH111
    os.environ["FLWR_HOME"] = os.environ.get(FLOWER_HOME, usual)
