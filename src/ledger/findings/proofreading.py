"""Comparing a document's figures with the ledger's, for ``ledger check`` and for the text of a claim.

A written figure agrees only if something says which figure of the ledger it is: a reference beside it, a macro, or its
own words (``_WordTies``). Its digits must then be a correct rounding of the exact value.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from typing import Literal

from ledger._util.figures import decimal, p_value, significant
from ledger._util.types import Json
from ledger.errors import InputError, LedgerError
from ledger.findings import references
from ledger.findings.references import Reference, ResultSource, StudyFigure
from ledger.manuscripts import phrasing, settings
from ledger.manuscripts.documents import Figure
from ledger.manuscripts.phrasing import (
    ALSO_CALLED,
    METRICS,
    NEUTRAL,
    OURS,
    SOME_SUBGROUP,
    TEST,
    WHOLE_SET,
    Named,
    Phrase,
    Vocabulary,
)
from ledger.manuscripts.settings import CUT_OFF, TIME
from ledger.protocol import standings
from ledger.protocol.records import Analysis
from ledger.protocol.study import Study
from ledger.scoring.metrics import Metric, Undefined
from ledger.scoring.result import Result
from ledger.scoring.tasks import METRICS as EVERY_METRIC
from ledger.scoring.tasks.classification.metrics import NEED_LABELS
from ledger.scoring.tasks.survival import metrics as survival


@dataclass(frozen=True)
class Finding:
    """The outcome of comparing one figure in a document with the ledger.

    Args:
        line: The line that holds the figure. In a Word file it is the paragraph or table row.
        written: The figure as the document writes it.
        status: ``agrees``, ``wrong``, or ``untied`` if nothing says which figure of the ledger it is.
        reference: The ledger's figure that it was compared with, such as ``sealed:0 accuracy``.
        right: The ledger's value, written to the same number of digits. None for an untied figure.
        remark: Why the figure is untied, could not be checked, or does not fit its words.
        file: The document, or the included file, that holds ``line``.
        standing: The standing of the look or analysis that it was compared with.
        explicit: True if a reference, a macro or a variable says what it is, as ``--strict`` requires.
    """

    line: int
    written: str
    status: Literal["agrees", "wrong", "untied"]
    reference: str | None = None
    right: str | None = None
    remark: str | None = None
    file: str | None = None
    standing: standings.Standing | None = None
    explicit: bool = False

    def __str__(self) -> str:
        if self.status == "wrong" and self.right:
            return f"{self.written} should be {self.right} ({self.reference})"
        if self.status == "agrees" and self.is_weak:
            return f"{self.written} agrees with {self.reference}, which is {self.standing}"
        if self.status == "agrees":
            return f"{self.written} agrees with {self.reference}"
        if self.status == "wrong" and self.standing:
            return f"{self.written} is {self.reference}, but {self.remark}"
        said = "cannot be checked" if self.status == "wrong" else "is not tied to the ledger"
        if self.remark:
            said += f": {self.remark}"
        return f"{self.written} {said}"

    @property
    def is_weak(self) -> bool:
        """True if the ledger's figure is adaptive or exploratory, which a manuscript should say."""
        return self.standing in ("adaptive", "exploratory")

    def to_json(self) -> Json:
        """Return the finding as ``--json`` prints it."""
        return asdict(self)


def proofread(study: Study, sources: Sequence[ResultSource], written: Sequence[Figure]) -> list[Finding]:
    """Compare the figures ``written`` in a document with those of the looks and analyses in ``sources``.

    Returns:
        A finding for each figure, except those marked ``ignore`` and whole numbers that seem to be no result.
    """
    reader = _Proofreader(study, list(sources))
    return list(filter(None, map(reader.judge, written)))


