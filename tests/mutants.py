"""Remove each of the protocol's checks in turn, in a copy of the source, and confirm that a test then fails.

    python tests/mutants.py [part of a name ...]

Every `raise` in rules.py must be listed in CHECKS, by words of its message, with a test that notices its removal.
The rules that are a way of computing are broken by hand in BREAKS. Each test is first seen to pass unchanged.
"""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MACHINE = "promises/test_state_machine.py"
LOOKS, STANDING = "protocol/test_looks.py::test_", "protocol/test_standing.py::test_"
SHORTCUTS = "promises/test_shortcuts.py::test_"


def forged(name):
    return f"promises/test_tampering.py::test_well_signed_history_that_breaks_a_rule_does_not_verify[{name}]"


CHECKS = {
    "begins once": forged("begun again"),
    "ends once": forged("an analysis ended again"),
    "already used": forged("a name used again"),
    "registered with other text": MACHINE,
    "lists every result": forged("an amendment that hides a result"),
    "amended meanwhile": forged("a freeze under a superseded plan"),
    "since it was registered": SHORTCUTS + "plan_edited_after_it_was_registered_takes_no_freeze",
    "a freeze needs a plan": STANDING + "freeze_needs_a_plan",
    "is for the set": LOOKS + "plan_for_another_set_cannot_spend_a_look",
    "a look needs a freeze": LOOKS + "look_without_a_freeze_is_refused",
    "no longer matches": MACHINE,
    "is a copy": SHORTCUTS + "copy_that_would_hide_a_look_is_not_reported_or_changed",
    "requires the sandbox": "promises/test_sandbox.py::test_plan_can_require_the_sandbox_and_reports_show_it",
    "has had its look": MACHINE,
    "none is left": LOOKS + "plan_allowance_and_set_budget",
    "used their budget": SHORTCUTS + "sealing_again_lifts_no_budget",
    "is running": forged("two looks at once"),
    "that it spends": forged("a result that spends nothing"),
    "next number": forged("a look out of turn"),
    "can be resumed": SHORTCUTS + "scored_look_cannot_be_resumed",
    "has ended": forged("scored again"),
    "must first be rehearsed": forged("no rehearsal"),
    "already committed": forged("committed again"),
    "committed before": forged("scored before the commit"),
    "output from look": SHORTCUTS + "scored_looks_log_and_predictions_stay_encrypted_until_release",
    "labels and predictions of": MACHINE,
    "nothing to release": forged("released again"),
    "must be unseen": MACHINE,
    "only lower a standing": forged("looks declared away"),
    "is an older copy": MACHINE,
    "signed in its place": "promises/test_keeper.py::test_looks_on_two_machines_both_count_when_they_meet[recover]",
}

BLIND = SHORTCUTS + "model_is_handed_no_name_label_or_order"
LEAK = SHORTCUTS + "model_that_spells_out_samples_discloses_only_summaries"
TILES = "promises/test_sealed_tiles.py::test_"
BREAKS = {
    "rule 1, signatures": (
        "entries.py",
        "if not entry.signed_by(public_key_of(entries[0])):",
        "if False:",
        "promises/test_tampering.py::test_edited_rows_are_named_with_or_without_the_keeper_and_can_be_recovered",
    ),
    "rule 5, a killed look": (
        "project.py",
        'look.status == "unfinished" and',
        "False and",
        "promises/test_kills.py::test_kill_during_the_tidying_after_a_kill",
    ),
    "rule 6, the rehearsal": (
        "rules.py",
        "if not each.was_sealed] if samples.sealed",
        "if False] if samples.sealed",
        LOOKS + "failed_rehearsal_spends_nothing",
    ),
    "rule 7, opaque names": ("model_runs.py", "secrets.token_hex(10)", "'case' + secrets.token_hex(10)", BLIND),
    "rule 8, routes": ("model_runs.py", "route if known else", "route if True else", LEAK + "[route]"),
    "rule 8, labels": (
        "tallies.py",
        "scored_as.get(call.label, _INVALID)",
        "scored_as.get(call.label, call.label)",
        LEAK + "[label]",
    ),
    "rule 10, the guard": (
        "guard.py",
        "if self.sealed is None or",
        "if True or",
        TILES + "instrument_refuses_a_disguised_copy_from_another_folder_and_from_python",
    ),
    "rule 10, the token": (
        "guard.py",
        " and home.in_use(workspace)",
        "",
        TILES + "token_set_by_hand_or_kept_from_a_look_is_refused[killed]",
    ),
    "rule 11, adaptive": ("rules.py", "if first is not None and fixed >= first:", "if False:", MACHINE),
    "rule 12, other ledgers": (
        "project.py",
        "writer.carry_news()",
        "pass",
        SHORTCUTS + "look_in_a_side_ledger_after_the_main_one_shows_in_its_report",
    ),
    "rule 13, exact fractions": (
        "conditions.py",
        "(value, self.threshold)",
        "(float(value), float(self.threshold))",
        MACHINE,
    ),
}


def mutants(package):
    source = (package / "rules.py").read_text()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Raise):
            names = [words for words in CHECKS if words in ast.unparse(node)]
            if len(names) != 1:
                sys.exit(f"The check at rules.py:{node.lineno} needs exactly one line in CHECKS.")
            yield names[0], "rules.py", ast.get_source_segment(source, node), "pass", CHECKS[names[0]]
    for name, mutation in BREAKS.items():
        yield name, *mutation


def pytest(source, *tests):
    command = [sys.executable, "-m", "pytest", "-qx", "--long", "--tb=no", "-p", "no:cacheprovider", *tests]
    env = os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(command, cwd=ROOT / "tests", env=env, capture_output=True, text=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(ROOT / "src/ledger", Path(folder, "ledger"), ignore=lambda *_: ["__pycache__"])
        chosen = [each for each in mutants(package) if any(part in each[0] for part in sys.argv[1:] or [""])]
        if (unchanged := pytest(folder, *{test for *_, test in chosen})).returncode:
            sys.exit(f"These tests fail with nothing removed:\n{unchanged.stdout}")
        survivors = 0
        for name, file, old, new, test in chosen:
            source = (package / file).read_text()
            if source.count(old) != 1:
                sys.exit(f"{name}: {old!r} is not in {file} exactly once.")
            (package / file).write_text(source.replace(old, new))
            said = pytest(folder, test).stdout
            (package / file).write_text(source)
            noticed = "\nFAILED " in said
            survivors += not noticed
            print(f"{'noticed' if noticed else 'MISSED '}  {name:28}  {test}", flush=True)
    print(f"{len(chosen) - survivors} of {len(chosen)} removals were noticed.")
    sys.exit(survivors > 0)


if __name__ == "__main__":
    main()
