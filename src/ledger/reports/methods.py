"""A methods paragraph to paste into a paper. Each sentence is written only where the entries bear it out.

It has a limit of words. A long study's paragraph first loses detail, and then names its exceptions more briefly. It
never leaves one out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ledger._util.text import capitalised, count, some
from ledger.findings.results import LookResult
from ledger.images.masks import IGNORE
from ledger.protocol.records import Look
from ledger.protocol.verdicts import SUPPORTED, p_in_words, whose_in_words
from ledger.reports import limits, wording
from ledger.reports.content import Content, SetHistory
from ledger.reports.limits import Said, exceptions, listed
from ledger.scoring import presenter
from ledger.scoring.metrics import Metric, Undefined
from ledger.scoring.result import Result
from ledger.scoring.tasks import segmentation

WORD_LIMIT = 250
_PAIRED_TESTS = {"DeLong": "DeLong's paired test", "sign test": "exact sign test"}
_WEIGHTED = ("auroc", "brier", "uno_c", "ici")
"""The metrics of survival that weigh each sample by the inverse of its chance of being followed so long."""


def paragraph(content: Content) -> str:
    """Return the methods paragraph: the test sets, models, primary prediction, intervals and exceptions."""
    for text in _drafts(content):
        if len(text.split()) < WORD_LIMIT:
            break
    return text


def _drafts(content: Content) -> Iterator[str]:
    """Yield the paragraph at ever shorter lengths. How the figures were estimated is the last thing to go."""
    taken = exceptions(content)
    in_full = _limits([each.full for each in taken])
    in_brief = _limits([each.brief for each in taken])
    sentences = list(dict.fromkeys(_sentences(content, content.leading_sets)))
    estimation = " ".join(_of_estimation(content))
    said = [each.full for each in sentences]
    yield _joined([*said, estimation, in_full])
    # Among equals, the sentences that lose most words are shortened first.
    for sentence in sorted(sentences, key=lambda each: (each.is_essential, len(each.brief) - len(each.full))):
        said[sentences.index(sentence)] = sentence.brief
        yield _joined([*said, estimation, in_full])
    yield _joined([*said, estimation, in_brief])
    said = [each.brief for each in _sentences(content, content.leading_sets[:1])]
    yield _joined([*said, estimation, in_brief])
    yield _joined([*said, in_brief])


def _joined(sentences: list[str]) -> str:
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _limits(clauses: list[str]) -> str:
    if not clauses:
        return ""
    return f"Exceptions and limits: {'; '.join(dict.fromkeys(clauses))}."


def _always(sentence: str) -> Said:
    return Said(sentence, sentence)


def _sentences(content: Content, described: list[SetHistory]) -> Iterator[Said]:
    yield _always("The evaluation was recorded with look-ledger.")
    yield from _of_custody(content)
    for history in described:
        if len(content.held_sets) > 1 and history.samples.custodian:
            yield from _of_one_of_several_sites(history)
        else:
            yield from _of_set(content, history)
    others = content.leading_sets[len(described) :]
    if others:
        yield _always(
            f"{count(len(others), 'other test set was', 'other test sets were')} used {wording.uses(others)}."
        )
    yield from _of_primaries_at_sites(content)
    if not content.test_sets:
        yield _always("No test set was sealed.")
    yield from _of_conduct(content)
    looks_at_open = sum(len(history.results) for history in content.sets if not history.samples.was_sealed)
    if looks_at_open:
        yield Said(f"Models were scored on open data {wording.times(looks_at_open)}.")
    if content.analyses:
        planned = sum(result.standing == "planned" for result in content.analyses)
        logged = count(len(content.analyses), "logged analysis", "logged analyses")
        yield Said(f"Of {logged}, {count(planned, 'was', 'were')} planned.")
    yield from _of_predictions(content)
    yield from _of_statistics(content, described)


def _of_custody(content: Content) -> Iterator[Said]:
    study = content.study
    sites = list(content.site_keys)
    if len(content.held_sets) > 1:
        held = f"Test data were held by {count(len(sites), 'custodian')}"
        yield Said(
            f"{held}, who returned only signed summary figures.",
            f"{held}, who signed the results.",
        )
    if study.authors:
        statuses = Counter(request.status for request in study.requests)
        outcomes = listed([f"{number:,} {status}" for status, number in statuses.items()])
        held = f"A custodian held the data for {count(len(study.authors), 'author')}"
        made = f", who made {count(len(study.requests), 'request')}"
        if outcomes:
            made += f": {outcomes}"
        yield Said(f"{held}{made}.", f"{held}.")


def _of_primaries_at_sites(content: Content) -> Iterator[Said]:
    """Yield how the primary prediction fared over all sites, which is said even if there is no room for each."""
    if len(content.held_sets) < 2:
        return
    outcomes: dict[str, list[str]] = defaultdict(list)
    for result in (result for history in content.held_sets for result in history.scored):
        if result.look.terms.primary_prediction:
            worst = next(iter(wording.primary_verdicts(result)))
            outcomes[_primary_in_words(content, result, 1, [])].append(worst)
    every = [verdict for verdicts in outcomes.values() for verdict in verdicts]
    if not every:
        return
    which = next(iter(outcomes)) if len(outcomes) == 1 else "A plan's primary prediction"
    if len(every) == 1:
        yield _always(f"{which} was {every[0]}.")
    else:
        yield _always(f"{which} was {SUPPORTED} in {every.count(SUPPORTED):,} of {len(every):,} evaluations.")


def _of_one_of_several_sites(history: SetHistory) -> Iterator[Said]:
    """Yield fewer words than for a set that stands alone, so that every site's result has room."""
    samples = history.samples
    assert samples.custodian
    where = f"“{samples.name}”, held by {samples.custodian.name} ({count(history.as_scored.samples, 'sample')})"
    result = history.main_result
    if result is None:
        yield _always(f"There is no result from {where}.")
        return
    figures = _figures(result)
    start = f"At {where}, {_which(history, result)} gave"
    outcomes = "".join(f"; prediction {outcome}" for outcome in list(wording.primary_verdicts(result))[:1])
    yield Said(f"{start} {listed(figures)}{outcomes}.", f"{start} {figures[0]}.")
    yield from _of_later_looks(history)


