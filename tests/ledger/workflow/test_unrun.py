"""Calls that need no model: a column of the set, or a file that was made from exported inputs."""

import csv
import re
import shutil
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import ledger
from ledger.protocol import kinds
from ledger.reports import methods
from ledger.reports.content import Content
from support.masks import write_pairs
from support.outcomes import refused
from support.studies import ROLES, people
from support.tables import write_table

long = pytest.mark.long
ROWS = people()
AUROC = pytest.approx(roc_auc_score([row["ill"] for row in ROWS], [row["x"] for row in ROWS]), abs=1e-5)
STABLE_ID = re.compile("s[0-9a-f]{20}")


@pytest.fixture
def planned(study):
    study.seal(ROWS)
    study.plan()
    return study


def read(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def own_calls(rows=ROWS, path="calls.csv"):
    return write_table(path, [{"id": row["id"], "score": row["x"]} for row in rows])


def auroc(study, name="sealed", **options):
    return ledger.look(study.project, name, **options).to_json()["auroc"]


def methods_of(study):
    return methods.paragraph(Content(study.project.study(), bytes(32), study.project.log().blob))


def test_a_column_is_scored_with_no_sandbox_and_reports_say_that_nothing_ran(study, cli, monkeypatch):
    monkeypatch.setattr("ledger.execution.sandbox.choose", None)
    study.seal(ROWS, withhold="x")
    study.plan("sandbox: true")
    assert "score from the column X" in cli("ledger", "freeze", "--column", "score=X", "--name", "marker").stdout
    look = cli("ledger", "look", "--json").json()
    assert (look["auroc"], look["standing"], look["checks"]["not_run"]) == (AUROC, "confirmatory", ["marker"])
    assert "no model was frozen or run, as the predictions were read from the data (“X”)" in methods_of(study)
    assert "Plan and predictions came first. No model was run." in cli("ledger", "report").stdout
    assert not re.search("sandboxed|outside the sandbox|in a sandbox", cli("ledger", "report").stdout)
    cli("ledger", "verify")
    ledger.freeze_columns(study.project, {"Score": "x"}, name="again")
    with refused("model-has-looked"):
        ledger.look(study.project, freeze="again")


@pytest.mark.parametrize(
    ("column", "told"),
    [
        ("score=ill", "no column 'ill' that can give calls"),
        ("score=id", "no column 'id' that can give calls"),
        ("score=site", "no finite number"),
        ("label=note", "names no known class in 120 rows. "),
        ("score=gappy", "gappy has 2 missing cells"),
        ("label=gappy", "gappy has 2 missing cells"),
        ("value=x", "none of the columns label"),
        ("x", "such as score=x"),
    ],
)
def test_an_unusable_column_is_not_frozen_and_no_cell_is_quoted(study, column, told):
    study.seal([row | {"note": "1zq", "gappy": "" if at < 2 else row["xx"] + 1} for at, row in enumerate(ROWS)])
    study.plan()
    with pytest.raises(ledger.LedgerError, match=re.escape(told)) as error:
        ledger.freeze_columns(study.project, column)
    assert "zq" not in str(error.value)
    assert "freeze" not in study.kinds()


def test_columns_serve_other_tasks_and_a_marker_can_be_reversed(study):
    study.seal(ROWS)
    later = people(seed=1)
    ledger.seal(study.project, study.table("ages.csv", later), name="ages", id="id", task="regression", target="age")
    study.plan()
    ledger.freeze_columns(study.project, "score_0=x", name="reversed")
    ledger.freeze_columns(study.project, "value=xn", name="number")
    assert 1 - auroc(study, freeze="reversed") == AUROC
    error = np.mean([row["age"] - row["xn"] for row in later])
    assert ledger.look(study.project, "ages", freeze="number").to_json()["mae"] == pytest.approx(error, rel=1e-4)


def test_a_reserve_takes_the_same_file_as_its_rounds(study):
    study.seal(ROWS, reserve=0.5)
    study.plan()
    ledger.export_inputs(study.project, "sealed", "inputs.csv")
    ledger.freeze_calls(study.project, own_calls())
    looks = [ledger.look(study.project, name) for name in ("sealed", "reserve")]
    assert [(look.to_json()["n"], look.checks.inputs_given) for look in looks] == [(60, True), (60, False)]


@long
def test_a_scorer_gets_typed_calls_in_a_sandbox(study):
    study.seal(ROWS, task="custom")
    Path("own.py").write_text("def score(targets, calls):\n    return {'mean': [call[1] for call in calls]}\n")
    study.plan("scorer: own.py:score\nfigures: [mean]")
    calls = [{"id": row["id"], "call": [0.5, row["x"]]} for row in ROWS]
    ledger.freeze_calls(study.project, write_table("calls.parquet", calls))
    look = ledger.look(study.project)
    assert look.to_json()["models"]["v1"]["mean"]["value"] == pytest.approx(np.mean([r["x"] for r in ROWS]), rel=1e-4)
    assert look.checks.sandboxed
    assert "ran in a sandbox" not in methods_of(study)


def test_a_reversed_marker_is_caught_on_the_open_rows_that_have_it(study):
    study.seal([row | {"x": -row["x"]} for row in ROWS])
    study.open([row | {"x": -row["x"] if at % 4 else ""} for at, row in enumerate(people(seed=1))])
    study.plan()
    ledger.freeze_columns(study.project, "score=x")
    assert ledger.dry_run(study.project).size == 90
    with refused("rehearsal-stopped"):
        ledger.look(study.project)
    assert "look" not in study.kinds()


def test_constant_calls_stop_before_the_look_is_recorded(planned):
    ledger.freeze_calls(planned.project, own_calls([row | {"x": 1} for row in ROWS]))
    with pytest.raises(ledger.InputError, match="every call is the same"):
        ledger.look(planned.project)
    assert "look" not in planned.kinds()
    assert auroc(planned, yes=True) == 0.5


def test_exported_inputs_hide_the_targets_and_come_back_with_a_column_added(study, cli):
    rows = [row | {"ward": f"zqward{at % 12}", "score": row["xn"], "p_value": 0.5} for at, row in enumerate(ROWS)]
    study.seal(rows, group="ward", withhold="xx")
    study.plan()
    cli("ledger", "export", "inputs", "sealed", "-o", "inputs.csv")
    given = read("inputs.csv")
    assert list(given[0]) == ["id", "site", "age", "x", "xn", "ward", "score", "p_value"]
    assert "zq" not in Path("inputs.csv").read_text()
    assert [row["id"] for row in given] == sorted(STABLE_ID.findall(Path("inputs.csv").read_text()))
    assert len({row["ward"] for row in given}) == 12
    ledger.export_inputs(study.project, None, "again.csv")
    assert (read("again.csv"), study.kinds().count("inputs")) == (given, 1)

    cli("ledger", "freeze", "--calls", write_table("calls.csv", [row | {"p_1": row["x"]} for row in given[::-1]]))
    look = cli("ledger", "look", "--json").json()
    assert (look["auroc"], look["standing"], look["checks"]["inputs_given"]) == (AUROC, "confirmatory", True)
    assert "supplied in a file; the test inputs had been given out" in methods_of(study)
    entries = study.project.study().entries
    at = next(entry.seq for entry in entries if entry.kind == "look")
    hidden = msgspec.structs.replace(study.project.study().looks[0].data, inputs_given=False)
    with refused("look-misstates-inputs"):
        kinds.KINDS["look"].check(kinds.replay(entries[:at]), hidden)


def test_nothing_is_recorded_where_the_inputs_cannot_be_written(planned):
    for output in ("no/such/inputs.csv", "inputs.xlsx", "copy_columns.py"):
        with pytest.raises((ledger.LedgerError, OSError)):
            ledger.export_inputs(planned.project, "sealed", output)
    assert "inputs" not in planned.kinds()


def test_ids_survive_a_correction_of_rows_that_have_no_id_of_their_own(study):
    table = study.table("test.csv", [{key: row[key] for key in ("x", "xn", "ill")} for row in ROWS])
    ledger.seal(study.project, table, target="ill")
    study.plan()
    ledger.export_inputs(study.project, "sealed", "before.csv")
    ledger.correct(study.project, "sealed", drop=["3"])
    ledger.export_inputs(study.project, "sealed", "after.csv")
    lost = [row for row in read("before.csv") if row not in read("after.csv")]
    assert [float(row["xn"]) for row in lost] == [ROWS[2]["xn"]]
    ledger.freeze_calls(
        study.project, write_table("calls.csv", [row | {"score": row["x"]} for row in read("before.csv")])
    )
    kept = ROWS[:2] + ROWS[3:]
    assert auroc(study) == pytest.approx(roc_auc_score([r["ill"] for r in kept], [r["x"] for r in kept]), abs=1e-5)


def test_another_ledger_of_the_same_samples_knows_that_inputs_were_given_out(planned):
    ledger.export_inputs(planned.project, "sealed", "inputs.csv")
    other = ledger.init(planned.root / "other")
    ledger.seal(other, planned.root / "test.csv", **ROLES)
    ledger.add_plan(other, "plans/p.md")
    ledger.freeze_columns(other, "score=x")
    assert ledger.look(other).checks.inputs_given
    assert "the inputs were given out" in ledger.report(other, "markdown")


@pytest.mark.parametrize("name", ["typed.csv", "calls.xlsx", "calls.parquet", "calls.jsonl", "calls.csv.gz"])
def test_calls_may_be_any_table(planned, name):
    frame = pd.DataFrame({"ID": [row["id"].upper() for row in ROWS], "Score": [row["x"] for row in ROWS]})
    if name == "typed.csv":
        Path(name).write_text("Device export\n\n" + frame.to_csv(sep=";", decimal=",", index=False))
    elif name.endswith("jsonl"):
        frame.to_json(name, orient="records", lines=True)
    else:
        {"xlsx": frame.to_excel, "parquet": frame.to_parquet, "gz": frame.to_csv}[name.rpartition(".")[2]](name)
    ledger.freeze_calls(planned.project, name)
    assert auroc(planned) == AUROC


@pytest.mark.parametrize(
    ("rows", "told"),
    [
        (ROWS[2:], "2 samples have none"),
        ([*ROWS, ROWS[0]], "1 row is for a sample that has one (from line 122)"),
        ([{"id": "zq9", "x": 1}, *ROWS], "1 row is for no sample of this ledger (from line 2)"),
        (people(seed=5), "no row names one of its samples"),
        ([ROWS[0] | {"x": ""}, *ROWS[1:]], "missing or no finite number (line 2)"),
    ],
)
def test_a_file_that_does_not_fit_is_not_frozen_and_no_id_is_quoted(planned, rows, told):
    with pytest.raises(ledger.InputError, match=re.escape(told)) as error:
        ledger.freeze_calls(planned.project, own_calls(rows))
    assert "zq" not in str(error.value)
    assert "freeze" not in planned.kinds()


def test_the_sealed_table_itself_is_not_taken_for_calls(study):
    rows = [{"label" if key == "ill" else key: cell for key, cell in row.items()} for row in ROWS]
    study.seal(rows, target="label")
    study.plan()
    with pytest.raises(ledger.InputError, match="seems to hold the targets"):
        ledger.freeze_calls(study.project, write_table("calls.csv", [row | {"score": row["x"]} for row in rows]))


@long
def test_a_table_of_texts_and_their_labels_is_not_taken_for_calls(study):
    rows = [{"id": row["id"], "text": f"note {row['xn']}", "label": row["ill"]} for row in ROWS]
    study.seal(rows, target="label")
    study.plan()
    with pytest.raises(ledger.InputError, match="seems to hold the targets"):
        ledger.freeze_calls(study.project, write_table("calls.csv", rows[::-1]))


def test_a_label_file_is_not_taken_for_calls(study):
    (study.root / "set").mkdir()
    rows = [{"file": f"{at}.txt", "label": at % 2} for at in range(20)]
    for row in rows:
        (study.root / "set" / row["file"]).write_text(row["file"])
    labels = study.table("labels.csv", rows)
    ledger.seal(study.project, study.root / "set", labels=labels)
    study.plan()
    with pytest.raises(ledger.InputError, match="that the set's targets came from"):
        ledger.freeze_calls(study.project, labels)


def test_exported_cells_stay_as_they_are_and_formulas_are_pointed_out(study):
    study.seal([row | {"site": '=A1&"x,y"', "age": f"-{row['age']}e-1", "xx": "-", "xn": "@home"} for row in ROWS])
    (note,) = ledger.export_inputs(study.project, "sealed", "inputs.csv").notes
    assert "some cells of site, xn for formulas" in note
    assert {row["site"] for row in read("inputs.csv")} == {'=A1&"x,y"'}


def test_one_file_serves_several_sets_and_is_rehearsed_on_an_open_one(study):
    others, known = people(seed=1), people(seed=2)
    study.seal(ROWS)
    ledger.seal(study.project, study.table("reserve.csv", others), name="reserve", **ROLES)
    study.open(known)
    study.plan()
    ledger.freeze_calls(study.project, own_calls([*known, *others, *ROWS]), trained_on="train")
    look = ledger.look(study.project, "sealed")
    assert (look.to_json()["auroc"], look.checks.rehearsed, look.checks.training_overlap_checked) == (AUROC, True, True)
    assert auroc(study, "reserve") != AUROC


def test_an_open_set_with_the_same_ids_is_not_mistaken_for_the_files_own(study):
    study.seal([row | {"id": at} for at, row in enumerate(ROWS)])
    study.open([row | {"id": at} for at, row in enumerate(people(seed=1))], accept_overlap="Other people.")
    study.plan()
    ledger.freeze_calls(study.project, own_calls([row | {"id": at} for at, row in enumerate(ROWS)]))
    assert ledger.dry_run(study.project) is None
    assert auroc(study) == AUROC


def test_an_edited_file_is_noticed_and_the_frozen_one_can_be_had_back(planned):
    frozen = own_calls().read_bytes()
    ledger.freeze_calls(planned.project, "calls.csv")
    assert "already frozen" in ledger.freeze_calls(planned.project, "calls.csv").notes[0]
    own_calls([row | {"x": row["xn"]} for row in ROWS])
    with refused("freeze-changed"):
        ledger.look(planned.project)
    assert auroc(planned, as_frozen=True) == AUROC
    ledger.extract(planned.project, "v1", "back")
    assert Path("back/calls.csv").read_bytes() == frozen
    assert ledger.freeze_again(planned.project).record.data.snapshot.files["calls.csv"].size != len(frozen)


@long
def test_calls_a_column_and_a_model_share_a_look_and_are_scored_again(study, cli):
    study.seal(ROWS)
    study.open(people(seed=1))
    prediction = "predictions:\n  - {id: P1, text: Better., model: device, against: marker, when: [auroc.diff > 0]}"
    study.plan(f"models: [device, marker, fitted]\n{prediction}")
    ledger.freeze_calls(study.project, own_calls(), name="device")
    ledger.freeze_columns(study.project, "score=xx", name="marker")
    study.freeze("p_1=xx", name="fitted")
    assert "Model marker" in cli("ledger", "look", "--dry-run").stdout
    assert set(cli("ledger", "look", "--dry-run", "--json").json()["models"]) == {"marker", "fitted"}
    look = ledger.look(study.project).to_json()
    assert look["models"]["device"]["auroc"]["value"] == AUROC
    assert look["models"]["marker"]["auroc"] == look["models"]["fitted"]["auroc"]
    assert "Except as noted, models ran in a sandbox" in methods_of(study)
    study.plan("models: [device, marker]\nby: [site]", "again")
    assert ledger.rescore(study.project, "sealed:0", reason="Asked.", plan="again").standing == "post hoc"
    assert not [name for name in ledger.export(study.project, "all.zip", frozen=True) if name.endswith("calls.csv")]
    cli("ledger", "verify", "all.zip")


@long
def test_ids_survive_a_backup(planned, monkeypatch, tmp_path_factory):
    ledger.export_inputs(planned.project, "sealed", "before.csv")
    ledger.backup(planned.root / "backup.zip", passphrase="correct horse battery")
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path_factory.mktemp("restored") / "keeper"))
    ledger.restore(planned.root / "backup.zip", passphrase="correct horse battery")
    ledger.export_inputs(ledger.Project.find(), "sealed", "after.csv")
    assert read("after.csv") == read("before.csv")