class _Proofreader:
    """Decides which figure of the ledger each written figure is said to be."""

    def __init__(self, study: Study, sources: list[ResultSource]) -> None:
        self.study = study
        self.sources = sources
        self.figures = references.figures_of(sources)
        self.words = _WordTies(self.figures)
        self.standing = cache(lambda source: standings.standing(study, source))

    @cached_property
    def _by_name(self) -> dict[str, StudyFigure]:
        return references.by_macro(self.figures) | references.by_variable(self.figures)

    def judge(self, figure: Figure) -> Finding | None:
        """Return the finding for one figure, or None if it is not to be checked."""
        if figure.reference:
            if figure.reference.lower() == "ignore" and not figure.macro:
                return None
            return replace(self._by_reference(figure, figure.reference), explicit=True)
        tie = self.words.tie(figure)
        if isinstance(tie, StudyFigure):
            return self._finding(tie, figure, agrees=_rounds(tie, figure))
        if tie is None:
            return None
        return Finding(figure.line, figure.written, "untied", remark=tie or None, file=figure.file)

    def _by_reference(self, figure: Figure, text: str) -> Finding:
        try:
            known = self._referred_to(figure, text)
        except LedgerError as error:
            written = figure.written if figure.macro is None else text
            return Finding(figure.line, written, "wrong", text, remark=str(error).rstrip("."), file=figure.file)
        if not figure.written:
            remark = "its value was not found. Write the macros or _variables.yml again, where the document reads them"
            return Finding(figure.line, text, "untied", remark=remark, file=figure.file)
        other = self.words.contradiction(known, figure)
        if other:
            return replace(self._finding(known, figure, agrees=False), right=None, remark=f"its words name {other}")
        bounds = phrasing.relation(figure)
        if bounds and not figure.macro:
            value = known.value * _scale_of(known, figure)
            return self._finding(known, figure, agrees=bounds(value, Fraction(figure.value)))
        return self._finding(known, figure, agrees=_rounds(known, figure))

    def _referred_to(self, figure: Figure, text: str) -> StudyFigure:
        if figure.macro is not None:
            if text not in self._by_name:
                raise InputError("the ledger has no figure of that name. Copy one from the macros or variables.")
            return self._by_name[text]
        reference = Reference.parse(text)
        source = reference.resolve(self.study, self.sources)
        value = reference.value(source)
        if isinstance(value, Undefined):
            raise InputError(f"{text} is undefined: {value.reason}")
        whose = reference.whose
        if isinstance(source, Analysis):
            return StudyFigure(source, reference.metric, whose, value)
        model = next((name for name in source.lineup.models if name.casefold() == (whose.model or "").casefold()), None)
        return StudyFigure(source, source.score.own(reference.metric), whose._replace(model=model), value, source.score)

    def _finding(self, known: StudyFigure, figure: Figure, *, agrees: bool) -> Finding:
        status: Literal["agrees", "wrong"] = "agrees" if agrees else "wrong"
        right = _written_like(known, figure)
        standing = self.standing(known.source)
        return Finding(figure.line, figure.written, status, str(known), right, file=figure.file, standing=standing)


# Comparing the digits of a written figure with an exact value of the ledger.

_IN_POINTS = re.compile(r"\s*(?:(?:percentage[\s-])?points?\b|pp\b|(?:[–-]|to)\s*[-−]?[\d.]+\s?%)")


def _scale_of(known: StudyFigure, figure: Figure) -> int:
    """Return 100 if ``figure`` gives the value as a percentage, even with no % sign, and otherwise 1."""
    if known.metric.spec.bounds[1] != 1 or abs(known.value) > 1 or figure.macro:
        if figure.percent and abs(known.value) <= 1:
            return 100
        return 1
    is_headed = "%" in re.sub(r"95\s?%", "", f"{figure.column} {figure.row}")
    in_points = known.metric.end != "diff.p" and (is_headed or _IN_POINTS.match(figure.after))
    if figure.percent or abs(figure.value) > 1 or in_points:
        return 100
    return 1


