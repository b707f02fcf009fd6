"""Remove each of the protocol's checks in turn, in a copy of the source, and confirm that a test then fails.

    python tests/mutants.py [part of a name ...]

Every refusal must be listed in REFUSALS, by its code, with the test that notices its removal. Where two files raise the
same code, it follows the file's name, as in "custodian_offers.py: offered-set-not-sealed".
Other checks are broken by hand in BREAKS. Each test is first seen to pass with nothing removed.
Code and tests are found by their text, so either may move. test_mutants.py fails if one can no longer be found.
"""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

TESTS = Path(__file__).resolve().parent
PACKAGE = TESTS.parent / "src/ledger"

MACHINE = "random_commands_obey_the_thirteen_rules"
FORGED = "well_signed_history_that_breaks_a_rule_does_not_verify"
LEAK = "model_that_spells_out_samples_discloses_only_summaries"
FAULTY = "faulty_output_spends_nothing"
AUTHOR = "an_author_has_a_name_a_key_and_a_budget_of_their_own"
OFFER = "an_offer_is_of_a_sealed_set_and_hides_no_look"
HEARD = "a_request_is_heard_once_from_an_added_author_under_an_offer"
WAITING = "a_request_waits_in_vain_once_its_author_or_its_offer_is_gone"
SECOND = "a_second_request_gets_no_look_that_its_plan_or_its_model_has_had"
ALONE = "an_authors_plan_and_freezes_serve_their_request_alone"
ANSWER = "an_answer_is_given_once_and_says_what_happened"
TERMS = "a_request_asks_no_more_than_the_offer"
SITE = "a_site_is_added_only_with_an_offer_that_could_be_true"
SUBMISSION = "a_submission_names_its_parties_and_counts_as_a_look"
ALTERED = "strangers_other_sites_and_altered_requests_are_turned_away_unrecorded"
BY_HAND = "a_request_packed_by_hand_is_checked_as_if_the_author_had_checked_nothing"
DECLINED = "a_declined_request_is_not_run_nor_one_about_an_absent_subgroup"
STRANGER = "a_stranger_is_turned_away_before_anything_is_stored"
RECEIPT = "a_receipt_answers_just_the_request_that_was_sent"
CORRECTION = "a_correction_hides_nothing_of_its_set"
RESCORING = "a_rescoring_is_of_the_look_that_was_asked_for"
NOT_NEGATIVE = "an_allowance_of_rescorings_is_not_negative_and_a_sealed_set_has_no_rehearsal"

