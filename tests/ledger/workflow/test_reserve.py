"""`seal --reserve`: the division, the rounds, and the one last look."""

import csv
import json
import random
import runpy
from collections import Counter
from itertools import pairwise
from pathlib import Path

import jsonschema
import msgspec
import numpy as np
import pytest
from PIL import Image

import ledger
from ledger.samples import division
from ledger.workflow import set_drafts
from support import challenge
from support.bench import GROUPS, write_set
from support.custody import COLUMNS, Party
from support.outcomes import refused
from support.studies import ROLES, people
from support.tables import write_table

PREDICTS = "set: sealed\npredictions:\n  - id: P1\n    when: ['auroc > 0.8']"


def read(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def released(study, name):
    ledger.release(study.project, name)
    ledger.extract(study.project, name, study.root / f"out-{name}")
    return study.root / f"out-{name}"


def halves(study):
    return [read(released(study, name) / "test.csv") for name in ("sealed", "reserve")]


@pytest.mark.parametrize(("share", "size"), [(0.5, 100), ("25%", 50), ("0,3", 60)])
def test_each_class_is_divided_in_proportion(study, share, size):
    rows = people(200, ill=0.2)
    sealed = study.seal(rows, reserve=share)
    assert (sealed.reserve.name, sealed.reserve.data.split["seed"]) == ("reserve", "0")
    rounds, reserve = halves(study)
    assert sorted(row["id"] for row in rounds + reserve) == [row["id"] for row in rows]
    assert abs(len(reserve) - size) <= 1
    assert abs(sum(row["ill"] == "1" for row in reserve) - sum(row["ill"] for row in rows) * size / 200) <= 1


@pytest.mark.parametrize("share", ["50", "0", "1", "half", "nan", "-0.5", "100%"])
def test_a_share_is_between_nought_and_one(study, share):
    with pytest.raises(ledger.UsageError, match=r"such as 0\.5 or 50%"):
        study.seal(people(), reserve=share)


def test_one_half_does_not_tell_the_outcomes_of_the_other():
    """In the order of the ids' draws, which anyone can work out, the ill must not go to the halves by turns."""
    ill = [row["ill"] for row in people(4000)]
    draws = [division.draw(0, str(at).encode()) for at in range(len(ill))]
    chosen = division.chosen_share(division.units_of(len(ill), []), [[each] for each in ill], draws, 0.5)
    order = [at for at in sorted(range(len(ill)), key=draws.__getitem__) if ill[at]]
    turns = sum((first in chosen) != (second in chosen) for first, second in pairwise(order))
    assert turns / len(order) == pytest.approx(0.5, abs=0.04)
    backwards = division.chosen_share(division.units_of(len(ill), []), [[each] for each in ill[::-1]], draws[::-1], 0.5)
    assert {len(ill) - 1 - at for at in backwards} == chosen


def test_a_slope_has_no_best_round_and_a_budget_and_a_release_are_told(study, cli):
    study.seal(people(240), reserve=0.5, budget=3)
    study.plan("metrics: [calibration_slope]")
    for column in ("x", "xx"):
        ledger.freeze_columns(study.project, f"p_1={column}", name=column)
        ledger.look(study.project, freeze=column)
    assert "from the latest:\n  --freeze xx" in cli("ledger", "look", "reserve", code=2).stderr
    ledger.release(study.project, "sealed")
    final = ledger.look(study.project, "reserve", freeze="x").to_json()["overstatement"]
    assert (final["best"], final["own"]) == (None, {"look": "sealed:0", "freeze": "x", "overstated_by": None})
    report = cli("ledger", "report").stdout
    assert "The chosen model had calibration slope" in report and "overstated" not in report
    assert "in development and released." in report and "3 looks at sealed, and one at reserve" in report


def test_groups_stay_whole_even_where_their_names_are_alike(study):
    rows = [row | {"ward": f"{'AB'[at % 2]}{at % 30 // 2}"} for at, row in enumerate(people(180))]
    sealed = study.seal(rows, group="ward", reserve=0.5)
    assert list(sealed.reserve.group_shares) == []
    ledger.correct(study.project, "sealed", withhold="age")
    rounds, reserve = halves(study)
    assert len(reserve) == 90 and {row["ward"] for row in rounds}.isdisjoint(row["ward"] for row in reserve)


def test_a_number_keeps_its_spread(study):
    study.seal([row | {"ill": at**2} for at, row in enumerate(people(200))], task="regression", reserve=0.5)
    tenths = Counter(round(int(row["ill"]) ** 0.5) // 20 for row in halves(study)[1])
    assert list(tenths.values()) == [10] * 10


def test_events_are_divided_in_proportion(study):
    rows = [row | {"ill": int(at < 12)} for at, row in enumerate(people(200))]
    study.seal(rows, task="survival", target="age,ill", reserve=0.5)
    assert [sum(row["ill"] == "1" for row in half) for half in halves(study)] == [6, 6]


def test_copies_of_a_row_stay_on_one_side(study):
    rows = people(100)
    sealed = study.seal(rows + [row | {"id": f"again-{row['id']}"} for row in rows], reserve=0.5)
    assert not study.project.study().shared(sealed.reserve, sealed)
    rounds, reserve = halves(study)
    assert abs(len(reserve) - 100) <= 2
    assert {row["id"][-3:] for row in rounds}.isdisjoint(row["id"][-3:] for row in reserve)


def test_look_alike_pictures_stay_on_one_side(study):
    draw = np.random.default_rng(0)
    for at in range(40):
        folder = study.root / "tiles" / "ab"[at % 2]
        folder.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(draw.integers(0, 255, (64, 64, 3), np.uint8))
        picture.save(folder / f"{at}.png")
        if at < 12:
            picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / f"{at}-mirrored.png")
    done = ledger.seal(study.project, study.root / "tiles", "tiles", reserve=0.5)
    assert done.record.reserve.name == "tiles-reserve" and any("look-alikes" in note for note in done.notes)
    first, second = (
        {path.stem.removesuffix("-mirrored") for path in released(study, name).rglob("*.png")}
        for name in ("tiles", "tiles-reserve")
    )
    assert first.isdisjoint(second) and len(first | second) == 40


def test_nothing_is_sealed_if_either_half_would_be_refused(study):
    with pytest.raises(ledger.InputError, match="no sample of 1"):
        study.seal([row | {"ill": int(at == 0)} for at, row in enumerate(people())], task="classification", reserve=0.5)
    with pytest.raises(ledger.InputError, match="one of the two sets empty"):
        study.seal([row | {"site": "a"} for row in people()], group="site", reserve=0.5)
    study.open(people(seed=1), name="reserve")
    with pytest.raises(ledger.InputError, match="'reserve' is already used"):
        study.seal(people(), reserve=0.5)
    assert study.kinds() == ["init", "open"]


def test_a_kill_between_the_two_entries_is_finished_by_the_same_command(study, monkeypatch):
    table = study.table("test.csv", people())
    register = set_drafts.register

    def killed(project, draft):
        if draft.reserve_of:
            raise KeyboardInterrupt
        return register(project, draft)

    def seal():
        return ledger.seal(study.project, table, reserve=0.5, originals="remove", **ROLES)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(set_drafts, "register", killed)
        seal()
    assert ledger.status(study.project).next_step == "ledger seal DATA --reserve 0.5"
    assert table.exists()
    sealed = seal().record
    assert not (table.exists() or sealed.originals_kept or sealed.reserve.originals_kept)
    assert "nothing was added" in seal().notes[0]
    assert study.kinds() == ["init", "seal", "seal", "removal", "removal"]
    assert sum(map(len, halves(study))) == 120


def test_a_reserve_must_have_been_announced(study):
    sealed = study.seal(people())
    with study.project.writing() as transaction, refused("reserve-not-announced"):
        transaction.append(msgspec.structs.replace(sealed.data, name="reserve", reserve_of=sealed.hash))


def test_a_reserve_cannot_follow_a_result(study):
    with refused("reserve-after-a-result"):
        study.seal(people(), reserve=0.5, earlier_use="used")
    study.seal(people())
    ledger.declare(study.project, "sealed", 1)
    for project in (study.project, ledger.init(study.root / "other")):
        with refused("reserve-after-a-result"):
            ledger.seal(project, study.root / "test.csv", reserve=0.5, **ROLES)


def test_looks_from_before_the_ledger_count_for_the_reserve(study):
    study.seal(people(), reserve=0.5)
    ledger.declare(study.project, None, 2)
    study.plan()
    study.freeze()
    with refused("reserve-used"):
        ledger.look(study.project, "reserve")


def test_a_released_half_gives_out_nothing_of_the_other(study):
    study.seal(people(), reserve=0.5, originals="remove")
    first = released(study, "sealed")
    assert [path.name for path in first.rglob("*")] == ["test.csv"] and len(read(first / "test.csv")) == 60
    with pytest.raises(ledger.UsageError, match="say which set"):
        study.project.study().set(None)
    assert len(read(released(study, "reserve") / "original/test.csv")) == 120


@pytest.mark.long
def test_a_dropped_row_is_erased_from_the_other_half_too(study):
    study.seal(people(), reserve=0.5, originals="remove")
    gone = read(released(study, "sealed") / "test.csv")[0]["id"]
    ledger.correct(study.project, "sealed", drop=[gone], reason="One withdrew.")
    assert "keeper restore" not in ledger.status(study.project).next_step
    ledger.backup(study.root / "backup", passphrase="a long enough passphrase")
    assert all(gone not in path.read_text() for path in released(study, "reserve").rglob("*.csv"))


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_mended_whole_table_corrects_either_half(study, with_ids):
    draw = random.Random(0)
    rows = [{"id": f"p{at}", "x": draw.randrange(4), "xx": draw.randrange(4), "ill": at % 2} for at in range(120)]
    if not with_ids:  # then only their numbers tell equal rows apart
        rows = [{key: row[key] for key in ("x", "xx", "ill")} for row in rows]
    study.seal(rows, id="id" if with_ids else None, reserve=0.5)
    mended = study.table("mended.csv", [row | {"ill": 1} if at < 40 else row for at, row in enumerate(rows)])
    corrected = [ledger.correct(study.project, name, mended).record for name in ("sealed", "reserve")]
    assert [each.data.samples for each in corrected] == [60, 60]
    assert sum(each.corrections[0].data.changed for each in corrected) == 20
    assert corrected[1].reserve_of.name == "sealed"
    stranger = study.table("more.csv", [*rows, rows[0] | {"x": 9} | ({"id": "new"} if with_ids else {})])
    with pytest.raises(ledger.InputError, match="does not hold 1 row"):
        ledger.correct(study.project, "sealed", stranger)


def test_a_mended_label_file_corrects_either_half_of_a_folder(study):
    folder = write_set(study.root / "files", "test", list("abcdefghijkl"), per_class=12)
    rows = [
        {"file": f"{path.parent.name}/{path.name}", "label": path.parent.name} for path in sorted(folder.glob("*/*"))
    ]
    labels = write_table(study.root / "labels.csv", rows)
    ledger.seal(study.project, folder, labels=labels, groups=GROUPS, reserve=0.5, originals="remove")
    assert not (folder.exists() or labels.exists())
    write_table(labels, [row | {"label": "STR" if row["label"] == "TUM" else "TUM"} for row in rows])
    for name in ("sealed", "reserve"):
        assert ledger.correct(study.project, name, labels).record.corrections[0].data.changed == 12
    assert len(list(released(study, "sealed").rglob("*.txt"))) == 12


@pytest.mark.long
def test_rounds_are_not_limited_and_the_reserve_gives_one_result(study, cli):
    said = cli("ledger", "seal", study.table("t.csv", people(240)), "--id", "id", "--target", "ill", "--reserve", "50%")
    assert "Kept back the set reserve: 120 samples" in said.stdout
    study.plan(PREDICTS)
    model = Path("model.py")
    cli("ledger", "freeze", code=2)
    for number, column in enumerate(["xn", "x", "xx"]):
        model.write_text(f"import sys\nsys.argv.append('p_1={column}')\n" + Path("copy_columns.py").read_text())
        cli("ledger", "freeze", *([] if number else [model, "--run", "python -S model.py {inputs} {output}"]))
        look = cli("ledger", "look", "--json").json()
        assert (look["id"], look["freeze"]) == (f"sealed:{number}", f"v{number + 1}")
    assert look["standing"] == "adaptive" and look["intervals_ignore_earlier_looks"]
    assert "do not allow for the earlier looks" in cli("ledger", "show", "sealed:2").stdout
    assert "Another 120 samples were kept back" in cli("ledger", "report").stdout
    assert "Nothing has changed since the freeze 'v3'" in cli("ledger", "freeze").stderr
    status = ledger.status(study.project)
    assert status.next_step == "ledger freeze" and "`ledger look reserve --freeze NAME`" in status.why

    asked = cli("ledger", "look", "reserve", code=2).stderr
    assert [line.split()[1] for line in asked.splitlines() if line.startswith("  --freeze")] == ["v2", "v3", "v1"]
    final = ledger.look(study.project, "reserve", freeze="v2")
    assert (final.standing, final.verdicts[0]["verdict"]) == ("confirmatory", "supported")
    with refused("reserve-used"):
        ledger.look(study.project, "reserve", freeze="v3")
    assert ledger.status(study.project).next_step.startswith("ledger report")
    cli("ledger", "verify")

    report = cli("ledger", "report", "--format", "json").json()
    jsonschema.validate(report, json.loads(ledger.report_schema()))
    *rounds, last = report["looks"]
    assert [each["verdicts"][0]["verdict"] for each in rounds[:2]] == ["not supported", "supported"]
    assert report["predictions"][0]["verdict"] == "supported" and not last["intervals_ignore_earlier_looks"]
    best = {"look": "sealed:1", "freeze": "v2", "overstated_by": pytest.approx(rounds[1]["auroc"] - last["auroc"])}
    assert last["overstatement"] == {"metric": "auroc", "rounds": 3, "best": best, "own": best}
    assert "(confirmatory) gave AUROC" in report["methods"] and "The best of 3 rounds (v2)" in report["methods"]
    for limit in (
        "Training overlap was not checked for looks sealed:0, ",
        "The intervals of looks sealed:1 and sealed:2",
    ):
        assert any(sentence.startswith(limit) for sentence in report["not_checked"])
    page = cli("ledger", "report", "--format", "html").stdout
    assert "Test set used once, after 3 rounds on other samples." in page and ">Reserve</text>" in page


@pytest.mark.long
def test_fifty_rounds_on_coin_flips_mislead_and_the_reserve_does_not():
    measured = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/rounds.py"))["measure"](100)
    assert measured["last round"][0] > 0.65 and measured["last round"][1] <= 0.02
    assert measured["reserve"][0] == pytest.approx(0.5, abs=0.01) and measured["reserve"][1] >= 0.9


@pytest.mark.long
def test_the_entries_of_an_embargo_are_a_reserves_one_result(cli, tmp_path):
    host = Party(cli, tmp_path, "organiser")
    host("seal", write_table(host.root / "all.csv", challenge.rows(0, 240)), "--reserve", 0.5, *COLUMNS)
    assert host.json("offer", "-o", host.root / "validation.zip", "--looks", 2, "--metric", "auroc")["set"] == "sealed"
    host("offer", "reserve", "-o", host.root / "final.zip", "--embargo", "--metric", "auroc")
    teams = [challenge.team(host, name) for name in ("north", "west")]
    for party in teams:
        challenge.enter(host, party, "sealed")
        challenge.enter(host, party, "reserve")
    host("close", "reserve")
    for party in teams:
        assert challenge.enter(host, party, "reserve")[1].json()["standing"] == "confirmatory"
    assert "north" in host("report").stdout
    host("verify")


def test_freezing_again_keeps_the_command_and_the_options(study, monkeypatch):
    study.seal(people(), reserve=0.5)
    study.open(people(seed=1))
    study.plan()
    files = [study.root / "z" / "weights.txt", study.root / "a" / "more.txt"]
    for path in files:
        path.parent.mkdir()
        path.write_text(path.name)
    run = f"python -S copy_columns.py {{inputs}} {{output}} {files[0]}"
    options = {"trained_on": "train", "secrets": "TOKEN", "network": True}
    first = ledger.freeze(study.project, ["copy_columns.py", *files], run=run, **options).record
    monkeypatch.chdir("plans")
    assert ledger.freeze_again(study.project).record.name == "v1"
    files[0].write_text("retrained")
    second = ledger.freeze_again(study.project).record
    assert second.name == "v2" and second.identity != first.identity
    for field in ("command", "training", "secrets", "network"):
        assert getattr(second.data, field) == getattr(first.data, field)
    assert list(second.data.snapshot.files) == list(first.data.snapshot.files)
    assert not ledger.freeze_again(study.project, network=False).record.data.network


def test_split_keeps_a_reserve_and_removes_the_originals_last(study, cli):
    table = study.table("all.csv", people(200))
    roles = ("--id", "id", "--target", "ill", "--open-samples", 80, "--open-to", study.root / "train.csv")
    assert "one of the two sets empty" in cli("ledger", "split", table, *roles, "--reserve", 0.001, code=1).stderr
    assert study.kinds() == ["init"]
    told = cli("ledger", "split", table, *roles, "--reserve", "50%", "--remove-originals").stdout
    assert "Kept back the set reserve" in told and not table.exists()
    rounds, reserve = (read(released(study, name) / "all.csv") for name in ("sealed", "reserve"))
    assert abs(len(reserve) - 60) <= 1
    every = read(study.root / "train.csv") + rounds + reserve
    assert sorted(row["id"] for row in every) == [row["id"] for row in people(200)]
    cli("ledger", "verify")


def test_a_split_that_is_cut_off_before_its_reserve_is_finished_only_by_the_same_command(study, monkeypatch):
    table = study.table("all.csv", people(200))
    register = set_drafts.register

    def killed(project, draft):
        if draft.reserve_of:
            raise KeyboardInterrupt
        return register(project, draft)

    def split(seed=0):
        train = study.root / "train.csv"
        return ledger.split(study.project, table, train, open_samples=80, seed=seed, reserve=0.5, **ROLES)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(set_drafts, "register", killed)
        split()
    with pytest.raises(ledger.LedgerError, match="'sealed'"):
        split(seed=1)
    assert split().sealed.reserve.name == "reserve"
    assert [samples.name for samples in study.project.study().sets] == ["sealed", "reserve", "development"]


def test_a_model_that_had_no_round_is_not_taken_for_the_best_one(study):
    study.seal(people(), reserve=0.5)
    study.plan()
    ledger.freeze_columns(study.project, "score=x", name="tried")
    ledger.look(study.project)
    ledger.freeze_columns(study.project, "score=age", name="untried")
    final = ledger.look(study.project, "reserve", freeze="untried")
    assert final.overstatement.in_words().endswith("The reserve tested another model (untried).")