def _units_off(known: StudyFigure, figure: Figure) -> Fraction:
    """Return how far ``figure`` is from the value, in units of its last digit, or of the last that the look kept."""
    scale = _scale_of(known, figure)
    unit = Fraction(10) ** figure.exponent
    places = known.result and known.result.places_stored(known.metric)
    if places:
        unit = max(unit, Fraction(scale, 10**places))
    elif known.result and known.value and known.metric.spec.shown_as == "decimal":
        unit = max(unit, scale * Fraction(10) ** (significant(known.value, 5).adjusted() - 4))
    return abs(known.value * scale - Fraction(figure.value)) / unit


def _rounds(known: StudyFigure, figure: Figure) -> bool:
    """True if ``figure`` is a correct rounding of the value."""
    return _units_off(known, figure) <= Fraction(1, 2)


def _is_one_off(known: StudyFigure, figure: Figure) -> bool:
    """True if ``figure`` misses the value by one unit in its last digit."""
    return Fraction(1, 2) < _units_off(known, figure) <= Fraction(3, 2) and not _vanishes(known, figure)


def _vanishes(known: StudyFigure, figure: Figure) -> bool:
    """True for a p value that would round to nought at the digits of ``figure``, which nobody writes."""
    is_p = known.metric.name == "p" or known.metric.end == "diff.p"
    return is_p and known.value < Fraction(10) ** figure.exponent / 2


def _written_like(known: StudyFigure, figure: Figure) -> str:
    """Return the value in the notation of ``figure``, with as many digits."""
    value = known.value * _scale_of(known, figure)
    if re.search("[eE×x^⁻]", figure.written.partition("per")[0]):
        return f"{significant(value, figure.digits):e}"
    if known.metric.kind == "count":
        return f"{int(value):,}"
    if _vanishes(known, figure):
        return p_value(value)
    digits = decimal(value, -figure.exponent)
    if figure.percent:
        return f"{digits}%"
    return digits


# Which figure of a study, if any, the words around a written figure name.


