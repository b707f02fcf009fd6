"""Plain phrases that several parts of a report share. They are for a reader who knows none of the ledger's terms."""

from collections import Counter
from collections.abc import Sequence

from ledger._util.blocks import Span, tag
from ledger._util.text import capitalised, count, some
from ledger._util.types import Json
from ledger.findings.results import LookResult
from ledger.protocol.payloads import SetAdded
from ledger.protocol.plans import Prediction
from ledger.protocol.records import Look
from ledger.protocol.standings import Standing, others_came_first
from ledger.protocol.verdicts import NOT_SUPPORTED, SUPPORTED, UNTESTED, condition_in_words
from ledger.reports.content import Content, SetHistory
from ledger.reports.limits import listed
from ledger.scoring import presenter
from ledger.scoring.metrics import Undefined
from ledger.scoring.result import Result
from ledger.scoring.scoreboard import Difference, Whose
from ledger.scoring.tasks.classification.score import Score

MODELS_NAMED = 4
_WORST_FIRST = (NOT_SUPPORTED, UNTESTED, SUPPORTED)
_ORDER: dict[Standing, str] = {
    "confirmatory": "The plan and the {model} were registered before any result from the test set was known.",
    "pre-specified": "The plan and the {model} were registered before any result, but this result was not the first.",
    "planned": "The plan and the {model} were registered before any result, but the data were open to the author.",
    "post hoc": "The {model} came first, but the plan or the outcomes were changed after a result was known.",
    "adaptive": "The test data had been used before the plan, the {model} and the test set were all fixed, so this is "
    "not an independent test.",
    "exploratory": "No plan for this test set was registered.",
}
_ORDER_IF_USED = "The plan and the {model} were registered before any recorded result, but the data were not new."
_ORDER_AFTER_OTHERS = (
    "Another author had a result from the test set before the {model} arrived. This author had none, but the ledger "
    "cannot show that they had not heard of it."
)
_OVERLAP = {"groups": "checked by sample and by group", "samples": "checked by sample only", None: "not checked"}


def joined(lines: Sequence[Sequence[str | Span]]) -> list[str | Span]:
    """Return several lines as one, with a line break between each and the next."""
    return [part for line in lines for part in ("\n", *line)][1:]


def times(number: int) -> str:
    """Return ``once``, ``twice``, ``3 times`` and so on."""
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def uses(histories: Sequence[SetHistory]) -> str:
    """Return how often some test sets were used, as in ``once, apart from 1 run that gave no result``."""
    fruitless = sum(history.tally["without_score"] for history in histories)
    used = sum(history.tally["total"] for history in histories) - fruitless
    if not fruitless:
        return times(used)
    runs = f"{count(fruitless, 'run')} that gave no result"
    if any(history.is_embargoed for history in histories):
        runs = f"{count(fruitless, 'run')} with no result so far"
    if not used:
        return f"only in {runs}"
    return f"{times(used)}, apart from {runs}"


def division(history: SetHistory, other: SetHistory) -> str:
    """Return a sentence on the ``other`` half of a division, which is a set's reserve or a reserve's rounds."""
    size = count(other.samples.as_added.samples, "sample")
    if history.samples.reserve:
        state = "and have been used" if other.has_given_a_result else "and have given no result yet"
        return f"Another {size} were kept back at random for one final test, {state}."
    fates = [f"used {uses([other])} in development"] if other.tally["total"] else []
    if other.samples.release:
        fates.append("released")
    used = f"were {' and '.join(fates) or 'not used'}"
    return f"The test samples were kept in reserve, at random, before any result. The other {size} {used}."


def standing_tag(result: LookResult) -> Span:
    """Return a look's standing, or its status if it has no score."""
    if result.standing == "adaptive" and others_came_first(result.study, result.look):
        return tag("adaptive, after another author", result.standing)
    if result.score:
        return tag(result.standing_in_words, result.standing)
    return tag(result.look.status)


def kind(look: Look, name: str) -> str:
    """Return the word for one model of a look: ``model``, or ``calls`` for a column or a file."""
    if any(freeze.data.runs for freeze in look.lineup.models[name]):
        return "model"
    return "calls"


def model(look: Look, name: str) -> str:
    """Return a model's name, with its number of seeds if it has several, as in ``full (mean of 3 seeds)``."""
    seeds = len(look.lineup.models[name])
    if seeds > 1:
        return f"{name} (mean of {seeds:,} seeds)"
    return name


def order(result: LookResult) -> str:
    """Return a sentence on whether the plan and the model of a scored look came first. It spells out the standing."""
    assert result.standing
    sentence = _ORDER[result.standing]
    if result.standing in ("confirmatory", "pre-specified") and result.look.set.earlier_use == "used":
        sentence = _ORDER_IF_USED  # only a result from before format 3 can have both
    elif result.standing == "adaptive" and others_came_first(result.study, result.look):
        sentence = _ORDER_AFTER_OTHERS
    elif result.standing == "confirmatory" and result.look.under_embargo:
        sentence += " It was one of the entries of a challenge, which were all scored at once."
    if not result.ran_a_model:
        return sentence.format(model="predictions to be scored")
    return sentence.format(model="models" if len(result.models) > 1 else "model")


