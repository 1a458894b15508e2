"""Flower's SuperNode, made to end when any of its threads fails or it loses a message.

After a network cut its main thread can die while another keeps the process alive, deaf for good.
It also drops a message that it could not move. Only a restart makes the coordinator send it again.
"""

import logging
import os
import threading
import traceback
from importlib.metadata import entry_points

LOSSES = ("Failed to receive message", "Failed to send message")


def _end(error: BaseException | None) -> None:
    traceback.print_exception(error)
    os._exit(1)


def _end_on_a_loss(record: logging.LogRecord) -> bool:
    if (text := record.getMessage()).startswith(LOSSES):
        _end(ConnectionError(text))
    return True


if __name__ == "__main__":
    logging.getLogger("flwr").addFilter(_end_on_a_loss)
    threading.excepthook = lambda failure: _end(failure.exc_value)
    try:
        entry_points(group="console_scripts")["flower-supernode"].load()()
    except BaseException as error:
        _end(error)
    os._exit(0)
