"""Looks 4 and 5 of a published lab book, as 5,380 text samples that say what each round's model calls them.

The totals, the correct counts, the orange route and the four largest confusions are the published ones. Where the other
errors went was not published, so they are placed arbitrarily.
"""

from pathlib import Path

import ledger

# label: (samples, {(call in look 4, call in look 5, route in look 5): samples}); the rest are right both times
SAMPLES = {
    "ADI": (1138, {("MUS", "MUS", ""): 52, ("MUC", "MUC", ""): 14, ("BACK", "BACK", ""): 12}),
    "BACK": (647, {}),
    "DEB": (139, {("MUC", "DEB", "orange"): 5, ("STR", "STR", ""): 7}),
    "LYM": (434, {("DEB", "DEB", ""): 16}),
    "MUC": (835, {("STR", "STR", ""): 17}),
    "MUS": (
        392,
        {("MUC", "MUS", "orange"): 22, ("MUC", "STR", "orange"): 16, ("STR", "STR", ""): 3, ("DEB", "DEB", ""): 2},
    ),
    "NORM": (541, {("TUM", "TUM", ""): 39, ("MUC", "MUC", ""): 7}),
    "STR": (
        221,
        {
            ("MUC", "STR", "orange"): 2,
            ("MUC", "DEB", "orange"): 2,
            ("MUS", "MUS", ""): 51,
            ("DEB", "DEB", ""): 12,
            ("TUM", "TUM", ""): 12,
        },
    ),
    "TUM": (1033, {("NORM", "NORM", ""): 18, ("STR", "STR", ""): 15, ("LYM", "LYM", ""): 12}),
}

MODEL = """\
import csv, pathlib, sys

with open(sys.argv[2], "w", newline="") as file:
    rows = csv.writer(file)
    rows.writerow(["file", "label", "route"])
    for path in pathlib.Path(sys.argv[1]).iterdir():
        fourth, fifth, route, _ = path.read_text().split(",")
        rows.writerow([path.name, {calls}])
"""

ROUNDS = {
    "round4": ('fourth, ""', "Average two readouts", "Accuracy reaches 94%.", '["accuracy >= 0.94"]'),
    "round5": (
        'fifth, "orange" if route else "standard"',
        "Protect against orange rendering",
        "Accuracy reaches 94% and muscle is no longer called mucus.",
        '["accuracy >= 0.94", "confused[MUS, MUC] <= 5"]',
    ),
}


def play(root, declared=0):
    """Seal the samples under `root` and take both looks."""
    for label, (total, errors) in SAMPLES.items():
        fates = [fate for fate, n in errors.items() for _ in range(n)]
        (root / "tiles" / label).mkdir(parents=True)
        for n, fate in enumerate(fates + [(label, label, "")] * (total - len(fates))):
            (root / "tiles" / label / f"{n}.txt").write_text(",".join([*fate, f"{label}{n}"]))
    (root / "study").mkdir()
    project = ledger.init(root / "study")
    ledger.seal(project, root / "tiles", earlier_use="used" if declared else "none")
    if declared:
        ledger.declare(project, "sealed", declared, "Looks 0 to 3 are in the look log of rounds 1 to 3.")
    for name, (calls, title, text, when) in ROUNDS.items():
        plan, model = Path(project.folder, "plans", f"{name}.md"), project.folder / f"{name}.py"
        plan.write_text(f"---\ntitle: {title}\nset: sealed\npredictions:\n- text: {text}\n  when: {when}\n---\n")
        model.write_text(MODEL.format(calls=calls))
        ledger.add_plan(project, plan)
        ledger.freeze(project, model, name=name, plan=name, run=f"python {model.name} {{inputs}} {{output}}")
        ledger.look(project, "sealed", freeze=name)
    return project
