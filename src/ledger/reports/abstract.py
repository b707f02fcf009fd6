"""The report's first screen: an abstract, for a reader who has never heard of a look, a keeper or a freeze.

It says what was predicted and in whom, what came of it, and how far that can be trusted. With several test sets, the
results are a table, and each fact is said once for all the sets that it is true of.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

from ledger._util.blocks import Block, Facts, Heading, Line, Panel, Span, Table, Text, code, quiet, tag, text_in
from ledger._util.text import capitalised, count, some
from ledger._util.types import Json
from ledger.findings.results import LookResult
from ledger.protocol import rules, standings
from ledger.protocol.payloads import SetAdded
from ledger.protocol.plans import Plan, Prediction
from ledger.protocol.records import PlanVersion
from ledger.protocol.verdicts import UNTESTED, p_in_words, value_in_words
from ledger.reports import limits, wording
from ledger.reports.content import Content, SetHistory
from ledger.reports.limits import listed
from ledger.scoring import presenter

HEADING = "Summary"
_CONDITIONS_NAMED = 3
_EARLIER_USE = {
    "none": "None, the {} states.",
    "used": "It had been used before, the {} states.",
    "unstated": "The {} did not state whether there was any.",
}
_ORDER_IN_BRIEF: dict[standings.Standing, str] = {
    "confirmatory": "Plan and model came first.",
    "pre-specified": "Plan and model came first.",
    "planned": "Plan and model came first, but the data were open.",
    "post hoc": "The plan or the outcomes changed after a result.",
    "adaptive": "Not an independent test.",
    "exploratory": "No plan came first.",
}

_Pieces = list[str | Span]
_Facts = Iterator[tuple[str, _Pieces]]


def first_screen(content: Content) -> Panel:
    """Return the title, the study and its result, and beside them how the test was conducted."""
    entries = content.study.entries
    signed = count(len(entries), "signed entry", "signed entries")
    masthead: list[Block] = [Heading(1, _title(content))]
    if content.leading_sets:
        masthead.append(Text(Span(" ".join(_in_brief(content)), "strong")))
    masthead.append(Text([tag("The ledger verifies", "verified"), quiet(f" ({signed}, to {entries[-1].time[:10]})")]))
    findings: list[Block] = [Heading(2, HEADING), *_findings(content)]
    conduct = [*_of_each_set(content.leading_sets, _conduct), *_of_study(content)]
    summary = [Panel("findings", findings)]
    if conduct:
        summary.append(Panel("card", [Heading(3, "How the test was run"), Facts(conduct)]))
    return Panel("abstract", [Panel("masthead", masthead), Panel("summary", summary)])


def _in_brief(content: Content) -> Iterator[str]:
    """Three short sentences on the order, the holder and the use, which even a phone shows at once."""
    sets = content.leading_sets
    main = [history.main_result for history in sets if history.main_result]
    earned = {_ORDER_IN_BRIEF[result.standing] for result in main if result.standing}
    ran_nothing = bool(main) and not any(result.ran_a_model for result in main)
    if ran_nothing:
        earned = {sentence.replace("Plan and model", "Plan and predictions") for sentence in earned}
    if not earned:
        yield "No result."
    elif any(history.samples.earlier_use == "used" for history in sets):
        yield "The test data had been used before."
    elif len(earned) == 1:
        yield from earned
    else:
        yield "Plan and model did not come first for every test set."
    if main and not any(result.ran_a_model for history in sets for result in history.scored):
        yield "No model was run."
    custodians = len({history.samples.custodian.key for history in sets if history.samples.custodian})
    holders = [f"the {history.holder}" for history in sets if not history.samples.custodian]
    if custodians:
        holders.append("an outside custodian" if custodians == 1 else f"{custodians:,} outside custodians")
    yield f"Data held by {listed(list(dict.fromkeys(holders)))}."
    if not any(history.tally["total"] for history in sets):
        return
    rounds = content.other_half(sets[0]) if sets[0].samples.reserve_of else None
    if len(sets) == 1 and rounds and rounds.scored:
        yield f"Test set used {wording.uses(sets)}, after {count(rounds.tally['scored'], 'round')} on other samples."
    elif len(sets) == 1:
        yield f"Test set used {wording.uses(sets)}."
    else:
        yield f"{count(len(sets), 'test set')}, together used {wording.uses(sets)}."


def _plan_for(history: SetHistory) -> PlanVersion | None:
    """The plan of a set's main result. Before there is one, the latest plan that covers the set."""
    if history.main_result:
        return history.main_result.look.plan
    return next((plan for plan in reversed(history.study.plans) if plan.covers(history.samples)), None)


