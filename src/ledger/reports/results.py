"""What a report says of results: each set's section, with its cohort and then look by look."""

from collections.abc import Iterator

from ledger._util.blocks import Block, Bullets, Facts, Heading, Line, Panel, Table, Text, code, quiet
from ledger._util.text import count, when
from ledger.findings.results import LookResult
from ledger.protocol import payloads, rescoring
from ledger.protocol.records import Look, Record, SampleSet
from ledger.reports import charts, limits, wording
from ledger.reports.content import Content, SetHistory
from ledger.reports.limits import listed
from ledger.scoring import cohort_table, presenter

_WHAT_A_LOOK_IS = (
    "A look is one recorded run of registered models on a set. Looks are numbered from 0. The label beside each is its "
    "standing, which follows from the order of events and is explained under “How to check this”."
)
_ROUNDS_IN_DETAIL = 3
_CARRIED = {
    "scorer": "a scorer saw the targets and gave no result",
    "rescoring": "a look's calls were scored again",
    "rehearsal": "a rehearsal was scored",
    "log": "the log of a look that gave no score was read",
    "inputs": "the inputs were given out, without the targets",
    "release": "the set was released",
    "retirement": "the set was retired",
}


def heading_of(history: SetHistory) -> str:
    """Return the heading of a set's section."""
    return f"Results on “{history.samples.name}”"


def results_section(content: Content) -> Iterator[Block]:
    """Yield a section for each test set, and for each open set that has had a look."""
    shown = [history for history in content.sets if history.samples.was_sealed or history.tally["total"]]
    shown.sort(key=lambda history: history not in content.leading_sets)
    for history in shown:
        yield Heading(2, heading_of(history))
        if history is shown[0]:
            yield Text(quiet(_WHAT_A_LOOK_IS))
        yield from _one_set(content, history)


def _one_set(content: Content, history: SetHistory) -> Iterator[Block]:
    yield Text(f"{history.size_in_words}. {history.looks_in_words}{history.tally_in_words}. {history.outlook}")
    outside = list(_outside(history))
    if outside:
        yield Bullets(outside)
    yield Text(_exclusions(history.samples))
    other = content.other_half(history)
    final = other.main_result if other and history.samples.reserve else None
    if final and final.overstatement:
        yield Text(f"{final.overstatement.in_words()} {final.overstatement.caution()}")
    if history.leaderboard:
        yield from history.leaderboard.blocks()
    in_detail = history.results if history.samples.was_sealed else history.scored[-1:]
    if history.samples.reserve and len(history.results) > _ROUNDS_IN_DETAIL:
        in_detail = _notable_rounds(history, final)
    # A later plan or a correction may describe the cohort anew. Each different table is given once.
    first = next((result.score for result in in_detail if result.score), None)
    described = []
    if first:
        yield from cohort_table.blocks(first)
        described.append(first.data.cohort)
    if len(history.scored) > 1 or final:
        yield from charts.of_looks(history.scored, final)
    if len(history.results) > 1:
        yield _looks(history)
    compared = history.scored
    if history.samples.reserve and len(in_detail) < len(history.results):
        compared = in_detail
        which = listed([result.look.label for result in in_detail]) or "none"
        yield Text(quiet(f"Only these looks are given in detail: {which}. The JSON report has them all."))
    scores = {charts.row_name(result, name): each for result in compared for name, each in result.models.items()}
    if len(scores) > 1 and not all(score.positive for score in scores.values()):
        yield from presenter.recall_tables(scores)
    for result in in_detail:
        blocks = list(_one_look(content, result))
        if result.score and result.score.data.cohort not in described:
            blocks += cohort_table.blocks(result.score)
            described.append(result.score.data.cohort)
        yield Panel("look", blocks)


def _notable_rounds(history: SetHistory, final: LookResult | None) -> list[LookResult]:
    """Return the best round and that of the chosen model. Until the reserve has a result, return the first and last."""
    if final and final.overstatement:
        notable = (final.overstatement.best, final.overstatement.own)
        return [result for result in history.scored if result.look in notable]
    return [*history.scored[:1], *history.scored[1:][-1:]]