def _of_set(content: Content, history: SetHistory) -> Iterator[Said]:
    samples = history.samples
    result = history.main_result
    data = history.as_scored
    size = wording.size(data, result.score if result else None)
    if data.without_target:
        size += f", after leaving out {data.without_target:,} with a missing outcome"
    name = f"The test set “{samples.name}”" if len(content.leading_sets) > 1 else "The test set"
    used = "has not been used"
    if history.tally["total"]:
        used = f"has been used {wording.uses([history])}"
    if samples.custodian:
        held = f"was held by {samples.custodian.name}"
        yield Said(
            f"{name} ({size}) {held}, who returned only signed summary figures, and {used}.",
            f"{name} ({size}) {held}, and {used}.",
        )
    else:
        yield Said(
            f"{name} ({size}) was encrypted on {samples.time[:10]} for a {data.task} task, and {used}.",
            f"{name} ({size}) was encrypted, and {used}.",
        )
    other = content.other_half(history)
    if other:
        yield _always(wording.division(history, other))
    if result is None:
        return
    yield Said(wording.order(result), is_essential=True)
    start = f"{capitalised(_which(history, result))} gave"
    first, *others = _figures(result)
    if others:
        beside = some(list(result.models)[1:], wording.MODELS_NAMED)
        yield Said(f"{start} {listed([first, *others])}.", f"{start} {first}, beside {beside}.")
    else:
        yield _always(f"{start} {first}.")
    yield from _of_masks(result)
    yield from _of_primary(content, result)
    if result.overstatement:
        overstated = result.overstatement.in_words()
        yield Said(f"{overstated} Some of the difference may be chance.", is_essential=True)
    yield from _of_later_looks(history)


def _which(history: SetHistory, result: LookResult) -> str:
    """Return ``the evaluation (confirmatory)``, or ``the 2nd of 3 evaluations (adaptive)``."""
    about = result.standing_in_words
    if result.look.request:
        about += f", for {result.look.request.author.name}"
    if history.tally["total"] > 1:
        return f"the {history.which_look(result.look)} evaluations ({about})"
    return f"the evaluation ({about})"


