"""The coordinator's TLS certificate, and the keys by which it knows sites."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from locum.support.errors import UserError
from locum.support.files import OWNER_ONLY, write_durably
from locum.support.ports import LOOPBACK

VALID_FOR = timedelta(days=3653)


@dataclass(frozen=True)
class Certificates:
    folder: Path

    @property
    def authority(self) -> Path:
        return self.folder / "ca.crt"

    @property
    def own(self) -> Path:
        return self.folder / "server.crt"

    @property
    def key(self) -> Path:
        return self.folder / "server.key"

    def issue(self, host: str) -> None:
        """Write a certificate authority, and the coordinator's certificate and key for `host`.

        The authority's key is never stored, so it can sign nothing else.
        """
        authority = ec.generate_private_key(ec.SECP256R1())
        server = ec.generate_private_key(ec.SECP256R1())
        signs_only = x509.KeyUsage(
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=True,
            crl_sign=True,
            encipher_only=False,
            decipher_only=False,
        )
        # The SuperLink's own helpers connect over loopback.
        addresses = dict.fromkeys([host, LOOPBACK])
        names = x509.SubjectAlternativeName([_name(address) for address in addresses])
        for path, key, subject, extension in (
            (self.authority, authority, "Locum authority", signs_only),
            (self.own, server, "Locum coordinator", names),
        ):
            start = datetime.now(UTC) - timedelta(days=1)
            public = key.public_key()
            certificate = (
                x509.CertificateBuilder()
                .subject_name(x509.Name.from_rfc4514_string(f"CN={subject}"))
                .issuer_name(x509.Name.from_rfc4514_string("CN=Locum authority"))
                .public_key(public)
                .serial_number(x509.random_serial_number())
                .not_valid_before(start)
                .not_valid_after(start + VALID_FOR)
                .add_extension(x509.BasicConstraints(key is authority, None), critical=True)
                .add_extension(extension, critical=key is authority)
                .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
                .add_extension(
                    x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()),
                    False,
                )
                .sign(authority, hashes.SHA256())
            )
            write_durably(path, certificate.public_bytes(Encoding.PEM))
        _write_private(self.key, server, PrivateFormat.PKCS8)


def make_site_key(path: Path) -> str:
    """Write a new private key to `path`. Returns the public half, also written beside it."""
    key = ec.generate_private_key(ec.SECP384R1())
    _write_private(path, key, PrivateFormat.OpenSSH)
    public = _as_text(key.public_key())
    write_durably(path.with_suffix(".pub"), f"{public}\n".encode())
    return public


def read_site_key(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_ssh_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise UserError(f"{path}: is not a site's key. Restore it, or see `locum site key`.")
    return key


def read_public_key(path: Path) -> str:
    try:
        key = serialization.load_ssh_public_key(
            path.read_text(encoding="utf-8-sig").strip().encode()
        )
    except (OSError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise UserError(
            f"{path}: is not a site's public key. Give the .pub file from `locum site key`, or "
            "from `ssh-keygen -t ecdsa -b 384`."
        )
    return _as_text(key)


def _as_text(key: ec.EllipticCurvePublicKey) -> str:
    return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def _write_private(path: Path, key: ec.EllipticCurvePrivateKey, kind: PrivateFormat) -> None:
    content = key.private_bytes(Encoding.PEM, kind, serialization.NoEncryption())
    write_durably(path, content, mode=OWNER_ONLY)


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
