"""A site distrusts its coordinator, and a coordinator the other logins on its machine."""

import io
import json
import socket
import ssl
import subprocess
import zipfile
from contextlib import contextmanager

import httpx
import psutil
import pytest
import tomli_w
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.cli.build import build_fab_from_files
from flwr.supercore.task_identity import TaskIdentity

from locum import __version__, protocol
from locum.clients.app import app
from locum.clients.cases import SiteCases
from locum.clients.folder import SiteFolder
from locum.deploy import shim
from locum.deploy.certificates import Certificates, make_site_key
from locum.deploy.gateway import Gateway
from locum.deploy.superlink import flower_environment, superlink
from tests.deployments import Deployment, edit, has_scored, small_scenario
from tests.making import small_plan, small_recipe

PLAN = small_plan(patch=[1, 16, 16], spacing=[None, 1, 1], strides=[[1, 1, 1], *[[1, 2, 2]] * 2])


def odd_requests(kit):
    """Each as its type and its body, for a site that shares previews and nothing else."""
    work = {
        "plan": PLAN.model_dump(),
        "recipe": small_recipe().model_dump(),
        "deliveries": 0,
        "holdings": SiteCases(SiteFolder(kit / "state"), 0).inventory.digest,
    }
    lend = work | {"purpose": "pooling", "share": 1, "seed": 0, "parcel": 0}
    task = {"site": "a", "labels": [1]}
    train = work | {"method": {"name": "sequential"}, "visited": [], "task": task, "loans": []}
    train |= {"seed": 0, "span": None, "snapshots_at": []}
    return [
        ("query.lend", lend),
        ("query.lend", lend | {"purpose": "previews"}),
        ("query.lend", lend | {"purpose": "previews", "shares": ["pooling"]}),
        ("query.census", {"deliveries": 0, "known": "../split"}),
        ("query.census", {"deliveries": 10**12, "known": None}),
        ("query.serve", {"card": None, "recalled": ["../../site.key"]}),
        ("train", train | {"method": {"name": "os:system"}}),
        ("train", train | {"plan": work["plan"] | {"network": {"name": "os:system"}}}),
        ("train", train | {"method": {"name": "sequential", "network": "os.system"}}),
        ("train", train | {"task": task | {"site": "../b"}}),
        ("train", train | {"loans": [{"task": task, "parcels": ["../cache"]}]}),
        ("train", train | {"device": "/dev/null"}),
    ]


@pytest.fixture
def deployment(tmp_path, locum):
    deployment = Deployment(locum, small_scenario(tmp_path, "a"))
    edit(deployment.kit("a"), shares=["previews"])
    locum("site", "check", deployment.kit("a"))
    return deployment


def test_an_odd_request_gets_a_number_and_nothing_else(deployment):
    TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
    state = deployment.kit("a") / "state"
    own = {protocol.SITE_FOLDER: str(state), protocol.DEVICE: "cpu"}
    requests = odd_requests(state.parent)
    for kind, body in requests:
        record = ConfigRecord({"json": json.dumps(body), "locum": __version__})
        reply = app(
            Message(RecordDict({"body": record}), 2, kind), Context(1, 2, own, RecordDict(), {})
        )
        assert (reply.error.code, reply.error.reason) == (protocol.Failure.REFUSED, "1"), body
    assert (state / "site.log").read_text().count("was refused") == len(requests)


def bundle_of(project, **files):
    return build_fab_from_files({"pyproject.toml": tomli_w.dumps(project).encode(), **files})[0]


def with_client(reference):
    project = json.loads(json.dumps(shim.project({})))
    project["tool"]["flwr"]["app"]["components"]["clientapp"] = reference
    return project