def _figures(result: LookResult) -> list[str]:
    """Return each model's figure. One that lacks the primary model's metric is given by its own."""
    look = result.look
    first = look.score
    figure = f"{presenter.printed(first, first.headline, first.figure)} ({presenter.headline_interval(first)})"
    primary = look.lineup.primary
    told = [f"{presenter.named(first, figure)} for the {wording.kind(look, primary)} {wording.model(look, primary)}"]
    named = first.headline
    for name, score in list(result.models.items())[1:]:
        metric = presenter.best_known(score, first.headline)
        figure = presenter.with_interval(score, metric) if metric == named else presenter.with_name(score, metric)
        told.append(f"{figure} for {wording.model(look, name)}")
        named = metric
    return told


def _of_masks(result: LookResult) -> Iterator[Said]:
    """What a reader must know to compare a Dice with another's."""
    score = result.look.score
    if IGNORE in score.scoring.mask_meaning.names.values():
        yield _always("Pixels that the reference masks mark as void were not scored.")
    if segmentation.empty_specificity.of() in score.reported and not score.scoring.former_metrics:
        yield _always("Mean Dice leaves out samples whose reference and predicted masks were both empty.")


def _of_later_looks(history: SetHistory) -> Iterator[Said]:
    later = [result for result in history.scored if result is not history.main_result]
    if not later:
        return
    latest = later[-1].look
    gave = f"({later[-1].standing_in_words}) gave {presenter.with_name(latest.score)} for {latest.lineup.primary}"
    if len(later) > 1:
        standings = Counter(result.standing for result in later)
        told = listed([f"{number:,} {standing}" for standing, number in standings.items()])
        yield _always(f"Other results were {told}; the last {gave}.")
    elif latest.rescores:
        yield _always(f"Scoring the stored predictions again {gave}.")
    else:
        yield _always(f"Another evaluation {gave}.")


def _primary_in_words(content: Content, result: LookResult, most: int | None, tests: list[LookResult]) -> str:
    """Return the subject of a sentence on a look's primary prediction. Conditions that failed the ``tests`` lead."""
    prediction = result.look.terms.primary_prediction
    assert prediction
    models = [prediction.model] if prediction.model else []
    clauses = [wording.conditions(content, prediction, most, tests), wording.whose(prediction, models)]
    clause = " ".join(filter(None, clauses))
    return f"The primary prediction, that {clause},"


def _of_primary(content: Content, result: LookResult) -> Iterator[Said]:
    prediction = result.look.terms.primary_prediction
    if prediction is None:
        return
    by_outcome = wording.primary_verdicts(result)
    verdict, *others = [verdict for verdicts in by_outcome.values() for verdict in verdicts]
    outcome = verdict["verdict"]
    difference = wording.primary_difference(result, verdict)
    if others:
        models = {word: [each["model"] for each in verdicts] for word, verdicts in by_outcome.items()}
        outcome = listed([f"{word} for {some(names, wording.MODELS_NAMED)}" for word, names in models.items()])
    elif difference:
        outcome += f": the difference in {presenter.name_of(result.look.score, difference.metric)} was "
        outcome += str(presenter.shown_difference(difference))
        p = p_in_words(verdict, prediction, for_a_journal=True)
        if p and difference.method:
            outcome += f", {p} ({_PAIRED_TESTS.get(difference.method, f'paired {difference.method}')})"
    yield Said(
        f"{_primary_in_words(content, result, None, [result])} was {outcome}.",
        f"{_primary_in_words(content, result, 1, [result])} was {outcome}.",
    )


