"""Flower's SuperNode, made to end when any of its threads fails.

After a network cut its main thread can die while another keeps the process alive, deaf for good.
"""

import os
import threading
import traceback
from importlib.metadata import entry_points


def _end(error: BaseException | None) -> None:
    traceback.print_exception(error)
    os._exit(1)


if __name__ == "__main__":
    threading.excepthook = lambda failure: _end(failure.exc_value)
    try:
        entry_points(group="console_scripts")["flower-supernode"].load()()
    except BaseException as error:
        _end(error)
    os._exit(0)
