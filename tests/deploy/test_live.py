"""A deployment's commands and coordinator, with nodes that connect inside this process."""

import math
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from filelock import FileLock
from flwr.app import Context, RecordDict
from flwr.supercore.task_identity import TaskIdentity
from ruamel.yaml import YAML

from locum import __version__, protocol
from locum.audit.ledger import Ledger
from locum.clients.app import app
from locum.clients.client import SiteClient
from locum.clients.serving import ServedModel
from locum.learning.checkpoint import Checkpoint
from locum.server import live
from locum.sim.grid import LocalGrid
from tests.deployments import Deployment, edit, small_scenario
from tests.making import facts, models, paired_site, write


class Network(LocalGrid):
    def __init__(self, deployment, locum):
        TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
        super().__init__(app, {})
        self._deployment, self._locum, self.connected = deployment, locum, {}
        self.meanwhile = []
        self.coordinator = live.LiveCoordinator(Ledger(deployment.run), self, hours_per_request=1)

    def get_nodes(self):
        return self.connected.values()

    def pull_messages(self, message_ids):
        """What is in `meanwhile` happens before the next reply."""
        if self.meanwhile:
            self.meanwhile.pop(0)()
            return []
        return super().pull_messages(message_ids)

    def connect(self, site):
        self.plug_in(site)
        self.step()

    def plug_in(self, site):
        kit, node = self._deployment.kit(site), len(self._nodes) + 2
        self._locum("site", "check", kit)
        settings = {protocol.SITE_FOLDER: str(kit / "state"), protocol.DEVICE: "cpu"}
        self._nodes[node] = Context(1, node, settings, RecordDict(), {})
        key = live._pem((kit / "site.pub").read_text().strip())
        self.connected[site] = SimpleNamespace(
            node_id=node, public_key=key, last_activated_at=str(node)
        )

    def disconnect(self, site):
        del self.connected[site]
        self.step()

    def step(self):
        for _ in range(2):
            self.coordinator.step()


@pytest.fixture
def deployment(tmp_path, locum):
    return Deployment(locum, small_scenario(tmp_path, "ab", method="rehearsal"))


@pytest.fixture
def network(deployment, locum):
    return Network(deployment, locum)


def test_keys_are_private_and_no_image_or_container_gets_more_than_it_needs(deployment, tmp_path):
    keys = list(deployment.folder.rglob("*.key"))
    assert len(keys) == 3 and {key.stat().st_mode & 0o777 for key in keys} == {0o600}
    assert not any(
        b"PRIVATE KEY-" in path.read_bytes() for path in deployment.folder.glob("**/image/*")
    )
    assert str(tmp_path) not in (deployment.run / "ledger.jsonl").read_text()
    (site,) = YAML().load(deployment.kit("a") / "compose.yaml")["services"].values()
    coordinator, mlflow = YAML().load(deployment.run.parent / "compose.yaml")["services"].values()
    writable = [volume["source"] for volume in site["volumes"] if not volume["read_only"]]
    assert writable == [str(deployment.kit("a") / "state")] and "ports" not in site
    assert str(tmp_path / "a") in [volume["source"] for volume in site["volumes"]]
    assert all(service["ports"][0].startswith("127.0.0.1:") for service in (coordinator, mlflow))
    assert not any(service["user"].startswith("0:") for service in (site, coordinator, mlflow))


def test_a_kits_wheel_is_this_locum(deployment, tmp_path):
    (wheel,) = deployment.kit("a").glob("image/*.whl")
    options = ["--no-deps", "--no-index", "--quiet", "--target", tmp_path / "target"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, wheel], check=True)
    assert (tmp_path / "target/locum_scenarios/demo.yaml").exists()
    entry_points = zipfile.ZipFile(wheel).read(f"locum-{__version__}.dist-info/entry_points.txt")
    assert b"locum.methods" in entry_points