def _of_conduct(content: Content) -> Iterator[Said]:
    sealed = [result for history in content.test_sets for result in history.scored if result.look.sealed]
    if not sealed:
        return
    with_a_run = [result for result in sealed if result.ran_a_model]
    boxed = [result for result in with_a_run if result.checks.sandboxed]
    models = "Except as noted, models" if any(result.checks.not_run for result in sealed) else "Models"
    ran = "ran"
    if boxed:
        ran += f" in a sandbox ({limits.sandboxes(boxed)})"
        if boxed != with_a_run:
            models = "Except as noted, models"
    if with_a_run:
        yield Said(
            f"{models} {ran} on shuffled samples without their outcomes.", f"{models} {ran} without the outcomes."
        )
    checked = [how for each in sealed for how in each.checks.overlap_checked_by.values() if how]
    if checked and not any(each.checks.accepted_overlap for each in sealed):
        groups = " and no group" if set(checked) == {"groups"} else ""
        yield Said(f"The declared training data shared no sample{groups} with the test data.")
    dated = [each for each in sealed if each.look.plan and content.dated_before(each.look, each.look.plan.seq)]
    if dated:
        yield Said(f"An RFC 3161 authority dated the plan before {some([each.look.id for each in dated], 3)}.")


def _of_predictions(content: Content) -> Iterator[Said]:
    if len(content.hypotheses) < 2:
        return
    mixed = [each for each in content.hypotheses if each.is_mixed]
    supported = sum(each.verdict == SUPPORTED for each in content.hypotheses)
    made = count(len(content.hypotheses), "prediction")
    yield Said(
        f"The plans made {made}: {wording.verdicts_counted(content)}.",
        f"Of {made}, {count(supported, 'was', 'were')} supported.",
    )
    for each in mixed:
        tests = []
        for source, said in each.decisive:
            test = said["verdict"]
            if whose_in_words(said):
                test += f" for {whose_in_words(said)}"
            tests.append(f"{test} by {source.id}")
        yield Said(f"Prediction {each.id} was {listed(tests)}.")
    if any(said.get("p_holm") is not None for each in content.hypotheses for _, said in each.tests):
        yield Said("Secondary comparisons were tested unadjusted, and are reported with Holm's adjustment too.")


def _interval_methods(measured: list[tuple[Result, Metric]]) -> str:
    """Return each method with the metrics whose intervals it gave, as in ``DeLong's for AUROC``."""
    named: dict[str, dict[str, None]] = defaultdict(dict)
    for score, metric in measured:
        if isinstance(score.interval_of(metric), Undefined):
            continue
        name = presenter.short_name_of(score, metric)
        if score.stored(metric).sd:
            name += " over seeds"
        method = presenter.method_of(score, metric)
        named[method][name] = None
        for part in (each.result for each in score.subgroups):
            if not isinstance(part.interval_of(metric), Undefined) and presenter.method_of(part, metric) != method:
                named[presenter.method_of(part, metric)][f"{name} (in some subgroups)"] = None
    return "; ".join(f"{method} for {listed(list(names))}" for method, names in named.items())


def _of_statistics(content: Content, described: list[SetHistory]) -> Iterator[Said]:
    """Yield the method of each interval that the report shows, and how samples were grouped."""
    results = [result for history in described or content.sets for result in history.scored]
    scores = [score for result in results for score in result.models.values()]
    tested = [
        (score, metric)
        for score in scores
        for metric in (score.headline, *(score.own(each.itself) for each in score.scoring.tested))
        if metric in score.reported
    ]
    shown = tested + [(score, metric) for score in scores for metric in score.shown]
    if _interval_methods(shown):
        units = listed(sorted({"groups" if score.by_group else f"{score.scoring.unit}s" for score in scores}))
        main = _interval_methods(tested[:1])
        yield Said(
            f"Intervals take {units} as independent, and are {_interval_methods(shown)}.",
            f"Intervals are {main}." if main else "",
            is_essential=True,
        )
    for history in described or content.sets:
        for reason in history.why_no_interval:
            yield Said(
                f"No interval is given for “{history.samples.name}”, since {reason}.", "Some figures have no interval."
            )
    for score in scores:
        if score.scoring.unit == "group":
            yield Said("The unit was the group: each one's calls were averaged.", "Calls were averaged by group.")
    planned = [
        by for result in results if _plan_came_first(result.look) for by in result.look.score.subgroups_by_column
    ]
    added = [by for score in scores for by in score.subgroups_by_column if by not in planned]
    for columns, when in ((planned, "planned"), (added, "added after a result")):
        if columns:
            names = listed([f"“{by}”" for by in dict.fromkeys(columns)])
            yield Said(f"Subgroups by {names} were {when}; their intervals are not adjusted.")
    ranked = [(claim, rank) for claim in content.claims if not claim.withdrawal for rank in claim.ranks]
    if ranked:
        each = " ".join(f"In claim {claim.id}, {rank}." for claim, rank in ranked)
        if any(not isinstance(rank.interval, Undefined) for _, rank in ranked):
            each += " Intervals were widened by Bonferroni's rule."
        yield Said(each, "The report ranks claimed results among their rivals.")


