import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from locum.audit.facts import PresenceChanged
from locum.audit.ledger import Ledger
from locum.support.errors import RunError, UserError
from tests.records import started

LEFT = PresenceChanged(site="a", now="left")


@given(st.data())
def test_changing_any_character_is_noticed(finished, tmp_path_factory, data):
    text = (finished / "run/ledger.jsonl").read_text()
    at = data.draw(st.integers(0, len(text) - 2))
    folder = tmp_path_factory.mktemp("edited")
    other = "#" if not text[at].isdigit() else str((int(text[at]) + 5) % 10)
    (folder / "ledger.jsonl").write_text(text[:at] + other + text[at + 1 :])
    with pytest.raises(RunError, match=f"entry {text[:at].count(chr(10)) + 1} "):
        Ledger(folder, every_signature=True)


def test_a_torn_line_is_set_aside_and_the_repair_recorded(tmp_path):
    ledger = started(tmp_path, {"a": "x"})
    with ledger.path.open("ab") as file:
        file.write(b'{"format": 1, "ind')
    for _ in range(2):
        Ledger(tmp_path).append(LEFT)
    kinds = [entry.fact.kind for entry in Ledger(tmp_path).entries]
    assert kinds[2:] == ["torn_line_set_aside", "presence_changed", "presence_changed"]
    assert next(tmp_path.glob("ledger.torn-*")).read_bytes() == b'{"format": 1, "ind'


def test_writers_side_by_side_make_one_chain(tmp_path):
    started(tmp_path, {"a": "x"})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Ledger(tmp_path).append(LEFT), range(12)))
    assert len(Ledger(tmp_path).entries) == 14


def test_windows_line_ends_change_nothing(tmp_path):
    ledger = started(tmp_path, {"a": "x"})
    ledger.path.write_bytes(ledger.path.read_bytes().replace(b"\n", b"\r\n"))
    assert Ledger(tmp_path, every_signature=True).entries == ledger.entries


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    start = '{"format": 99, "anything": "new"'
    seal = {"hash": hashlib.sha256(start.encode()).hexdigest(), "signature": "0" * 128}
    (tmp_path / "ledger.jsonl").write_text(f"{start}, {json.dumps(seal)[1:]}\n")
    with pytest.raises(UserError, match="Upgrade Locum"):
        Ledger(tmp_path)
