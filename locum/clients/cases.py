"""A site's cases at one point of the timeline, and how they differ from earlier ones."""

from typing import Any

from locum import protocol
from locum.audit.stored import Stored
from locum.clients.cache import CachedSample, cached_samples
from locum.clients.checks import misfits
from locum.clients.folder import ANSWER, SiteFolder, SiteSettings, load
from locum.clients.inventory import Inventory
from locum.imaging.case import SUBSETS, Subset
from locum.support.errors import Problems, UserError


class _CaseRegister(Stored):
    """The cases behind a holdings digest that the ledger may name. It holds no voxels."""

    cases: dict[str, str]
    training: tuple[str, ...]


class SiteCases:
    def __init__(self, folder: SiteFolder, deliveries: int) -> None:
        """Loads what the surveys wrote. New data in the site's own folders has no separate one."""
        self._folder = folder
        self.parts: dict[int, tuple[Inventory, SiteSettings, SiteFolder]] = {}
        answers = [ANSWER] if folder.has_annotated.exists() else []
        for number in (*range(deliveries + 1), *answers):
            place = folder.delivery(number)
            if number == 0 or place.inventory.exists():
                inventory = load(place.inventory, Inventory)
                self.parts[number] = inventory, load(place.settings, SiteSettings), place
        _, self._settings, _ = self.parts[0]
        self.inventory = Inventory.merged([inventory for inventory, _, _ in self.parts.values()])

    def samples(self, request: protocol.Work[Any]) -> dict[Subset, list[CachedSample]]:
        problems = Problems(misfits(self.inventory, request.plan, self._settings.name))
        if self.inventory.digest != request.holdings:
            problems.append(f"{self._folder.inventory}: is not the data on record. Run again.")
        own = self._settings.labels
        if own != request.plan.labels:
            problems.append(
                f"The site's 'labels' are {list(own)}. Make them {list(request.plan.labels)}."
            )
        if self._settings.overlapping != request.plan.overlapping:
            problems.append(f"Set the site's 'overlapping' to {request.plan.overlapping}.")
        problems.raise_if_any()
        parts = [cached_samples(*part, request.plan) for part in self.parts.values()]
        return {subset: [sample for part in parts for sample in part[subset]] for subset in SUBSETS}

    def count(self, known: str | None) -> protocol.Counted:
        shares = self._settings.source.shares
        holdings = self.inventory.holdings().model_copy(update={"shares": shares})
        if (
            known not in (None, holdings.digest)
            and not (self._folder.history / f"{known}.json").exists()
        ):
            raise UserError(
                f"{self._folder.history}: lacks the cases on record, so a new split could test on "
                "patients that were trained on. Restore the site's state from a backup."
            )
        now = {
            f"{number}/{item.case.name}": item.digest
            for number, (inventory, _, _) in self.parts.items()
            for item in inventory.items
        }
        training = tuple(item.digest for item in self.inventory.of("training"))
        _CaseRegister(cases=now, training=training).write(
            self._folder.history / f"{holdings.digest}.json"
        )
        paths = self._folder.history.glob("[!.]*.json")
        registers = {path.stem: load(path, _CaseRegister) for path in paths}
        before = registers[known].cases if known in registers else {}
        outdated = {
            digest
            for digest, register in registers.items()
            if set(register.training) - set(training)
        }
        return protocol.Counted(
            holdings=holdings,
            added=len(now.keys() - before.keys()),
            changed=sum(now[name] != before[name] for name in now.keys() & before.keys()),
            removed=len(before.keys() - now.keys()),
            outdated=tuple(sorted(outdated)),
        )
