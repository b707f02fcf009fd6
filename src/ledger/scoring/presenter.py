"""Every word and table in which a result is shown, whatever the medium.

A ``Result`` holds only values. The functions here turn it into text and into blocks (``_util/blocks.py``), which the
terminal, a notebook and each format of the report then write in their own way. From small to large:

1. One figure: its name (``name_of``), its digits (``printed``) and its interval (``with_interval``).
2. Phrases for a sentence or a cell, such as ``in_brief`` and ``method_of``.
3. One model: ``overview`` is the short form that a look prints. The report has ``facts``, ``performance`` and
   ``breakdowns``.
4. Several models of one look (``model_tables``), and several looks (``columns``, ``recall_tables``, ``comparison``).

A new metric needs nothing here. A model that calls classes has a confusion matrix too, and is a ``Score``.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from ledger._util import figures
from ledger._util.blocks import Block, Folded, Line, Panel, Span, Table, Text, for_notebook, quiet
from ledger._util.text import capitalised, count, some
from ledger.scoring.disclosure import FEWEST_PEOPLE
from ledger.scoring.metrics import Ends, Metric, Undefined
from ledger.scoring.pairing import Comparison
from ledger.scoring.result import GroupFigure, Result
from ledger.scoring.scoreboard import Difference, Scoreboard, Whose
from ledger.scoring.settings import THRESHOLD
from ledger.scoring.statistics import Interval
from ledger.scoring.tasks.classification import metrics as classification
from ledger.scoring.tasks.classification.score import Score
from ledger.scoring.tasks.survival import metrics as survival

NO_FIGURE = "–"

_ACCURACY = classification.accuracy.of()
_BALANCED = classification.balanced_accuracy.of()
_BASELINE = classification.baseline.of()
_METHODS = {
    "DeLong": "DeLong's",
    "Newcombe": "Newcombe's score intervals, or a bootstrap's where wider,",
    "MOVER": "the classes' Wilson intervals combined (MOVER), or a bootstrap's where wider,",
    "Wald": "Wald's",
    "influence function": "from the influence function",
    "infinitesimal jackknife": "from the infinitesimal jackknife",
    "jackknife": "from a jackknife that leaves out each group in turn, with Student's quantile,",
}
_UNITLESS = ("brier", "log_loss", "calibration_", "oe_ratio", "hazard_ratio", "net_benefit")
"""These get three decimals, like the shares beside them in a table. Other figures' decimals follow their size."""

# How much fits
_MAIN_METRICS = 3
_GROUPS_LISTED = 6
_CHANGES_LISTED = 6
_CONFUSIONS_LISTED = 20
_LARGEST_MATRIX = 14
_SUBGROUPS_ACROSS = 4
_MODELS_ACROSS = 4
_CLASSES_ACROSS = 10


# One figure


class Shown(NamedTuple):
    """A figure and its interval as text. ``str`` gives ``94.3% (93.6–94.9)``."""

    value: str
    interval: str = ""

    def __str__(self) -> str:
        if not self.interval:
            return self.value
        return f"{self.value} ({self.interval})"


def name_of(result: Result, metric: Metric | None = None) -> str:
    """Return a metric's name in a sentence, by default the headline's, as in ``AUROC at 5 years``."""
    metric = result.own(metric or result.headline)
    name = short_name_of(result, metric)
    scoring = result.scoring
    if metric.spec.is_a_scorers:
        return name
    if metric.name in ("net_benefit", "net_benefit_all"):
        return f"{name} at {scoring.risk_threshold:.10g}"
    if scoring.horizon and metric.name in ("auroc", "observed_risk"):
        return f"{name} at {scoring.horizon_in_words}"
    if scoring.horizon and metric.name in ("c_index", "uno_c"):
        return f"{name} up to {scoring.horizon_in_words}"
    return name


def short_name_of(result: Result, metric: Metric) -> str:
    """Return a metric's name without its threshold or its horizon."""
    return metric_in_words(result.own(metric.itself), by_readers=result.scoring.by_readers)


def shared_name_of(results: Sequence[Result], metric: Metric) -> str:
    """Return a name that is true of a metric in several results, whose thresholds or horizons may differ."""
    names = {name_of(result, metric) for result in results}
    if len(names) == 1:
        return names.pop()
    return short_name_of(results[0], metric)


def named(result: Result, figure: str, metric: Metric | None = None) -> str:
    """Return a figure after its metric's name, as in ``AUROC 0.861`` or ``net benefit at 0.3 of 0.482``."""
    metric = metric or result.headline
    name = name_of(result, metric)
    if name[-1].isdigit() and name != short_name_of(result, metric):
        return f"{name} of {figure}"
    return f"{name} {figure}"