@pytest.mark.parametrize("layout", ["files", "folders"])
@pytest.mark.parametrize("naming", ["stable", "path", "stem"])
def test_files_and_folders_are_called_by_either_name(study, layout, naming):
    names = {f"{'ab'[at % 2]}-zq{at}": "ab"[at % 2 if at > 2 else 1 - at % 2] for at in range(12)}
    for name, call in names.items():
        path = study.root / "set" / (f"scans/{name}.txt" if layout == "files" else f"{name}/part.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{call} {len(name)} {name[4:]}")
    suffix = ".txt" if layout == "files" else ""
    labels = study.table(
        "labels.csv", [{"file": f"scans/{name}.txt" if suffix else name, "label": name[0]} for name in names]
    )
    ledger.seal(study.project, study.root / "set", labels=labels, folders=layout == "folders")
    study.plan()
    calls = {f"C:\\scans\\{name}{suffix}" if naming == "path" else name: call for name, call in names.items()}
    if naming == "stable":
        ledger.export_inputs(study.project, "sealed", "inputs")
        given = sorted(Path("inputs").iterdir())
        assert all(STABLE_ID.fullmatch(path.stem) for path in given)
        calls = {path: (path if suffix else path / "part.txt").read_text()[0] for path in given}
    ledger.freeze_calls(study.project, write_table("calls.csv", [{"file": k, "label": v} for k, v in calls.items()]))
    assert ledger.look(study.project).score.correct == 9