REFUSALS = {
    "under-embargo": "nothing_is_disclosed_or_changed_under_an_embargo",
    "offer-ends-an-embargo": "nothing_is_disclosed_or_changed_under_an_embargo",
    "embargo-broken": "a_ledger_that_broke_an_embargo_does_not_verify",
    "embargo-not-offered": "a_ledger_that_broke_an_embargo_does_not_verify",
    "receipt-drops-an-entry": "a_custodian_cannot_drop_an_entry_that_it_acknowledged",
    "offered-looks-used": "each_set_has_its_own_budget_and_a_look_is_of_one_model",
    "entry-not-comparable": "entries_are_scored_alike",
    "scorer-not-offered": "the_custodian_runs_no_scorer_of_an_entrants",
    "offer-closed": "a_request_after_the_closing_is_refused",
    "cannot-confine": "without_bubblewrap_nothing_is_confined",
    "scorer-needs-network": "a_custodian_neither_offers_nor_runs_a_scorer_with_the_network",
    "impossible-result": "numbers_and_terms_that_cannot_be_true_do_not_verify",
    "ledger-begun-twice": f"{FORGED}[begun again]",
    "analysis-ended-twice": f"{FORGED}[an analysis ended again]",
    "name-taken": f"{FORGED}[a name used again]",
    "plan-differs": f"{FORGED}[a plan replaced]",
    "amendment-incomplete": f"{FORGED}[an amendment that hides a result]",
    "plan-superseded": f"{FORGED}[a freeze under a superseded plan]",
    "plan-edited": "plan_edited_after_it_was_registered_takes_no_freeze",
    "no-plan": "freeze_needs_a_plan",
    "plan-for-another-set": "plan_for_another_set_cannot_spend_a_look",
    "no-freeze": "look_without_a_freeze_is_refused",
    "rules.py: freeze-changed": MACHINE,
    "ledger-is-a-copy": "copy_that_would_hide_a_look_is_not_reported_or_changed",
    "sandbox-required": "plan_can_require_the_sandbox_and_reports_show_it",
    "model-has-looked": MACHINE,
    "plan-looks-used": "plan_allowance_and_set_budget",
    "set-budget-used": "sealing_again_lifts_no_budget",
    "look-running": f"{FORGED}[two looks at once]",
    "result-misstates-look": f"{FORGED}[a result that spends nothing]",
    "look-out-of-turn": f"{FORGED}[a look out of turn]",
    "look-misstates-inputs": "exported_inputs_hide_the_targets_and_come_back_with_a_column_added",
    "look-not-failed": "scored_look_cannot_be_resumed",
    "look-ended": f"{FORGED}[scored again]",
    "not-rehearsed": f"{FORGED}[no rehearsal]",
    "calls-committed-twice": f"{FORGED}[committed again]",
    "calls-not-committed": f"{FORGED}[scored before the commit]",
    "log-sealed": "scored_looks_log_and_predictions_stay_encrypted_until_release",
    "set-sealed": MACHINE,
    "set-not-sealed": f"{FORGED}[released again]",
    "overlap": MACHINE,
    "groups-shared": "patients_that_are_merely_numbered_are_asked_about",
    "declaration-empty": f"{FORGED}[looks declared away]",
    "ledger-is-older": MACHINE,
    "entry-differs-from-keeper": "looks_on_two_machines_both_count_when_they_meet[recover]",
    "scorer-files-mismatch": "a_plan_has_a_scorers_files_only_if_it_names_one",
    "models-look-together": "the_models_share_one_look_and_each_verdict_names_its_model",
    "freeze-missing": "seeds_that_overwrote_one_file_look_together_once_all_are_frozen",
    "look-omits-a-model": "a_look_lists_every_freeze_of_its_plans_models",
    "model-has-called": "a_model_that_gave_its_calls_gives_no_others",
    "claim-withdrawn": "a_request_that_cannot_be_met_records_nothing",
    "scorer-changed": "a_mended_scorer_scores_the_committed_calls_and_is_post_hoc",
    "freezes.py: freeze-changed": "as_frozen_is_offered_runs_the_frozen_copy_and_is_recorded",
    "sandbox-failed-probe": "a_sandbox_that_fails_its_probe_is_refused_and_spends_nothing",
    "no-sandbox": "look_with_no_sandbox_is_refused_and_spends_nothing_unless_the_user_says_so",
    "secret-in-command": "a_command_with_a_secret_is_refused_without_repeating_it",
    "secret-in-text": "a_token_in_a_note_or_a_claim_is_refused",
    "sample-sealed": "instrument_refuses_a_disguised_copy_from_another_folder_and_from_python",
    "project-exists": "retiring_needs_the_project_gone_and_keeps_the_history",
    "rehearsal-stopped": "a_chance_of_survival_written_as_risk_is_stopped",
    "rehearsal-not-first": NOT_NEGATIVE,
    # Rule 15
    "no-calls": "a_look_that_gave_no_calls_cannot_be_scored_again",
    "reserve-used": "looks_from_before_the_ledger_count_for_the_reserve",
    "reserve-not-announced": "a_reserve_must_have_been_announced",
    "reserve-after-a-result": "a_reserve_cannot_follow_a_result",
    "rescoring-needs-reason": RESCORING,
    "rescoring-at-another-set": RESCORING,
    "rescoring-of-other-models": "a_rescoring_runs_no_model_and_keeps_to_its_look",
    "rescoring-needs-a-run": "a_rescoring_runs_no_model_and_keeps_to_its_look",
    "rescoring-repeats": "a_rescoring_that_would_repeat_a_result_or_has_no_reason_is_refused",
    "request-under-way": CORRECTION,
    "correction-needs-reason": "after_a_result_the_first_stays_and_reports_give_the_reason[True]",
    "correction-of-another-set": CORRECTION,
    "correction-adds-samples": CORRECTION,
    "correction-hides-overlap": CORRECTION,
    "correction-raises-budget": "a_correction_takes_back_no_statement_and_is_not_for_open_sets",
    "correction-hides-use": "a_correction_takes_back_no_statement_and_is_not_for_open_sets",
    "set-corrected-since-look": "a_failed_look_is_not_resumed_after_a_correction",
    "rescorings-negative": NOT_NEGATIVE,
    "author-rescorings-used": "an_author_has_as_many_rescorings_as_the_custodian_allows",
    "offered-set-corrected": "a_corrected_set_needs_a_new_offer_and_its_figures_reach_the_author",
    "rescoring-of-unknown-look": RESCORING,
    "request-for-another-set": RESCORING,
    "look-not-as-requested": RESCORING,
    "rescoring-not-allowed": RESCORING,
    "receipt-rescores-another-look": RESCORING,
    # Rule 14, in the protocol
    "party-name-invalid": AUTHOR,
    "author-allowance-too-low": AUTHOR,
    "author-is-self": AUTHOR,
    "author-taken": AUTHOR,
    "custody_kinds.py: offered-set-not-sealed": OFFER,
    "offer-omits-a-look": OFFER,
    "request-not-signed": HEARD,
    "request-for-another-site": HEARD,
    "custody_rules.py: author-unknown": HEARD,
    "custody_rules.py: author-removed": HEARD,
    "offer-unknown": HEARD,
    "request-too-large": HEARD,
    "request-recorded-twice": HEARD,
    "author-removed-while-waiting": WAITING,
    "author-budget-used": WAITING,
    "author-failures-used": WAITING,
    "offered-set-released": WAITING,
    "offer-superseded": WAITING,
    "request-plan-looks-used": SECOND,
    "request-look-not-allowed": SECOND,
    "custody_rules.py: request-not-accepted": ALONE,
    "request-freezes-apart": ALONE,
    "request-has-looked": ALONE,
    "answer-out-of-turn": ANSWER,
    "answer-misstates-history": ANSWER,
    "answer-misstates-result": ANSWER,
    "too-many-freezes": TERMS,
    "subgroups-not-offered": TERMS,
    "column-not-offered": TERMS,
    "calls-column-not-offered": "an_author_may_name_only_a_column_that_is_offered",
    "plan-unsuitable": "a_custodian_gives_the_cohort_and_refuses_a_horizon_past_the_follow_up",
    "custody_rules.py: freeze-needs-network": TERMS,
    "too-many-files": TERMS,
    "freeze-too-large": TERMS,
    "command-invalid": TERMS,
    "too-many-classes": TERMS,
    "offer-task-unknown": SITE,
    "offer-impossible": SITE,
    "offer-file-invalid": SITE,
    "site-is-self": SITE,
    "site-taken": SITE,
    "offer-renames-a-set": SITE,
    "checkpoint-disagrees": SITE,
    "submission-incomplete": SUBMISSION,
    "error.code": SUBMISSION,
    "receipt-not-signed": RECEIPT,
    "receipt-differs": RECEIPT,
    "receipt-for-another-request": RECEIPT,
    "receipt-of-another-look": RECEIPT,
    "receipt-hides-inputs": "calls_made_from_an_offers_inputs_are_scored_with_no_sandbox",
    "receipt-reuses-a-number": RECEIPT,
    # Rule 14, in the commands and the keeper
    "custodian_offers.py: offered-set-not-sealed": "an_open_set_is_not_offered",
    "not-a-request": ALTERED,
    "request-damaged": ALTERED,
    "request-malformed": BY_HAND,
    "request-unreadable": BY_HAND,
    "classes-do-not-fit": BY_HAND,
    "environment-not-built": BY_HAND,
    "subgroup-absent": DECLINED,
    "request-declined": DECLINED,
    "custody.py: request-refused": DECLINED,
    "author_sites.py: request-refused": DECLINED,
    "frozen-files-overlap": "sealed_rows_among_the_frozen_files",
    "training-overlaps": "training_rows_that_overlap_give_a_count_alone",
    "training-may-overlap": "training_files_and_groups_that_overlap",
    "_look.py: request-not-accepted": "the_keeper_runs_no_authors_model_without_the_offers_caps",
    "_look.py: freeze-needs-network": "the_keeper_gives_no_secret_although_the_terms_went_unchecked",
    # Rule 14, in the service
    "caller-not-an-author": STRANGER,
    "routes.py: author-unknown": STRANGER,
    "service-refused": STRANGER,
    "request-of-another-author": "only_its_author_gets_a_receipt",
    "routes.py: author-removed": "a_removed_author_gets_old_receipts_and_nothing_else",
    "upload-refused": "an_upload_that_is_too_large_altered_or_too_often_spends_nothing",
}

