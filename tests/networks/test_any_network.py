"""Every method on MONAI's networks, and what is refused."""

import copy
from importlib.metadata import EntryPoint
from itertools import product

import pytest
import torch
from torch import nn

from locum.audit.ledger import Ledger
from locum.learning.device import Device
from locum.learning.resuming import ResumeFile
from locum.methods.adapters import Adapters
from locum.methods.lwf import LwF
from locum.methods.registry import METHODS
from locum.methods.sequential import Sequential
from locum.methods.visiting import served_network
from locum.networks.architecture import Architecture
from locum.networks.heads import by_head
from locum.networks.registry import NETWORKS, build_network
from locum.networks.tensors import load_weights, weights_of
from tests.making import blob, facts, paired_site, read, scenario_file, sites_in, small_plan, write
from tests.visits import CPU, GROWING, SAME, same, travel, visitor

SMALL = {
    "monai.SegResNet": {"blocks_down": [1, 1], "blocks_up": [1], "dropout_prob": 0.1},
    "monai.DynUNet": {"filters": [4, 8, 8], "norm_name": "batch", "res_block": True},
    "monai.BasicUNet": {"features": [4, 4, 4, 4, 4, 4]},
    "monai.AttentionUnet": {"channels": [4, 4, 8], "strides": [2, 2]},
    "monai.SwinUNETR": {"feature_size": 12, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 1, 1]},
    "monai.UNet": {"channels": [4, 4, 8], "strides": [2, 2], "num_res_units": 1},
}
ON_ANY_NETWORK = [name for name in METHODS.installed if name != "aclseg"]
BATCH_NORM = small_plan(
    {"name": "monai.AttentionUnet", **SMALL["monai.AttentionUnet"], "dropout": 0.1},
    labels=["x", "y", "z"],
    patch=[1, 16, 16],
)


def grid():
    """The quick tests take each method once and each network twice."""
    for (row, network), (column, method) in product(enumerate(SMALL), enumerate(ON_ANY_NETWORK)):
        marks = [] if column % len(SMALL) == row else [pytest.mark.slow]
        yield pytest.param(network, method, marks=marks)


@pytest.mark.parametrize(("network", "method"), list(grid()))
def test_a_method_learns_at_two_sites(network, method, locum, tmp_path):
    sites = sites_in(tmp_path, "ab", shares=["rehearsal", "pooling"])
    keys = {"method": method, "network": {"name": network, **SMALL[network]}}
    training = {"steps": 3, "batch_size": 1}
    locum("run", scenario_file(tmp_path, sites, training=training, **keys), "--out", tmp_path / "r")
    state = Ledger.open(tmp_path / "r").state
    assert state.plan.network.name == network and set(state.newest.visited) == {"a", "b"}
    assert len({version.model for version in state.versions.values()}) == len(state.versions)
    assert all(state.newest.version in site.scores for site in state.sites.values())


@pytest.mark.slow
@pytest.mark.parametrize("network", SMALL)
def test_its_recipe_and_adapters_learn_two_contrasts(network, locum, tmp_path):
    sites = [
        {"name": name, "data": paired_site(tmp_path / name, 10, suffix=".png", invert=name == "b")}
        for name in "ab"
    ]
    keys = {"network": {"name": network, **SMALL[network]}, "training": {"steps": 200}}
    locum("run", scenario_file(tmp_path, sites, **keys), "--out", tmp_path / "run")
    scored = facts(tmp_path / "run", "version_scored")
    assert min(scores.dice for scores in scored if scores.version == 2) > 0.7


@pytest.mark.parametrize("network", SMALL)
def test_its_defaults_are_planned_for_thick_volumes(network, locum, tmp_path, monkeypatch):
    monkeypatch.setattr("locum.api.check.expected_seconds", lambda *_: 1)
    sites = [{"name": "a", "data": paired_site(tmp_path / "a", 4)}]
    assert f"3D {network}" in locum("check", scenario_file(tmp_path, sites, network=network)).out


def test_a_stored_version_rebuilds_itself_and_finds_the_lesion(locum, tmp_path):
    network = {"name": "monai.SegResNet", "blocks_down": [1, 1], "blocks_up": [1], "norm": "batch"}
    scenario = scenario_file(tmp_path, sites_in(tmp_path, "ab", 8), network=network)
    locum("run", scenario, "--out", tmp_path / "run", "--set", "training.steps=60")
    scenario.unlink()
    recorded = facts(tmp_path / "run", "plan_fixed")[0].plan.network
    assert (recorded.init_filters, recorded.norm) == (8, "batch")
    image, truth = blob(99, (32, 36))
    image = write(tmp_path / "new.png", image)
    locum("predict", tmp_path / "run", image, "--site", "b", "--out", tmp_path / "masks")
    assert ((read(tmp_path / "masks/new.png") > 0) != truth).sum() < 0.3 * truth.sum()