def _terms_for(history: SetHistory) -> Plan:
    plan = _plan_for(history)
    return plan.terms if plan else Plan()


def _title(content: Content) -> str:
    """The plan's own title. A plan that gave none has its file's name, and then a title is made from what is known."""
    sets = sorted(content.leading_sets, key=lambda history: history.main_result is None)
    names = some([f"“{history.samples.name}”" for history in sets], 3)
    if content.study.authors and sets:
        return f"Evaluations of authors' models on {names}, held by a custodian"
    plan = _plan_for(sets[0]) if sets else next(reversed(content.study.plans), None)
    if plan and plan.terms.title not in ("", PurePath(plan.data.filename).stem):
        return plan.terms.title
    if not sets:
        return "Record of a study with no test set"
    terms = _terms_for(sets[0])
    data = sets[0].as_scored
    title = "Evaluation" if sets[0].main_result else "Planned evaluation"
    models = count(max(len(terms.models), 1), f"{data.task} model").removeprefix("1 ").replace("custom ", "")
    title += f" of {models}" if len(terms.models) > 1 else f" of a {models}"
    if terms.outcome or data.target:
        title += f" for {terms.outcome or _columns(data)}"
    if terms.population:
        return f"{title} in {terms.population}"
    if len(sets) > 1:
        return f"{title} on {count(len(sets), 'test set')}"
    return f"{title} on {count(data.samples, 'test sample')}"


def _columns(data: SetAdded) -> str:
    """A survival target's first column is its time, which does not name the outcome."""
    names = data.target[1:] if data.task == "survival" else data.target
    return some([f"“{name}”" for name in names], 3)


def _of_each_set(histories: list[SetHistory], facts_of: Callable[[SetHistory], _Facts]) -> list[tuple[str, Line]]:
    """Each fact once, if it is the same for every test set. Otherwise each version, with the names of its sets."""
    versions: dict[str, dict[str, tuple[_Pieces, list[str]]]] = {}
    for history in histories:
        for name, line in facts_of(history):
            _, sets = versions.setdefault(name, {}).setdefault(text_in(line), (line, []))
            sets.append(history.samples.name)
    found: list[tuple[str, Line]] = []
    for name, said in versions.items():
        lines = []
        for line, sets in said.values():
            if len(sets) < len(histories):
                line = [quiet(f"{some(sets, 3)}: "), *line]
            lines.append(line)
        found.append((name, wording.joined(lines)))
    return found


# What was studied, and what was found


def _findings(content: Content) -> Iterator[Block]:
    if not content.leading_sets:
        yield Text("No test set has been set aside, so nothing in this report is an independent test of a model.")
        return
    scored = [history for history in content.leading_sets if history.main_result]
    facts = _of_each_set(scored or content.leading_sets, _subject)
    if len(content.leading_sets) > 1:
        yield Facts(facts)
        yield from _several_sets(content)
        for history in content.leading_sets:
            yield from _rounds(content, history)
        return
    (history,) = content.leading_sets
    score = history.main_result.score if history.main_result else None
    yield Facts([*facts, ("Test set", wording.size(history.as_scored, score))])
    if history.main_result is None:
        yield Panel("result", [Text(Span(_why_no_result(history), "strong")), *_awaited(content, history)])
        yield from _rounds(content, history)
        return
    yield Panel("result", [*_verdicts(content, history.main_result), *_figures(history.main_result)])
    yield from _later_results(content, history)
    yield from _rounds(content, history)