def test_an_order_is_applied_when_the_site_is_next_connected(deployment, network, locum, tmp_path):
    run, kit, image = deployment.run, deployment.kit("a"), tmp_path / "a/images/case0.png"

    def serves():
        site = deployment.status()["status"]["sites"]["a"]
        return site["version"], site["applied_version"]

    def predict(expect=0):
        return locum(
            "site", "predict", kit, image, "--out", tmp_path / "m", "--overwrite", expect=expect
        )

    network.connect("a")
    network.connect("b")
    assert serves() == (None, None) and "serves no version" in predict(expect=2).err
    for version in (1, 2):
        locum("approve", run, "--site", "a", "--version", version, "--reason", "reviewed")
        network.step()
    network.disconnect("a")
    locum("rollback", run, "--site", "a", "--reason", "doubt")
    network.step()
    assert serves() == (1, 2) and "from version 2" in predict().out
    assert "version 2, version 1 is ordered, pinned, offline" in locum("status", run).out
    locum("recall", run, "--version", 2, "--reason", "wrong")
    network.connect("a")
    assert serves() == (1, 1) and "from version 1" in predict().out
    _, row = locum("site", "log", kit, "--recalled", "--csv").out.splitlines()
    assert f",2,{image}," in row and models(run)[1] in row
    assert [fact.version for fact in facts(run, "applied") if fact.site == "a"] == [1, 2, 1]
    assert (
        "belongs to a deployment"
        in locum("run", tmp_path / "scenario.yaml", "--out", run, expect=2).err
    )


def test_an_alarm_reaches_the_coordinator_and_no_scan_is_named(tmp_path, locum, monkeypatch):
    monkeypatch.setattr(live, "SECONDS_BETWEEN_REPORTS", 0)
    scenario = small_scenario(tmp_path, "a")
    paired_site(tmp_path / "a", 16, suffix=".png")
    deployment = Deployment(locum, scenario)
    network, kit = Network(deployment, locum), deployment.kit("a")
    network.connect("a")
    locum("approve", deployment.run, "--site", "a", "--version", 1, "--reason", "reviewed")
    network.step()
    for index in range(5):
        noise = np.random.default_rng(index).integers(0, 255, (32, 36), np.uint8)
        write(tmp_path / f"new/patient{index}.png", noise)
    locum("site", "predict", kit, tmp_path / "new", "--out", tmp_path / "masks", "--force")
    assert "DRIFT ALARM" in locum("site", "monitor", kit).out
    network.step()
    assert "4 of 4 scans" in deployment.status()["status"]["sites"]["a"]["alarm"]
    assert "patient0" not in (deployment.run / "ledger.jsonl").read_text()
    network.step()
    assert len(facts(deployment.run, "scans_monitored")) == 1
    locum("audit", "verify", deployment.run)


def test_only_the_hospitals_own_file_gives_consent(deployment, network):
    network.connect("a")
    assert not facts(deployment.run, "cases_collected")
    edit(deployment.kit("a"), shares=["rehearsal"])
    network.connect("a")
    network.connect("b")
    assert list(facts(deployment.run, "version_trained")[-1].data) == ["a", "b"]
    edit(deployment.kit("a"), shares=[])
    network.connect("a")
    assert not list(deployment.run.glob("shared/a/*"))


def test_a_site_is_known_by_its_key_and_not_by_its_name(deployment, network):
    edit(deployment.kit("a"), name="b")
    network.connect("a")
    assert [fact.site for fact in facts(deployment.run, "version_trained")] == ["a"]