def metric_in_words(metric: Metric, *, by_readers: bool) -> str:
    """Return the same where there is no result yet. Against readers' labels, accuracy is called agreement."""
    if metric.spec.at_a_share:
        return metric.spec.words.replace("a fixed", f"{100 * float(metric.arguments[0]):.10g}%")
    if metric.spec.arity == 1 and metric.spec.has_interval:
        return f"{metric.spec.words} of {metric.arguments[0]}"
    if metric.arguments:
        return str(metric)
    return metric.spec.named(by_readers=by_readers)


def heading_of(result: Result, metric: Metric) -> str:
    """Return a metric's name at the start of a line. A scorer's figure stays as the plan spells it."""
    if metric.name in result.scoring.figures:
        return name_of(result, metric)
    return capitalised(name_of(result, metric))


def quoted(result: Result, metric: Metric, value: Fraction, places: int | None) -> str:
    """Return a metric's ``value`` for a claim: with ``places`` decimals, or else with all that were stored."""
    metric = result.own(metric)
    if places is None or result.is_exact(metric):
        return metric.shown(value, places)
    return rounded_again(metric, value, places, result.places_stored(metric))


def printed(result: Result, metric: Metric, value: Fraction) -> str:
    """Return a metric's ``value``, or an end or a spread of it, in few digits. All get one number of decimals."""
    own = [result.value(replace(metric, end=end)) for end in (None, "low", "high")]
    beside = [each for each in own if not isinstance(each, Undefined)]
    if not beside:
        beside = [value]
    places = _easy_places(result.own(metric), beside)
    if not result.is_exact(metric):
        places = _without_halves(result.own(metric), beside, places)
    return quoted(result, metric, value, places)


def printed_interval(result: Result, metric: Metric, ends: Interval) -> str:
    """Return an interval of a metric in few digits, such as ``83.1–88.2`` or ``-0.250 to 0.500``."""
    return _range(ends, [printed(result, replace(metric, end="low"), end) for end in ends])


def shown(result: Result, metric: Metric | None = None) -> Shown:
    """Return a metric's value and interval, by default the headline's.

    Where the result has no intervals at all, only the headline says so.
    """
    metric = metric or result.headline
    value = result.value(metric)
    ends = result.interval_of(metric)
    if isinstance(value, Undefined):
        return Shown(NO_FIGURE)
    if not isinstance(ends, Undefined):
        return Shown(printed(result, metric, value), printed_interval(result, metric, ends))
    if metric.spec.has_interval and (result.has_intervals or metric == result.headline):
        return Shown(printed(result, metric, value), "no interval")
    return Shown(printed(result, metric, value))


def with_interval(result: Result, metric: Metric | None = None) -> str:
    """Return ``94.3% (93.6–94.9)`` or ``94.3% (no interval)``, by default for the headline."""
    return str(shown(result, metric))


def with_name(result: Result, metric: Metric | None = None) -> str:
    """Return ``accuracy 94.3% (93.6–94.9)``, by default for the headline."""
    return named(result, with_interval(result, metric), metric)


def best_known(result: Result, metric: Metric) -> Metric:
    """Return ``metric`` if the result has it, and otherwise the result's own headline."""
    if isinstance(result.value(metric), Undefined):
        return result.headline
    return metric


def with_spread(result: Result, metric: Metric) -> str:
    """Return ``with_interval``, followed by the standard deviation over seeds if the model has several."""
    value = result.value(metric)
    spread = result.stored(metric).sd
    if isinstance(value, Undefined) or spread is None:
        return with_interval(result, metric)
    return f"{with_interval(result, metric)}, SD {printed(result, metric, Fraction(spread))}"


def shown_difference(difference: Difference) -> Shown:
    """Return a difference as in ``+0.125 (0.088 to 0.162)``. A difference of percentages is in points."""
    return _signed(difference.metric, difference.value, difference.interval)


def shown_gap(result: Result, metric: Metric, by: str, name: str) -> Shown:
    """Return a subgroup's difference from the largest one of its column, in the same form."""
    gap = result.gap(metric, by, name)
    if isinstance(gap, Undefined) or not metric.spec.has_interval:
        return Shown(NO_FIGURE)
    return _signed(metric, *gap)


def _signed(metric: Metric, difference: Fraction, interval: Ends) -> Shown:
    ends = () if isinstance(interval, Undefined) else interval
    places = _without_halves(metric, [difference, *ends], _easy_places(metric, [difference, *ends]))
    value = rounded_again(metric, difference, places).replace("%", " points")
    if difference > 0:
        value = f"+{value}"
    between = " to ".join(rounded_again(metric, end, places).removesuffix("%") for end in ends)
    return Shown(value, between or "no interval")


def in_few_digits(metric: Metric, value: Fraction) -> str:
    """Return a stored figure that stands alone with as many decimals as a table would give it."""
    return rounded_again(metric, value, _easy_places(metric, [value]))


def p_of(difference: Difference) -> str:
    """Return a difference's p value, as in ``0.031``, or a dash."""
    if isinstance(difference.p, Undefined):
        return NO_FIGURE
    return figures.p_value(difference.p)


