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
