import json
import subprocess
import sys

import pytest

import locum as api
from tests.making import read, scenario_file, sites_in


def test_a_notebook_sees_and_does_what_the_commands_do(run, finished, locum, tmp_path):
    opened, printed = api.Run(str(run)), json.loads(locum("results", run, "--json").out)
    table = opened.results().pivot(index="version", columns="site", values="dice")
    assert table.loc[3].to_dict() == printed["versions"][-1]["dice"]
    assert opened.summary().bwt == printed["summary"]["bwt"]
    assert opened.status(at="2024-01-31").version.to_dict() == {"north": 1}
    assert opened.status(at="2020-01-01").empty

    first = opened.results().version.min()
    assert opened.rollback(site="north", reason="Why", to=first) == 1
    assert opened.status().pinned.to_dict() == {"north": True, "south": False, "west": False}
    image = finished / "north/images/case0.png"
    (mask,) = opened.predict(str(image), site="north", out=tmp_path / "masks")
    locum("predict", run, image, "--site", "north", "--version", 1, "--out", tmp_path / "same")
    assert read(mask).any() and (read(mask) == read(tmp_path / "same/case0.png")).all()


def test_overrides_keep_their_types_and_text(tmp_path):
    path, title = scenario_file(tmp_path, sites_in(tmp_path, "a")), "Zürich: [1], 'x' #"
    given = {"method": {"name": "mib", "strength": 1e-7}, "sites.a.title": title, "gate": False}
    found = api.load(path, given | {"sites.a.data": tmp_path / "b c"}).settings
    assert (found.method.strength, found.gate.enabled) == (1e-7, False)
    assert (found.sites[0].title, found.sites[0].data) == (title, tmp_path / "b c")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: api.load("dmo"), "Did you mean 'demo'?"),
        (lambda run: api.Run("nowhere"), "is not a run"),
        (lambda run: api.Study(run), "is not a study"),
        (lambda run: api.Run(run).status(at="1.2.2024"), "is not a date"),
        (lambda run: api.compare("demo", seeds=0), "Give at least 1"),
    ],
)
def test_a_mistake_raises_a_user_error(finished, call, message):
    with pytest.raises(api.UserError, match=message):
        call(finished / "run")


def test_reading_a_run_needs_no_torch(finished):
    code = "import locum, sys; locum.Run(sys.argv[1]).results(); sys.exit('torch' in sys.modules)"
    assert not subprocess.run([sys.executable, "-c", code, finished / "run"]).returncode
