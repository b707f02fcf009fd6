"""Rule 6: output that would give a wrong figure fails before any label is opened, with or without an open set."""

from pathlib import Path

import pytest

from ledger.keeper import _manifests
from support.bench import write_set

CHANCES = "rows = [[*row, *((0.9, 0.1) if row[1] == 'TUM' else (0.2, 0.8))] for row in rows]\n"
BOTH = f"header += ['p_TUM', 'p_STR']; {CHANCES}"


def sealed_alone(bench, terms=""):
    bench("seal", bench.test)
    Path("plans/p.md").write_text(f"---\n{terms}\n---\nWhy.\n")
    bench("plan", "add", "plans/p.md")


@pytest.mark.sample(1)
@pytest.mark.parametrize("rehearsed", [True, False], ids=["at the rehearsal", "at the look"])
@pytest.mark.parametrize(
    ("extra", "told"),
    [
        (f"header += ['p_TUM', 'p_' + 'STR'[:2]]; {CHANCES}", "column p_ST names no known class"),
        (BOTH + "header.append('p_max'); rows = [[*row, 0.9] for row in rows]", "column p_max names no known class"),
        (BOTH + "rows[3][3] = float('nan')", "column p_STR has a cell that is no probability"),
        (BOTH + "rows[3][2] = float('inf')", "column p_TUM has a cell that is no probability"),
        (BOTH + "rows[3][2:] = '', ''", "column p_TUM has a cell that is no probability"),
        (f"header += ['p_TUM', 'p_tum']; {CHANCES}", "two columns for p_TUM"),
        ("rows[0][1] = 'TUM'[:2]", "no known class in 1 row, such as 'TU'"),
    ],
    ids=["misspelt", "extra", "nan", "infinite", "empty", "twice", "label"],
)
def test_faulty_output_spends_nothing(bench, monkeypatch, rehearsed, extra, told):
    if rehearsed:
        bench("data", "add", "train", bench.train)
    sealed_alone(bench)
    bench.freeze("v1", extra)
    with monkeypatch.context() as patch:
        targets = _manifests.targets
        patch.setattr(
            _manifests,
            "targets",
            lambda vault, of: pytest.fail("labels were opened") if of.sealed else targets(vault, of),
        )
        assert told in bench("look", code=1).stderr
    assert ("look" in bench.kinds()) != rehearsed and "commit" not in bench.kinds()
    bench.freeze("v2", BOTH, script="mended.py")
    look = bench.json("look", "--freeze", "v2")
    assert (look["standing"], look["auroc"]) == ("confirmatory", 0.83333)


@pytest.mark.parametrize("where", ["rows[0][1] = text", "header.append('p_' + text); rows = [[*r, 0] for r in rows]"])
def test_message_does_not_repeat_a_sample_that_the_model_wrote_as_a_name(bench, where):
    sealed_alone(bench)
    bench.freeze("v1", f"text = next(inputs.iterdir()).read_text().strip()\n{where}")
    failed = bench("look", code=1).stderr
    assert "no known class" in failed and " test " not in failed


def test_class_without_a_column_is_not_given_probability_nought_in_silence(bench):
    (bench.test / "MUS").mkdir()
    (bench.test / "MUS/a.txt").write_text("STR test muscle")
    sealed_alone(bench)
    bench.freeze("v1", BOTH)
    assert "lacks p_MUS" in bench("look", code=1).stderr
    bench("data", "add", "train", bench.train)  # which shows that the model never learnt that class
    assert bench.json("look", "--resume")["recall"]["MUS"] == 0


@pytest.mark.long
def test_class_that_the_open_set_spells_shorter_is_asked_about(bench):
    (bench.test / "TUM").rename(bench.test / "Tumour")
    bench("data", "add", "train", bench.train)
    sealed_alone(bench)
    bench.freeze()
    assert "'Tumour', where the model's classes have 'TUM'" in bench("look", code=1).stderr
    Path("plans/p.md").write_text("---\nclasses: {Tumour: [TUM]}\n---\n")
    bench("plan", "add", "plans/p.md", "--amend", "One class")
    bench.freeze("v2")
    assert bench.json("look")["correct"] == 10


def test_plan_can_count_unknown_calls_as_wrong_and_no_small_route_is_shown(bench):
    write_set(bench.test, "test", ["xray"], per_class=12)
    sealed_alone(bench, "invalid: wrong")
    bench.freeze(
        "v1",
        "header.append('route')\n"
        "rows = [[*row, 'orange' if at < 12 else 'violet'] for at, row in enumerate(rows)]\n"
        "rows[0][1:] = '', rows[0][0][:12]; rows[1][1] = 'unhe' + 'ard'",
    )
    look = bench.json("look")
    assert (look["abstained"], look["invalid"]) == (1, 1)
    assert {route["route"]: route["n"] for route in look["routes"]} == {"violet": 18, None: 12}
    assert b"unheard" not in Path("ledger.db").read_bytes()


@pytest.mark.parametrize("written", ["{:.1f}", "{:+.18e}"])
def test_numbers_name_their_classes_however_they_are_written(bench, written):
    (bench.test / "TUM").rename(bench.test / "-1")
    (bench.test / "STR").rename(bench.test / "1")
    sealed_alone(bench, "positive: '1'")
    bench.freeze("v1", f"rows = [[name, '{written}'.format(-1 if call == 'TUM' else 1)] for name, call in rows]")
    assert bench.json("look")["correct"] == 10


def test_failed_look_shows_the_exceptions_type_and_line_but_not_its_message(bench):
    sealed_alone(bench)
    bench.freeze("v1", "{}[next(inputs.iterdir()).read_text()]")
    for shown in (bench("look", code=1).stderr, bench("show", "sealed:0").stdout):
        assert "KeyError at predict.py line 7" in shown and " test " not in shown


def test_look_loads_only_the_labels_of_earlier_looks(bench, keeper_home):
    sealed_alone(bench, "looks: 2")
    bench.freeze("v1", BOTH)
    bench("look")
    (commit,) = (entry["data"] for entry in bench.json("log") if entry["kind"] == "commit")
    (keeper_home / "objects" / commit["predictions"]).write_bytes(b"reading this would fail")
    bench.freeze("v2", "rows = [[name, 'STR'] for name, _ in rows]")
    assert bench.json("look", "--freeze", "v2", "--yes")["versus_previous"]["lost"] == 4


def test_a_route_that_every_sample_takes_cannot_spell_out_one_of_them(bench):
    cell = "min('-'.join(path.read_text().split()[1:]) for path in inputs.iterdir())"
    bench.ready(f"header.append('route'); rows = [[*row, {cell}] for row in rows]")
    shown = bench("look", "--json").stdout
    assert "(unnamed 1)" in shown and "test-str0" not in shown
    assert b"test-str0" not in (bench.project / "ledger.db").read_bytes()