@pytest.mark.parametrize("network", SMALL)
def test_adapters_start_from_the_plain_networks_logits(network):
    strides = [[1, 1, 1], [1, 2, 2], [1, 2, 2]]
    planned = {"kernel_size": [[1, 3, 3]] * 3, "strides": strides} if "Dyn" in network else {}
    plan = small_plan({"name": network, **SMALL[network], **planned}, patch=[1, 64, 64])
    plain, images = build_network(plan), torch.randn(2, 1, 64, 64)
    plain(images)  # It gathers batch norm's statistics.
    adopted = Adapters().adopt(weights_of(plain), ["a"])
    adapted = served_network(Adapters(), adopted, plan, CPU, SAME[:1], "a")
    torch.testing.assert_close(CPU.run(adapted, images), plain.eval()(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("tasks", [SAME, GROWING], ids=["same", "growing"])
def test_no_site_changes_anothers_batch_statistics(tasks):
    first, second = (
        by_head(model.weights) for model in travel(Adapters(), tasks[:2], plan=BATCH_NORM)
    )
    means = [name for name in second["at_b"] if name.endswith("running_mean")]
    assert means and same(first["at_a"], second["at_a"])
    for name in means:
        assert not torch.equal(second["at_b"][name], first["at_a"][name.replace("at_b", "at_a")])


@pytest.mark.parametrize("schedule", ["linear", "plateau"])
def test_a_frozen_body_keeps_its_batch_statistics(schedule):
    method = Sequential(heads="per_site", body="frozen")
    _, second, third = travel(method, SAME, plan=BATCH_NORM, schedule=schedule, steps=3)
    assert same(by_head(second.weights)[None], by_head(third.weights)[None])


def test_a_visit_with_dropout_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("locum.learning.resuming.SECONDS_BETWEEN_SAVES", 0)
    (model,) = travel(LwF(), SAME[:1], plan=BATCH_NORM)

    def trained(**options):
        return visitor(LwF(), model, SAME[:2], plan=BATCH_NORM).train(**options)[0].weights

    trained(span=range(6), resume_file=ResumeFile(tmp_path / "saved"))
    assert same(trained(resume_file=ResumeFile(tmp_path / "saved")), trained())


def test_weights_of_another_network_are_refused():
    with pytest.raises(ValueError, match="another network"):
        load_weights(build_network(BATCH_NORM), weights_of(build_network(small_plan())))


class EndsInSoftmax(Architecture):
    def build(self, plan):
        return nn.Sequential(nn.Conv2d(plan.channels, plan.classes, 1), nn.Softmax(1))


class TakesOnlyThePatch(Architecture):
    dropout: float | None = 0.1

    def build(self, plan):
        return nn.Sequential(
            nn.LayerNorm(plan.patch[1:]), nn.Conv2d(plan.channels, plan.classes, 1)
        )


def test_an_argument_that_is_switched_off_is_recorded_so():
    assert TakesOnlyThePatch(dropout=None).described_as("fixed").model_extra == {"dropout": None}


def test_a_run_that_starts_from_another_takes_its_network_and_no_other(locum, tmp_path):
    network = {"name": "monai.SegResNet", **SMALL["monai.SegResNet"]}
    keys = {"training": {"steps": 1}, "gate": False}
    scenario = scenario_file(tmp_path, sites_in(tmp_path, "a"), network=network, **keys)
    locum("run", scenario, "--out", tmp_path / "first")
    scenario = scenario_file(tmp_path, sites_in(tmp_path, "b"), start_from="first", **keys)
    command = ("run", scenario, "--out", tmp_path / "second")
    assert "brings its own network" in locum(*command, "--set", "network=unet", expect=2).err
    locum(*command)
    assert Ledger.open(tmp_path / "second").state.plan.network.name == "monai.SegResNet"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"network": "os.system"}, "no network 'os.system' is installed"),
        ({"network": "monai.segresnet"}, "monai.SegResNet"),
        ({"network": {"name": "monai.SegResNet", "filters": 8}}, "unknown key 'network.filters'"),
        ({"network": {"name": "monai.SegResNet", "init_filters": 6}}, "does not work on a patch"),
        ({"network": {"name": "monai.SwinUNETR", "feature_size": 10}}, "divisible by 12"),
        ({"network": "monai.SegResNet", "method": "aclseg"}, "has a network of its own"),
        ({"network": "monai.SegResNet", "plan": {"width": 8}}, "shapes only Locum's U-Net"),
        ({"network": {"width": 4}, "plan": {"width": 8}}, "under both"),
        ({"network": "monai.UNet", "method": {"name": "lwf", "split": 1}}, "can have 0 stages"),
        ({"network": "monai.BasicUNet", "plan": {"patch": [40, 40]}}, "must be a multiple of"),
        ({"network": "EndsInSoftmax"}, "not that of its last convolution"),
        ({"network": "TakesOnlyThePatch"}, "set plan.stretch to 1"),
    ],
)
def test_check_refuses_what_cannot_work(keys, cause, locum, tmp_path, monkeypatch):
    for name in ("EndsInSoftmax", "TakesOnlyThePatch"):
        entry = EntryPoint(name, f"{__name__}:{name}", "locum.networks")
        monkeypatch.setitem(NETWORKS.installed, name, entry)
    scenario = scenario_file(tmp_path, sites_in(tmp_path, "a"), **keys)
    error = locum("check", scenario, expect=2).err
    assert cause in error


@pytest.mark.parametrize("kind", [torch.nn.Conv2d, torch.nn.Conv3d])
def test_a_narrow_strided_shortcut_learns_as_it_would_unplaced(kind):
    plain, device = kind(4, 8, 1, stride=2), Device.choose("cpu", "float32")
    placed = copy.deepcopy(plain)
    device.place(placed)
    device.place(placed)
    images = torch.randn(4, 4, *[15] * len(plain.stride))
    for _ in range(30):
        plain(images).square().mean().backward()
        device.run(placed, images).square().mean().backward()
    torch.testing.assert_close(placed.weight.grad, plain.weight.grad, atol=1e-3, rtol=1e-3)
