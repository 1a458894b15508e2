"""Ray: a cluster on this machine's loopback, or the one that RAY_ADDRESS names."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from locum.audit.keys import configuration_folder
from locum.support.errors import UserError
from locum.support.ports import LOOPBACK

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@contextmanager
def ray_environment() -> Iterator[dict[str, str]]:
    """Yields the environment variables for the process that starts Ray."""
    if not find_spec("ray"):
        raise UserError("--runtime ray: needs Ray. Install Locum's extra: pip install '.[ray]'")
    with TemporaryDirectory(prefix="locum-") as home:
        # Ray asks cloud metadata addresses where it runs, unless it finds this file in HOME.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # Ray's ports run any code for whoever reaches them, unless there is a token.
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        environment = {"HOME": home, "LOCUM_CONFIG": str(configuration_folder().resolve())}
        if not os.environ.get("RAY_ADDRESS"):
            environment |= token
        yield environment


@contextmanager
def cluster(device: str) -> Iterator[Map]:
    """Yields a `map` that gives each call one core, or one GPU, of the cluster."""

    def spread(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        gpus = int(device != "cpu" and "GPU" in ray.cluster_resources())
        task = ray.remote(num_cpus=1, num_gpus=gpus)(lambda item: work(item))
        return map(ray.get, [task.remote(item) for item in items])

    address = os.environ.get("RAY_ADDRESS")
    local = {} if address else {"include_dashboard": False, "_node_ip_address": LOOPBACK}
    with ray_environment() as private, patch.dict(os.environ, private):
        import ray

        ray.init(address or "local", log_to_driver=False, logging_level="ERROR", **local)
        try:
            yield spread
        finally:
            ray.shutdown()