@pytest.mark.parametrize("given", ["masks", "masks.zip"])
def test_masks_are_frozen_as_one_archive_that_names_no_sample(study, given):
    write_pairs(study.root / "set", 6, 0)
    ledger.seal(study.project, study.root / "set/images", task="segmentation", masks=study.root / "set/masks")
    study.plan()
    with pytest.raises(ledger.InputError, match="own true masks"):
        ledger.freeze_calls(study.project, study.root / "set/masks")
    Path("masks").mkdir()
    dice = []
    for path in (study.root / "set/masks").iterdir():
        true = np.array(Image.open(path)) > 0
        called = np.roll(true, 2, 0)
        dice.append(2 * (true & called).sum() / (true.sum() + called.sum()))
        Image.fromarray(called.astype("uint8") * 255).save(f"masks/{path.stem}_pred.png")
    shutil.make_archive("masks", "zip", ".", "masks")
    ledger.freeze_calls(study.project, given)
    assert ledger.look(study.project).to_json()["dice"] == pytest.approx(np.mean(dice), abs=1e-5)
    assert b"_pred" not in study.project.path.read_bytes()
    ledger.export_inputs(study.project, "sealed", "inputs.zip")
    with zipfile.ZipFile("inputs.zip") as archive:
        assert [bool(STABLE_ID.fullmatch(Path(name).stem)) for name in archive.namelist()] == [True] * 6