def rounded_again(metric: Metric, value: Fraction, places: int, places_stored: int | None = None) -> str:
    """Return a stored figure with ``places`` decimals, so that every digit printed is still right.

    A stored figure has been rounded once. Rounding it again gives what the true value would have given, unless it lies
    exactly on a half: 0.86150 may have been 0.861496. Such a figure keeps its 5. None gets digits that were not stored.
    """
    number = value * 100 if metric.spec.shown_as == "percent" else value
    if (number * 10**places).denominator == 2:
        places += 1
    if places_stored is None:
        places_stored = max(figures.DIGITS_STORED - 1 - _power(number), 0)
    return metric.shown(value, min(places, places_stored))


def _without_halves(metric: Metric, values: Sequence[Fraction], places: int) -> int:
    """One more place if any of the ``values`` will keep a final 5, so that they all have as many."""
    scale = 10**places * (100 if metric.spec.shown_as == "percent" else 1)
    return places + any((value * scale).denominator == 2 for value in values)


def _easy_places(metric: Metric, values: Sequence[Fraction]) -> int:
    """The number of decimals that suits some figures of one metric, as in 86.1%, 0.861 or 51.9."""
    if metric.spec.shown_as == "percent":
        return 1
    if metric.spec.bounds[1] == 1 and max(map(abs, values)) <= 1:
        return 3
    if metric.spec.shown_as == "count":
        return 0
    power = _power(max(map(abs, values)))
    places = 2 - power
    if metric.name.startswith(_UNITLESS) and not metric.spec.is_a_scorers and -2 <= power <= 1:
        places = 3
    if max(values) > min(values):  # an interval's width shows in two digits, if so many were stored
        places = min(max(places, 1 - _power(max(values) - min(values))), figures.DIGITS_STORED - 1 - power)
    return max(places, 0)


def _power(value: Fraction) -> int:
    """The power of ten of a number's first digit."""
    if not value:
        return 0
    return figures.significant(value, figures.DIGITS_STORED).adjusted()


def _range(ends: Interval, texts: Sequence[str]) -> str:
    between = " to " if ends[0] < 0 else "–"
    return between.join(text.removesuffix("%") for text in texts)


def unrounded(result: Result, metric: Metric) -> str:
    """Return a metric's value alone, with every digit that was stored, or a percentage with one decimal."""
    value = result.value(metric)
    if isinstance(value, Undefined):
        return NO_FIGURE
    return metric.shown(value)


# Phrases


def in_brief(result: Result) -> str:
    """Return the result in a few words, such as ``RMSE 51.902`` or ``87 of 96``."""
    if _leads_with_accuracy(result):
        return _correct_calls(result)
    return named(result, unrounded(result, result.headline))


def is_survival(result: Result) -> bool:
    """Return True if the result is of times to an event."""
    return result.task_metrics is survival.METRICS


def events_of(result: Result) -> str:
    """Return ``60 events, 45 of them by 5 years`` for survival, where the result has those counts, or else nothing."""
    counts = result.data.counts
    if not is_survival(result) or "events" not in counts:
        return ""
    words = count(counts["events"], "event")
    if "events_by_horizon" in counts:
        words += f", {counts['events_by_horizon']:,} of them by {result.scoring.horizon_in_words}"
    return words


def subgroup_in_words(by: str, name: str) -> str:
    """Return a subgroup's name where it stands alone. A code or a range follows its column's, as in ``sex 0``."""
    is_a_code = len(name) == 1 or any(character.isdigit() for character in name)
    if is_a_code and by.casefold() not in name.casefold():
        return f"{by} {name}"
    return name


def size_of(result: Result) -> str:
    """Return what was scored, as in ``617 samples`` or ``40 groups``."""
    return count(result.n, result.scoring.unit)


def baseline_of(result: Result) -> str | None:
    """Return the headline figure of a model that has learnt nothing, where that is known."""
    if _leads_with_accuracy(result):
        return unrounded(result, _BASELINE)
    return None


def headline_interval(result: Result) -> str:
    """Return ``95% CI 93.6–94.9``, marked if it is by group. Without an interval, give the groups' figures."""
    if isinstance(result.interval, Undefined):
        groups = each_group(result)
        if groups:
            return f"no interval; by group {groups}"
        return "no interval"
    words = f"95% CI {printed_interval(result, result.headline, result.interval)}"
    if result.by_group:
        words += " by group"
    return words


def each_group(result: Result) -> str:
    """Return the headline figure of each group that is disclosed. It is empty if none is."""
    groups, others = result.group_figures()
    told = [printed(result, result.headline, group.value) for group in sorted(groups)]
    if groups and others:
        told.append(f"the others together {printed(result, result.headline, others.value)}")
    return ", ".join(told)


