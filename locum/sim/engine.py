"""A run on Flower's simulation engine."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

import torch

from locum.audit.ledger import COORDINATOR_LOCK, FAILURE_FILE
from locum.deploy.superlink import superlink
from locum.sim.cluster import ray_environment
from locum.support.errors import RunError
from locum.support.files import is_locked
from locum.support.progress import LOG_VARIABLE, relaying

# Each Ray actor holds PyTorch and a model.
MOST_ACTORS = 8


def run_on_ray(run: Path, sites: int, settings: Mapping[str, str]) -> None:
    """Run both apps on Ray.

    Each actor may use every core, so that a visit has as many threads as in a local run.
    """
    log = run / "flower.log"
    progress = run / ".progress"
    failure = run / FAILURE_FILE
    failure.unlink(missing_ok=True)
    actors = min(sites, os.cpu_count() or 1, MOST_ACTORS)
    resources = f"num-supernodes={sites} client-resources-num-cpus=1 init-args-num-cpus={actors}"
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads()), "OMP_WAIT_POLICY": "PASSIVE"}
    with (
        ray_environment() as private,
        relaying(progress),
        superlink(
            log=log,
            certificates=None,
            environment={**private, **threads, LOG_VARIABLE: str(progress)},
        ) as link,
    ):
        started = link.start_run(settings, "--federation-config", resources)
        status = "starting"
        while not status.startswith("finished") and link.process.poll() is None:
            time.sleep(1)
            # Asking costs a second of processor time, which training needs more.
            if not is_locked(run / COORDINATOR_LOCK):
                status = link.status(started)
        if status == "finished:failed":
            link.copy_log(started)
    if status != "finished:completed":
        cause = failure.read_text(encoding="utf-8") if failure.exists() else None
        raise RunError(
            cause or f"The run failed on Ray. Details are in {log}. The same command resumes."
        )