def test_only_the_shim_passes_for_locums_app():
    true = shim.project({"run-folder": "/anywhere"})
    with_dependency = true | {"project": true["project"] | {"dependencies": ["other"]}}
    twice = io.BytesIO(bundle_of(true))
    with zipfile.ZipFile(twice, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("pyproject.toml", tomli_w.dumps(true))
    others = [
        bundle_of(true, **{"locum/clients/app.py": b"app = None"}),
        bundle_of(with_client("this:app")),
        bundle_of(with_dependency),
        twice.getvalue(),
        bundle_of(true)[:-30],
        b"",
    ]
    assert shim.is_shim(bundle_of(true)) and not any(map(shim.is_shim, others))


# A ServerApp that sends the requests in a file to the one node, and writes down the replies.
SENDER = """
import json, pathlib, time
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.serverapp import ServerApp

app = ServerApp()

@app.main()
def main(grid, context):
    folder, replies = pathlib.Path(context.run_config["folder"]), []
    while not (nodes := list(grid.get_node_ids())):
        time.sleep(0.2)
    for kind, record in json.loads((folder / "requests.json").read_text()):
        content = RecordDict({"body": ConfigRecord(record)})
        sent = grid.push_messages([Message(content, nodes[0], kind)])
        while not (found := list(grid.pull_messages(sent))):
            time.sleep(0.1)
        (reply,) = found
        replies.append([reply.error.code, reply.error.reason] if reply.has_error() else None)
    (folder / "draft").write_text(json.dumps(replies))
    (folder / "draft").rename(folder / "replies.json")
"""


@contextmanager
def own_coordinator(deployment, folder):
    """With the deployment's address and keys, but with SENDER in place of Locum's ServerApp."""
    (folder / "server").mkdir(parents=True)
    (folder / "server/app.py").write_text(SENDER)
    (folder / "sitecustomize.py").write_text(
        f"import locum.server; locum.server.__path__.insert(0, {str(folder / 'server')!r})"
    )
    certificates = Certificates(deployment.run.parent)
    gateway, options = Gateway(certificates), {"environment": {"PYTHONPATH": str(folder)}}
    with (
        socket.create_server(("127.0.0.1", deployment.port)) as listener,
        gateway.serving(listener),
        superlink(log=folder / "flower.log", certificates=certificates, **options) as link,
    ):
        link.register((deployment.kit("a") / "site.pub").read_text())
        gateway.superlink_port = link.port
        yield link


@pytest.mark.slow
def test_a_site_refuses_another_app_and_odd_requests_and_goes_on(deployment, tmp_path):
    folder, kit, marker = tmp_path / "hostile", deployment.kit("a"), tmp_path / "it ran"

    def replies_to(requests, start):
        records = [
            [kind, {"json": json.dumps(body), "locum": __version__}] for kind, body in requests
        ]
        (folder / "requests.json").write_text(json.dumps(records))
        start()
        deployment.wait_until(lambda _: (folder / "replies.json").exists())
        return json.loads((folder / "replies.json").rename(folder / "old.json").read_text())

    with deployment.site("a") as site:
        with own_coordinator(deployment, folder) as link:
            foreign = folder / "foreign"
            foreign.mkdir()
            project = with_client("intruder:app")
            project["tool"]["flwr"]["app"]["config"] = {"folder": str(folder)}
            (foreign / "pyproject.toml").write_text(tomli_w.dumps(project))
            (foreign / "intruder.py").write_text(f"open({str(marker)!r}, 'w')\napp = None")
            ((_, reason),) = replies_to([("query.identify", {})], lambda: link.start_app(foreign))
            assert reason == "This site runs only its own Locum."

            odd = [*odd_requests(kit), ("query.shell", {}), ("system", {})]
            settings = {"folder": str(folder), protocol.SITE_FOLDER: str(tmp_path)}
            replies = replies_to([*odd, ("query.identify", {})], lambda: link.start_run(settings))
            assert replies == [[protocol.Failure.REFUSED, "1"]] * len(odd) + [None]
            family = psutil.Process(site.pid).children(recursive=True)
            states = {held.status for process in family for held in process.net_connections()}
            assert states == {psutil.CONN_ESTABLISHED}
        with deployment.up():
            deployment.wait_until(has_scored(1, "a"))
    assert not marker.exists() and not list(kit.rglob("intruder*"))
    assert "Refused the Flower app 'locum/locum'" in (kit / "state/site.log").read_text()


@pytest.mark.slow
def test_no_other_process_gets_an_answer_from_the_superlink(deployment, tmp_path):
    authority = deployment.run.parent / "ca.crt"
    make_site_key(tmp_path / "stranger.key")
    with deployment.up():
        owner = psutil.Process(int((deployment.run.parent / ".pid").read_text().split()[1]))
        (port,) = [
            held.laddr.port
            for process in owner.children(recursive=True)
            for held in process.net_connections()
            if held.status == psutil.CONN_LISTEN
        ]
        (tmp_path / "config.toml").write_text(
            f'[superlink]\ndefault = "own"\n[superlink.own]\naddress = "127.0.0.1:{port}"\n'
            f'root-certificates = "{authority}"\n'
        )
        command = ["flwr", "supernode", "register", tmp_path / "stranger.pub", "--format", "json"]
        done = subprocess.run(command, env=flower_environment(tmp_path), capture_output=True)
        assert not json.loads(done.stdout)["success"]
        trust = ssl.create_default_context(cafile=authority)
        for path in ("control/start-run", "runtime/acquire-task", "fleet/pull-messages"):
            with pytest.raises(httpx.TransportError):
                httpx.post(f"https://127.0.0.1:{port}/v1/{path}", verify=trust, trust_env=False)
        with deployment.site("a"):
            deployment.wait_until(has_scored(1, "a"))
