from locum.audit.ledger import Ledger
from tests.making import facts, paired_site, scenario_file


def test_a_changed_scanner_is_noticed_answered_and_told(tmp_path, locum):
    data = paired_site(tmp_path / "a", 20, suffix=".png")
    site = {"name": "a", "joins": "2024-01-01", "data": data, "simulate": {}}
    stream = {"date": "2024-03-01", "site": "a", "do": "stream", "days": 25, "visit_after": 2}
    stream |= {"changes": "2024-03-06", "simulate": {"scanner": {"contrast": [1, 0]}}}
    scenario = scenario_file(tmp_path, [site], events=[stream], training={"steps": 60})
    locum("run", scenario, "--out", tmp_path / "run", "--until", "2024-03-10")
    assert "a has a drift alarm since 2024-03-09" in locum("status", tmp_path / "run").out
    locum("run", scenario, "--out", tmp_path / "run")
    known = Ledger(tmp_path / "run").state.sites["a"]
    (episode,) = known.episodes
    assert (episode.answer[0], str(episode.answer[1])) == (2, "2024-03-11") and episode.ended
    before, during, *_, after = (block.true_dice for block in known.blocks)
    assert during < 0.3 and min(before, after) > 0.8
    assert len(facts(tmp_path / "run", "visit_requested")) == 1
    page = (tmp_path / "run/report.html").read_text()
    assert "the alarm came after 4 scans" in page and "5 days after the change" in page