def test_a_report_does_not_name_calls_as_a_model(planned, cli):
    ledger.freeze_calls(planned.project, own_calls(), name="device")
    ledger.look(planned.project)
    assert "for the calls device" in methods_of(planned)
    page = cli("ledger", "report", "--format", "html").stdout
    assert "Calls device" in page and not re.search("model “?device", page, re.IGNORECASE)


@long
@pytest.mark.parametrize("order", [("model", "marker"), ("marker", "model")])
def test_the_first_screen_does_not_say_of_a_model_that_it_was_not_run(study, cli, order):
    study.seal(ROWS)
    study.plan("looks: 2")
    study.freeze(name="model")
    ledger.freeze_columns(study.project, "score=age", name="marker")
    for name in order:
        ledger.look(study.project, freeze=name)
    first_screen = cli("ledger", "report").stdout.partition("## Predictions")[0]
    assert "No model was run." not in first_screen
    assert ("In another evaluation, no model was frozen or run" in first_screen) == (order[0] == "model")


def test_a_threshold_that_cuts_no_score_is_said_before_the_look_and_after(study, cli):
    study.seal(ROWS)
    Path("plan.md").write_text("---\nmodels: [a, b]\nthreshold: 0.3\n---\nWhich is better?\n")
    assert "the threshold 0.3 is a probability, and cuts no `score`" in cli("ledger", "plan", "add", "plan.md").stderr
    ledger.freeze_columns(study.project, "score=x", name="a")
    ledger.freeze_columns(study.project, "score=age", name="b")
    assert "gave only a score, and the plan's 0.3 is a probability" in cli("ledger", "look").stdout