def _rounds(content: Content, history: SetHistory) -> Iterator[Block]:
    """What became of the other half of a division, and how far its rounds overstated the reserve's result."""
    other = content.other_half(history)
    if other is None:
        return
    name = "Rounds" if history.samples.reserve_of else "Reserve"
    if len(content.leading_sets) > 1:
        name += f" of “{history.samples.name}”"
    lines: list[_Pieces] = [[Span(f"{name}.", "strong"), f" {wording.division(history, other)}"]]
    overstatement = history.main_result.overstatement if history.main_result else None
    if overstatement:
        lines += [[overstatement.in_words()], [quiet(overstatement.caution())]]
    exceptions = limits.on_first_screen(other)
    if exceptions:
        lines.append([Span(f"Exceptions there: {'; '.join(exceptions)}.", "strong")])
    yield Panel("later", [Text(wording.joined(lines))])


def _subject(history: SetHistory) -> _Facts:
    terms = _terms_for(history)
    data = history.as_scored
    outcome = terms.outcome or _outcome_of(data)
    score = history.main_result.score if history.main_result else None
    if terms.horizon:
        outcome += f", by {history.samples.scoring(terms).horizon_in_words}"
    if score and score.positive and not terms.outcome:
        outcome = f"whether {_columns(data) or 'the class'} is “{score.positive}”"
    if data.labelled_by in limits.READERS:
        outcome += f", as labelled by {limits.READERS[data.labelled_by]}"
    if score and score.threshold is not None:
        outcome += f"; called positive from {presenter.threshold_of(score)}"
    yield "Predicted", [capitalised(outcome)]
    if terms.population:
        yield "In whom", [capitalised(terms.population)]


def _outcome_of(data: SetAdded) -> str:
    """What is predicted, where the plan does not say."""
    words = {
        "classification": f"one of {count(len(data.classes), 'class', 'classes')}",
        "multilabel": "which of several labels apply",
        "regression": "a number",
        "survival": "the risk of an event",
        "segmentation": "a mask for each image",
        "text": "an answer in text",
    }.get(data.task, "an output that a scorer judges")
    if data.target:
        words += f" ({_columns(data)})"
    return words


def _why_no_result(history: SetHistory) -> str:
    if history.is_embargoed:
        return "No result is recorded: entries under an embargo are scored when the offer is closed."
    if history.awaited:
        return "No result has been entered: the custodian's answer is missing."
    if history.results:
        return "There is no result: each run of a model failed or is unfinished."
    return "There is no result yet."


def _awaited(content: Content, history: SetHistory) -> Iterator[Block]:
    prediction = _terms_for(history).primary_prediction
    if prediction:
        yield Text([Span("Primary prediction", "strong"), " ", tag(UNTESTED)])
        yield Text(_required(content, prediction, []))


def _required(
    content: Content, prediction: Prediction, results: Sequence[LookResult], models: list[str] | None = None
) -> str:
    if models is None:
        models = [prediction.model] if prediction.model else []
    clauses = [wording.conditions(content, prediction, _CONDITIONS_NAMED, results), wording.whose(prediction, models)]
    return f"The plan predicted that {', '.join(filter(None, clauses))}."


def _verdicts(content: Content, result: LookResult) -> Iterator[Block]:
    """The verdict on the primary prediction, with its conditions in words and the values that decided it."""
    prediction = result.look.terms.primary_prediction
    if prediction is None:
        if result.look.plan:
            yield Text("The plan made no prediction that this result could test.")
        return
    by_outcome = wording.primary_verdicts(result)
    said: list[Block] = [Text([Span("Primary prediction", "strong"), " ", *_outcomes(result)])]
    if prediction.text:
        said.append(Panel("statement", [Text(f"“{prediction.text}”")]))
    verdicts = [verdict for each in by_outcome.values() for verdict in each]
    named = wording.failing_first(prediction, [result])[:_CONDITIONS_NAMED]
    if len(verdicts) == 1:
        models = [verdicts[0]["model"]] if len(result.models) > 1 else []
        found = _values(prediction, verdicts[0], named)
    else:
        models = []
        values = [f"{_values(prediction, each, named)} for {each['model']}" for each in verdicts]
        found = some(values, wording.MODELS_NAMED)
    verb = "It was" if len(prediction.when) == 1 else "They were"
    said.append(Text(f"{_required(content, prediction, [result], models)} {verb} {found}."))
    difference = _difference(result)
    if difference:
        said.append(Text(difference))
    yield Panel(f"primary {next(iter(by_outcome)).replace(' ', '-')}", said)


