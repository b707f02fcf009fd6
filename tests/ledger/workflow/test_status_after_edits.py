"""`status` advises no look that an edit would have refused."""

from pathlib import Path

import pytest

from support.cohorts import CLASSES, Study


@pytest.mark.parametrize(
    ("edited", "step"), [("v1.py", "ledger freeze"), ("plans/p.md", "ledger plan add plans/p.md --amend REASON")]
)
def test_an_edit_is_to_be_recorded_or_put_back(bench, edited, step):
    study = Study(bench, CLASSES)
    study.plan("title: Edited")
    study.freeze('"p_1": row["guess"]')
    before = Path(edited).read_text()
    Path(edited).write_text(f"{before}\n# A second thought\n")
    bench("look", code="freeze-changed")
    said = bench.json("status")
    assert said["next"] == step and edited in said["why"]
    Path(edited).write_text(before)
    assert bench.json("status")["next"] == "ledger look sealed --freeze v1"


def test_a_model_whose_file_is_gone_looks_as_it_was_frozen(bench):
    study = Study(bench, CLASSES)
    study.plan("title: Deleted")
    study.freeze('"p_1": row["guess"]')
    Path("v1.py").unlink()
    assert bench.json(*bench.json("status")["next"].split()[1:])["standing"] == "confirmatory"


@pytest.mark.long
def test_in_rounds_an_edited_plan_counts_and_at_the_reserve_an_edited_model_does_not(bench):
    study = Study(bench, (*CLASSES, "--reserve", "0.5"))
    study.plan("title: Rounds")
    study.freeze('"p_1": row["guess"]')
    bench("look")
    plan = Path("plans/p.md").read_text()
    Path("plans/p.md").write_text(f"{plan}More.\n")
    assert "--amend" in bench.json("status")["next"]
    Path("plans/p.md").write_text(plan)
    study.freeze('"p_1": 1 / 0', "v2")
    bench("look", "reserve", "--freeze", "v2", code=1)
    Path("v2.py").write_text("# Moved on")
    assert bench.json("status")["next"].startswith("ledger look reserve --freeze")