def withheld(result: Result) -> str:
    """Return a sentence on the plan's columns that gave no subgroups. There must be some."""
    return (
        f"Subgroups by {some(result.data.withheld, 12)} are withheld. Alone, or subtracted from other figures "
        f"of this set, they would describe under {FEWEST_PEOPLE} people."
    )


def method_of(result: Result, metric: Metric) -> str:
    """Return how a metric's interval was found, as a phrase that can follow "intervals are"."""
    stored = result.stored(metric)
    drawn = "whole groups" if result.by_group else f"{result.scoring.unit}s"
    if stored.method == "percentiles":
        return f"percentiles of a seeded bootstrap of {drawn}, widened for one more at either extreme,"
    if stored.is_share:
        if result.by_group and stored.method != "Wilson":
            return "Wilson's at the effective sample size from a jackknife over groups, with Student's quantile,"
        if result.data.former_rules:
            return "Wilson score intervals"
        return "modified Wilson score intervals"
    if stored.method == "bootstrap":
        return f"from the standard error of a seeded bootstrap of {drawn}, with Student's quantile,"
    return _METHODS.get(stored.method or "", f"from the {stored.method}")


def settings(result: Result) -> dict[str, str]:
    """Return each setting that the figures depend on, such as the positive class and the threshold."""
    scoring = result.scoring
    found = {}
    if result.positive:
        found["Positive class"] = result.positive
    if result.positive or result.threshold is not None:
        found["Threshold"] = threshold_of(result)
    if scoring.horizon:
        found["Horizon"] = scoring.horizon_in_words
    if scoring.adjust:
        counts = result.data.counts
        among = f"the {scoring.unit}s that have a value for each"
        if "adjusted_n" in counts:
            among = f"the {count(counts['adjusted_n'], scoring.unit)} that have a value for each"
            among += f", with {count(counts['adjusted_events'], 'event')}"
        found["Hazard ratios"] = f"adjusted for {', '.join(scoring.adjust)}, in {among}"
    if result.data.counts.get("competing"):
        found["Competing events"] = competing_events(result)
    lacking = defaultdict(list)
    for metric in scoring.shown:
        value = result.value(metric)
        if isinstance(value, Undefined):
            lacking[value.reason].append(name_of(result, result.own(metric)))
    if lacking:
        found["Not available"] = "; ".join(f"{', '.join(names)} ({reason})" for reason, names in lacking.items())
    return found


def how_called(result: Result) -> list[str]:
    """Return the ``settings`` as lines for the terminal."""
    lines = [f"{name}: {words}" for name, words in settings(result).items()]
    if result.positive:
        return [". ".join(lines)]
    if isinstance(result, Score) and len(result.totals) == 2:
        return ["Positive class: none. For sensitivity and specificity, name one with `positive:` in the plan"]
    return lines


def threshold_of(result: Result) -> str:
    """Return from where a model's call was positive, as in ``probability 0.3``."""
    if result.threshold is not None:
        is_a_score = result.data.counts.get("of_a_score")
        if result.positive and not result.data.counts:  # a model of seeds
            is_a_score = all(metric.name != "brier" for metric in result.reported)
        return f"{'score' if is_a_score else 'probability'} {result.threshold:.10g}"
    if isinstance(result, Score):
        return "the model's own, since it gave labels"
    if _ACCURACY not in result.reported:
        planned = result.scoring.threshold
        if planned is not None and result.scoring.score_threshold is None:
            return f"none, since the model gave only a score, and the plan's {planned:.10g} is a probability"
        return "none, since the model gave only a score"
    if result.scoring.threshold is None:
        return f"each seed's own labels, or else {THRESHOLD}"
    return "each seed's own, since they gave labels"


def competing_events(result: Result) -> str:
    """Return how a survival result treats the samples that had another event first."""
    cause_specific = "they end follow-up for the concordance and hazard ratios, which are therefore cause-specific"
    if result.scoring.horizon:
        return f"at the horizon they count as not having had the event; {cause_specific}"
    return cause_specific


def how_each_called(scoreboard: Scoreboard) -> Iterator[Text]:
    """Yield ``how_called`` for the models of one look. A line that is not true of them all names its models."""
    models: dict[str, list[str]] = {}
    for name, result in scoreboard.results.items():
        for line in how_called(result):
            models.setdefault(line, []).append(name)
    lines = []
    for line, names in models.items():
        lines.append(line if len(names) == len(scoreboard.results) else f"{line} (for {some(names, 12)})")
    if lines:
        yield Text("\n".join(lines))


def _leads_with_accuracy(result: Result) -> bool:
    return isinstance(result, Score) and result.headline == _ACCURACY


def _correct_calls(result: Result) -> str:
    words = f"{result.correct:,} of {result.n:,}"
    if result.scoring.unit == "group":
        words += " groups"
    return words


