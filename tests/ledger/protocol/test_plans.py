import json
import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.errors import InputError
from ledger.log import entries
from ledger.protocol import plan_files, plans
from ledger.protocol.plans import Condition
from ledger.workflow.plans import template

PLAN = """\
---
title: Protégé
set: sealed
looks: 2
classes: {NO: [01, 1.0], yes: [null]}
predictions:
  - id: P1
    text: Muscle is no longer called mucus.
    when: ["accuracy >= 0.94", "confused[MUS, MUC] <= 5"]
settings: {seed: 007}
---
Why.
"""


def parse(text):
    return plan_files.parse(text.encode(), "round.md")


def test_class_names_stay_text_and_the_plan_survives_storage():
    plan = parse(PLAN)
    assert plan.classes == {"NO": ("01", "1.0"), "yes": ("null",)}
    assert (plan.title, plan.set, plan.looks, plan.settings) == ("Protégé", "sealed", 2, {"seed": "007"})
    assert plans.Plan.from_json(json.loads(entries.canonical(plan.to_json()))) == plan


@pytest.mark.parametrize(
    "saved",
    [
        PLAN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAN.replace("\n", "\r\n").encode("utf-16"),
        PLAN.replace("\n", "\r").encode(),
        ("\n\n" + PLAN.replace("---", "--- ")).encode(),
        PLAN.replace("title", "Title").replace("  ", "\xa0\xa0").encode(),
        PLAN.replace("é", "e\u0301").encode(),
        PLAN.encode() + "é".encode("cp1252"),
    ],
)
def test_a_plan_as_editors_save_it_reads_the_same(saved):
    assert plan_files.parse(saved, "round.md") == parse(PLAN)


def test_only_line_ends_may_differ():
    assert plan_files.text_digest(PLAN.encode()) == plan_files.text_digest(PLAN.replace("\n", "\r\n").encode())
    assert plan_files.text_digest(PLAN.encode("utf-16")) == plan_files.text_digest(
        PLAN.replace("\n", "\r\n").encode("utf-16")
    )
    assert plan_files.text_digest(b"caf\xe9\n") != plan_files.text_digest(b"caf\xe8\n")
    assert plan_files.text_digest(b"%PDF\n") != plan_files.text_digest(b"%PDF\r\n")


@pytest.mark.parametrize(
    "document",
    [b"%PDF-1.7\nlooks: 3\n", b"PK\x03\x04\0\0", b"# Plan\n\nPredictions:\n- it improves\n\n---\n\nWhen: Monday\n"],
)
def test_any_other_document_is_prose_with_the_defaults(document):
    assert plan_files.parse(document, "plans/round.x") == plans.Plan(title="round")


def test_the_template_predicts_nothing_until_its_examples_are_uncommented():
    assert parse(template(None)) == plans.Plan(title="round")
    live = parse(re.sub(r"(?m)^# (\w+:|  )", r"\1", template(None)))
    assert (len(live.predictions[0].when), live.sandbox, live.positive) == (1, True, "yes")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Round 5\n" + PLAN, "must come first"),
        (PLAN.removeprefix("---\n"), "must come first"),
        (PLAN.replace("---", "—"), "must come first"),
        ("---\ntitle: x\n---\npredictions:\n  - when: accuracy > 0.9\n", "line 5 looks like front matter"),
        (PLAN.replace("---\nWhy", "Why"), "never closed"),
        (PLAN.replace("looks: 2", "looks: 2\nlooks: 3"), "line 5 gives 'looks' a second time"),
        (PLAN.replace("looks: 2", "looks: 2\nLooks: 3"), "twice"),
        (PLAN.replace("predictions", "prediction"), "Did you mean 'predictions'"),
        (PLAN.replace("when", "if"), "unknown key 'if'"),
        (PLAN.replace("looks: 2", "looks: 0"), "whole number"),
        (PLAN.replace("looks: 2", "sandbox: maybe"), "true or false"),
        (PLAN.replace("looks: 2", "invalid: skip"), "invalid must be 'fail' or 'wrong', not 'skip'"),
        (PLAN.replace("looks: 2", "intervals: sample"), "unknown key 'intervals'"),
        (PLAN.replace("sealed", "[a, b]"), "set must be one piece of text"),
        (PLAN.replace("P1", "[P1]"), "the id of prediction 1 must be one piece of text"),
        (PLAN.replace("0.94", "high"), "prediction P1: 'high' is not a number"),
        (PLAN.replace("[null]", "[[a]]"), "each item of 'classes.yes' must be one piece of text"),
        (PLAN.replace("[null]", "'a, b'"), "square brackets"),
        (PLAN.replace("{seed: 007}", "seed"), "settings must be made of 'key: value' lines"),
        (PLAN.replace("  - id", "\t- id"), "line 7 .* not tabs"),
        (PLAN.replace('"', ""), "quotes round each condition"),
        (PLAN.replace("[null]", "[01]"), "belongs to both"),
        (PLAN.replace("accuracy", "figure[x]"), "two predictions"),
        (PLAN.replace("settings", "  - {id: P1, text: x}\nsettings"), "two predictions have the id"),
        ("---\nsettings: {a: &a [x, x], b: [*a, *a]}\n---\n", "alias"),
        ("---\ntitle: !!python/name:os.getcwd x\n---\n", "tag"),
        ("---\nsettings: " + "[" * 30_000 + "\n---\n", "nested"),
        ("---\n" + "# padding\n" * 7000 + "---\n", "65,536"),
        ("x" * (plan_files.MAX_BYTES + 1), "16 MiB"),
        (PLAN.replace("sealed", "sealed\0"), "control character"),
        (" \n", "empty"),
    ],
    ids=lambda value: value[:24],
)
def test_a_broken_plan_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=f"^round.md: .*{cause}"):
        parse(text)


