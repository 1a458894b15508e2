"""The forger here follows the documented format, and shares no code with the ledger."""

import hashlib
import json
import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from locum.audit import keys
from locum.audit.ledger import Ledger
from tests.making import facts

FORGER = Ed25519PrivateKey.generate()


@pytest.fixture
def run(run):
    (run / "mlflow.db").unlink()
    return run


def rewrite(run, change):
    lines = (run / "ledger.jsonl").read_text().splitlines()
    change(lines)
    (run / "ledger.jsonl").write_text("".join(f"{line}\n" for line in lines))


def rechain(lines, first, key=None):
    """Backdates entry `first`, and mends every hash from there on. With a key, signs them too."""
    for index in range(first - 1, len(lines)):
        body = json.loads(lines[index])
        signature, _ = body.pop("signature"), body.pop("hash")
        body["time"] = "2020-01-01T00:00:00Z"
        body["previous"] = json.loads(lines[index - 1])["hash"] if index else None
        if key:
            body["signer"] = key.public_key().public_bytes_raw().hex()
        digest = hashlib.sha256(json.dumps(body)[:-1].encode()).hexdigest()
        signature = key.sign(digest.encode()).hex() if key else signature
        lines[index] = json.dumps(body | {"hash": digest, "signature": signature})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda lines: lines.insert(3, lines.pop(3).replace("north", "south")),
            "entry 4 was changed",
        ),
        (lambda lines: lines.pop(4), "entry 5 does not follow"),
        (lambda lines: lines.insert(5, lines.pop(6)), "entry 6 does not follow"),
        (lambda lines: lines.insert(2, "[]"), "entry 3 is not a valid entry"),
        (lambda lines: lines.__delitem__(slice(9, None)), "entry 10 is missing"),
        (lambda lines: rechain(lines, 7), "entry 7 has a false signature"),
        (lambda lines: rechain(lines, 7, FORGER), "entry 7 has another signer"),
        (lambda lines: rechain(lines, 1, FORGER), "entry 1 is not the one that was written"),
    ],
)
def test_verify_names_the_first_bad_entry_and_nothing_is_added(run, locum, change, message):
    locum("rollback", run, "--site", "north", "--reason", "so that this place has a head")
    assert "signed by a trusted key" in locum("audit", "verify", run).out
    rewrite(run, change)
    assert message in locum("audit", "verify", run, expect=1).err
    locum("recall", run, "--version", 1, "--reason", "would vouch for it", expect=1)
    assert "intact, and signed" in (run / "report.html").read_text()
    locum("report", run, "--out", run / "other.html", expect=1)
    for page in ((run / name).read_text() for name in ("report.html", "other.html")):
        assert message in page and "intact, and signed" not in page


def test_a_changed_model_is_found_and_never_used(run, finished, locum, tmp_path):
    model = run / "models" / f"{Ledger(run).state.versions[3].model}.safetensors"
    model.write_bytes(model.read_bytes()[:-1] + b"!")
    assert model.name in locum("audit", "verify", run, expect=1).err
    image = finished / "west/images/case0.png"
    locum("predict", run, image, "--site", "west", "--out", tmp_path / "masks", expect=1)


def test_elsewhere_only_a_key_or_a_head_shows_a_forgery(run, locum, another_machine, tmp_path):
    key = tmp_path / "key.pem"
    key.write_text(locum("audit", "key").out)
    head = Ledger(run).entries[-1].hash
    another_machine()
    assert "Only consistency was checked" in locum("audit", "verify", run).out
    assert "could have been cut off" in locum("audit", "verify", run, "--key", key).out
    assert "cut off" not in locum("audit", "verify", run, "--head", head).out
    rewrite(run, list.pop)
    assert "cut short" in locum("audit", "verify", run, "--head", head, expect=1).err
    rewrite(run, lambda lines: rechain(lines, 1, FORGER))
    assert "Only consistency" in locum("audit", "verify", run).out
    assert (
        "entry 1 is signed by the unknown key"
        in locum("audit", "verify", run, "--key", key, expect=1).err
    )
    assert "is not an Ed25519" in locum("audit", "verify", run, "--key", "nothing", expect=2).err