def _one_group(result: Result, group: GroupFigure) -> str:
    if group.correct is None:
        return f"{printed(result, result.headline, group.value)} ({count(group.n, 'sample')})"
    return f"{group.correct:,} of {group.n:,} ({figures.percent(group.value)})"


def _groups(result: Result) -> str:
    """The interval by group, and the figures of the groups that are disclosed."""
    if not result.by_group:
        return "Each has one sample"
    if isinstance(result.interval, Undefined):
        told = [f"No interval ({result.interval.reason})"]
    else:
        told = [f"95% interval {printed_interval(result, result.headline, result.interval)}"]
    groups, others = result.group_figures()
    worst_first = [_one_group(result, group) for group in sorted(groups, key=lambda group: group.value)]
    if len(groups) > _GROUPS_LISTED:
        told.append(f"The worst group has {worst_first[0]}, the best {worst_first[-1]}")
    elif groups:
        told.append(f"Groups, worst first: {'; '.join(worst_first)}")
    if groups and others:
        told.append(f"Other groups together: {_one_group(result, others)}")
    return ". ".join(told)


def _units(result: Result) -> str:
    return f"{result.scoring.unit.capitalize()}s"


def _metrics(result: Result, *, every: bool) -> list[Metric]:
    """The few metrics that suit a result, and then all its others if ``every``."""
    return list(dict.fromkeys([*result.shown, *(result.reported if every else ())]))


# One model, in short


def overview(result: Result, *, every: bool = False) -> Iterator[Block]:
    """Yield what ``ledger look`` prints of one model: a few metrics, or ``every`` one, also by class and subgroup."""
    yield Text("\n".join(_headline_lines(result)))
    if len(_metrics(result, every=every)) > 1:
        yield replace(metric_table(result, every=every), caption="")
    remarks = list(_remarks(result))
    if remarks:
        yield Text("\n".join(remarks))
    if isinstance(result, Score):
        yield _class_counts(result)
    else:
        yield from _by_class(result)
    yield from by_subgroup(result, every=every)
    if isinstance(result, Score):
        routes = [f"{route.name} {route.correct:,} of {route.n:,}" for route in result.routes if route.name]
        if routes:
            yield Text(f"Routes: {'; '.join(routes)}")


def _remarks(result: Result) -> Iterator[str]:
    yield from how_called(result)
    if not isinstance(result, Score):
        return
    yield f"Correct: {_correct_calls(result)}; majority-class baseline {unrounded(result, _BASELINE)}"
    if result.abstained or result.invalid:
        yield f"Counted as wrong: {result.abstained:,} abstained, {result.invalid:,} invalid"
    change = result.previous
    if change:
        test = f"{change.test} p = {figures.p_value(change.p)}"
        yield f"Against look {change.look}: {change.gained:,} gained, {change.lost:,} lost, {test}"


def _headline_lines(result: Result) -> Iterator[str]:
    figure = capitalised(named(result, printed(result, result.headline, result.figure)))
    size = _correct_calls(result) if _leads_with_accuracy(result) else size_of(result)
    if events_of(result):
        size += f", {events_of(result)}"
    if isinstance(result.interval, Undefined):
        yield f"{figure}: {size}"
        yield f"No interval: {result.interval.reason}"
        groups, _ = result.group_figures()
        if groups:
            yield f"By group: {some([_one_group(result, group) for group in groups], 12)}"
        return
    interval = printed_interval(result, result.headline, result.interval)
    if result.data.groups:
        interval += f", by {count(result.data.groups, 'group')}"
    yield f"{figure} (95% interval {interval}): {size}"


def _class_counts(score: Score) -> Table:
    rows = []
    for name, n in score.totals.items():
        shares = [unrounded(score, spec.of(name)) for spec in (classification.recall, classification.precision)]
        rows.append([name, f"{n:,}", f"{score.confused(name, name):,}", *shares])
    return Table(("Class", _units(score), "Correct", "Recall", "Precision"), rows, 1)


# One model, in full


def facts(result: Result, earlier: Mapping[int, Result]) -> Iterator[tuple[str, Line]]:
    """Yield what a report says first of one model. ``earlier`` has the set's results by the number of their look."""
    groups = result.data.groups
    if not _leads_with_accuracy(result):
        yield capitalised(name_of(result)), [Span(with_interval(result), "strong"), f", on {size_of(result)}"]
    if isinstance(result, Score):
        rest = f", {_correct_calls(result)}; majority-class baseline {unrounded(result, _BASELINE)}"
        yield heading_of(result, _ACCURACY), [Span(with_interval(result, _ACCURACY), "strong"), rest]
        if _leads_with_accuracy(result) and result.counts["groups"]:
            groups = result.counts["groups"]["count"]
    if groups:
        yield f"By {count(groups, 'group')}", _groups(result)
    if result.scoring.unit == "group":
        yield "Unit", "Each group's calls were averaged, and the group was scored once"
    yield from settings(result).items()
    if isinstance(result, Score):
        yield from _facts_of_classes(result, earlier)


