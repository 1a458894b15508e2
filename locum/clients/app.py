"""The Flower ClientApp: thin functions from message to message.

A deployed node starts a process for each, so those that need no PyTorch do not import it.
"""

import errno
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable

from locum import __version__, protocol
from locum.clients.folder import SiteFolder, SiteSettings, load
from locum.clients.serving import Order, Serving
from locum.clients.stock import Stock
from locum.errors import UserError
from locum.protocol import Failure, pack, unpack

if TYPE_CHECKING:
    from locum.clients.site import Site


def keep_errors_at_the_site(message: Message, context: Context, call: ClientAppCallable) -> Message:
    """Flower would send an exception's text, with its paths and names, to the coordinator."""
    if protocol.version_of(message.content) != __version__:
        return Message(Error(Failure.OTHER_VERSION.value, "1"), reply_to=message)
    try:
        return call(message, context)
    except Exception as error:
        from locum.learning.device import is_out_of_memory

        failure, count = Failure.INTERNAL, 1
        if isinstance(error, UserError):
            failure, count = Failure.BAD_DATA, len(error.problems)
        elif is_out_of_memory(error):
            failure = Failure.OUT_OF_MEMORY
        elif isinstance(error, OSError) and error.errno == errno.ENOSPC:
            failure = Failure.DISK_FULL
        details = f"{error}\n" if isinstance(error, UserError) else traceback.format_exc()
        with suppress(OSError), _folder(context).log.open("a", encoding="utf-8") as log:
            log.write(f"{datetime.now(UTC):%FT%TZ} {message.metadata.message_type}\n{details}")
        return Message(Error(failure.value, str(count)), reply_to=message)


app = ClientApp(mods=[keep_errors_at_the_site])


@app.query("identify")
def identify(message: Message, context: Context) -> Message:
    name = load(_folder(context).settings, SiteSettings).name
    return Message(pack(protocol.Identity(site=name)), reply_to=message)


@app.query("census")
def census(message: Message, context: Context) -> Message:
    request, _ = unpack(protocol.Census, message.content)
    counted = Stock(_folder(context), request.deliveries).census(request.known)
    return Message(pack(counted), reply_to=message)


@app.query("describe")
def describe(message: Message, context: Context) -> Message:
    return Message(pack(Stock(_folder(context), 0).inventory.fingerprint()), reply_to=message)


@app.query("lend")
def lend(message: Message, context: Context) -> Message:
    request, _ = unpack(protocol.Lend, message.content)
    return Message(pack(*_site(context).lend(request)), reply_to=message)


@app.query("borrow")
def borrow(message: Message, context: Context) -> Message:
    _, parcel = unpack(protocol.Borrow, message.content)
    assert parcel
    return Message(pack(_site(context).borrow(parcel)), reply_to=message)


@app.query("serve")
def serve(message: Message, context: Context) -> Message:
    request, model = unpack(protocol.Serve, message.content)
    serving = Serving(_folder(context))
    before, stored = serving.order.card, serving.apply(Order(**dict(request)), model)
    return Message(
        pack(protocol.Serving(before=before and before.model, model=stored)), reply_to=message
    )


@app.train()
def train(message: Message, context: Context) -> Message:
    request, model = unpack(protocol.Train, message.content)
    return Message(pack(*_site(context).train(request, model)), reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    request, model = unpack(protocol.Score, message.content)
    assert model
    return Message(pack(*_site(context).score(request, model)), reply_to=message)


def _folder(context: Context) -> SiteFolder:
    """A real node knows its own. A simulated one has only a number."""
    if own := context.node_config.get(protocol.SITE_FOLDER):
        return SiteFolder(Path(str(own)))
    keys = protocol.RUN_FOLDER, protocol.SITES, protocol.STUDY_FOLDER
    run, sites, study = (str(context.run_config[key]) for key in keys)
    name = sites.split()[int(context.node_config[protocol.PARTITION])]
    return SiteFolder.in_run(Path(run), name, Path(study) if study else None)


def _site(context: Context) -> "Site":
    from locum.clients.site import Site

    device = {**context.run_config, **context.node_config}[protocol.DEVICE]
    return Site(_folder(context), str(device))