def _exclusions(samples: SampleSet) -> str:
    """Return a sentence on the samples that were left out, when the set was added or since."""
    added = samples.as_added
    told = []
    if added.not_chosen:
        told.append(f"{count(added.not_chosen, 'row')} that did not meet the selection criteria")
    if added.without_target:
        told.append(f"{count(added.without_target, 'row')} with no outcome")
    if added.dropped:
        told.append(f"{count(added.dropped, 'sample')} that overlapped another set")
    dropped_later = sum(rescoring.dropped_by(samples, correction) for correction in samples.corrections)
    if dropped_later:
        told.append(f"{count(dropped_later, 'sample')} in a later correction")
    if told and samples.other_half:
        return f"Excluded: {listed(told)}. Exclusions from before the division are listed for both sets."
    return f"Excluded: {listed(told) or 'none that the ledger records'}."


def _outside(history: SetHistory) -> Iterator[str]:
    """Yield a sentence for each thing that happened to the same samples, apart from this set's own looks."""
    for samples in (history.samples, *history.relatives):
        for record in samples.declarations:
            said = f": “{record.data.statement}”" if record.data.statement else "."
            looks = count(record.data.looks, "earlier look")
            yield f"The {history.holder}'s statement, of {looks} outside the ledger{said}"
    for other in history.relatives:
        shared = _in_common(history.study.shared(history.samples, other), history.samples.shared_groups(other))
        looks = count(sum(not each.rescores for each in other.looks), "look")
        yield f"It shares {shared} with the set {other.name}, which has had {looks}."
    for event in history.carried:
        yield (
            f"Carried over from ledger {event.ledger[:8]} ({when(event.time)}, "
            f"{_in_common(event.shared, event.groups)} in common): {carried_in_words(event)}."
        )
    yield from limits.of_set(history, only_prominent=True)


def _in_common(samples: int, groups: int) -> str:
    if samples:
        return count(samples, "sample")
    return count(groups, "group")


def carried_in_words(event: payloads.CarriedEvent) -> str:
    """Return what another ledger did with the same samples, as in ``look 0, 10 of 12 correct``."""
    if event.what == "look":
        if event.correct is None:
            score = event.result or event.status
        else:
            score = f"{event.correct:,} of {event.n:,} correct"
        return f"look {event.number}, {score}"
    if event.what == "declared":
        return f"{count(event.looks, 'look')} that the author declared"
    return _CARRIED.get(event.what, "an analysis")


def _looks(history: SetHistory) -> Table:
    """Return a table with a row for each model of each look."""
    columns = presenter.columns([score for result in history.scored for score in result.models.values()])
    figures = zip(*columns.values(), strict=True)
    rows: list[list[Line]] = []
    for result in history.results:
        look = result.look
        label = f"Look {look.label}"
        if look.request:
            label += f" ({look.request.author.name})"
        for name in look.lineup.models:
            cells = next(figures) if result.score else [presenter.NO_FIGURE] * len(columns)
            rows.append([label, wording.model(look, name), wording.standing_tag(result), *cells])
    return Table(["Look", "Model", "Standing", *columns], rows, 3)


def _one_look(content: Content, result: LookResult) -> Iterator[Block]:
    look = result.look
    yield Heading(3, [f"Look {look.id} ", wording.standing_tag(result)])
    conduct = list(_conduct(content, result))
    if result.score is None:
        yield Facts(conduct)
        return
    if len(result.models) > 1:
        yield from _several_models(result)
    else:
        yield Facts(list(presenter.facts(result.score, look.set.scores)))
        yield from presenter.performance(result.score)
        primary = look.lineup.primary
        yield from charts.of_one_look(result.score, f"{wording.kind(look, primary)} {primary}", look.terms.outcome)
        yield from presenter.breakdowns(result.score)
    yield Heading(3, f"How look {look.id} was run")
    yield Facts(conduct)


