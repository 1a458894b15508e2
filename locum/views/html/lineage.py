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
    """The node's column in the tree. Branch 0 is the travelling model's line."""
    cases: dict[str, int]
    """The number of training cases at each site that the version learnt from."""
    orders: list[str] = field(default_factory=list)


def tree_of(entries: Sequence[facts.Entry], state: State) -> dict[int, Node]:
    trunk = {ancestor.version for ancestor in state.lineage}
    nodes: dict[int, Node] = {}
    cases: dict[str, int] = {}
    serving: dict[str, int] = {}
    for entry in entries:
        match fact := entry.fact:
            case facts.SiteJoined() | facts.DataArrived() | facts.DataAmended():
                cases[fact.site] = fact.holdings.cases.get("training", 0)
            case facts.VersionTrained():
                branch = 0 if fact.version in trunk else _branch(fact, nodes)
                nodes[fact.version] = Node(
                    fact, entry.day, branch, {site: cases[site] for site in fact.data}
                )
            case facts.GateDecided() if fact.serves:
                serving[fact.site] = fact.version
            case facts.Approved() | facts.RolledBack():
                withdrawn = serving.get(fact.site) if fact.kind == "rolled_back" else None
                for version in {fact.version, withdrawn or fact.version}:
                    nodes[version].orders.append(f"{entry.day}: {sentence(entry)}")
                serving[fact.site] = fact.version
            case facts.Released():
                nodes[serving[fact.site]].orders.append(f"{entry.day}: {sentence(entry)}")
            case facts.Recalled():
                for version in fact.versions:
                    nodes[version].orders.append(f"{entry.day}: {sentence(entry)}")
    return nodes


def _branch(version: facts.VersionTrained, nodes: dict[int, Node]) -> int:
    """Returns the parent's side branch if it is free, or else the first free since the parent."""
    since = [node.branch for number, node in nodes.items() if number > (version.parent or 0)]
    own = nodes[version.parent].branch if version.parent else 0
    return own if own and own not in since else min({*range(1, len(since) + 2)} - {*since})