def _outcomes(result: LookResult) -> _Pieces:
    """The primary prediction's verdict as a tag. Where its models differ, each verdict names its own."""
    by_outcome = wording.primary_verdicts(result)
    if len(by_outcome) == 1:
        return [tag(outcome) for outcome in by_outcome]
    pieces: _Pieces = []
    for outcome, verdicts in by_outcome.items():
        pieces += ["; ", tag(outcome), f" for {some([each['model'] for each in verdicts], wording.MODELS_NAMED)}"]
    return pieces[1:]


def _values(prediction: Prediction, verdict: Json, positions: list[int]) -> str:
    return listed([value_in_words(prediction.when[at], verdict["conditions"][at]) for at in positions])


def _difference(result: LookResult) -> _Pieces:
    """The difference between two models that the primary prediction is about, if it is about one."""
    prediction = result.look.terms.primary_prediction
    verdicts = [verdict for each in wording.primary_verdicts(result).values() for verdict in each]
    if prediction is None or len(verdicts) != 1:
        return []
    (verdict,) = verdicts
    difference = wording.primary_difference(result, verdict)
    if difference is None:
        return []
    metric = presenter.name_of(result.look.score, difference.metric)
    pieces: _Pieces = [
        f"Difference in {metric}, {verdict['model']} minus {verdict['against']}: ",
        Span(str(presenter.shown_difference(difference)), "strong"),
    ]
    p = p_in_words(verdict, prediction, for_a_journal=True)
    if p:
        pieces.append("; " + p.replace(" ", "\N{NO-BREAK SPACE}", 2))  # so that no line ends within "p < 0.001"
    return pieces


def _model_of(result: LookResult) -> str:
    look = result.look
    if look.request:
        return f"{wording.model(look, look.lineup.primary)}, from {look.request.author.name}"
    return wording.model(look, look.lineup.primary)


def _figures(result: LookResult) -> Iterator[Block]:
    look = result.look
    score = look.score
    standing = wording.standing_tag(result)
    value = Span(presenter.printed(score, score.headline, score.figure), "large")
    yield Text([value, f" {presenter.name_of(score)} ({presenter.headline_interval(score)}) ", standing])
    remarks = [f"{capitalised(wording.kind(look, look.lineup.primary))} {_model_of(result)}"]
    if "events_by_horizon" in score.data.counts:
        remarks.append(f"{count(score.data.counts['events_by_horizon'], 'event')} by {score.scoring.horizon_in_words}")
    if score.scoring.unit == "group":
        remarks.append(f"scored on {presenter.size_of(score)}")
    if len(look.lineup.models[look.lineup.primary]) > 1:
        remarks.append(f"over its seeds {presenter.with_spread(score, score.headline)}")
    baseline = presenter.baseline_of(score)
    if baseline:
        remarks.append(f"always guessing the largest class gives {baseline}")
    lines = ["; ".join(remarks), *wording.other_figures(result)]
    yield Text(quiet("\n".join(lines)))


def _latest(history: SetHistory) -> list[LookResult]:
    """The latest result, unless that is the main one, or the latest is merely another author's."""
    if history.leaderboard:
        return []
    return [result for result in history.scored[-1:] if result is not history.main_result]


