"""What only a GPU can show."""

from itertools import islice

import numpy as np
import pytest
import torch

from locum.audit.ledger import Ledger
from locum.imaging.preprocessing import Prepared
from locum.learning.device import Device
from locum.learning.loss import segmentation_loss
from locum.learning.optimiser import Optimiser
from locum.learning.patches import Patches
from locum.learning.resuming import ResumeFile
from locum.methods.aclseg import ACLSeg
from locum.methods.adapters import Adapters
from locum.methods.ewc import EWC
from locum.methods.lwf import LwF
from locum.methods.mib import MiB
from locum.methods.rw import RiemannianWalk
from locum.methods.sequential import Sequential
from locum.metrics.masks import dice
from locum.networks.registry import build_network
from locum.scenario.training import Task
from locum.serving.windows import segment
from tests.making import InMemory, blob, paired_site, scenario_file, small_plan, small_recipe
from tests.visits import CPU, GROWING, SAME, patches_for, travel, visitor

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

METHODS = [Sequential(), EWC(samples=2), RiemannianWalk(), LwF(), MiB(), ACLSeg(), Adapters()]


def test_a_step_never_waits_for_the_host_and_agrees_with_the_cpu():
    gpu, plan, recipe = Device.choose("cuda"), small_plan(), small_recipe(augment=5)
    network = build_network(plan)
    gpu.place(network)
    optimiser = Optimiser(list(network.parameters()), recipe)
    examples = [InMemory(*blob(seed)) for seed in range(4)]
    patches = Patches({Task(site="a", labels=[1]): examples}, plan, recipe, gpu)
    try:
        for images, labels, _ in islice(patches.batches(np.random.default_rng(0)), 80):
            segmentation_loss(gpu.run(network, images), labels, [1]).backward()
            optimiser.step(0.03)
            torch.cuda.set_sync_debug_mode("error")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    prepared = Prepared(examples[0].image(), (slice(0, 8), slice(0, 20), slice(0, 24)), (8, 20, 24))
    on_gpu = segment(network, prepared, plan, gpu)
    CPU.place(network)
    assert dice(on_gpu > 0, examples[0].labels() > 0) > 0.7
    assert dice(on_gpu > 0, segment(network, prepared, plan, CPU) > 0) > 0.95


def test_float32_keeps_all_its_bits():
    torch.manual_seed(0)
    network, images = build_network(small_plan(features=[32, 64, 64])), torch.randn(2, 1, 8, 16, 16)
    expected, gpu = CPU.run(network, images), Device.choose("cuda", "float32")
    gpu.place(network)
    error = gpu.run(network, images.to(gpu.where)).cpu() - expected
    assert error.abs().max() < 1e-4


def test_dropout_resumes_where_it_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr("locum.learning.resuming.SECONDS_BETWEEN_SAVES", 0)
    gpu = Device.choose("cuda")
    stream = patches_for(SAME[0], gpu).batches(np.random.default_rng(0))
    ones = torch.ones(100, device=gpu.where)
    ResumeFile(tmp_path / "visit").save_if_due(1, {}, stream)
    expected = torch.dropout(ones, 0.5, train=True)
    ResumeFile(tmp_path / "visit").restore({}, stream)
    assert torch.equal(torch.dropout(ones, 0.5, train=True), expected)


@pytest.mark.parametrize("tasks", [SAME, GROWING], ids=["same", "growing"])
@pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)
def test_a_method_learns_what_it_does_on_the_cpu(method, tasks):
    model = travel(method, tasks[:2])[-1]
    on_gpu, on_cpu = (
        visitor(method, model, tasks, device=device, steps=10, augment=2).train()[1].loss
        for device in (Device.choose("cuda", "float32"), CPU)
    )
    assert on_gpu == pytest.approx(on_cpu, rel=0.2)


@pytest.mark.parametrize("runtime", ["local", pytest.param("ray", marks=pytest.mark.slow)])
def test_sites_train_on_it_by_default(runtime, locum, tmp_path):
    sites = [
        {"name": name, "data": paired_site(tmp_path / name, 6, seed=seed, suffix=".png")}
        for seed, name in enumerate("ab")
    ]
    locum("run", scenario_file(tmp_path, sites), "--out", tmp_path / "run", "--runtime", runtime)
    versions = Ledger.open(tmp_path / "run").state.versions.values()
    devices = [version.environment["device"] for version in versions]
    assert devices == [torch.cuda.get_device_name()] * 2
