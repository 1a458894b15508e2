from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from locum.audit.recorded_scenario import RecordedScenario
from locum.methods.scenario import load
from locum.scenario.loading import shipped_scenarios
from locum.scenario.schema import Scenario
from locum.scenario.timeline import arrivals
from locum.support.errors import UserError

CLEAN = """\
name: trial
labels: [lesion]
training: {learning_rate: 1e-3}
sites:
  - name: NO
    data: scans/Zürich 1
    labels: {lesion: [1, 2]}
  - name: 007
    data: b
"""


@pytest.fixture
def loaded(tmp_path):
    def from_text(text=CLEAN, *overrides, encoding="utf-8"):
        (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
        return load(tmp_path / "s.yaml", overrides)

    return from_text


def test_names_stay_text_and_paths_are_relative_to_the_file(loaded, tmp_path):
    scenario = loaded()
    assert [site.name for site in scenario.sites] == ["NO", "007"]
    assert scenario.training.learning_rate == 0.001
    assert scenario.sites[0].labels == {"lesion": (1, 2)}
    assert scenario.sites[0].data == tmp_path / "scans" / "Zürich 1"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_reads_the_same(loaded, encoding):
    typed = CLEAN.replace("\n", "\r\n").replace("scans/", "scans\\")
    assert loaded(typed, encoding=encoding) == loaded()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    data: b", "    dta: b", "s.yaml:9: unknown key 'sites.1.dta'. Did you mean 'data'?"),
        ("learning_rate", "lerning_rate", "s.yaml:3: unknown key.*'learning_rate'"),
        ("1e-3", "fast", "s.yaml:3: training.learning_rate 'fast' is not valid"),
        ("name: 007", "name: no", "s.yaml:4: sites has 'no' twice"),
        ("name: 007", "name: v2", "s.yaml:8.*reserved"),
        ("name: 007", "name: ../up", "s.yaml:8.*not a valid name"),
        ("{lesion: [", "{leson: [", "s.yaml:7: 'leson' is not one of.*'lesion'"),
        ("data: b", "data: b\n    joins: 01/02/2024", "s.yaml:10.*year-month-day"),
        ("data: b", "data: b\n    data: c", "s.yaml:10: 'data' is given twice"),
        ("data: b", "data: ${NO_SUCH_VARIABLE}/b", "s.yaml:9.*NO_SUCH_VARIABLE} is not set"),
        ("data: b", "title: b", "s.yaml:8.*needs either 'data'"),
        ("data: b", "data: b\n    patient: '('", "s.yaml:10.*regular expression"),
        ("    data: b", "\tdata: b", "s.yaml:9: is not valid YAML"),
        ("sites:", "method: ewk\nsites:", "s.yaml:4.*Did you mean 'ewc'"),
        ("sites:", "method: {name: ewc, strenght: 1}\nsites:", "s.yaml:4.*'strength'"),
    ],
)
def test_a_mistake_is_named_with_its_line(loaded, old, new, message):
    with pytest.raises(UserError, match=message) as caught:
        loaded(CLEAN.replace(old, new))
    assert len(caught.value.problems) == 1


def test_overrides_reach_any_key(loaded):
    scenario = loaded(
        CLEAN + "method: ewc\n",
        *("method.strength=5", "sites.NO.joins=2024-02-03", "sites.1.drop=[3, 4]"),
        *("gate=false", "plan.patch=[64, 48]", r"sites.007.patient=^(\d+): [LR]"),
    )
    assert scenario.method.model_dump()["strength"] == 5
    assert scenario.sites[0].joins == date(2024, 2, 3)
    assert (scenario.sites[1].drop, scenario.sites[1].patient) == ((3, 4), r"^(\d+): [LR]")
    assert (scenario.gate.enabled, scenario.plan.patch) == (False, (1, 64, 48))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.step=3", "--set training.step=3: unknown key.*'steps'"),
        ("gaet.min_dice=3", "--set gaet.min_dice=3: unknown key.*'gate'"),
        ("sites.oslo.data=x", "has no 'oslo'"),
        ("seed", "is not KEY=VALUE"),
    ],
)
def test_a_wrong_override_is_blamed_and_not_the_file(loaded, override, message):
    with pytest.raises(UserError, match=message):
        loaded(CLEAN, override)


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 5000 + "]" * 5000,
        "a: &a [*a]",
        "l0: &l0 [x]\n" + "".join(f"l{n + 1}: &l{n + 1} [{f'*l{n},' * 9}]\n" for n in range(9)),
        "#" * 1_000_001,
    ],
    ids=["deep", "circular", "multiplying", "long"],
)
def test_limits(loaded, text):
    with pytest.raises(UserError, match="over the limit"):
        loaded(text)


def test_the_public_scenario_has_no_path_or_patient(loaded):
    scenario = loaded(CLEAN, "sites.NO.patient=Smith", "sites.NO.where={PatientID: Jones}")
    text = RecordedScenario.of(scenario).model_dump_json()
    assert not any(word in text for word in ("scans", "Smith", "Jones"))
    assert "lesion" in text


@given(st.lists(st.dates(), min_size=1, max_size=8))
def test_sites_join_by_date_and_then_as_listed(days):
    sites = [{"name": f"s{index}", "joins": day} for index, day in enumerate(days)]
    order = [site.name for site in arrivals(Scenario(name="a", labels=["x"], sites=sites))]
    assert order == [site["name"] for site in sorted(sites, key=lambda site: site["joins"])]


@pytest.mark.parametrize("name", shipped_scenarios())
def test_shipped_scenarios_load(name, monkeypatch):
    monkeypatch.setenv("LOCUM_DATA", "/data")
    assert load(name).name == name