def _plan_came_first(look: Look) -> bool:
    """True if no look had scored the set when this look's plan was registered."""
    registered = look.lineup.plan.seq
    return not look.rescores and not any(each.result and each.result.seq < registered for each in look.set.looks)


def _of_estimation(content: Content) -> list[str]:
    """Return a sentence on each setting and each estimator behind the figures and the curves that the report shows."""
    results = [result for history in content.test_sets or content.sets for result in history.scored]
    main = [history.main_result for history in content.leading_sets or content.sets if history.main_result]
    sentences = [sentence for result in main for sentence in _of_settings(result)]
    scores = [score for result in results for score in result.models.values()]
    survival = [score for score in scores if presenter.is_survival(score)]
    weighted = [each.spec.words for score in survival for each in _own(score) if each.name in _WEIGHTED]
    if weighted:
        names = listed(list(dict.fromkeys(weighted)))
        sentences.append(f"{capitalised(names)} used inverse-probability-of-censoring weights.")
    for score in survival:
        sentences += _of_survival(score)
    if any(_has_a_spline(score) for score in scores):
        sentences.append("Calibration curves were logistic regressions on a restricted cubic spline of the log odds.")
    return list(dict.fromkeys(sentences))


def _own(score: Result) -> list[Metric]:
    """The metrics that are shown, apart from a scorer's, whose method the ledger does not know."""
    return [metric for metric in score.shown if not metric.spec.is_a_scorers]


def _has_a_spline(score: Result) -> bool:
    return any(plot.smooth for plot in score.data.plots) or any(metric.name == "ici" for metric in _own(score))


def _of_settings(result: LookResult) -> Iterator[str]:
    score = result.look.score
    told = []
    if score.positive:
        told.append(f"the positive class was “{score.positive}”")
    if score.scoring.horizon:
        told.append(f"the horizon was {score.scoring.horizon_in_words}")
    thresholds = [presenter.threshold_of(each) for each in result.models.values() if each.threshold is not None]
    if thresholds:
        told.append(f"the threshold was {' or '.join(dict.fromkeys(thresholds))}")
    elif any(metric.name.startswith("net_benefit") for each in result.models.values() for metric in _own(each)):
        told.append(f"the threshold for net benefit was {score.scoring.risk_threshold:.10g}")
    if told:
        yield f"{capitalised(listed(told))}."


def _of_survival(score: Result) -> Iterator[str]:
    names = {metric.name for metric in _own(score)}
    has_competing = bool(score.data.counts.get("competing"))
    if score.data.plots or names & {"observed_risk", "oe_ratio", "net_benefit"}:
        yield f"Observed risks were {'Aalen-Johansen' if has_competing else 'Kaplan-Meier'} estimates."
    if score.scoring.horizon and names & {"c_index", "uno_c"}:
        yield "Concordance counted only events up to the horizon."
    if names & {"hazard_ratio", "hazard_ratio_per_unit"}:
        adjusted = f", adjusted for {listed(list(score.scoring.adjust))}" if score.scoring.adjust else ""
        unit = ", per SD of the whole set" if score.subgroups and "hazard_ratio" in names else ""
        yield f"Hazard ratios came from Cox regression{adjusted}{unit}."
    if "calibration_slope" in names:
        yield "The calibration slope came from Cox regression up to the horizon."
    if has_competing and score.scoring.horizon:
        yield "Competing events counted as non-events at the horizon, and otherwise ended follow-up."
    elif has_competing:
        yield "Competing events ended follow-up for concordance and hazard ratios."