# A name: (text that occurs once in the package, what takes its place, the test that notices).
BREAKS = {
    "rule 16, closing twice": (
        "challenges.may_close(study.cited(SampleSet, data.set))",
        "pass",
        "a_ledger_that_broke_an_embargo_does_not_verify",
    ),
    "rule 16, a late request at home": ("_check_the_time(offered)", "pass", "an_offer_closes_at_its_time"),
    "rule 7, a sandbox that shows the keeper": (
        'raise _cannot_hide(f"a trial inside the sandbox could read {some(readable)}")',
        "pass",
        "a_sandbox_that_shows_the_keeper_is_refused",
    ),
    "rule 7, a confined command's link": (
        "_check_links(named, writable)",
        "pass",
        "no_link_that_it_could_have_made_is_followed",
    ),
    "rule 7, a confined command's program": (
        'os.environ["PATH"] = os.pathsep.join(kept) or os.defpath',
        "pass",
        "no_program_that_it_wrote_on_the_path_runs_outside",
    ),
    "rule 16, a rescoring under an embargo": (
        'rules.no_embargo(samples, "no calls are scored again")',
        "pass",
        "no_calls_are_scored_again_under_an_embargo",
    ),
    "rule 1, signatures": (
        "if not entry.signed_by(public_key_of(entries[0])):",
        "if False:",
        "edited_rows_are_named_with_or_without_the_keeper_and_can_be_recovered",
    ),
    "rule 1, impossible entries": (
        "_check_entry(result.study, entry, blob, prints)",
        "pass",
        "numbers_and_terms_that_cannot_be_true_do_not_verify",
    ),
    "rule 3, a reinstalled package": (
        "yield from _of_contents(then, now)",
        "pass",
        "a_reinstalled_package_stops_a_waiting_freeze_and_makes_another_model",
    ),
    "rule 3, a changed program": (
        "yield from _of_programs(then, now)",
        "pass",
        "a_script_starts_the_same_program_inside_the_sandbox_as_outside",
    ),
    "rule 3, a fork at a custodian's": (
        "differing.append(name)",
        "pass",
        "an_indexs_code_never_stands_in_for_the_authors",
    ),
    "rule 5, a killed look": ('look.status == "unfinished" and', "False and", "kill_during_the_tidying_after_a_kill"),
    "rule 5, a log that was read": (
        "return look.set.sealed\n",
        "return False\n",
        "read_log_is_a_result_that_uses_no_allowance",
    ),
    "rule 6, the rehearsal": (
        "in alike if not each.was_sealed]",
        "in alike if False]",
        "failed_rehearsal_spends_nothing",
    ),
    "rule 6, a misspelt column": (
        "if spelling[name] not in known:",
        "if False:",
        f"{FAULTY}[extra-at the look]",
    ),
    "rule 6, a missing column": (
        "    _check_none_is_missing(columns, names)",
        "    pass",
        "class_without_a_column_is_not_given_probability_nought_in_silence",
    ),
    "rule 6, a probability": ("if len(outside):", "if False:", f"{FAULTY}[infinite-at the look]"),
    "rule 6, an unknown call": (
        "if unknown and (unknown == used or not invalid_is_wrong):",
        "if False:",
        f"{FAULTY}[label-at the look]",
    ),
    "rule 7, opaque names": (
        "[stem + suffix for stem",
        "['case' + stem + suffix for stem",
        "model_is_handed_no_name_label_or_order",
    ),
    "rule 7, opaque rows": (
        '_random_names("s", ',
        '_random_names("zq", ',
        "a_model_gets_shuffled_rows_with_no_target_or_real_id[.csv]",
    ),
    "rule 7, Landlock": (
        "causes.append(cause)",
        "break",
        "landlock_follows_bubblewrap_and_then_both_causes_are_given",
    ),
    "rule 8, routes": (
        "route if known else",
        "route if True else",
        "a_route_that_every_sample_takes_cannot_spell_out_one_of_them",
    ),
    "rule 8, labels": (
        "INVALID if invalid else label for",
        "label for",
        "plan_can_count_unknown_calls_as_wrong_and_no_small_route_is_shown",
    ),
    "rule 8, secrets": (
        "found = next(_secrets_in(",
        "found = False and next(_secrets_in(",
        "freeze_refuses_a_secret_and_stores_nothing",
    ),
    "rule 8, labels that are no classes": (
        'if options.get("task") is None:\n        check_classes(',
        "if False:\n        check_classes(",
        "patients_folders_are_neither_recorded_nor_shown_until_called_classes",
    ),
    "rule 10, the guard": (
        "if (same or alike) and (self.passing is None",
        "if False and (self.passing is None",
        "instrument_refuses_a_disguised_copy_from_another_folder_and_from_python",
    ),
    "rule 10, the token": (
        " and locations.in_use(workspace)",
        "",
        "token_set_by_hand_or_kept_from_a_look_is_refused[killed]",
    ),
    "rule 11, adaptive": ("(_fixed_at(look) >= first or", "(False or", MACHINE),
    "rule 11, changed code": (
        "if code_followed_a_result(study, analysis):",
        "if False:",
        "other_arguments_or_inline_code_are_adaptive",
    ),
    "rule 11, the best of several": (
        "score.interval_of(metric, among)",
        "score.interval_of(metric, 1)",
        "every_format_gives_the_rank_the_widened_interval_and_the_unscored",
    ),
    "rule 12, other ledgers": (
        "for samples in informed:",
        "for samples in ():",
        "look_in_a_side_ledger_after_the_main_one_shows_in_its_report",
    ),
    "rule 12, the same patients": (
        "for each in self.sets if of.shared_groups(each)}",
        "for each in ()}",
        "same_patients_sealed_after_a_result_are_adaptive",
    ),
    "rule 13, exact fractions": ("(value, self.threshold)", "(float(value), float(self.threshold))", MACHINE),
    "a user's file": (
        "return durable.is_own_output(path)",
        "return True",
        "a_users_file_and_an_edited_result_are_kept_and_our_own_is_replaced",
    ),
    "a bundle's report": (
        "if check.fault:",
        "if False:",
        "another_version_may_word_its_reports_otherwise_but_brings_no_file_of_its_own",
    ),
}