@given(st.lists(st.sampled_from([*PLAN.splitlines(True), *"[]{}:-?\"'\n\t\x07", "? [a]: b\n", "--- x\n"]), max_size=14))
def test_any_front_matter_gives_a_plan_that_can_be_stored_or_a_clear_error(pieces):
    try:
        plan = parse("---\n" + "".join(pieces) + "\n---\n")
    except InputError as error:
        assert str(error).startswith("round.md: ")
    else:
        assert plans.Plan.from_json(json.loads(entries.canonical(plan.to_json()))) == plan


@pytest.mark.parametrize(
    ("text", "metric", "op", "threshold"),
    [
        ("accuracy.low>.9", "accuracy.low", ">", Fraction(9, 10)),
        ("“Balanced accuracy  ≥  92.5 %”", "balanced_accuracy", ">=", Fraction(37, 40)),
        ("recall[a, b] = 2/3", "recall[a, b]", "==", Fraction(2, 3)),
        ('confused["a, b",<5mm] <= 5', "confused[a, b, <5mm]", "<=", 5),
        ("figure[shift] > -1e-2", "figure[shift]", ">", Fraction(-1, 100)),
    ],
)
def test_conditions_are_read_as_people_type_them(text, metric, op, threshold):
    condition = Condition.parse(text)
    assert (str(condition.metric), condition.op, condition.threshold) == (metric, op, threshold)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("acuracy > 0.9", "Did you mean accuracy"),
        ("accuracy >= 94", "from 0 to 1"),
        ("accuracy >= 0,94", "no comma"),
        ("correct >= 0.9", "whole number"),
        ("recall > 0.9", r"recall\[C\]"),
        ("confused[MUS] < 1", r"confused\[A, B\]"),
        ("accuracy > 0.9 and lost < 1", "not one condition"),
        ("accuracy => 0.9", "not one condition"),
        ("print(1) > 0", "no metric"),
        ("aurc > 0.8", "Did you mean auroc. The manual's page on scoring lists each task's metrics"),
        ("figure[x] > 1e999999999", "not a number"),
    ],
)
def test_a_condition_that_cannot_be_tested_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(f"---\npredictions:\n- when: '{text}'\n---\n")


@pytest.mark.parametrize(
    ("matter", "condition", "cause"),
    [
        ("", "recall[MUSCLE] > 0.9", "no class 'MUSCLE'"),
        ("set: sealed", "recall[ADI] > 0.9", "no sample of the set"),
        ("classes: {fibrous: [MUS, STR]}", "recall[MUS] > 0.9", "merged into 'fibrous'"),
        ("classes: {fibrous: [mus]}", "accuracy > 0.9", "written 'MUS'"),
    ],
)
def test_a_class_that_cannot_exist_is_refused(matter, condition, cause):
    plan = parse(f"---\n{matter}\npredictions:\n- when: {condition}\n---\n")
    with pytest.raises(InputError, match=cause):
        plans.check_classes(plan, ["ADI", "MUS", "TUM"], ["MUS", "TUM"])


def test_author_and_date_change_nothing():
    described = PLAN.replace("looks: 2", "looks: 2\nAuthor: [The laboratory]\ndate: 2026-01-31\ntags: [colon]")
    assert parse(described) == parse(PLAN)