def _facts_of_classes(score: Score, earlier: Mapping[int, Result]) -> Iterator[tuple[str, Line]]:
    if score.merges:
        yield "Merged classes", "; ".join(f"{name} = {' + '.join(members)}" for name, members in score.merges.items())
    change = score.previous
    if change is None:
        return
    counts = f"{change.gained:,} gained, {change.lost:,} lost, {change.changed:,} changed"
    yield f"Against look {change.look}", f"{counts}; {change.test} p = {figures.p_value(change.p)}"
    before = earlier[change.look]
    if isinstance(before, Score) and score.is_like(before):
        cells = score.changed_cells(before)[:_CHANGES_LISTED]
        told = [f"{cell.label} → {cell.called} {cell.before:,} to {cell.after:,}" for cell in cells]
        if told:
            yield "Largest changes", "; ".join(told)


def performance(result: Result) -> Iterator[Block]:
    """Yield a table of one model's few metrics, and one of them all that is folded away."""
    if len(result.shown) > 1:
        yield metric_table(result)
    if len(_metrics(result, every=True)) > len(result.shown):
        yield folded_away([replace(metric_table(result, every=True), caption="")])


def folded_away(tables: list[Table]) -> Panel:
    """Return the tables of every metric as something that a page opens on request, and does not print."""
    return Panel("screen-only", [Folded("Every metric", tables)])


def breakdowns(result: Result) -> Iterator[Table]:
    """Yield one model's tables by class, route and subgroup."""
    if isinstance(result, Score):
        if len(result.classes) <= _LARGEST_MATRIX:
            yield _confusion_matrix(result)
        else:
            yield _largest_confusions(result)
        if result.routes:
            yield _routes(result)
    if result.has_intervals or not isinstance(result, Score):  # or else the matrix has said it all
        yield from _by_class(result)
    yield from by_subgroup(result)


def by_subgroup(result: Result, *, every: bool = False, of: str = "") -> Iterator[Table]:
    """Yield the metrics of each subgroup, and each one's difference from the largest. ``of`` names the model."""
    metrics = _metrics(result, every=every)
    for by, parts in result.subgroups_by_column.items():
        subject = f"Model {of} by {by}" if of else f"By {by}"
        largest = result.largest_subgroup(by)
        # A code such as 0 or 1 would say nothing as the heading of a column.
        label = {name: f"{by}={name}" if name.isdigit() else name for name in parts}
        values = {name: [with_interval(part, metric) for metric in metrics] for name, part in parts.items()}
        gaps = {
            f"{label[name]} minus {label[largest]}": [str(shown_gap(result, metric, by, name)) for metric in metrics]
            for name in parts
            if name != largest
        }
        counts = {name: counts_of(part) for name, part in parts.items()}
        counted = [heading for heading in counts[largest] if all(heading in each for each in counts.values())]
        sizes = {label[name]: [*(f"{counts[name][each]:,}" for each in counted), *values[name]] for name in parts}
        headings = [heading_of(result, metric) for metric in metrics]
        if len(parts) == 2:
            sizes |= {name: [*[""] * len(counted), *cells] for name, cells in gaps.items()}
        yield from _grids(by, [*counted, *headings], sizes, _caption(subject, list(parts.values())))
        if len(parts) > 2:
            yield from _grids(
                by, headings, gaps, _caption(f"{subject}: differences from {largest}", list(parts.values()))
            )


def counts_of(result: Result) -> dict[str, int]:
    """Return a subgroup's size and, where its result has that count, its events, each under its heading."""
    found = {_units(result): result.n}
    counts = result.data.counts
    if "events_by_horizon" in counts:
        found[f"Events by {result.scoring.horizon_in_words}"] = counts["events_by_horizon"]
    elif "events" in counts:
        found["Events"] = counts["events"]
    elif isinstance(result, Score) and result.positive:
        found["With the outcome"] = result.totals.get(result.positive, 0)
    return found


def _grids(by: str, metrics: list[str], cells: dict[str, list[str]], caption: str) -> Iterator[Table]:
    """A few subgroups get a column each. Many get a row each, with a few metrics to a table."""
    if len(cells) <= _SUBGROUPS_ACROSS:
        rows = [list(row) for row in zip(metrics, *cells.values(), strict=True)]
        yield Table(["Metric", *cells], rows, 1, caption, "grid")
        return
    for start in range(0, len(metrics), _SUBGROUPS_ACROSS):
        across = slice(start, start + _SUBGROUPS_ACROSS)
        yield Table([by, *metrics[across]], [[name, *row[across]] for name, row in cells.items()], 1, caption, "grid")


