"""What left each site, by the ledger's account of every message."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from locum.audit import facts

KINDS = {
    "train": "weights",
    "evaluate": "scores",
    "query.stream": "scores",
    "query.monitor": "scores",
    "query.lend": "cases",
    "preview": "previews",
}
OTHER = "counts and statistics"
COLUMNS = (OTHER, *dict.fromkeys(KINDS.values()))


@dataclass
class Disclosure:
    sizes: Counter[str] = field(default_factory=Counter)
    """The bytes sent, for each of `COLUMNS`."""
    shared: Counter[str] = field(default_factory=Counter)
    """The number of cases or pictures shared, by purpose."""
    recipients: set[str] = field(default_factory=set)


def disclosures(entries: Sequence[facts.Entry]) -> dict[str, Disclosure]:
    found: dict[str, Disclosure] = {}
    for entry in entries:
        fact = entry.fact
        traffic = getattr(fact, "traffic", None) or ()
        for exchange in [traffic] if isinstance(traffic, facts.Traffic) else traffic:
            sizes = found.setdefault(exchange.site, Disclosure()).sizes
            sizes[KINDS.get(exchange.message, OTHER)] += exchange.bytes_from_site
        if isinstance(fact, facts.CasesCollected):
            found[fact.site].shared[fact.purpose] += fact.cases
        elif isinstance(fact, facts.CasesDelivered):
            found[fact.site].recipients.add(fact.to)
    return found
