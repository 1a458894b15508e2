"""What a site holds, once it is checked and split."""

from collections.abc import Sequence

from locum.audit.facts import Channels, Holdings
from locum.audit.stored import Stored
from locum.clients.findings import Finding
from locum.imaging.case import SUBSETS, Case, Collection, Subset
from locum.imaging.fingerprint import Fingerprint, Measurements, aggregate
from locum.imaging.scan import Mark
from locum.scenario.fields import Settings
from locum.support.files import digest_of


class Item(Settings):
    """A case, with the state in which its files were found."""

    case: Case
    stamp: str
    subset: Subset
    findings: tuple[Finding, ...]

    @property
    def digest(self) -> str:
        contents = [finding.measured.content for finding in self.findings]
        return digest_of([self.subset, contents])


class Inventory(Stored):
    items: tuple[Item, ...]
    layout: Collection
    """The collection in which the cases were found, without the cases themselves."""
    labels: dict[str, list[Mark]]
    dropped: list[Mark]
    annotates_all: bool

    @classmethod
    def merged(cls, parts: Sequence["Inventory"]) -> "Inventory":
        """Merges what a site joined with and the new data after it."""
        first = parts[0]
        labels = {
            label: [mark for part in parts for mark in part.labels[label]] for label in first.labels
        }
        items = tuple(item for part in parts for item in part.items)
        dropped = [mark for part in parts for mark in part.dropped]
        return first.model_copy(update={"items": items, "labels": labels, "dropped": dropped})

    def of(self, *subsets: Subset) -> list[Item]:
        return [item for item in self.items if item.subset in subsets]

    def measurements(self, *subsets: Subset) -> list[Measurements]:
        return [finding.measured for item in self.of(*subsets) for finding in item.findings]

    @property
    def digest(self) -> str:
        return digest_of(sorted(item.digest for item in self.items))

    @property
    def channel_names(self) -> list[str]:
        """The channels' names in the model's order. One that is only a number becomes empty."""
        item = self.items[0]
        names = dict(enumerate(self.layout.names_of_channels(item.case)))
        picked = (names.get(index, "") for index in item.findings[0].channels)
        return ["" if name.isdecimal() else name for name in picked]

    def fingerprint(self) -> Fingerprint:
        return aggregate(self.measurements("training"), annotates_all=self.annotates_all)

    def holdings(self) -> Holdings:
        case, finding = self.items[0].case, self.items[0].findings[0]
        grouping = self.layout.grouping
        dropped_values = {mark.value or 0 for mark in self.dropped if not mark.by_name}
        return Holdings(
            digest=self.digest,
            cases={subset: len(self.measurements(subset)) for subset in SUBSETS},
            patients={
                subset: len({item.case.patient for item in self.of(subset)}) for subset in SUBSETS
            },
            disjoint_by=f"patient, from {grouping}" if grouping else "file only",
            labels={
                label: tuple(sorted({_public_name(mark) for mark in marks}))
                for label, marks in self.labels.items()
            },
            dropped_values=tuple(sorted(dropped_values)),
            dropped_structures=sum(mark.by_name for mark in self.dropped),
            channels=Channels(
                stored=finding.stored_channels,
                picked=finding.channels,
                files=tuple(case.images) if len(case.images) > 1 else (),
                has_time_frames=any(item.findings[0].frame is not None for item in self.items),
            ),
        )


def _public_name(mark: Mark) -> str:
    """A structure's own name stays at the site, since it may come from a file's name."""
    return "by name" if mark.by_name else str(mark.value)