def metric_table(result: Result, *, every: bool = False) -> Table:
    """Return the few metrics that suit a result, or ``every`` one, each with its interval."""
    metrics = _metrics(result, every=every)
    rows = [[heading_of(result, metric), shown(result, metric).value] for metric in metrics]
    header = ["Metric", "Value"]
    if any(not isinstance(result.interval_of(metric), Undefined) for metric in metrics):
        header.append("95% interval")
        for row, metric in zip(rows, metrics, strict=True):
            row.append(shown(result, metric).interval)
    if any(result.stored(metric).sd for metric in metrics):
        header.append("SD over seeds")
        for row, metric in zip(rows, metrics, strict=True):
            spread = result.stored(metric).sd
            row.append(printed(result, metric, Fraction(spread)) if spread else NO_FIGURE)
    return Table(header, rows, 1, "Performance", "grid")


def _by_class(result: Result) -> Iterator[Table]:
    specs = [spec for spec in result.metrics if spec.takes_classes and spec.has_interval]
    rows = []
    for name in result.arguments:
        cells = [with_interval(result, spec.of(name)) for spec in specs]
        if any(cell != NO_FIGURE for cell in cells):
            rows.append([name, *cells])
    if rows:
        header = ["Class", *(capitalised(spec.words) for spec in specs)]
        yield Table(header, rows, 1, _caption("By class", [result]), "grid")


def _confusion_matrix(score: Score) -> Table:
    others = [kind for kind in ("abstained", "invalid") if score.counts[kind]]
    rows: list[list[Line]] = []
    for label, total in score.totals.items():
        row: list[Line] = [label]
        for call in score.classes:
            n = score.confused(label, call)
            row.append(Span(f"{n:,}", "right" if call == label else "wrong", n / total))
        for kind in others:
            n = score.counts[kind].get(label, 0)
            row.append(Span(f"{n:,}", "wrong", n / total))
        rows.append([*row, f"{total:,}", unrounded(score, classification.recall.of(label))])
    precisions = [quiet(unrounded(score, classification.precision.of(name))) for name in score.classes]
    rows.append(["Precision", *precisions, *[""] * (len(others) + 2)])
    header = ["Label", *score.classes, *(f"({kind})" for kind in others), "Total", "Recall"]
    return Table(header, rows, 1, "Confusion matrix (columns are calls)", "matrix")


def _largest_confusions(score: Score) -> Table:
    cells = sorted(score.errors().items(), key=lambda cell: (-cell[1], cell[0]))
    rows = [[label, call, f"{n:,}"] for (label, call), n in cells[:_CONFUSIONS_LISTED]]
    caption = "Largest confusions; the JSON report has them all"
    return Table(("Label", "Called", _units(score)), rows, 2, caption, "grid")


def _routes(score: Score) -> Table:
    rows: list[list[Line]] = []
    for route in score.routes:
        classes = ", ".join(f"{name} {right:,}/{n:,}" for name, (right, n) in route.by_class.items())
        rows.append([route.name or "(other)", quiet(classes), f"{route.n:,}", f"{route.correct:,}"])
        for change in route.changes[-1:]:
            rows[-1] += [f"{route.correct - change.net:,}", f"{change.changed:,}"]
    header = ["Route", "Right calls by class", "Samples", "Correct"]
    if score.previous:
        header += [f"Correct in look {score.previous.look}", "Changed"]
    return Table(header, rows, 2, "Routes")


def _caption(subject: str, parts: Sequence[Result]) -> str:
    if any(part.has_intervals for part in parts):
        return f"{subject}, with 95% intervals"
    return f"{subject}, with no intervals"


def _batches(names: list[str], size: int) -> list[list[str]]:
    return [names[start : start + size] for start in range(0, len(names), size)]


# Several models of one look


def model_tables(scoreboard: Scoreboard, *, every: bool = False) -> Iterator[Table]:
    """Yield the models side by side, and then each pair's differences: in the few metrics of any, or in ``every``."""
    results = scoreboard.results
    primary = next(iter(results.values()))
    metrics = list(dict.fromkeys(metric for result in results.values() for metric in _metrics(result, every=every)))
    for names in _batches(list(results), _MODELS_ACROSS):
        rows = []
        for metric in metrics:
            rows.append([heading_of(primary, metric), *(with_spread(results[name], metric) for name in names)])
        yield Table(["Metric", *names], rows, 1, _caption("Every model", [primary]), "grid")
    for model, against in scoreboard.pairs:
        yield from _differences(scoreboard, model, against, metrics)