class Mutant(NamedTuple):
    name: str
    file: Path
    old: str
    new: str
    test: str


@cache
def texts(folder, pattern):
    return {path.relative_to(folder): path.read_text() for path in sorted(folder.rglob(pattern))}


def the_file_with(text, folder, pattern="*.py"):
    """The one file that holds `text`, relative to `folder`."""
    found = [path for path, source in texts(folder, pattern).items() for _ in range(source.count(text))]
    if len(found) != 1:
        raise LookupError(f"{text!r} occurs {len(found)} times in {folder.name}, not once. Mend tests/mutants.py.")
    return found[0]


def node_id(test):
    """What pytest calls a test that is named in this file."""
    function = test.partition("[")[0]
    file = the_file_with(f"def test_{function}(", TESTS, "test_*.py")
    return f"{file}::test_{test}"


def refusals():
    """The file, source and code of each `raise` of a refusal. In a file of rules, every `raise` is one."""
    for file, source in texts(PACKAGE, "*.py").items():
        raised = "raise " if file.name.endswith("rules.py") else ("raise RefusedError", "raise RequestRefusedError")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Raise) and ast.unparse(node).startswith(raised):
                codes = [ast.unparse(each.value).strip("'") for each in node.exc.keywords if each.arg == "code"]
                if not codes:
                    raise LookupError(f"This refusal needs a code: {file}, line {node.lineno}")
                yield file, ast.get_source_segment(source, node), codes[0]


