"""The Flower ClientApp: thin functions from message to message."""

import errno
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable
from pydantic import ValidationError

from locum import __version__, protocol
from locum.audit.monitoring import Monitored
from locum.clients.cases import SiteCases
from locum.clients.folder import ANSWER, SiteFolder, SiteSettings, load
from locum.clients.monitoring import daily_scans, summary
from locum.clients.predictions import PredictionLog
from locum.clients.serving import ServedModel, ServingOrder
from locum.protocol import Failure, Reply, pack, unpack
from locum.scenario.document import Document
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Plan
from locum.scenario.validation import dotted
from locum.support.errors import Refusal, UserError, printable

if TYPE_CHECKING:
    from locum.clients.client import SiteClient


def keep_errors_at_the_site(message: Message, context: Context, call: ClientAppCallable) -> Message:
    """Flower would send an exception's text, with its paths and names, to the coordinator."""
    try:
        if protocol.version_of(message.content) != __version__:
            return Message(Error(Failure.OTHER_VERSION.value, "1"), reply_to=message)
        return call(message, context)
    except Refusal as refusal:
        failure, count, details = Failure.REFUSED, 1, f"was refused. {printable(str(refusal))}"
    except UserError as error:
        failure, count, details = Failure.BAD_DATA, len(error.problems), f"failed.\n{error}"
    except Exception as error:
        failure, count, details = _kind_of(error), 1, f"failed.\n{traceback.format_exc()}"
    _folder(context).note(f"{printable(message.metadata.message_type)} {details}")
    return Message(Error(failure.value, str(count)), reply_to=message)


def _kind_of(error: Exception) -> Failure:
    from locum.learning.device import is_out_of_memory

    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return Failure.DISK_FULL
    return Failure.OUT_OF_MEMORY if is_out_of_memory(error) else Failure.INTERNAL


def client_app(open_site: Callable[[SiteFolder, str], "SiteClient"]) -> ClientApp:
    """`open_site` gets a site's folder and the name of its device."""
    app = ClientApp(mods=[keep_errors_at_the_site])

    def site(context: Context) -> "SiteClient":
        device = context.node_config.get(protocol.DEVICE) or context.run_config[protocol.DEVICE]
        return open_site(_folder(context), str(device))

    @app.query("identify")
    def identify(message: Message, context: Context) -> Message:
        name = load(_folder(context).settings, SiteSettings).name
        return Message(pack(protocol.Identity(site=name)), reply_to=message)

    @app.query("census")
    def count_cases(message: Message, context: Context) -> Message:
        request, _ = _request(protocol.CountCases, message.content)
        counted = SiteCases(_folder(context), request.deliveries).count(request.known)
        return Message(pack(counted), reply_to=message)

    @app.query("describe")
    def describe(message: Message, context: Context) -> Message:
        return Message(
            pack(SiteCases(_folder(context), 0).inventory.fingerprint()), reply_to=message
        )

    @app.query("lend")
    def lend(message: Message, context: Context) -> Message:
        request, _ = _request(protocol.Lend, message.content)
        return Message(pack(*site(context).lend(request)), reply_to=message)

    @app.query("borrow")
    def borrow(message: Message, context: Context) -> Message:
        _, parcel = _request(protocol.Borrow, message.content)
        assert parcel
        return Message(pack(site(context).borrow(parcel)), reply_to=message)

    @app.query("serve")
    def serve(message: Message, context: Context) -> Message:
        request, model = _request(protocol.Serve, message.content)
        serving = ServedModel(_folder(context))
        before = serving.order.card
        stored = serving.apply(ServingOrder(**dict(request)), model)
        reply = protocol.Served(before=before.model if before else None, model=stored)
        return Message(pack(reply), reply_to=message)

    @app.query("profile")
    def profile(message: Message, context: Context) -> Message:
        request, model = _request(protocol.MakeProfile, message.content)
        assert model
        return Message(pack(site(context).profile(request, model)), reply_to=message)

    @app.query("monitor")
    def monitor(message: Message, context: Context) -> Message:
        request, _ = _request(protocol.Monitor, message.content)
        return Message(pack(_monitored(_folder(context), request.after)), reply_to=message)

    @app.query("stream")
    def stream(message: Message, context: Context) -> Message:
        request, model = _request(protocol.SegmentStream, message.content)
        assert model
        site(context).segment_stream(request, model)
        return Message(pack(_monitored(_folder(context), request.after)), reply_to=message)

    @app.query("annotate")
    def annotate(message: Message, context: Context) -> Message:
        folder = _folder(context)
        if not folder.delivery(ANSWER).inventory.exists():
            raise Refusal("Simulated cases were asked for, and this site has none.")
        folder.has_annotated.touch()
        return identify(message, context)

    @app.train()
    def train(message: Message, context: Context) -> Message:
        request, model = _request(protocol.Train, message.content)
        return Message(pack(*site(context).train(request, model)), reply_to=message)

    @app.evaluate()
    def evaluate(message: Message, context: Context) -> Message:
        request, model = _request(protocol.Score, message.content)
        assert model
        return Message(pack(*site(context).score(request, model)), reply_to=message)

    return app


def _monitored(folder: SiteFolder, after: int) -> Monitored:
    size = load(folder.settings, SiteSettings).source.smallest_group
    return summary(daily_scans(PredictionLog(folder)), after=after, size=size)


def _request(kind: type[Reply], content: RecordDict) -> tuple[Reply, bytes | None]:
    try:
        request, payload = unpack(kind, content)
    except ValidationError as error:
        first = error.errors()[0]
        raise Refusal(f"Its {dotted(first['loc'])} is not valid: {first['msg']}.") from None
    if isinstance(request, protocol.Train | protocol.Inference):
        _refuse_unless_installed(request.method, request.plan)
    if isinstance(request, protocol.Serve | protocol.SegmentStream) and request.card:
        _refuse_unless_installed(request.card.method, request.card.plan)
    return request, payload


def _refuse_unless_installed(method: MethodChoice, plan: Plan) -> None:
    """Code is only ever looked up by its name, among the packages that the site installed."""
    from locum.methods.registry import METHODS
    from locum.networks.registry import NETWORKS

    try:
        METHODS.make(method, Document("the request"))
        NETWORKS.make(plan.network, Document("the request"))
    except UserError as error:
        raise Refusal(str(error)) from None


def _folder(context: Context) -> SiteFolder:
    """Returns the site's folder. A real node knows its own, and a simulated one only a number."""
    if own := context.node_config.get(protocol.SITE_FOLDER):
        return SiteFolder(Path(str(own)))
    run = str(context.run_config[protocol.RUN_FOLDER])
    sites = str(context.run_config[protocol.SITES])
    common = str(context.run_config[protocol.COMMON_FOLDER])
    name = sites.split()[int(context.node_config[protocol.PARTITION])]
    return SiteFolder.in_run(Path(run), name, Path(common) if common else None)


def _open_site(folder: SiteFolder, device: str) -> "SiteClient":
    """PyTorch loads only for the requests that need it."""
    from locum.clients.client import SiteClient

    return SiteClient(folder, device)


app = client_app(_open_site)