class _WordTies:
    """Ties written figures to a study's ``figures`` by their words. A difference or an SD needs a reference."""

    def __init__(self, figures: Sequence[StudyFigure]) -> None:
        self._names = {each: _names_of(each) for each in figures if each.metric.end in (None, "low", "high")}
        sizes = {int(each.value) for each in figures if each.metric.name == "n"}
        known: Named = {CUT_OFF: set(), TIME: set()}
        for names in self._names.values():
            for aspect, said in known.items():
                said.update(names.get(aspect, ()))
        self._vocabulary = Vocabulary(_words_for(figures), sizes, known)
        self._fixed_shares = {_fixed_share(each.metric) for each in self._names if each.metric.spec.at_a_share}

    def tie(self, figure: Figure) -> StudyFigure | str | None:
        """Return the figure that it must equal, or else a remark, which may be empty. None if it is no result."""
        phrase = self._vocabulary.read(figure)
        if not phrase.is_result:
            return None
        metrics = phrase.named.get("metric", set())
        if not metrics:
            return ""
        if self._vocabulary.is_about_others(figure, phrase.named):
            return "the text before it speaks of other work or other data"
        alike = [each for each in self._names if _is_like(each, phrase)]
        meant = self._meant(alike, phrase.named)
        for aspect, said in self._vocabulary.settings_before(figure).items():
            others = [each for each in meant if not said & self._names[each].get(aspect, said)]
            if others and aspect not in phrase.named:
                return f"the text before it speaks of {' and '.join(sorted(said))}"
        exact = [
            each
            for each in meant
            if all(said <= self._names[each].get(aspect, set()) for aspect, said in phrase.named.items())
        ]
        # Where no set is named, a manuscript speaks of its test set.
        exact = [each for each in exact if TEST in self._names[each].get("data", ())] or exact
        tied = exact[0] if phrase.is_plain and len(set(map(_identity, exact))) == 1 else None
        if tied and _rounds(tied, figure):
            return tied
        alike = [
            each for each in alike if metrics & self._names[each]["metric"] or (tied and _differ_in_one_way(tied, each))
        ]
        same = [each for each in alike if _rounds(each, figure)]
        # An earlier sentence may have named a model or a subgroup, and an unknown word may name a class.
        may_be_of_class = "class" in phrase.named or not phrase.is_plain
        for known in sorted(same, key=_is_of_class):
            if self._fits(known, {"metric": metrics} | phrase.own) and (may_be_of_class or not _is_of_class(known)):
                return f"it has the digits of {known}, but its words do not settle that"
        if tied:
            return tied
        # In "accuracy and F1 were 94.3% and 94.2%", the accuracy has been given already.
        given = figure.before + figure.after if len(metrics) > 1 else ""
        already = {each.metric for each in meant if _written_like(each, figure) in given}
        meant = [each for each in meant if each.metric not in already]
        near = [each for each in meant if _is_one_off(each, figure)]
        if near and phrase.is_beside:
            return min(near, key=lambda each: _units_off(each, figure))
        if meant and (phrase.is_plain or phrase.is_attributed):  # whichever of these is meant, it is not that
            tested = [each for each in meant if TEST in self._names[each].get("data", ())]
            return min(tested or meant, key=lambda each: _units_off(each, figure))
        return ""

    def contradiction(self, known: StudyFigure, figure: Figure) -> str | None:
        """Return what a figure's own words plainly call it, if its reference is to something else."""
        phrase = self._vocabulary.read(figure)
        if "doubt" in phrase.own or known.metric.is_paired or known.metric.is_gap or not known.metric.spec.has_interval:
            return None
        if phrase.end and known.metric.end in {"low", "high"} - {phrase.end}:
            return f"the {phrase.end} end of an interval"
        for aspect in ("metric", "model", "subgroup", "class", "look"):
            said = phrase.stated.get(aspect, set())
            names = _names_of(known).get(aspect, set())
            if said and names and _lower(said).isdisjoint(_lower(names)):
                return " and ".join(sorted(said))
        for aspect in (CUT_OFF, TIME):
            said = phrase.stated.get(aspect, set())
            names = _names_of(known).get(aspect, set())
            kinds = set(map(settings.kind_of, names))
            others = [each for each in said if each in self._fixed_shares or settings.kind_of(each) in kinds]
            if names and others and said.isdisjoint(names):
                return " and ".join(sorted(others))
        return None

    def _fits(self, known: StudyFigure, named: Named) -> bool:
        """True if it answers to one of the names in each aspect."""
        return all(said & self._names[known].get(aspect, set()) for aspect, said in named.items())

    def _meant(self, figures: Sequence[StudyFigure], named: Named) -> list[StudyFigure]:
        """Those that fit. One of a subgroup, of a class or at a fixed share is meant only if that is named."""
        named = {"subgroup": {WHOLE_SET}} | named
        if CUT_OFF not in named:
            figures = [each for each in figures if not each.metric.spec.at_a_share]
        return [each for each in figures if ("class" in named or not _is_of_class(each)) and self._fits(each, named)]


def _lower(names: set[str]) -> set[str]:
    return {name.casefold() for name in names}


def _identity(known: StudyFigure) -> object:
    """A figure is one figure even if a rescoring repeats it, or if it describes the set and so every model has it."""
    source = known.source
    if not isinstance(source, Analysis):
        source = source.rescores or source
    model = known.whose.model if known.metric.spec.of_model else None
    return (source, known.metric, model, known.whose.where, known.value)


def _is_of_class(known: StudyFigure) -> bool:
    return bool(known.metric.classes)


def _is_like(known: StudyFigure, phrase: Phrase) -> bool:
    """True if both are the same end of an interval or neither is, and both are counts or neither is."""
    return known.metric.end == phrase.end and (
        known.metric.of_analysis or phrase.is_count == (known.metric.kind == "count")
    )


def _differ_in_one_way(one: StudyFigure, other: StudyFigure) -> bool:
    """True for two metrics of one model, or one metric of two models, looks or subgroups: what gets swapped."""
    is_same_model = (one.source, one.whose) == (other.source, other.whose)
    return one.metric == other.metric or (is_same_model and _is_of_class(one) == _is_of_class(other))