def _differences(scoreboard: Scoreboard, model: str, against: str, metrics: list[Metric]) -> Iterator[Table]:
    """One table of the ``metrics`` that both models have, and one of the first for each column with subgroups."""
    each = [scoreboard.difference(metric, Whose(model, against)) for metric in metrics]
    differences = [difference for difference in each if isinstance(difference, Difference)]
    if not differences:
        return
    is_tested = any(difference.method for difference in differences)
    header = ["Difference (95% interval)", "p for no difference"] if is_tested else ["Difference"]

    def columns(difference: Difference | Undefined) -> list[str]:
        if isinstance(difference, Undefined):
            return [NO_FIGURE] * len(header)
        if is_tested:
            return [str(shown_difference(difference)), p_of(difference)]
        return [shown_difference(difference).value]

    ours = scoreboard.results[model]
    caption = f"{model} minus {against}"
    rows = [[heading_of(ours, difference.metric), *columns(difference)] for difference in differences]
    yield Table(["Metric", *header], rows, 1, caption, "grid")

    compared = [difference.metric for difference in differences]
    metric = ours.headline if ours.headline in compared else compared[0]
    for by, parts in ours.subgroups_by_column.items():
        rows = []
        for name, part in parts.items():
            theirs = scoreboard.results[against].subgroups_by_column[by][name]
            found = columns(scoreboard.difference(metric, Whose(model, against, (by, name))))
            rows.append([name, f"{part.n:,}", with_interval(part, metric), with_interval(theirs, metric), *found])
        title = f"{heading_of(ours, metric)} by {by}: {caption}"
        yield Table([by, _units(ours), model, against, *header], rows, 1, title, "grid")


# Several looks at one set


def columns(results: Sequence[Result]) -> dict[str, list[str]]:
    """Return the columns of a table that has a row for each result: each column's cells, under its heading.

    It has every result's headline and the first one's main metrics. A cell is empty only if its model lacks the figure.
    """
    if not results:
        return {}
    found: dict[str, list[str]] = {}
    are_accuracies = all(map(_leads_with_accuracy, results))
    if are_accuracies:
        found["Correct"] = [f"{result.correct:,}" for result in results]
    metrics = [result.headline for result in results]
    if not are_accuracies:
        metrics += results[0].shown[:_MAIN_METRICS]
    for metric in dict.fromkeys(metrics):
        name = shared_name_of([each for each in results if metric in each.reported] or results, metric)
        found[f"{capitalised(name)} (95% interval)"] = [with_interval(result, metric) for result in results]
    if are_accuracies:
        found["Balanced"] = [unrounded(result, _BALANCED) for result in results]
        found["Baseline"] = [unrounded(result, _BASELINE) for result in results]
    changes = [result.previous if isinstance(result, Score) else None for result in results]
    if any(changes):
        found["Paired change"] = [f"+{each.gained:,} −{each.lost:,}" if each else NO_FIGURE for each in changes]
    planned = {
        "Threshold": [result.scoring.threshold for result in results],
        "Horizon": [result.scoring.horizon for result in results],
    }
    for name, values in planned.items():
        if len(set(values)) > 1:
            found[name] = ["not set" if value is None else f"{value:.10g}" for value in values]
    return found


def recall_tables(results: Mapping[str, Result]) -> Iterator[Table]:
    """Yield each class's recall in each result that calls classes. ``results`` has them under their rows' names."""
    scores = {label: result for label, result in results.items() if isinstance(result, Score)}
    classes = sorted({name for score in scores.values() for name in score.totals})
    for names in _batches(classes, _CLASSES_ACROSS):
        rows = []
        for label, score in scores.items():
            recalls = [score.recall(name) for name in names]
            texts = [NO_FIGURE if isinstance(recall, Undefined) else figures.decimal(recall, 3) for recall in recalls]
            rows.append([label, *texts])
        yield Table(["Recall", *names], rows, 1, "Recall by class", "grid")


def comparison(found: Comparison) -> Iterator[Block]:
    """Yield what ``ledger compare`` prints: the paired table, its test, and the routes and confusions that changed."""
    rows = [
        [f"{found.earlier} right", f"{found.both_correct:,}", f"{found.lost:,}"],
        [f"{found.earlier} wrong", f"{found.gained:,}", f"{found.both_wrong:,}"],
    ]
    yield Table(("", f"{found.later} right", f"{found.later} wrong"), rows, 1)
    told = f"{found.gained:,} gained, {found.lost:,} lost, {found.changed:,} of {found.n:,} calls changed"
    yield Text(f"{told}; exact {found.test} p = {figures.p_value(found.p)}")
    if found.routes:
        rows = []
        for route in found.routes:
            counts = (route.n, route.correct_before, route.correct, route.changed)
            rows.append([route.route or "(other)", *(f"{n:,}" for n in counts)])
        yield Table((f"Route in {found.later}", "Samples", "Correct before", "Correct now", "Changed"), rows, 1)
    if found.confusions is None:
        yield Text(f"The plans merged classes differently. Both looks are scored here as {found.later} was.")
    elif found.confusions:
        rows = [[cell.label, cell.called, f"{cell.before:,}", f"{cell.after:,}"] for cell in found.confusions]
        yield Table(("Label", "Called", "Before", "Now"), rows, 2)


for_notebook.register(Result, lambda result: [metric_table(result), *breakdowns(result)])
for_notebook.register(Scoreboard, model_tables)
