"""The coordinator's folder, and the kit: the folder from which a hospital runs its site."""

import re
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import ClassVar, Self

from pydantic import PositiveFloat

from locum.audit.stored import Stored
from locum.deploy.certificates import Certificates
from locum.scenario.fields import Identifier
from locum.support.errors import UserError
from locum.support.files import make_private
from locum.support.ports import LOOPBACK

DEFAULT_PORT = 8443


class Connection(Stored):
    """Where sites reach the coordinator, and the settings stored with that address."""

    name: Identifier
    """The name from which the deployment's containers are named."""
    host: str
    port: int
    hours_per_request: PositiveFloat = 24
    """A site that trains or scores for longer than this is taken to be stuck."""

    @classmethod
    def at(cls, address: str, name: str) -> "Connection":
        match = re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9.-]*)(?::(\d{1,5}))?", address.strip())
        if not match or match[1] == "0.0.0.0" or not 0 < int(match[2] or DEFAULT_PORT) < 65536:
            raise UserError(
                f"--address {address}: is not HOST:PORT. Give the name or IPv4 address by which "
                f"hospitals reach this machine, like locum.example.org:{DEFAULT_PORT}."
            )
        return cls(name=name, host=match[1], port=int(match[2] or DEFAULT_PORT))

    @property
    def interface(self) -> str:
        """The interface to listen on: loopback, unless other machines use the address."""
        try:
            return self.host if ip_address(self.host).is_loopback else "0.0.0.0"
        except ValueError:
            return LOOPBACK if self.host == "localhost" else "0.0.0.0"

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class _Folder:
    """A private folder, recognised by its `marker` file, which holds the connection."""

    path: Path
    marker: ClassVar[str]
    remedy: ClassVar[str]

    @classmethod
    def open(cls, path: Path) -> Self:
        for candidate in (path, path / "coordinator"):
            if (candidate / cls.marker).is_file():
                make_private(candidate)  # Unpacking or copying may have opened it to others.
                return cls(candidate.resolve())
        raise UserError(f"{path}: has no {cls.marker}. {cls.remedy}")

    @property
    def connection(self) -> Connection:
        return Connection.read(self.path / self.marker)

    def create(self, connection: Connection) -> None:
        self.path.mkdir(mode=0o700, parents=True)
        connection.write(self.path / self.marker)

    @property
    def certificates(self) -> Certificates:
        return Certificates(self.path)

    @property
    def compose(self) -> Path:
        return self.path / "compose.yaml"

    @property
    def image(self) -> Path:
        """Docker's build context. It is apart from the keys, so that no image can hold them."""
        return self.path / "image"


class CoordinatorFolder(_Folder):
    marker = "deployment.json"
    remedy = "Give the folder that `locum deploy init` wrote."

    @property
    def run(self) -> Path:
        return self.path / "run"

    @property
    def log(self) -> Path:
        return self.path / "coordinator.log"

    @property
    def flower_log(self) -> Path:
        return self.path / "flower.log"

    @property
    def lock(self) -> Path:
        """The lock file that is held while the coordinator runs."""
        return self.path / ".lock"

    @property
    def pid(self) -> Path:
        return self.path / ".pid"


class Kit(_Folder):
    marker = "connection.json"
    remedy = "Give the kit that the coordinator sent."

    @property
    def settings(self) -> Path:
        return self.path / "site.yaml"

    @property
    def key(self) -> Path:
        return self.path / "site.key"

    @property
    def state(self) -> Path:
        return self.path / "state"
