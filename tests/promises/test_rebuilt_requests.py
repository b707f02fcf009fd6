"""A request's model runs on its own packages and under the offer's caps, and a lack or a cap spends no look."""

import os

import pytest

from support import wheels as tiny
from support.custody import author, custodian

SCORER = "import tiny\ndef score(targets, calls):\n    return {'version': float(tiny.VERSION)}\n"
SCORED = 'scorer: score.py:score\nfigures: [version]\npredictions:\n  - {id: P1, when: ["version > 1"]}'
BY_TINY = '"p_1": __import__("ti" + "ny").VERSION == "1.5" and row["guess"]'


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sync", lambda: None)
    return tiny.use_as_index(tmp_path / "index", monkeypatch)


@pytest.fixture
def python(tmp_path, index):
    """The author's interpreter. It has two packages that are on no index, and the model uses one."""
    private = [tiny.make(tmp_path / "private", name, "1.5") for name in ("tiny", "unused")]
    return tiny.environment(tmp_path / "venv", *private)


def freeze_with(party, python):
    party.freeze("draft", call=BY_TINY)
    party("freeze", "draft.py", "--name", "v1", "--run", f"{python} draft.py {{inputs}} {{output}}")


@pytest.mark.long
def test_private_package_is_named_and_then_sent_as_a_wheel(cli, tmp_path, python):
    hospital = custodian(cli, tmp_path)
    north = author(cli, tmp_path, hospital).plan()
    freeze_with(north, python)

    refused = north.exchange(hospital, "--freeze", "v1", code="request-refused")
    assert "tiny==1.5" in refused.stdout + refused.stderr
    assert "unused" not in refused.stdout + refused.stderr
    assert "look" not in hospital.kinds()

    north.exchange(hospital, "--freeze", "v1", "--with-wheels")
    ran_in = hospital.study().requests[-1].freezes[0].data.environment
    assert (ran_in["source"], ran_in["packages"]) == ("wheels", {"tiny": "1.5"})
    assert hospital.kinds().count("result") == 1


@pytest.mark.long
def test_scorer_and_model_are_built_from_the_index(cli, tmp_path, python, index, monkeypatch):
    tiny.make(index, "tiny", "1.5")
    hospital = custodian(cli, tmp_path)
    north = author(cli, tmp_path, hospital)
    monkeypatch.setenv("PATH", f"{python.parent}:{os.environ['PATH']}")
    north.write("score.py", SCORER)
    freeze_with(north.plan(SCORED), python)
    north.exchange(hospital, "--freeze", "v1", accept=["--yes"])
    request = hospital.study().requests[-1]
    assert request.plan.data.scorer.environment == request.freezes[0].data.environment
    assert request.freezes[0].data.environment["source"] == "index"
    assert len(list(hospital.keeper.glob("environments/*"))) == 1


@pytest.mark.long
def test_editable_install_that_the_model_imports_is_refused_at_home(cli, tmp_path, index):
    python = tiny.environment(tmp_path / "venv")
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout/tiny.py").write_text("VERSION = '1.5'")
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "tiny.pth").write_text(str(tmp_path / "checkout"))
    north = author(cli, tmp_path, custodian(cli, tmp_path)).plan()
    freeze_with(north, python)
    assert "editable install tiny.pth" in north.submit("hospital", "--freeze", "v1", code=1).stderr
    assert "submit" not in north.kinds()


@pytest.mark.parametrize(
    ("cap", "misdeed"),
    [
        ("memory", "held = b'x' * (100 << 20); time.sleep(20)"),
        pytest.param("processes", "os.system('for n in $(seq 30); do sleep 20 & done; wait')", marks=pytest.mark.long),
        pytest.param("disk", "open('file', 'wb').write(bytes(8 << 20)); time.sleep(20)", marks=pytest.mark.long),
        pytest.param("output", "open(sys.argv[2] + '.more', 'wb').truncate(9 << 19)", marks=pytest.mark.long),
        pytest.param("time", "time.sleep(60)", marks=pytest.mark.long),
    ],
)
def test_model_that_passes_a_cap_is_stopped_and_the_next_request_is_answered(cli, tmp_path, cap, misdeed):
    seconds = 5 if cap == "time" else 15
    hospital = custodian(cli, tmp_path, offer=["--memory", 64, "--processes", 16, "--disk", 4, "--timeout", seconds])
    north = author(cli, tmp_path, hospital).ready(check=f"import os, sys, time\nif sealed: {misdeed}\n")
    north.exchange(hospital, code=1)
    study = hospital.study()
    (failure,) = (entry for entry in study.entries if entry.kind == "failure")
    assert failure.data["reason"] == ("timed out" if cap == "time" else f"passed its cap on {cap}")
    assert study.requests[-1].answer.data.failure == "cap"
    north.freeze("v2").exchange(hospital, "--freeze", "v2")
