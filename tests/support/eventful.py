"""A small study in which nearly everything that a report must disclose has happened."""

from contextlib import suppress

from PIL import Image

import ledger
from support.bench import GROUPS, MODEL, RUN, write_set

PLAN = """\
---
title: '{title}'
looks: 2
predictions:
  - id: P1
    text: '{title}'
    when: ["accuracy >= {threshold}", "confused[TUM, STR] <= 20"]
  - id: P2
    text: The model ranks well.
    when: auroc > 0.9
  - id: P3
    when: figure[holds] >= 40
  - id: P4
    text: Pathologists will like it.
---
{title}
"""


def play(root, words="Tumour against stroma"):
    """`words` go wherever a user can type text."""
    train = write_set(root / "train", "train", ["alfa", "bravo"])
    test = write_set(root / "test", "test", ["bravo", *(f"site{n}" for n in range(5))], per_class=48, wrong=9)
    (root / "study").mkdir()
    project = ledger.init(root / "study")
    ledger.add_data(project, "train", train, groups=GROUPS)
    ledger.seal(project, test, groups=GROUPS, accept_overlap=words, labelled_by="people", budget=5)

    plan = project.folder / "plans/round1.md"
    plan.write_text(PLAN.format(title=words, threshold=0.95))
    ledger.add_plan(project, plan)
    models = {
        "crashes": "assert not sealed",
        "first": "",
        "second": "rows = [[name, '' if 'str7' in (inputs / name).read_text() else call] for name, call in rows]",
    }
    for name, extra in models.items():
        (project.folder / f"{name}.py").write_text(MODEL.format(extra=extra))
        run, trained_on = RUN.replace("predict", name), ["train"] if name != "second" else []
        ledger.freeze(project, project.folder / f"{name}.py", name=name, run=run, trained_on=trained_on)
    with suppress(ledger.InputError):
        ledger.look(project, "sealed", freeze="crashes")
    ledger.read_log(project, "sealed:0")
    ledger.look(project, "sealed", freeze="first")
    ledger.look(project, "sealed", freeze="second", sandbox=False)
    ledger.look(project, "train", freeze="first")
    with ledger.analysis(project, plan="round1", inputs=[plan], command=["python", "count.py"]) as run:
        run.figures["holds"] = 50
    plan.write_text(PLAN.format(title=words, threshold=0.9))
    ledger.add_plan(project, plan, amend=words)

    literal = words.replace("{", "{{").replace("}", "}}")
    ledger.add_claim(project, "The first model agrees with the readers on {accuracy} of samples.", looks=["sealed:1"])
    ledger.add_claim(project, "It is better than theirs, at 71.3%.")
    ledger.correct_claim(project, "C2", literal, reason=words)
    ledger.add_claim(project, "{figure[holds]} fields hold.", predictions=["P3"])
    ledger.withdraw_claim(project, "C3", reason=words)
    Image.radial_gradient("L").resize((320, 90)).save(root / "gate.png")
    (root / "gated.csv").write_text(f'Method;Correct\nNo gate;0\n"{words}";6\n')
    ledger.add_note(project, words, title=words, attach=[root / "gate.png", root / "gated.csv"])
    return project