def _later_results(content: Content, history: SetHistory) -> Iterator[Block]:
    for result in _latest(history):
        look = result.look
        which = "Scored again" if look.rescores else "Latest result"
        figure = f"{presenter.with_name(look.score)} for {_model_of(result)}"
        lines: list[_Pieces] = [[Span(which, "strong"), " ", wording.standing_tag(result), f" {capitalised(figure)}"]]
        lines += [[quiet(each)] for each in wording.other_figures(result)]
        lines.append([quiet(wording.order(result))])
        if result.ignores_earlier_looks:
            lines[-1].append(quiet(" The interval does not allow for the earlier uses."))
        prediction = look.terms.primary_prediction
        if prediction:
            lines.append(["Its primary prediction ", *_outcomes(result)])
            if prediction != _terms_for(history).primary_prediction:
                lines[-1] += [f" {_required(content, prediction, [result])}"]
        if _difference(result):
            lines.append(_difference(result))
        yield Panel("later", [Text(wording.joined(lines))])


def _several_sets(content: Content) -> Iterator[Block]:
    """A row for each test set's main result and its latest. The primary predictions are spelt out above them."""
    shown = [each for history in content.leading_sets for each in (history.main_result, *_latest(history)) if each]
    predictions = [_terms_for(history).primary_prediction for history in content.leading_sets]
    predictions += [result.look.terms.primary_prediction for result in shown]
    numbers = {each: at for at, each in enumerate(dict.fromkeys(filter(None, predictions)), 1)}
    for prediction, number in numbers.items():
        name = "Primary prediction" if len(numbers) == 1 else f"Primary prediction {number}"
        text = f" “{prediction.text}”" if prediction.text else ""
        yield Text([Span(f"{name}.", "strong"), f"{text} {_required(content, prediction, shown)}"])
    rows: list[list[Line]] = []
    for history in content.leading_sets:
        name = history.samples.name
        if history.main_result is None:
            rows.append([[name, "\n", quiet(wording.size(history.samples.data, None))], _why_no_result(history), "–"])
        for result in (each for each in shown if each.look.set is history.samples):
            look = result.look
            about = wording.size(look.set_then.data, look.score) if result is history.main_result else "latest result"
            figure = f"{_model_of(result)}: {presenter.with_name(look.score)} "
            figures: list[_Pieces] = [[figure, wording.standing_tag(result)]]
            figures += [[quiet(each)] for each in wording.other_figures(result)]
            verdict = _outcomes(result) or ["none made"]
            if look.terms.primary_prediction and len(numbers) > 1:
                verdict.insert(0, f"{numbers[look.terms.primary_prediction]}: ")
            if _difference(result):
                verdict += ["\n", quiet(f"difference {text_in(_difference(result)[1])}")]
            rows.append([[name, "\n", quiet(about)], wording.joined(figures), verdict])
    yield Table(("Test set", "Result", "Primary prediction"), rows)


# How far it can be trusted


def _conduct(history: SetHistory) -> _Facts:
    yield "What came first", _order(history)
    yield "Data held by", _holder(history)
    yield "Test set used", _use(history)
    yield "Earlier use", [_EARLIER_USE[history.samples.earlier_use or "unstated"].format(history.holder)]
    if history.awaited:
        missing = f"The custodian's answer to {listed(history.awaited)} is missing, so a result may be too."
        if history.is_embargoed:
            missing = (
                f"{listed(history.awaited)} was entered under an embargo. If that has ended, its result is missing."
            )
        yield "No receipt", [Span(missing, "strong")]
    sealed = [result for result in history.results if result.look.sealed]
    if sealed:
        yield "Training overlap", [f"{capitalised(wording.overlap(sealed))}."]
    exceptions = limits.on_first_screen(history)
    if exceptions:
        yield "Exceptions", [Span(f"{capitalised('; '.join(exceptions))}.", "strong")]


def _order(history: SetHistory) -> _Pieces:
    result = history.main_result
    if result:
        return [f"{wording.order(result)} ", wording.standing_tag(result)]
    plan = "A plan is registered" if _plan_for(history) else "No plan is registered"
    if history.awaited:
        return ["The plan and the model were registered before they were sent to the custodian."]
    if history.has_given_a_result or history.samples.earlier_use == "used":
        return [f"{plan}. The test data have been used, so a new plan or model cannot come first."]
    return [f"{plan}, and no result is recorded."]


