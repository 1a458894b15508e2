import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from locum.audit.facts import SiteLeft
from locum.audit.ledger import Ledger
from locum.errors import RunError, UserError
from locum.files import digest_of
from tests.records import started


def rewrite(run, change):
    lines = (run / "ledger.jsonl").read_text().splitlines()
    change(lines)
    (run / "ledger.jsonl").write_text("".join(f"{line}\n" for line in lines))


def rehashed(line, **changes):
    body = {key: it for key, it in json.loads(line).items() if key != "hash"} | changes
    return json.dumps(body | {"hash": digest_of(body)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it.insert(3, it.pop(3).replace("north", "south")), "entry 4 was changed"),
        (lambda it: it.pop(4), "entry 5 does not follow"),
        (lambda it: it.insert(5, it.pop(6)), "entry 6 does not follow"),
        (lambda it: it.insert(3, rehashed(it.pop(3), simulated_date=None)), "entry 5 does not"),
        (lambda it: it.insert(2, "[]"), "entry 3 is not a valid entry"),
    ],
)
def test_verify_names_the_first_bad_entry(run, locum, change, message):
    locum("audit", "verify", run)
    rewrite(run, change)
    assert message in locum("audit", "verify", run, expect=1).err


def test_a_noted_head_shows_a_cut(run, locum):
    head = Ledger(run).entries[-1].hash
    locum("audit", "verify", run, "--head", head)
    rewrite(run, list.pop)
    assert "cut short" in locum("audit", "verify", run, "--head", head, expect=1).err


def test_a_changed_model_is_found_and_never_used(run, finished, locum, tmp_path):
    model = run / "models" / f"{Ledger(run).state.versions[3].model}.safetensors"
    model.write_bytes(model.read_bytes()[:-1] + b"!")
    assert model.name in locum("audit", "verify", run, expect=1).err
    image = finished / "west/images/case0.png"
    locum("predict", run, image, "--site", "west", "--out", tmp_path / "masks", expect=1)


@given(st.data())
def test_changing_any_character_is_noticed(finished, tmp_path_factory, data):
    text = (finished / "run/ledger.jsonl").read_text()
    at = data.draw(st.integers(0, len(text) - 2))
    folder = tmp_path_factory.mktemp("edited")
    other = "#" if not text[at].isdigit() else str((int(text[at]) + 5) % 10)
    edited = text[:at] + other + text[at + 1 :]
    (folder / "ledger.jsonl").write_text(edited)
    with pytest.raises(RunError, match=f"entry {text[:at].count(chr(10)) + 1} "):
        Ledger(folder)


def test_a_torn_line_is_set_aside_and_the_repair_recorded(tmp_path):
    ledger = started(tmp_path, {"a": "x"})
    with ledger.path.open("ab") as file:
        file.write(b'{"format": 1, "ind')
    Ledger(tmp_path).append(SiteLeft(site="a"))
    kinds = [entry.fact.kind for entry in Ledger(tmp_path).entries]
    assert kinds[2:] == ["torn_line_set_aside", "site_left"]
    assert next(tmp_path.glob("ledger.torn-*")).read_bytes() == b'{"format": 1, "ind'


def test_writers_side_by_side_make_one_chain(tmp_path):
    started(tmp_path, {"a": "x"})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Ledger(tmp_path).append(SiteLeft(site="a")), range(12)))
    assert len(Ledger(tmp_path).entries) == 14


def test_a_newer_format_asks_for_an_upgrade(run):
    rewrite(run, lambda it: it.append(rehashed(it.pop(), format=99)))
    with pytest.raises(UserError, match="Upgrade Locum"):
        Ledger(run)
