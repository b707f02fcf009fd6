"""A methods paragraph for a paper. Each sentence is written only where the entries bear it out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ledger.base.wording import count
from ledger.findings.results import LookResult
from ledger.protocol import payloads
from ledger.protocol.verdicts import NOT_SUPPORTED, SUPPORTED, UNTESTED
from ledger.review.reports import caveats
from ledger.review.reports.caveats import EARLIER_USE, READERS, listed, overlap_in_words
from ledger.review.reports.content import Content, SetHistory
from ledger.tasks.metrics import Undefined
from ledger.tasks.result import Result

_ROLES = {
    "confirmatory": "was the first result disclosed from these samples (confirmatory)",
    "pre-specified": "had its plan and model fixed before any result from these samples (pre-specified, {})",
    "planned": "was planned before any result, on samples that were open (planned)",
    "adaptive": "was planned or frozen after a result from these samples, and counts as development (adaptive)",
    "exploratory": "was covered by no plan (exploratory)",
}


def paragraph(content: Content) -> str:
    """Return the methods paragraph: the test sets, their looks, the plans and the statistics."""
    sentences = ["The evaluation was recorded with look-ledger in a signed, append-only ledger."]
    for history in content.test_sets:
        sentences += _of_set(history)
    if not content.test_sets:
        sentences.append("No test set was sealed.")
    if looks := sum(len(history.results) for history in content.sets if not history.samples.was_sealed):
        sentences.append(f"Open sets had {count(looks, 'look')}.")
    if content.unscored:
        sentences.append(caveats.never_scored(content))
    if content.analyses:
        planned = sum(result.standing == "planned" for result in content.analyses)
        logged = count(len(content.analyses), "analysis", "analyses")
        sentences.append(f"The ledger logs {logged}, {planned:,} of them planned before any result from the same data.")
    sentences += _of_plans(content)
    sentences += caveats.scorers(content)
    sentences += _of_ranks(content)
    sentences += _of_statistics(content)
    entries = count(len(content.study.entries), "entry", "entries")
    sentences.append(f"The ledger has {entries}, with Merkle root {content.root}.")
    return " ".join(sentences)


def _of_set(history: SetHistory) -> Iterator[str]:
    samples = history.samples
    data = samples.data
    size = count(data.samples, "sample")
    size += f" in {count(len(data.classes), 'class', 'classes')}" if data.classes else ""
    size += f" from {count(data.groups, 'group')}" if data.groups else ""
    originals = "readable originals were kept" if samples.originals_kept else "the originals were removed"
    yield (
        f"The test set “{samples.name}” ({size}) was encrypted on {samples.time[:10]}; {originals}, and "
        f"{EARLIER_USE[samples.earlier_use or 'unstated']}."
    )
    yield f"It was sealed for a {data.task} task."
    if data.labelled_by in READERS:
        yield f"Its labels came from {READERS[data.labelled_by]}, so results are reported as agreement."
    for other in history.sharing_groups:
        groups = count(samples.shared_groups(other), "group")
        yield f"It shares {groups} with the set “{other.name}”, and so shares its history of looks."
    if any(event.groups for event in history.carried):
        yield "It shares groups with a sealed set of another ledger, and so shares its history of looks."
    yield from caveats.other_groups(history)
    if not history.tally["total"]:
        yield "It has had no look."
    else:
        yield f"It has had {history.looks_in_words} ({history.tally_in_words})."
    if sealed := [result for result in history.scored if result.look.sealed]:
        yield (
            "For each scored look at the sealed set, the model's files, command and environment were frozen under a "
            "hashed plan, and the model ran on shuffled, renamed samples without their targets."
        )
        yield from _overlap(sealed)
    yield from _of_logs(history.results)
    if as_frozen := _numbers(result for result in history.results if result.checks.as_frozen):
        yield f"The working files had changed since the freeze, and the frozen copy was run (look {as_frozen})."
    if secrets := sorted({name for result in history.results for name in result.look.freeze.data.secrets}):
        yield f"The model was given secret variables ({listed(secrets)}), whose values were not recorded."
    if lenient := _numbers(each for each in history.scored if _counted_unknown_calls(each)):
        yield f"Calls that named no known class counted as wrong (look {lenient})."
    if changed := _numbers(result for result in history.results if result.checks.accepted_versions):
        yield f"Package versions changed after the freeze, and the author accepted this (look {changed})."
    yield from _of_terms(history.scored)
    yield from map(_of_result, history.scored)
    if samples.release:
        yield f"The set was released on {samples.release.time[:10]}."


def _numbers(results: Iterable[LookResult]) -> str:
    """Return the numbers of these looks, as in ``0, 1 and 4``. With no looks, it is empty."""
    return listed([str(result.look.number) for result in results])


def _of_terms(results: list[LookResult]) -> Iterator[str]:
    """Yield a sentence on each choice of the plans that a figure depends on, naming the looks unless it is all."""
    sentences: dict[str, list[LookResult]] = defaultdict(list)
    for result in results:
        score = result.look.score
        if score.positive:
            sentences[f"The positive class was “{score.positive}”"].append(result)
        if score.scoring.unit == "group":
            sentences["The unit was the group: each one's calls were averaged and scored once"].append(result)
        if columns := [f"“{by}”" for by in score.subgroups_by_column]:
            sentences[f"The plan named subgroups by {listed(columns)}, whose intervals are not adjusted"].append(result)
    for sentence, some in sentences.items():
        yield f"{sentence}." if len(some) == len(results) else f"{sentence} (look {_numbers(some)})."


def _of_logs(results: list[LookResult]) -> Iterator[str]:
    if numbers := _numbers(result for result in results if result.log_reads):
        yield f"The author read the log of a failed attempt (look {numbers}) while the set was sealed."
    if any(step.data.discloses for result in results for step in result.look.steps_of(payloads.LogRead)):
        yield "A log can hold samples, so reading it counted as a result for any model frozen afterwards."


def _counted_unknown_calls(result: LookResult) -> bool:
    return result.look.lineup.plan.terms.invalid == "wrong" or "unknown calls" in result.look.score.conventions()


def _overlap(results: list[LookResult]) -> Iterator[str]:
    checks = [result.checks for result in results]
    if accepted := list(dict.fromkeys(overlap_in_words(a) for each in checks for a in each.accepted_overlap)):
        yield f"The author accepted {'; and '.join(accepted)}."
    if not all(each.training_overlap_checked for each in checks):
        some = any(each.training_overlap_checked for each in checks)
        yield f"Overlap with the training data was not checked{' for every model' if some else ''}."
    elif not all(each.groups_checked for each in checks):
        yield "The declared training data shared no sample with it; shared groups could not be checked."
    elif not accepted:
        yield "The declared training data shared no sample and no group with it."
    if unboxed := _numbers(result for result in results if not result.checks.sandboxed):
        yield f"The model ran outside the sandbox (look {unboxed})."
    if boxed := [result for result in results if result.checks.sandboxed]:
        yield f"{'Otherwise, the' if unboxed else 'The'} model ran in a sandbox ({caveats.sandboxes(boxed)})."


def _of_result(result: LookResult) -> str:
    place = result.place
    assert result.standing
    role = _ROLES[result.standing].format(f"{place.k} of {place.n}" if place else "")
    return f"Look {result.look.number} {role}: {result.look.score.sentence()}."


def _of_plans(content: Content) -> Iterator[str]:
    if content.hypotheses:
        mixed = [each for each in content.hypotheses if len({said["verdict"] for _, said in each.decisive}) > 1]
        verdicts = Counter(each.verdict for each in content.hypotheses if each not in mixed)
        told = [f"{verdicts[each]:,} {each}" for each in (SUPPORTED, NOT_SUPPORTED, UNTESTED) if verdicts[each]]
        told += [f"{len(mixed):,} with mixed verdicts"] if mixed else []
        yield f"The plans made {count(len(content.hypotheses), 'prediction')}: {listed(told)}."
        for each in mixed:
            tests = [f"{said['verdict']} by {source.id}" for source, said in each.decisive]
            yield f"Prediction {each.id} was {listed(tests)}."
    if amendments := [plan for plan in content.study.plans if plan.data.amends]:
        late = sum(bool(plan.data.disclosed) for plan in amendments)
        yield f"Plans had {count(len(amendments), 'amendment')}, {late:,} of them after a result was known."
    dated = [look.id for look in content.study.looks if look.plan and content.dated_before(look, look.plan.seq)]
    if dated:
        yield f"An RFC 3161 authority dated the plan before each of these looks: {listed(dated)}."


def _of_ranks(content: Content) -> Iterator[str]:
    ranked = [(claim, rank) for claim in content.claims if not claim.withdrawal for rank in claim.ranks]
    for claim, rank in ranked:
        yield f"In claim {claim.id}, look {rank}."
    if any(not isinstance(rank.interval, Undefined) for _, rank in ranked):
        yield "Intervals were widened by Bonferroni's rule."


def _interval_methods(scores: list[Result]) -> str:
    """Return each method with the metrics whose intervals it gave, as in ``DeLong's for AUROC``."""
    named: dict[str, dict[str, None]] = defaultdict(dict)
    for score in scores:
        for metric in score.reported:
            if not isinstance(score.interval_of(metric), Undefined):
                named[score.method_of(metric)][score.name_of(metric)] = None
    return "; ".join(f"{method} for {listed(list(names))}" for method, names in named.items())


def _of_statistics(content: Content) -> Iterator[str]:
    scores = [result.score for result in content.looks if result.score]
    by_group = [score for score in scores if score.by_group]
    independent = [score for score in scores if not score.by_group]
    if methods := _interval_methods(independent):
        units = listed(sorted({f"{score.scoring.unit}s" for score in independent}))
        which = "Where no samples share a group, intervals" if by_group else "Intervals"
        yield f"{which} take {units} as independent. They are {methods}."
    if methods := _interval_methods(by_group):
        yield f"Intervals by group are {methods}."
    for history in content.sets:
        for reason in history.why_no_interval:
            yield f"No interval is given for “{history.samples.name}”, since {reason}."
    yield from caveats.ignoring_groups(content)
    if any("sign test" in score.conventions() for score in scores):
        yield "Looks were compared with the exact two-sided sign test."