def _holder(history: SetHistory) -> _Pieces:
    samples = history.samples
    if samples.custodian:
        if sum(each.was_sealed for each in history.study.all_sets) > 1:
            return [
                "An outside custodian, who scores the predictions and signs the results. Each key is under “Sites”."
            ]
        name = Span(samples.custodian.name, "strong")
        key = code(samples.custodian.key[:16])
        return [name, ", an outside custodian, who scores the predictions and signs the results with the key ", key]
    who = "The custodian who wrote this report" if history.holder == "custodian" else "The author"
    originals = "Readable originals were kept." if history.originals_kept else "The originals were removed."
    words = f"{who}, in encrypted form. {originals}"
    if samples.release:
        words += f" It was released on {samples.release.time[:10]}."
    return [words]


def _use(history: SetHistory) -> _Pieces:
    tally = history.tally
    kinds = {
        "scored": "with a result here",
        "declared": f"declared by the {history.holder}",
        "elsewhere": "not reported here" if history.samples.custodian else "in another set or study",
    }
    rest = ""
    if tally["declared"] or tally["elsewhere"]:
        rest = ". Of the uses: " if tally["without_score"] else ": "
        rest += ", ".join(f"{tally[kind]:,} {words}" for kind, words in kinds.items() if tally[kind])
    budget = rules.budget(history.study, history.samples)
    if budget:
        rest += f" (limit: {count(budget, 'result')})"
    sentences = [f"{rest}."]
    if history.leaderboard:
        board = history.leaderboard
        sentences.append(f"The result shown is the best in {board.measure} of {len(board.ranked):,} authors' entries.")
    if history.rescorings:
        sentences.append(f"Stored predictions were scored again {wording.times(history.rescorings)}.")
    if history.has_given_a_result and not (history.awaited or history.samples.reserve):
        sentences.append("A new model needs new data for an independent test.")
    total = capitalised(wording.uses([history])) if tally["total"] else "No use is recorded"
    return [Span(total, "strong"), " ".join(sentences)]


def _of_study(content: Content) -> Iterator[tuple[str, Line]]:
    study = content.study
    if study.authors:
        yield "Requests", f"{len(study.requests):,}, from {count(len(study.authors), 'author')}."
    confined = [author.name for author in study.authors.values() if author.data.confined]
    if confined:
        yield "Confined", f"{some(confined)} ran on this machine, in a sandbox that hid the test data."
    if content.unscored:
        yield "Untested models", limits.never_scored(content)
    open_looks = sum(len(history.results) for history in content.sets if not history.samples.was_sealed)
    if not content.leading_sets and (open_looks or content.analyses):
        analyses = count(len(content.analyses), "logged analysis", "logged analyses")
        yield "Open data", f"{count(open_looks, 'run')} of a model, and {analyses}."
    if len(content.hypotheses) > 1 or any(each.is_mixed for each in content.hypotheses):
        yield "All predictions", f"{wording.verdicts_counted(content)}."
    if content.claims:
        yield "Claims", _claims(content)


def _claims(content: Content) -> _Pieces:
    """How many claims have each standing, and how many of them a reader should take with care."""
    claims = content.claims
    counted = Counter(claim.standing for claim in claims)
    pieces: _Pieces = []
    for standing in standings.STANDINGS:
        if counted[standing]:
            pieces += [", ", f"{counted[standing]:,} ", tag(standing)]
    cautions = {
        "withdrawn": sum(bool(claim.withdrawal) for claim in claims),
        "corrected": sum(len(claim.wordings) > 1 for claim in claims),
        "citing one of several models": sum(bool(claim.ranks) for claim in claims),
        "with figures that the author typed": sum(bool(claim.wordings[-1].typed) for claim in claims),
        "with an interval that ignores groups": sum(bool(claim.ignores_groups) for claim in claims),
    }
    return [*pieces[1:], *(f"; {number:,} {words}" for words, number in cautions.items() if number)]
