"""Comparing a document's figures with the ledger's. One agrees only if a reference or its own words say what it is."""

import operator
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from typing import Literal

from ledger.base import figures
from ledger.base.types import Json
from ledger.errors import InputError, LedgerError
from ledger.findings import catalogue
from ledger.findings.catalogue import StudyFigure
from ledger.findings.figure_names import FigureIndex
from ledger.findings.references import Reference, ResultSource
from ledger.manuscripts import phrasing
from ledger.manuscripts.documents import Figure
from ledger.manuscripts.phrasing import Phrase
from ledger.protocol import standings
from ledger.protocol.records import Look
from ledger.protocol.study import Study
from ledger.tasks.metrics import PLACES_SHOWN, Undefined

_ROUNDED, _SLIPPED = Fraction(1, 2), Fraction(3, 2)
"""How many units of its last digit a figure may be off, as a correct rounding and as a slip of one."""
_IN_POINTS = re.compile(r"\s*(?:(?:percentage[\s-])?points?\b|pp\b|(?:[–-]|to)\s*[-−]?[\d.]+\s?%)")


@dataclass(frozen=True)
class Finding:
    """The outcome of comparing one figure in a document with the ledger.

    Args:
        line: The line that holds the figure. In a Word file it is the paragraph or table row.
        written: The figure as the document writes it.
        status: ``agrees``, ``wrong``, or ``untied`` if nothing says which figure of the ledger it is.
        reference: The ledger's figure that it was compared with, such as ``sealed:0 accuracy``. An untied figure has
            one if it has the same digits.
        right: The ledger's value, written to the same number of digits. None for an untied figure.
        remark: Why the figure is untied, or could not be checked.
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
        weak = f", which is {self.standing}" if self.is_weak else ""
        if self.status == "wrong" and self.right:
            return f"{self.written} should be {self.right} ({self.reference})"
        if self.status == "agrees":
            return f"{self.written} agrees with {self.reference}{weak}"
        said = "cannot be checked" if self.status == "wrong" else "is not tied to the ledger"
        return f"{self.written} {said}" + (f": {self.remark}" if self.remark else "")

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
    return [finding for figure in written if (finding := reader.judge(figure))]


class _Proofreader:
    """Decides which figure of the ledger each written figure is said to be."""

    def __init__(self, study: Study, sources: list[ResultSource]) -> None:
        self.study = study
        self.sources = sources
        self.figures = catalogue.figures_of(sources)
        self.index = FigureIndex(self.figures)
        self.standing = cache(lambda source: standings.standing(study, source))

    @cached_property
    def _by_name(self) -> dict[str, StudyFigure]:
        return catalogue.by_macro(self.figures) | catalogue.by_variable(self.figures)

    @cached_property
    def _rough(self) -> list[tuple[float, StudyFigure]]:
        whole_set = (each for each in self.index.figures if not each.whose.where and each.metric.kind != "count")
        return [(float(each.value), each) for each in whole_set]

    def judge(self, figure: Figure) -> Finding | None:
        """Return the finding for one figure, or None if it is not to be checked."""
        if (figure.reference or "").lower() == "ignore":
            return None
        phrase = self.index.vocabulary.read(figure)
        if figure.reference:
            return replace(self._by_reference(figure, figure.reference, phrase), explicit=True)
        if figure.whole and phrasing.out_of(figure) in self.index.sizes:  # it may be the score of a whole set
            is_named = "metric" in phrase.named
            phrase = replace(
                phrase, named={"metric": {"correct"}} | phrase.named, is_plain=phrase.is_plain and is_named
            )
        elif figure.whole and not self._is_whole_result(figure, phrase):
            return None
        return self._by_words(figure, phrase)

    def _is_whole_result(self, figure: Figure, phrase: Phrase) -> bool:
        """Most whole numbers are years, sizes and the like. A result is given as a count, or as a metric's value."""
        metrics = phrase.own.get("metric", set())
        if metrics & {"correct", "gained", "lost", "changed"}:
            return not re.search(r"\d\s*(?:/|(?:out )?of(?: the)?)\s*\Z", figure.before)
        is_stated = re.search(r"(?:\A|\b(?:was|is|of)|(?<![nN] )(?<![nN])[=:])\s*\Z", figure.before)
        return bool(metrics and is_stated) and figure.value not in self.index.sizes

    def _by_reference(self, figure: Figure, text: str, phrase: Phrase) -> Finding:
        try:
            known = self._referred_to(figure, text)
        except LedgerError as error:
            written = figure.written if figure.macro is None else text
            return Finding(figure.line, written, "wrong", text, remark=str(error).rstrip("."), file=figure.file)
        if not figure.written:
            remark = "its value was not found. Write the macros or _variables.yml again, where the document reads them"
            return replace(_untied(figure, remark), written=text)
        bounds = None if figure.macro else phrasing.relation(figure)
        holds = (
            bounds(known.value * _scale(known, figure), Fraction(figure.value)) if bounds else _rounds(known, figure)
        )
        if not holds:
            return self._finding(known, figure, "wrong")
        if other := self._contradiction(known, phrase):
            return _untied(figure, f"it is {known}, but its words name {other}")
        return self._finding(known, figure, "agrees")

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
        if not isinstance(source, Look):
            return StudyFigure(source, reference.metric, whose, value)
        model = next((name for name in source.lineup.models if name.casefold() == (whose.model or "").casefold()), None)
        return StudyFigure(source, source.score.own(reference.metric), whose._replace(model=model), value, source.score)

    def _contradiction(self, known: StudyFigure, phrase: Phrase) -> str | None:
        """What a figure's own clause plainly calls it, if its reference is to something else."""
        if not phrase.clause_is_plain or "doubt" in phrase.own or not known.metric.spec.has_interval:
            return None
        if phrase.end and not (known.metric.end or "").endswith(phrase.end):
            return f"the {phrase.end} end of an interval"
        for aspect in () if known.metric.is_paired else ("metric", "model", "subgroup", "class", "look"):
            said = phrase.own.get(aspect, set())
            names = {name.casefold() for name in self.index.names_of(known).get(aspect, ())}
            if said and names and not names & {name.casefold() for name in said}:
                return " and ".join(sorted(said))
        return None

    def _by_words(self, figure: Figure, phrase: Phrase) -> Finding:
        if phrase.end and "method" in phrase.named:
            return _untied(figure, "its interval may be of another kind than the ledger's")
        meant = self._meant(figure, phrase, exactly=True)
        is_tied = phrase.is_plain and len(meant) == 1
        if is_tied and _rounds(meant[0], figure):
            return self._finding(meant[0], figure, "agrees")
        # An earlier sentence may have named a look or a subgroup, and an unknown word may name a class.
        loosely = {"metric": phrase.named.get("metric", set())} | phrase.own
        possible = [each for each in self.index.fitting(loosely, operator.and_) if _is_like(each, figure, phrase)]
        for known in possible:
            if _rounds(known, figure) and not (phrase.is_plain and _is_of_class(known) and "class" not in phrase.own):
                return _untied(figure, f"it has the digits of {known}, but its words do not settle that", known)
        if is_tied and self._is_swapped(meant[0], figure, phrase):
            return self._finding(meant[0], figure, "wrong")
        near = [each for each in self._meant(figure, phrase) if self._is_slip(each, figure, phrase)]
        if near:
            return self._finding(min(near, key=lambda each: _units_off(each, figure)), figure, "wrong")
        unqualified = replace(
            phrase, named={key: phrase.named[key] for key in phrase.named.keys() - {"author", "data"}}
        )
        if near := [each for each in self._meant(figure, unqualified) if self._is_slip(each, figure, phrase)]:
            doubt = "someone else's" if "others" in phrase.named.get("author", ()) else "about other data"
            return _untied(figure, f"{near[0]} is {_written_like(near[0], figure)}, but this seems to be {doubt}")
        if is_tied:
            return _untied(figure, f"{meant[0]} is {_written_like(meant[0], figure)}")
        return _untied(figure, like=self._with_digits_of(figure))

    def _with_digits_of(self, figure: Figure) -> StudyFigure | None:
        """A figure of the whole set that has the same three digits or more, perhaps by chance."""
        if figure.digits < 3 or figure.whole:
            return None
        written = float(figure.value)
        reach = float(f"1e{max(figure.exponent, -2)}")
        # Floats rule out nearly every figure, which spares the exact arithmetic.
        near = (each for value, each in self._rough if min(abs(value - written), abs(100 * value - written)) <= reach)
        return next((each for each in near if _rounds(each, figure)), None)

    def _meant(self, figure: Figure, phrase: Phrase, *, exactly: bool = False) -> list[StudyFigure]:
        """The figures that answer to all that is named, or else to one name of each aspect."""
        named = phrase.named
        found = [
            each
            for each in self.index.fitting(named, operator.le if exactly else operator.and_)
            if _is_like(each, figure, phrase)
            and (not each.whose.where or "subgroup" in named)
            and (not _is_of_class(each) or "class" in named)
        ]
        # Where no set is named, a manuscript speaks of its test set.
        sealed = [each for each in found if isinstance(each.source, Look) and each.source.set.was_sealed]
        return sealed or found

    def _is_swapped(self, known: StudyFigure, figure: Figure, phrase: Phrase) -> bool:
        """True if it is the value of another metric of the same model, or of another model, look or subgroup."""
        return (
            figure.digits > 2
            and not (figure.whole or phrase.end)
            and any(
                _rounds(each, figure)
                for each in self.index.figures
                if _is_like(each, figure, phrase)
                and (each.metric == known.metric or (each.source, each.whose) == (known.source, known.whose))
            )
        )

    def _is_slip(self, known: StudyFigure, figure: Figure, phrase: Phrase) -> bool:
        """True if it is one off in its last digit, and nothing suggests that it is about something else."""
        if not phrase.is_beside or _vanishes(known, figure) or not _ROUNDED < _units_off(known, figure) <= _SLIPPED:
            return False
        if figure.whole:
            return phrase.clause_is_plain or ("metric" in phrase.own and phrasing.out_of(figure) in self.index.sizes)
        # In "accuracy and F1 were 94.3% and 94.2%", the accuracy has been given already.
        is_given = _written_like(known, figure) in f"{figure.before} {figure.after}"
        return not (is_given and len(phrase.named["metric"]) > 1)

    def _finding(self, known: StudyFigure, figure: Figure, status: Literal["agrees", "wrong"]) -> Finding:
        right = _written_like(known, figure)
        standing = self.standing(known.source)
        return Finding(figure.line, figure.written, status, str(known), right, file=figure.file, standing=standing)