def _names_of(figure: StudyFigure) -> Named:
    """Everything that words could rightly call a figure, by aspect."""
    source = figure.source
    if isinstance(source, Analysis):
        (name,) = figure.metric.arguments
        metric = next((metric for metric, words in METRICS.items() if re.fullmatch(words, name, re.I)), name.lower())
        return {"metric": {metric}, "author": {OURS}, "subgroup": {WHOLE_SET}}
    names = {
        "metric": {figure.metric.name, *ALSO_CALLED.get(figure.metric.name, ())},
        "class": set(figure.metric.classes),
        "model": {figure.whose.model or source.lineup.primary},
        "subgroup": {WHOLE_SET},
        "column": set(),
        "look": {str(source.number)},
        "data": {source.set.name},
        "author": {OURS},
    }
    if figure.whose.where:
        column, value = figure.whose.where
        names["subgroup"] = {value, f"{column}={value}"}
        names["column"] = {column, SOME_SUBGROUP}
    if source.set.was_sealed:
        names["data"].add(TEST)
    if figure.metric.name == "auroc" and source.scoring.horizon:
        names["metric"] = {"auroc"}  # Harrell's C is another figure here
    return names | _settings_of(figure.metric, figure.result or source.score)


def _settings_of(metric: Metric, result: Result) -> Named:
    """The cut-off and the time at which a metric was computed. It has neither if it does not depend on them."""
    scoring = result.scoring
    found: Named = {}
    if metric.spec.is_a_scorers:
        return found
    if metric.spec.at_a_share:
        found[CUT_OFF] = {_fixed_share(metric)}
    elif metric.name in ("net_benefit", "net_benefit_all"):
        found[CUT_OFF] = {settings.at_threshold(scoring.risk_threshold)}
    elif metric.spec in NEED_LABELS:
        found[CUT_OFF] = {"the model's own" if result.threshold is None else settings.at_threshold(result.threshold)}
    if scoring.horizon and metric.spec in (*survival.NEED_A_HORIZON, survival.c_index, survival.uno_c):
        found[TIME] = settings.at_horizon(scoring.horizon, scoring.time_unit)
    return found


def _fixed_share(metric: Metric) -> str:
    """The ``90% specificity`` of ``sensitivity_at[0.9]``."""
    return settings.at_share(metric.spec.words.split()[-1], float(metric.arguments[0]))


def _words_for(figures: Sequence[StudyFigure]) -> dict[str, tuple[str, str]]:
    """The study's own names for things, each with its aspect and its meaning. A name for two things means neither."""
    specs = [spec for spec in EVERY_METRIC.values() if not spec.at_a_share]
    metrics = {words: ("metric", spec.name) for spec in specs for words in (spec.name, spec.words)}
    words = {name: meaning for name, meaning in metrics.items() if meaning[1] not in ("n", "p", "figure", "baseline")}
    meanings: dict[str, set[tuple[str, str]]] = defaultdict(set)

    def add(aspect: str, name: str, *, after: str) -> None:
        meanings[f"{after} {name}".lower()].add((aspect, f"{after}={name}" if aspect == "subgroup" else name))
        if len(name) > 1 and name.lower() not in NEUTRAL and re.search(r"[^\W\d]", name):  # not "a", nor "1"
            meanings[name.lower()].add((aspect, name))

    for figure in figures:
        if isinstance(figure.source, Analysis):
            words[figure.metric.arguments[0]] = ("metric", min(_names_of(figure)["metric"]))
        elif figure.metric.name == "n" and figure.result:
            words |= {name: ("metric", name) for name in figure.source.scoring.figures}
            add("data", figure.source.set.name, after="set")
            for name in (*figure.source.lineup.models, *(freeze.name for freeze in figure.source.lineup.freezes)):
                add("model", name, after="model")
            for name in figure.result.arguments:
                add("class", name, after="class")
            if figure.whose.where:
                add("subgroup", figure.whose.where[1], after=figure.whose.where[0])
                add("column", figure.whose.where[0], after="column")
    for name, meant in meanings.items():
        words[name] = meant.pop() if len(meant) == 1 else ("doubt", "unclear")
    return words
