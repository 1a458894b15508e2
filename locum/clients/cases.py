"""A site's cases at one point of the timeline, and how they differ from earlier ones."""

from typing import Any

from locum import protocol
from locum.audit.stored import Stored
from locum.clients.cache import CachedSample, cached_samples
from locum.clients.checks import misfits
from locum.clients.folder import SiteFolder, SiteSettings, load
from locum.clients.inventory import Inventory
from locum.imaging.case import SUBSETS, Subset
from locum.support.errors import Problems, UserError


class _Register(Stored):
    """The cases behind a digest that the record may name. It holds no voxels."""

    cases: dict[str, str]
    training: tuple[str, ...]


class SiteCases:
    def __init__(self, folder: SiteFolder, deliveries: int) -> None:
        """As the surveys left it. New data in the site's own folders has no survey of its own."""
        self._folder = folder
        folders = {number: folder.delivery(number) for number in range(deliveries + 1)}
        self._parts = {
            number: (load(it.inventory, Inventory), load(it.settings, SiteSettings), it)
            for number, it in folders.items()
            if not number or it.inventory.exists()
        }
        self.inventory = Inventory.merged([part[0] for part in self._parts.values()])

    def samples(self, request: protocol.Work[Any]) -> dict[Subset, list[CachedSample]]:
        problems = Problems(misfits(self.inventory, request.plan, self._parts[0][1].name))
        if self.inventory.digest != request.holdings:
            problems.append(f"{self._folder.inventory}: is not the data on record. Run again.")
        if (own := self._parts[0][1].labels) != request.plan.labels:
            problems.append(
                f"The site's 'labels' are {list(own)}. Make them {list(request.plan.labels)}."
            )
        problems.raise_if_any()
        parts = [cached_samples(*part, request.plan) for part in self._parts.values()]
        return {subset: [it for part in parts for it in part[subset]] for subset in SUBSETS}

    def count(self, known: str | None) -> protocol.Counted:
        shares = self._parts[0][1].source.shares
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
            for number, (inventory, _, _) in self._parts.items()
            for item in inventory.items
        }
        training = tuple(item.digest for item in self.inventory.of("training"))
        _Register(cases=now, training=training).write(
            self._folder.history / f"{holdings.digest}.json"
        )
        registers = {it.stem: load(it, _Register) for it in self._folder.history.glob("[!.]*.json")}
        before = registers[known].cases if known in registers else {}
        outdated = {digest for digest, it in registers.items() if set(it.training) - set(training)}
        return protocol.Counted(
            holdings=holdings,
            added=len(now.keys() - before.keys()),
            changed=sum(now[name] != before[name] for name in now.keys() & before.keys()),
            removed=len(before.keys() - now.keys()),
            outdated=tuple(sorted(outdated)),
        )