def overlap(results: Sequence[LookResult]) -> str:
    """Return how far some looks' training data were compared with their set. Models are named if they differ."""
    models: dict[str, dict[str, None]] = {words: {} for words in _OVERLAP.values()}
    for result in results:
        for name, checked_by in result.checks.overlap_checked_by.items():
            models[_OVERLAP[checked_by]][f"“{name}”"] = None
    found = {words: list(names) for words, names in models.items() if names}
    if len(found) == 1:
        return next(iter(found))
    return "; ".join(f"{words} for {some(names, MODELS_NAMED)}" for words, names in found.items())


# Who was tested


def size(data: SetAdded, score: Result | None) -> str:
    """Return a set's size, and its events if it has a ``score``, as in ``617 samples, 370 with the outcome``."""
    words = count(data.samples, "sample")
    if data.groups:
        words += f" from {count(data.groups, 'group')}"
    found = events(score) if score else ""
    return f"{words}, {found}" if found else words


def events(score: Result) -> str:
    """Return how many had the event, or each of two outcomes. It is empty for other tasks."""
    counts = score.data.counts
    if presenter.is_survival(score):
        if not presenter.events_of(score):
            return ""
        words = f"with {presenter.events_of(score)}"
        if counts.get("competing"):
            words += f", and {count(counts['competing'], 'competing event')}"
        return words
    totals = _class_sizes(score)
    unit = " groups" if score.scoring.unit == "group" else ""
    if score.positive and score.positive in totals:
        return f"{totals[score.positive]:,}{unit} with the outcome"
    if len(totals) == 2:
        return listed([f"{number:,}{unit} labelled “{name}”" for name, number in totals.items()])
    return ""


def _class_sizes(score: Result) -> dict[str, int]:
    if isinstance(score, Score):
        return dict(score.totals)
    if score.data.cohort is None:
        return {}
    return {row.name: int(row.cells[0][0]) for row in score.data.cohort.rows if row.kind == "count"}


# The primary prediction


def failing_first(prediction: Prediction, results: Sequence[LookResult]) -> list[int]:
    """Return the positions of a primary prediction's conditions, led by those that did not hold in some result."""
    verdicts = [
        verdict
        for result in results
        if result.look.terms.primary_prediction == prediction
        for verdict in result.verdicts
        if verdict["primary"]
    ]
    return sorted(range(len(prediction.when)), key=lambda at: all(each["conditions"][at]["holds"] for each in verdicts))


def conditions(
    content: Content, prediction: Prediction, most: int | None = None, results: Sequence[LookResult] = ()
) -> str:
    """Return a prediction's conditions as one clause, ``failing_first``. Beyond ``most``, they are only counted."""
    sets = content.test_sets or content.sets
    by_readers = bool(sets) and all(history.samples.data.labelled_by != "truth" for history in sets)
    ordered = [prediction.when[at] for at in failing_first(prediction, results)]
    clauses = [condition_in_words(condition, by_readers=by_readers) for condition in ordered]
    if most and len(clauses) > most:
        clauses[most:] = [count(len(clauses) - most, "further condition holds", "further conditions hold")]
    return listed(clauses)


def whose(prediction: Prediction, models: Sequence[str]) -> str:
    """Return whom a prediction was tested on, as in ``for full against base where site is va``, or nothing."""
    told = []
    if models:
        told.append(f"for {some(models, MODELS_NAMED)}")
    if prediction.against:
        told.append(f"against {prediction.against}")
    if prediction.subgroup:
        told.append("where {} is {}".format(*prediction.subgroup))
    return " ".join(told)


def primary_verdicts(result: LookResult) -> dict[str, list[Json]]:
    """Return a look's verdicts on its primary prediction, one for each model judged, by outcome, worst first."""
    primary = [verdict for verdict in result.verdicts if verdict["primary"]]
    by_outcome = {outcome: [each for each in primary if each["verdict"] == outcome] for outcome in _WORST_FIRST}
    return {outcome: verdicts for outcome, verdicts in by_outcome.items() if verdicts}


def primary_difference(result: LookResult, verdict: Json) -> Difference | None:
    """Return the first difference between two models that a verdict on the primary prediction rests on, if any."""
    prediction = result.look.terms.primary_prediction
    assert prediction
    for condition in prediction.when:
        if condition.metric.is_paired:
            compared = Whose(verdict["model"], prediction.against, prediction.subgroup)
            found = result.look.scoreboard.difference(condition.metric, compared)
            return None if isinstance(found, Undefined) else found
    return None


def verdicts_counted(content: Content) -> str:
    """Return how all the plans' predictions fared, as in ``3 supported and 1 not supported``."""
    mixed = sum(each.is_mixed for each in content.hypotheses)
    verdicts = Counter(each.verdict for each in content.hypotheses if not each.is_mixed)
    told = [f"{verdicts[each]:,} {each}" for each in (SUPPORTED, NOT_SUPPORTED, UNTESTED) if verdicts[each]]
    if mixed:
        told.append(f"{mixed:,} with mixed verdicts")
    return listed(told)


def other_figures(result: LookResult) -> list[str]:
    """Return the figure of each model but the primary one, in the same metric if it has that."""
    told = []
    for name, score in list(result.models.items())[1:]:
        metric = presenter.best_known(score, result.look.score.headline)
        figure = presenter.named(score, presenter.with_spread(score, metric), metric)
        told.append(f"{capitalised(kind(result.look, name))} {name}: {figure}")
    return told