def test_a_new_signer_is_recorded_and_must_be_trusted(run, locum, another_machine, monkeypatch):
    home, first = keys.configuration_folder(), keys.Signer().public
    another_machine()
    locum("rollback", run, "--site", "north", "--reason", "from another desk")
    second = keys.Signer().public
    assert keys.key_path().stat().st_mode & 0o777 == 0o600
    assert f"with the key {second}" in locum("audit", "log", run).out
    assert locum("audit", "verify", run).out.count("Signer: ") == 2
    monkeypatch.setenv("LOCUM_CONFIG", str(home))
    assert f"unknown key {second}" in locum("audit", "verify", run, expect=1).err
    locum("audit", "verify", run, "--key", first, "--key", second)


def test_only_a_recorded_act_makes_a_strangers_key_trusted(run, locum, monkeypatch, tmp_path):
    owner = keys.Signer().public

    def as_stranger(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("LOCUM_CONFIG", str(tmp_path / "stranger"))
            locum(*arguments, "--reason", "unasked")
            return keys.Signer().public, locum("audit", "verify", run).out

    def is_refused(*options):
        return f"unknown key {stranger}" in locum("audit", "verify", run, *options, expect=1).err

    stranger, verdict_there = as_stranger("rollback", run, "--site", "north")
    assert f"not trusted: {owner}" in verdict_there and "intact" not in verdict_there
    locum("rollback", run, "--site", "south", "--reason", "vouches for nothing")
    assert is_refused() and is_refused("--head", Ledger(run).entries[-1].hash)
    assert "fails verification" in (run / "report.html").read_text()
    locum("audit", "export", run, "--out", tmp_path / "bundle", expect=1)
    with monkeypatch.context() as patch:
        patch.setenv("LOCUM_CONFIG", str(tmp_path / "stranger"))
        locum("audit", "trust", run, "--key", stranger, "--reason", "trusts itself")
    assert is_refused() and is_refused("--key", owner)

    locum("audit", "trust", run, "--key", stranger, "--reason", "a colleague's laptop")
    for options in ((), ("--key", owner)):
        assert "signed by a trusted key" in locum("audit", "verify", run, *options).out
    assert f"trusts the key {stranger}: a colleague's laptop" in locum("audit", "log", run).out


def test_copies_go_their_own_ways_and_an_older_one_says_so(run, locum, tmp_path):
    twin, old = (shutil.copytree(run, tmp_path / name) for name in ("twin", "old"))
    locum("rollback", run, "--site", "north", "--reason", "here")
    locum("rollback", twin, "--site", "south", "--reason", "there")
    for folder in (run.rename(tmp_path / "moved"), twin):
        locum("audit", "verify", folder)
    rewrite(old, list.pop)
    assert "older copy" in locum("audit", "verify", old, expect=1).err
    locum("rollback", old, "--site", "north", "--reason", "goes on")
    assert facts(old, "older_copy_continued")


def test_a_bundle_verifies_elsewhere_with_only_the_public_key(
    run, locum, another_machine, tmp_path
):
    bundle, key = tmp_path / "bundle", keys.Signer().public
    locum("audit", "export", run, "--out", bundle)
    assert "exists" in locum("audit", "export", run, "--out", bundle, expect=2).err
    another_machine()
    assert "cut off" not in locum("audit", "verify", bundle, "--key", key).out
    assert locum("status", bundle).out == locum("status", run).out
    damages = {
        "cut short": lambda folder: rewrite(folder, list.pop),
        "log.txt: is not as it was exported": lambda folder: (folder / "log.txt").write_text(
            "fine"
        ),
        "seal.json: was changed": lambda folder: (folder / "seal.json").write_text(
            (folder / "seal.json").read_text().replace("log", "gol")
        ),
    }
    for index, (message, damage) in enumerate(damages.items()):
        copy = shutil.copytree(bundle, tmp_path / str(index))
        damage(copy)
        assert message in locum("audit", "verify", copy, "--key", key, expect=1).err


def test_an_export_without_its_seal_fails(run, locum, tmp_path):
    bundle = tmp_path / "bundle"
    locum("audit", "export", run, "--out", bundle)
    checked = locum("audit", "verify", bundle, "--key", bundle / "public-key.pem").out
    assert "summary.html" in checked and "proves nothing" in checked
    (bundle / "seal.json").unlink()
    assert "is missing from this export" in locum("audit", "verify", bundle, expect=1).err
