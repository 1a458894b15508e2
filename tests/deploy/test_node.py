import inspect
import subprocess
import sys

import pytest
from flwr.supernode import start_client_internal

from locum.deploy.node import LOSSES

# Flower's program is replaced by one that logs a line as Flower does, and then ends well.
SCRIPT = """
import runpy, sys
from flwr.supercore import log
from flwr.supernode import cli
cli.flower_supernode = lambda: log(40, sys.argv[1] + " %s: %s", "1", "timed out")
runpy.run_module("locum.deploy.node", run_name="__main__")
"""


@pytest.mark.parametrize("words", [*LOSSES, "Something else"])
def test_a_node_ends_when_flower_says_that_it_lost_a_message(words):
    is_a_loss = words in inspect.getsource(start_client_internal)
    done = subprocess.run([sys.executable, "-c", SCRIPT, words], capture_output=True, text=True)
    assert is_a_loss == (words in LOSSES)
    assert (done.returncode, "ConnectionError" in done.stderr) == (int(is_a_loss), is_a_loss)
