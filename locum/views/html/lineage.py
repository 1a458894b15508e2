"""The tree of versions, and all that the record says about each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

from locum.audit import facts
from locum.audit.state import State
from locum.views.text.log import sentence


@dataclass
class Node:
    trained: facts.VersionTrained
    day: date
    branch: int
    """0 is the travelling model's line."""
    cases: dict[str, int]
    """The training cases that each site had, of those that taught it."""
    orders: list[str] = field(default_factory=list)


def tree_of(entries: Sequence[facts.Entry], state: State) -> dict[int, Node]:
    trunk = {it.version for it in state.lineage}
    nodes: dict[int, Node] = {}
    cases: dict[str, int] = {}
    for entry in entries:
        match fact := entry.fact:
            case facts.SiteJoined() | facts.DataArrived() | facts.DataAmended():
                cases[fact.site] = fact.holdings.cases.get("training", 0)
            case facts.VersionTrained():
                branch = 0 if fact.version in trunk else _branch(fact, nodes)
                nodes[fact.version] = Node(
                    fact, entry.day, branch, {it: cases[it] for it in fact.data}
                )
            case facts.Approved() | facts.RolledBack():
                nodes[fact.version].orders.append(f"{entry.day}: {sentence(entry)}")
            case facts.Recalled():
                for version in fact.versions:
                    nodes[version].orders.append(f"{entry.day}: {sentence(entry)}")
    return nodes


def _branch(version: facts.VersionTrained, nodes: dict[int, Node]) -> int:
    """Its parent's if that is a side branch, or else the first that is free since its parent."""
    since = [it.branch for number, it in nodes.items() if number > (version.parent or 0)]
    own = nodes[version.parent].branch if version.parent else 0
    return own if own and own not in since else min({*range(1, len(since) + 2)} - {*since})