def _untied(figure: Figure, remark: str | None = None, like: StudyFigure | None = None) -> Finding:
    return Finding(figure.line, figure.written, "untied", str(like) if like else None, remark=remark, file=figure.file)


def _is_of_class(known: StudyFigure) -> bool:
    return bool(known.metric.arguments) and not known.metric.of_analysis


def _is_like(known: StudyFigure, figure: Figure, phrase: Phrase) -> bool:
    """True if both are the same end of an interval or neither is, and both could be counts or neither is."""
    if known.metric.end != phrase.end:
        return False
    if known.metric.kind == "count":
        return figure.whole
    is_count = phrasing.out_of(figure) or "correct" in phrase.own.get("metric", ())
    return not (figure.whole and is_count) or known.metric.of_analysis


def _scale(known: StudyFigure, figure: Figure) -> int:
    """100 if ``figure`` gives the value as a percentage, even with no % sign, and otherwise 1."""
    if known.metric.spec.bounds[1] != 1:
        return 100 if figure.percent and abs(known.value) <= 1 else 1
    is_headed = "%" in re.sub(r"95\s?%", "", f"{figure.column} {figure.row}") and not figure.macro
    in_points = known.metric.end != "diff.p" and (is_headed or _IN_POINTS.match(figure.after))
    return 100 if figure.percent or abs(figure.value) > 1 or in_points else 1


