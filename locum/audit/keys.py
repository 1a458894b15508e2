"""The user's signing key, and the latest head of each ledger that it has signed.

A head is the index and hash of a ledger's last entry. The key and the heads are kept outside the
runs, where whoever can edit a run's folder cannot reach them.
"""

import os
import re
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from typer import get_app_dir

from locum.scenario.fields import Settings
from locum.support.errors import UserError
from locum.support.files import digest_of, replacing, write_durably

PEM = serialization.Encoding.PEM


def configuration_folder() -> Path:
    return Path(os.environ.get("LOCUM_CONFIG") or get_app_dir("locum"))


class Signer:
    """Signs with the user's Ed25519 key, which is made on first use."""

    def __init__(self) -> None:
        if not (path := key_path()).exists():
            _make_key(path)
        try:
            key = serialization.load_pem_private_key(path.read_bytes(), password=None)
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise UserError(f"{path}: is not an Ed25519 key. Restore it from a backup.")
        self._key = key
        self.public = key.public_key().public_bytes_raw().hex()

    def sign(self, digest: str) -> str:
        return self._key.sign(digest.encode()).hex()


def key_path() -> Path:
    return configuration_folder() / "signing-key.pem"


def is_signed(digest: str, signature: str, public: str) -> bool:
    try:
        _public_key(public).verify(bytes.fromhex(signature), digest.encode())
    except (InvalidSignature, ValueError):
        return False
    return True


def as_pem(public: str) -> bytes:
    return _public_key(public).public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def public_keys_in(given: str) -> list[str]:
    """Read public keys from 64 hex digits, or from a PEM file, which may hold several."""
    digits = given.strip().lower()
    if re.fullmatch(r"[0-9a-f]{64}", digits):
        return [digits]
    remedy = "Give what `locum audit key` printed on the machine that signed."
    try:
        blocks = re.findall(
            rb"-----BEGIN PUBLIC KEY.+?END PUBLIC KEY-----", Path(given).read_bytes(), re.S
        )
        keys = [serialization.load_pem_public_key(block) for block in blocks]
    except (OSError, ValueError):
        keys = []
    if not (found := [key for key in keys if isinstance(key, Ed25519PublicKey)]):
        raise UserError(f"--key {given}: is not an Ed25519 public key. {remedy}")
    return [key.public_bytes_raw().hex() for key in found]


class LedgerHead(Settings):
    """How far a ledger had got when this machine last wrote to it."""

    format: int = 1
    folder: Path
    run: str
    """The hash of the ledger's first entry, which identifies the run."""
    index: int
    hash: str

    @property
    def path(self) -> Path:
        return _heads() / f"{_place(self.folder)}-{self.run[:16]}.json"

    def save(self) -> None:
        with replacing(self.path) as draft:
            draft.write_text(self.model_dump_json(), encoding="utf-8")


def heads_at(folder: Path) -> list[LedgerHead]:
    return _read(f"{_place(folder)}-*.json")


def heads_of(run: str) -> list[LedgerHead]:
    """Return a run's heads from every folder, since the run may have been copied or moved."""
    return _read(f"*-{run[:16]}.json")


def _read(pattern: str) -> list[LedgerHead]:
    heads = []
    for path in sorted(_heads().glob(pattern)):
        # A power cut can leave the file empty, and then it says nothing.
        if content := path.read_bytes():
            heads.append(LedgerHead.model_validate_json(content))
    return heads


def _heads() -> Path:
    return configuration_folder() / "heads"


def _place(folder: Path) -> str:
    return digest_of(folder.resolve())[:16]


def _public_key(public: str) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(bytes.fromhex(public))


def _make_key(path: Path) -> None:
    from filelock import FileLock

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write_durably(path, Ed25519PrivateKey.generate().private_bytes(PEM, *plain), mode=0o600)