def test_sites_bring_their_own_keys_and_are_added_and_revoked(tmp_path, locum):
    deployment = Deployment(locum, small_scenario(tmp_path, "a"), "--own-keys")
    folder, network, public = (
        deployment.folder,
        Network(deployment, locum),
        deployment.kit("a") / "site.pub",
    )
    assert not list(folder.glob("sites/*/*.key")) and deployment.status()["without_key"] == ["a"]
    locum("site", "key", deployment.kit("a"))
    network.connect("a")
    assert not models(deployment.run)
    locum("deploy", "add", folder, "a", "--public-key", public)
    locum("deploy", "add", folder, "late")
    assert "is not a folder" in locum("site", "check", deployment.kit("late"), expect=2).err
    edit(deployment.kit("late"), data=str(paired_site(tmp_path / "late", seed=9, suffix=".png")))
    network.connect("late")
    locum("deploy", "revoke", folder, "a", "--reason", "left the study")
    locum("deploy", "visit", folder, "late")
    network.step()
    scored = [(fact.version, fact.site) for fact in facts(deployment.run, "version_scored")]
    assert scored[-1] == (3, "late") and (3, "a") not in scored and (2, "a") in scored
    for arguments, message in (
        (["a", "--public-key", public], "was enrolled before"),
        (["a", "--public-key", public.with_suffix(".key")], "is not a site's public key"),
        (["late"], "revoke it first"),
        (["no spaces"], "is not a valid name"),
    ):
        assert message in locum("deploy", "add", folder, *arguments, expect=2).err
    locum("deploy", "add", folder, "a")
    network.connect("a")
    assert facts(deployment.run, "version_scored")[-1].site == "a"


def changed(change):
    def reply(trained, content):
        weights = Checkpoint.from_bytes(content).weights
        return trained, Checkpoint(change(weights, next(iter(weights)))).to_bytes()

    return reply


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (
            changed(lambda weights, name: weights | {name: weights[name][:1]}),
            "sent a model of another shape",
        ),
        (
            changed(lambda weights, name: weights | {name: torch.zeros(9_000_000)}),
            "sent a model that is too large",
        ),
        (changed(lambda weights, name: weights | {name: weights[name] * torch.nan}), None),
        (lambda trained, _: (trained, b"no tensors"), "sent no readable model"),
        (
            lambda trained, content: (trained.model_copy(update={"steps": 0}), content),
            "sent a reply that is not valid",
        ),
    ],
)
def test_a_bad_reply_is_not_used_and_stops_no_other_site(
    deployment, network, monkeypatch, spoil, cause
):
    with monkeypatch.context() as patch:
        train = SiteClient.train
        patch.setattr(SiteClient, "train", lambda *arguments: spoil(*train(*arguments)))
        network.connect("a")
    network.connect("b")
    assert [fact.site for fact in facts(deployment.run, "version_trained")] == ["b"]
    causes = [fact.cause for fact in facts(deployment.run, "presence_changed")]
    discarded = facts(deployment.run, "visit_discarded")
    if cause:
        assert causes == [cause] and not discarded
    else:
        assert causes == [] and discarded


def test_failed_orders_long_ago_delay_no_later_one(deployment, network, locum, monkeypatch):
    monkeypatch.setattr(live, "RETRY_PAUSES", (0, math.inf))
    network.connect("a")
    network.connect("b")
    apply, failures = ServedModel.apply, []

    def fails_if_told(*arguments):
        if failures:
            raise failures.pop()
        return apply(*arguments)

    monkeypatch.setattr(ServedModel, "apply", fails_if_told)
    for version in (1, 2):
        failures.append(OSError("The disk was away."))
        locum("approve", deployment.run, "--site", "a", "--version", version, "--reason", "Seen")
        network.step()
        assert deployment.status()["status"]["sites"]["a"]["applied_version"] == version


def test_another_version_of_locum_is_refused(deployment, network, monkeypatch, capsys):
    monkeypatch.setattr("locum.clients.app.__version__", "9")
    network.connect("a")
    assert "runs another version of Locum" in capsys.readouterr().err
    assert not facts(deployment.run, "site_joined")


