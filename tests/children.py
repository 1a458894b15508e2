"""Commands in processes of their own, forked from one that has done the slow imports."""

import multiprocessing
import os
import signal
import sys
from contextlib import nullcontext

from locum.cli.app import main
from locum.learning import resuming as resume_file
from locum.views.mlflow import follower

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["locum.sim.preflight", "locum.clients.client", "locum.server.app"])


def started(*arguments, errors, mlflow=False):
    options = (list(map(str, arguments)), errors, mlflow, dict(os.environ))
    child = CONTEXT.Process(target=_run, args=options)
    child.start()
    return child


def _run(arguments, errors, mlflow, environment):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.update(environment)
    sys.stderr = errors.open("w", buffering=1)
    resume_file.SECONDS_BETWEEN_SAVES = 0.02  # So that kills meet saved progress too.
    if not mlflow:
        follower._start = nullcontext
    main(arguments)
