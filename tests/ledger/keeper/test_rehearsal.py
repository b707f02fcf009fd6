"""The rehearsal is scored on open samples, and a model that seems to be a mistake spends no look."""

import re
from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

import ledger
from ledger.errors import InputError
from ledger.keeper import _rehearsal
from support import masks
from support.bench import write_set
from support.outcomes import refused
from support.studies import people


@pytest.mark.sample(1)
@pytest.mark.parametrize(
    ("call", "cause"),
    [("p_1=1-x", "run backwards.*higher for '1'"), ("p_1=xn", "no better than chance"), ("p_1=0.3", "is the same")],
)
def test_a_mistaken_model_is_stopped_with_its_cause_and_yes_goes_on(study, call, cause):
    study.open(people(300, seed=1))
    study.seal(people())
    with refused("rehearsal-stopped", match=cause) as stopped:
        study.look(call)
    assert stopped.value.rule == 6
    assert "look" not in study.kinds()
    assert ledger.look(study.project, yes=True).standing == "confirmatory"


def timed(rows):
    """The ill have their event sooner, and most others have none."""
    return [
        row | {"ill": int(row["ill"] or row["xn"] < 0.2), "time": round(9 - 6 * row["ill"] + row["xn"], 3)}
        for row in rows
    ]


@pytest.mark.long
def test_a_chance_of_survival_written_as_risk_is_stopped(study):
    roles = {"task": "survival", "target": "time,ill"}
    study.open(timed(people(300, seed=1)), **roles)
    study.seal(timed(people()), **roles)
    with refused("rehearsal-stopped", match="higher for an earlier event"):
        study.look("risk=1-x")
    assert study.look("risk=x", name="v2").standing == "confirmatory"


@pytest.mark.long
def test_values_in_another_unit_are_stopped(study):
    def measured(rows):
        return [row | {"ill": round(150 + 80 * row["x"] + 9 * row["xn"], 2)} for row in rows]

    study.open(measured(people(seed=1)), task="regression")
    study.seal(measured(people()), task="regression")
    with refused("rehearsal-stopped", match="target's unit"):
        study.look("value=x")
    assert study.look("value=155+80*x", name="v2").standing == "confirmatory"


@pytest.mark.sample(1)
@pytest.mark.parametrize(
    ("change", "cause"),
    [("mask * 0", "blank"), ("1 - mask", "chance"), ("mask", None)],
    ids=["blank", "inverted", "sound"],
)
def test_masks_are_judged_too(bench, change, cause):
    for name, seed in (("train", 3), ("test", 20)):
        options, _ = masks.write_pairs(f"../{name}-masks", 30 if name == "train" else 10, seed)
        bench(*(["data", "add", name] if name == "train" else ["seal"]), *options)
    masks.freeze(bench, masks.MODEL.format(extra=f"    Image.fromarray({change}).save(target)"))
    done = bench("look", code="rehearsal-stopped" if cause else 0)
    assert (cause or "") in done.stderr


def test_a_few_open_samples_do_not_stop_a_model_that_they_cannot_judge(study):
    study.open(people(12, seed=1))
    study.seal(people())
    assert study.look("p_1=xn").standing == "confirmatory"


@pytest.mark.long
def test_a_baseline_may_be_constant(study):
    study.open(people(seed=1))
    study.seal(people())
    study.plan("models: [full, base]")
    study.freeze("p_1=x", name="full")
    study.freeze("p_1=0.4", name="base")
    assert list(ledger.look(study.project).models) == ["full", "base"]


@pytest.mark.long
def test_without_an_open_set_equal_calls_are_stopped_before_any_target_is_opened(study, monkeypatch):
    study.seal(people())
    Path("score.py").write_text("def score(targets, calls):\n    return {'size': len(calls)}\n")
    with monkeypatch.context() as patch:
        patch.setattr("ledger.keeper._manifests.targets", None)
        with pytest.raises(InputError, match=r"every call is the same.*\n.*--resume --yes"):
            study.look("p_1=0.3", terms="scorer: score.py:score\nfigures: [size]")
    assert study.kinds()[-3:] == ["look", "commit", "failure"]
    mended = study.look("p_1=x", name="v2")
    assert (mended.look.id, mended.standing) == ("sealed:1", "confirmatory")
    assert ledger.look(study.project, resume=True, yes=True).look.id == "sealed:0"
    assert study.kinds().count("commit") == 2


def test_the_draw_holds_a_rare_class_and_several_groups_and_is_always_the_same():
    kinds = [["rare" if at % 500 == 7 else "common"] for at in range(5000)]
    groups = ["large" if at > 20 else f"small{at}" for at in range(5000)]
    drawn = _rehearsal._draw(kinds, groups)
    assert sorted(drawn) == list(range(5000)) and drawn == _rehearsal._draw(kinds, groups)
    assert [kinds[at] for at in drawn[:8]].count(["rare"]) == 4
    assert [kinds[at] for at in drawn[:200]].count(["rare"]) == 10
    assert len({groups[at] for at in drawn[:200]}) >= 10