def test_a_restored_site_is_told_again_and_a_visit_holds_no_order_up(
    deployment, network, locum, tmp_path, monkeypatch
):
    run, state = deployment.run, deployment.kit("a") / "state"
    network.connect("a")
    locum("approve", run, "--site", "a", "--version", 1, "--reason", "reviewed")
    network.step()
    backup = shutil.copytree(state, tmp_path / "backup")
    locum("recall", run, "--version", 1, "--reason", "wrong")
    network.step()
    network.disconnect("a")
    shutil.copytree(backup, state, dirs_exist_ok=True)
    train = SiteClient.train

    def slowly(*arguments):
        network.meanwhile.append(lambda: network.plug_in("a"))
        return train(*arguments)

    monkeypatch.setattr(SiteClient, "train", slowly)
    network.connect("b")
    kinds = [
        entry.fact.kind
        for entry in Ledger(run).entries
        if entry.fact.kind in ("applied", "version_trained")
    ]
    assert kinds[-3:] == ["applied", "applied", "version_trained"]
    locum(
        "site",
        "predict",
        deployment.kit("a"),
        tmp_path / "a/images",
        "--out",
        tmp_path / "m",
        expect=2,
    )


def test_a_site_that_is_revoked_as_it_joins_or_is_stuck_stops_no_other(
    deployment, network, locum, monkeypatch
):
    network.meanwhile.append(
        lambda: locum("deploy", "revoke", deployment.folder, "a", "--reason", "no")
    )
    network.connect("a")
    monkeypatch.setattr("locum.server.link.SECONDS_FOR_BRIEF", 0)
    network.meanwhile.append(lambda: None)
    network.connect("b")
    assert not facts(deployment.run, "site_joined")
    network.connect("b")
    assert [fact.site for fact in facts(deployment.run, "version_trained")] == ["b"]


def test_a_refused_plan_shows_in_the_status_and_can_be_amended(tmp_path, locum):
    deployment = Deployment(
        locum, small_scenario(tmp_path, "a", method={"name": "lwf", "split": 9})
    )
    network = Network(deployment, locum)
    network.connect("a")
    assert "held up: method.split: is 9" in locum("deploy", "status", deployment.folder).out

    amend = ("deploy", "amend", deployment.folder, tmp_path / "scenario.yaml", "--set")
    assert "split_seed was 0" in locum(*amend, "split_seed=1", expect=2).err
    locum(*amend, "method=ewc", "--set", "plan.spacing=[100, 100]")
    network.step()
    assert deployment.status()["waiting_for"] == ["a"] and not models(deployment.run)
    assert "method.name was ewc and is now mib" in locum(*amend, "method=mib").out
    network.step()
    assert len(models(deployment.run)) == 1 and not deployment.status()["fault"]
    assert "has a model already" in locum(*amend, "method=ewc", expect=2).err
    assert "is now Research" in locum(*amend, "method=mib", "--set", "intended_use=Research").out
    locum("audit", "verify", deployment.run)


def test_an_amendment_drops_the_visit_that_is_under_way(deployment, network, locum, monkeypatch):
    train, seen = SiteClient.train, []

    def look_and_amend():
        with FileLock(deployment.run / ".coordinator.lock"):
            seen.append(locum("deploy", "status", deployment.folder).out)
        scenario = deployment.folder.parent / "scenario.yaml"
        locum("deploy", "amend", deployment.folder, scenario, "--set", "training.steps=4")

    def slowly(*arguments):
        network.meanwhile += [] if seen else [lambda: None, look_and_amend]
        return train(*arguments)

    monkeypatch.setattr(SiteClient, "train", slowly)
    network.connect("a")
    assert "a has been training for" in seen[0]
    assert [version.steps for version in facts(deployment.run, "version_trained")] == [4]
    with FileLock(deployment.run / ".coordinator.lock"):
        assert not deployment.status()["busy"]


def test_a_running_site_is_checked_and_left_as_it_is(deployment, network, locum, tmp_path):
    kit = deployment.kit("a")
    network.connect("a")

    def state():
        return {file: file.read_bytes() for file in kit.glob("state/**/*") if file.is_file()}

    with FileLock(kit / "state/.lock"):
        before = state()
        assert "is running with them" in locum("site", "check", kit).out
        paired_site(tmp_path / "a", 6, seed=5, suffix=".png")
        assert "start it again" in locum("site", "check", kit).out
        (tmp_path / "a/labels/case0.png").unlink()
        assert "has no mask" in locum("site", "check", kit, expect=2).err
        assert state() == before