def _units_off(known: StudyFigure, figure: Figure) -> Fraction:
    """How far ``figure`` is from the value, in units of its last digit, or of the last that the look kept."""
    scale = _scale(known, figure)
    unit = Fraction(10) ** figure.exponent
    if known.result and known.result.scoring.intervals == "sample" and known.metric.name in ("auroc", "log_loss"):
        unit = max(unit, Fraction(scale, 10**PLACES_SHOWN))
    elif known.result and known.value and known.metric.spec.shown_as == "decimal":
        unit = max(unit, scale * Fraction(10) ** (figures.significant(known.value, 5).adjusted() - 4))
    return abs(known.value * scale - Fraction(figure.value)) / unit


def _rounds(known: StudyFigure, figure: Figure) -> bool:
    return _units_off(known, figure) <= _ROUNDED


def _vanishes(known: StudyFigure, figure: Figure) -> bool:
    """True for a p value that would round to nought at the digits of ``figure``, which nobody writes."""
    is_p = known.metric.name == "p" or known.metric.end == "diff.p"
    return is_p and known.value < Fraction(10) ** figure.exponent / 2


def _written_like(known: StudyFigure, figure: Figure) -> str:
    """The value in the notation of ``figure``, with as many digits."""
    value = known.value * _scale(known, figure)
    if re.search("[eE×x^⁻]", figure.written.partition("per")[0]):
        return f"{figures.significant(value, figure.digits):e}"
    if known.metric.kind == "count":
        return f"{int(value):,}"
    if _vanishes(known, figure):
        return figures.p_value(value)
    return figures.decimal(value, -figure.exponent) + ("%" if figure.percent else "")
