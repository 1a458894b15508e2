"""Methods at sites that exist only in memory."""

import torch

from locum.learning.checkpoint import Checkpoint
from locum.learning.device import Device
from locum.learning.patches import Patches
from locum.methods.visiting import Visitor
from locum.scenario.training import Task
from tests.making import InMemory, blob, small_plan, small_recipe

CPU = Device.choose("cpu", "float32")
PLAN = small_plan(
    labels=["x", "y", "z"],
    patch=[1, 16, 16],
    kernels=[[1, 3, 3]] * 3,
    strides=[[1, 1, 1], [1, 2, 2], [1, 2, 2]],
)
SAME = [Task(site=name, labels=[1, 2, 3]) for name in "abc"]
GROWING = [
    Task(site="a", labels=[1]),
    Task(site="b", labels=[2]),
    Task(site="train", labels=[2, 3]),
]


def patches_for(task, device=CPU, plan=PLAN, **recipe):
    examples = []
    for seed in range(3):
        image, mask = blob(seed + 10 * ord(task.site[0]), values=[1, 2, 3])
        examples.append(
            InMemory(
                image, mask * torch.isin(torch.tensor(mask), torch.tensor(task.labels)).numpy()
            )
        )
    return Patches({task: examples}, plan, small_recipe(**recipe), device, {task: examples[:1]})


def visitor(method, model, tasks, **recipe):
    """At the last of `tasks`."""
    *earlier, task = tasks
    return Visitor(method, model, patches_for(task, **recipe), earlier=earlier, seed=len(tasks))


def travel(method, tasks, *, through_bytes=True, **recipe):
    """The version after each site."""
    versions = []
    for end in range(1, len(tasks) + 1):
        model = versions[-1] if versions else None
        guest = visitor(method, model, tasks[:end], **recipe)
        weights = guest.train()[0].weights
        version = Checkpoint(
            weights, method.fold(model.memory if model else {}, guest.measure(weights))
        )
        versions.append(Checkpoint.from_bytes(version.to_bytes()) if through_bytes else version)
    return versions


def same(first, second):
    return first.keys() == second.keys() and all(
        torch.equal(first[name], second[name]) for name in first
    )