@pytest.mark.sample(1)
@pytest.mark.parametrize(
    ("start", "each", "sizes"), [(0.1, 0, [8, 200]), (0, 1, [8, 52]), (15, 0, [8, 24, 200]), (70, 0, [8])]
)
def test_samples_are_added_while_about_a_minute_lasts(study, monkeypatch, start, each, sizes):
    study.open(people(300, seed=1))
    study.seal(people())
    study.plan()
    study.freeze()
    clock = [0.0]
    seen = []
    run = _rehearsal.Rehearser._run_while_there_is_time

    def with_a_clock(self, inputs, chosen):
        def slowly(drawn, positions, real=self.run):
            seen.append(drawn.size)
            clock[0] += start + each * drawn.size
            return real(drawn, positions)

        object.__setattr__(self, "run", slowly)
        return run(self, inputs, chosen)

    monkeypatch.setattr(_rehearsal.Rehearser, "_run_while_there_is_time", with_a_clock)
    monkeypatch.setattr(_rehearsal, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    found = ledger.dry_run(study.project)
    assert seen == sizes
    if len(sizes) > 1:
        assert found.seconds == pytest.approx(start + 120 * each, abs=1)


@pytest.mark.long
def test_a_dry_run_gives_the_figures_and_what_to_expect_and_spends_nothing(study, cli):
    train = people(150, seed=1)
    study.open(train)
    study.seal(people(600))
    study.plan("predictions: [{when: auroc.low > 0.8}, {when: auroc > 0.99}, {when: correct > 3}]")
    study.freeze(trained_on=["train"])
    found = cli("ledger", "look", "--dry-run", "--json").json()
    auroc = found["models"]["v1"]["auroc"]
    assert auroc["value"] == pytest.approx(roc_auc_score([r["ill"] for r in train], [r["x"] for r in train]), abs=1e-4)
    assert auroc["width_at_look"] == pytest.approx((auroc["high"] - auroc["low"]) / 2)
    likely, unlikely, unknown = (each["chance"] for each in found["predictions"])
    assert (likely > 0.95, unlikely < 0.05, unknown) == (True, True, None)
    printed = cli("ledger", "look", "--dry-run").stdout
    assert "optimistic" in printed and "Positive class: 1" in printed and "would take about" in printed
    assert study.kinds()[-2:] == ["freeze", "rehearsal"]

    taken = ledger.look(study.project).to_json()
    assert taken["standing"] == "confirmatory"
    at_look = taken["models"]["v1"]["auroc"]
    assert at_look["high"] - at_look["low"] == pytest.approx(auroc["width_at_look"], rel=0.35)


def test_a_dry_run_ends_as_the_look_would(study, cli):
    study.seal(people())
    study.plan()
    study.freeze("p_1=1-x")
    assert "nothing was rehearsed" in cli("ledger", "look", "--dry-run").stdout
    study.open(people(seed=1))
    found = cli("ledger", "look", "--dry-run", "--json", code="rehearsal-stopped").json()
    assert found["rule"] == 6 and found["models"]["v1"]["auroc"]["value"] < 0.2
    assert "spends nothing" in cli("ledger", "look", "train", "--dry-run", code=2).stderr


@pytest.mark.long
def test_a_rehearsal_is_a_result_from_its_open_samples_alone(study):
    study.open(people(seed=1))
    study.seal(people())
    study.plan("looks: 1", "before")
    study.freeze(plan="before")
    ledger.dry_run(study.project)
    assert study.look("p_1=xx", name="v2").standing == "confirmatory"
    standings = [ledger.look(study.project, "train", freeze=name).standing for name in ("v2", "v1")]
    assert standings == ["adaptive", "planned"]
    assert study.kinds().count("rehearsal") == 1


def test_an_open_set_that_the_model_did_not_learn_from_is_preferred(study):
    study.open(people(seed=2), "validation")
    study.open(people(seed=1))
    study.seal(people())
    study.plan()
    study.freeze(trained_on=["train"])
    found = ledger.dry_run(study.project)
    assert (found.open_set.name, found.was_trained_on) == ("validation", False)


@pytest.mark.sample(1)
@pytest.mark.parametrize("fate", ["kept", "moved", "edited"])
def test_files_are_drawn_from_the_open_folder_or_else_from_the_keepers_few(bench, fate):
    write_set(bench.train, "train", ["alfa", "bravo"], per_class=20)
    bench.ready()
    if fate == "moved":
        bench.train.rename(bench.root / "elsewhere")
    if fate == "edited":
        for path in bench.train.glob("*/*"):
            path.write_text("TUM edited")
    assert bench.json("look", "--dry-run", "--yes")["n"] == (40 if fate == "kept" else 8)


SLOW = """import time
def score(targets, calls):
    time.sleep({seconds})
    return {{"mean": sum(calls) / len(calls)}}
"""


@pytest.mark.long
def test_a_slow_scorer_gives_its_figure_with_no_interval_and_keeps_its_standing(study):
    rows = people()
    study.seal(rows)
    Path("score.py").write_text(SLOW.format(seconds=0.2))
    result = study.look("score=x", terms="scorer: score.py:score\nfigures: [mean]", timeout=10)
    found = result.to_json()["models"]["v1"]
    assert found["mean"]["value"] == pytest.approx(sum(row["x"] for row in rows) / len(rows), abs=1e-4)
    assert (found["mean"]["low"], result.standing) == (None, "confirmatory")
    assert found["auroc"]["low"] is not None


@pytest.mark.long
def test_a_scorer_that_would_pass_the_time_limit_is_stopped_at_the_rehearsal(study):
    study.open(people(20, seed=1))
    study.seal(people(2000))
    Path("score.py").write_text(SLOW.format(seconds="len(calls) / 40"))
    with pytest.raises(InputError, match=r"scorer would take about \d+ seconds"):
        study.look("score=x", terms="scorer: score.py:score\nfigures: [mean]", timeout=10)
    assert "look" not in study.kinds()


@pytest.mark.long
def test_a_scorer_is_rehearsed_on_samples_that_hold_the_rare_class(study):
    train = sorted(people(400, seed=1, ill=0.03), key=lambda row: row["ill"])
    study.open(train)
    study.seal(people())
    Path("score.py").write_text("def score(targets, calls):\n    return {'odds': len(targets) / targets.count('1')}\n")
    assert study.look(terms="scorer: score.py:score\nfigures: [odds]").standing == "confirmatory"


def with_four_ill(rows):
    return [row | {"ill": int(at < 4)} for at, row in enumerate(rows)]


@pytest.mark.sample(1)
@pytest.mark.parametrize(
    ("metric", "has_interval"),
    [
        ("auroc", False),
        ("sensitivity", False),
        ("recall[1]", False),
        ("balanced_accuracy", False),
        ("f1", False),
        ("accuracy", True),
        ("specificity", True),
        ("recall[0]", True),
        ("ppv", True),
        ("brier", True),
    ],
)
def test_a_plan_is_refused_just_where_its_look_would_give_no_interval(study, metric, has_interval):
    study.seal(with_four_ill(people()))
    terms = f"predictions: [{{when: ['{metric}.low > 0.01']}}]"
    if has_interval:
        assert study.look(terms=terms).to_json()["verdicts"][0]["verdict"] != "untested"
        return
    with pytest.raises(InputError, match="under 5 samples have 1"):
        study.plan(terms)
    assert "an interval needs 5" in study.look().look.score.data.figures[metric].reason


def test_a_plan_is_refused_for_too_few_events_or_numbers(study):
    study.seal(
        [row | {"time": 1 + at} for at, row in enumerate(with_four_ill(people()))], task="survival", target="time,ill"
    )
    with pytest.raises(InputError, match="under 5 samples have the event"):
        study.plan("predictions: [{when: ['c_index.low > 0.5']}]")
    numbers = study.table("numbers.csv", people(15, seed=3))
    ledger.seal(study.project, numbers, name="numbers", id="id", target="age", task="regression")
    study.plan("set: numbers\npredictions: [{when: ['mae.high < 9']}]")
    with pytest.raises(InputError, match="needs 20 samples"):
        study.plan("set: numbers\npredictions: [{when: ['rmse.high < 9']}]", "q")


def test_a_reversed_baseline_is_stopped_before_it_gives_a_false_win(study):
    study.open(people(300, seed=1))
    study.seal(people())
    study.plan("models: [full, base]")
    study.freeze("p_1=x", name="full")
    study.freeze("p_1=1-xx", name="base")
    with refused("rehearsal-stopped", match=r"'base' was rehearsed.*run backwards"):
        ledger.look(study.project)


@pytest.mark.sample(1)
@pytest.mark.parametrize(
    ("call", "tested", "cause"),
    [
        ("label=round(x) if xn < 0.55 else ''", "accuracy", r"\d+ of its 200 calls are blank"),
        ("p_1=x/100", "sensitivity", "every sample the same class"),
        ("p_1=x/100", "auroc", None),
    ],
)
def test_many_blanks_are_stopped_and_so_is_one_class_where_labels_are_tested(study, call, tested, cause):
    study.open(people(300, seed=1))
    study.seal(people())
    study.plan(f"predictions: [{{when: {tested} > 0.7}}]")
    study.freeze(call)
    doubt = ledger.dry_run(study.project).doubt
    assert re.search(cause, doubt) if cause else doubt is None


@pytest.mark.long
def test_a_scorer_too_slow_for_a_tested_interval_is_stopped_at_the_rehearsal(study):
    study.open(people(20, seed=1))
    study.seal(people())
    Path("score.py").write_text(SLOW.format(seconds=0.2))
    with pytest.raises(InputError, match=r"seconds to give mean\.low"):
        study.look(
            "score=x", terms="scorer: score.py:score\nfigures: [mean]\npredictions: [{when: mean.low > 0}]", timeout=10
        )
    assert "look" not in study.kinds()