def _failure(step: Record[payloads.LookFailed]) -> str:
    cause = step.data.reason
    exception = step.data.exception
    if exception:
        places = [f" at {each['file']}, line {each['line']}" for each in exception["lines"][-1:]]
        cause += f": {exception['type']}{''.join(places)}"
    return f"{when(step.time)} ({cause})"


def _conduct(content: Content, result: LookResult) -> Iterator[tuple[str, Line]]:
    """Yield the facts about how a look was run."""
    look = result.look
    checks = result.checks
    if look.plan:
        plan = f"under plan {look.plan.name}, version {look.plan.version}"
    else:
        plan = "whose plan is for another set"
    heading = "Models" if len(look.lineup.models) > 1 else "Model"
    yield heading if result.ran_a_model else "Calls", f"{_with_freezes(look)}, {plan}"
    custodian = look.set.custodian
    if custodian:
        yield "Held by", [f"{custodian.name}, with the key ", code(custodian.key)]
        yield "Which look", f"the {content.history_of(look).which_look(look)} that anyone has had at this set"
    if look.request:
        yield "Author", f"{look.request.author.name}, by the request {look.request.id}"
    for freeze in look.lineup.freezes:
        if look.plan and freeze.plan.name != look.plan.name:
            yield "Frozen earlier", f"{freeze.name}, under plan {freeze.plan.name}"
    if result.score and result.score.data.withheld:
        yield "Withheld", presenter.withheld(result.score)
    failures = look.steps_of(payloads.LookFailed)
    if failures:
        yield "Failed", "; ".join(map(_failure, failures))
    run = []
    if not result.ran_a_model:
        run.append("no model was run")
    if checks.sandboxed:
        whose = "" if result.ran_a_model else "the scorer was "
        run.append(f"{whose}sandboxed by {limits.sandboxes([result])}")
    if look.sealed:
        run.append("rehearsed" if checks.rehearsed else "not rehearsed")
    else:
        run.append("on open samples")
    yield "First run" if look.rescores else "Run", ", ".join(run)
    if look.sealed and any(checks.overlap_checked_by.values()):
        yield "Training overlap", wording.overlap([result])
    for sentence in limits.of_look(result):
        yield "Limit", sentence
    stamp = look.plan and content.dated_before(look, look.plan.seq)
    if stamp:
        what = "Plan and freeze" if all(each.seq < stamp.covers for each in look.lineup.freezes) else "Plan"
        yield "Timestamp", f"{what} independently dated before this look: {when(stamp.time)} UTC, by {stamp.authority}"
    elif content.timestamps:
        yield "Timestamp", "none dates its plan before this look"


def _with_freezes(look: Look) -> str:
    """Return each model of a look with its freezes, as in ``full (seeds s0, s1) and base``."""
    told = []
    for model, seeds in look.lineup.models.items():
        names = [each.name for each in seeds]
        if names == [model]:
            told.append(model)
        elif len(names) > 1:
            told.append(f"{model} (seeds {', '.join(names)})")
        else:
            told.append(f"{model} (freeze {names[0]})")
    return listed(told)


def _several_models(result: LookResult) -> Iterator[Block]:
    """Yield the tables and pictures that compare the models of a scored look, and then each one's own figures."""
    look = result.look
    tables = list(presenter.model_tables(look.scoreboard))
    yield from tables
    yield Text(quiet("Differences are paired. Their intervals and p-values are not adjusted for their number."))
    if any(metric not in score.shown for score in result.models.values() for metric in score.reported):
        fuller = presenter.model_tables(look.scoreboard, every=True)
        yield presenter.folded_away([table for table in fuller if table not in tables])
    yield from charts.of_several_models(look.scoreboard, look.terms)
    for name, score in result.models.items():
        kind = wording.kind(look, name)
        yield Heading(3, f"Look {look.id}, {kind} {wording.model(look, name)}")
        yield Facts(list(presenter.facts(score, look.set.scores)))
        yield from charts.of_one_look(score, f"{kind} {name}", look.terms.outcome, without=charts.OVERLAID)
        yield from presenter.breakdowns(score)
