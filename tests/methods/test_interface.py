"""A sketch that uses every hook that LwF, multi-head networks and ACLSeg need."""

import copy

import torch
from torch import nn

from locum.learning.device import Device
from locum.learning.loss import dice_and_cross_entropy
from locum.learning.network import load_weights, unet, weights_of
from locum.learning.patches import Patches
from locum.learning.training import Stage
from locum.methods.base import Method
from locum.methods.visiting import served_network, visit_site
from tests.making import InMemory, blob, small_plan, small_recipe


class Headed(nn.Module):
    def __init__(self, plan, sites, active):
        super().__init__()
        self.body, self.active = unet(plan), active
        self.heads = nn.ModuleDict({site: nn.Conv3d(2, 2, 1) for site in sites})

    def forward(self, images):
        return self.heads[self.active](self.body(images))


class Sketch(Method):
    """A private part per site, a stage with the body frozen, a teacher, a training-only part."""

    def network(self, plan, *, visited, site):
        return Headed(plan, visited, site if site in visited else visited[-1])

    def inherit(self, network, visit):
        load_weights(network, weights_of(network) | visit.weights)

    def stages(self, network, visit):
        teacher = copy.deepcopy(network.body).requires_grad_(False)
        adversary = nn.Linear(2, 1)

        def loss(batch):
            shared = visit.patches.device.run(network.body, batch.images)
            drift = (shared - visit.logits(teacher, batch)).square().mean()
            task = dice_and_cross_entropy(network.heads[visit.site](shared), batch.labels)
            return task + drift + adversary(shared.mean(dim=(2, 3, 4))).square().mean()

        head = list(network.heads[visit.site].parameters())
        everything = [*head, *network.body.parameters(), *adversary.parameters()]
        return [Stage(head, loss, share=0.3), Stage(everything, loss, share=0.7)]


def test_a_network_grows_per_site_and_earlier_parts_stay_frozen():
    plan, device = small_plan(), Device.choose("cpu", "float32")
    patches = Patches([InMemory(*blob(0))], plan, small_recipe(), device)
    first, _ = visit_site(Sketch(), None, patches, site="a", visited=(), seed=0)
    second, _ = visit_site(Sketch(), first, patches, site="b", visited=("a",), seed=1)
    assert second.weights.keys() - first.weights.keys() == {"heads.b.weight", "heads.b.bias"}
    for name, tensor in first.weights.items():
        assert torch.equal(tensor, second.weights[name]) == name.startswith("heads.a")
    model, visited = second.to_bytes(), ("a", "b")
    served = [
        served_network(Sketch(), model, plan, device, site=it, visited=visited) for it in "ac"
    ]
    assert [network.active for network in served] == ["a", "b"]