def mutants():
    for file, source, code in refusals():
        name = code if code in REFUSALS else f"{file.name}: {code}"
        if name not in REFUSALS:
            raise LookupError(f"The refusal {code} of {file} needs a line in REFUSALS of tests/mutants.py.")
        yield Mutant(name, file, source, "pass", REFUSALS[name])
    for name, (old, new, test) in BREAKS.items():
        yield Mutant(name, the_file_with(old, PACKAGE), old, new, test)


def pytest(source, *tests):
    command = [sys.executable, "-m", "pytest", "-qx", "--long", "--tb=no", "-p", "no:cacheprovider", *tests]
    env = os.environ | {"PYTHONPATH": str(source)}
    return subprocess.run(command, cwd=TESTS, env=env, capture_output=True, text=True)


def is_noticed(mutant, copy):
    """Run the mutant's test on `copy`, a copy of the package, with the mutant's change made for the while."""
    file = copy / mutant.file
    source = file.read_text()
    file.write_text(source.replace(mutant.old, mutant.new))
    said = pytest(copy.parent, node_id(mutant.test)).stdout
    file.write_text(source)
    return "\nFAILED " in said


def faults_among(chosen):
    """Try some mutants on a copy of the package of their own, and return what went wrong."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(PACKAGE, Path(folder, "ledger"), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(TESTS.parent / "migrations", copy / "migrations")  # where a wheel has them
        unchanged = pytest(folder, *sorted({node_id(each.test) for each in chosen}))
        if unchanged.returncode:
            return [f"These tests fail with nothing removed:\n{unchanged.stdout}{unchanged.stderr}"]
        faults = []
        for mutant in chosen:
            noticed = is_noticed(mutant, copy)
            print(f"{'noticed' if noticed else 'MISSED '}  {mutant.name:36}  {mutant.test}", flush=True)
            if not noticed:
                faults.append(f"No test noticed the removal of: {mutant.name}")
        return faults


def main():
    chosen = [each for each in mutants() if any(part in each.name for part in sys.argv[1:] or [""])]
    if not chosen:
        sys.exit("No mutant has such a name.")
    workers = min(os.cpu_count() or 1, len(chosen))
    with ThreadPoolExecutor(workers) as pool:
        found = pool.map(faults_among, [chosen[first::workers] for first in range(workers)])
    faults = [fault for each in found for fault in each]
    if faults:
        sys.exit("\n".join(faults))
    print(f"All {len(chosen)} removals were noticed.")


if __name__ == "__main__":
    main()
