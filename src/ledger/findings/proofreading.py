"""Comparing a document's figures with the ledger's, to find a slip in the last digit before a reader does."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal

from ledger.base import figures
from ledger.base.types import Json
from ledger.errors import LedgerError
from ledger.findings import references
from ledger.findings.references import Reference, ResultSource
from ledger.manuscripts import phrasing
from ledger.manuscripts.documents import Figure
from ledger.manuscripts.phrasing import FOREIGN, INTERVAL, SPECIFICITY, WORDS
from ledger.protocol.records import Analysis, Look
from ledger.protocol.study import Study
from ledger.tasks.metrics import PLACES_SHOWN, Undefined

_ROUNDED, _SLIPPED = Fraction(1, 2), Fraction(3, 2)
"""How many units of its last digit a figure may be off, as a correct rounding and as a slip of one."""


@dataclass(frozen=True)
class Finding:
    """The outcome of comparing one figure in a document with the ledger.

    Args:
        line: The line that holds the figure.
        written: The figure as the document writes it.
        status: ``agrees``, ``wrong``, or ``untied`` if it could not be tied to any figure of the ledger.
        reference: The ledger's figure that it was compared with, such as ``sealed:0 accuracy``.
        right: The ledger's value, written to the same number of digits.
        remark: Why the figure is untied, or could not be checked.
        file: The document, or the included file, that holds ``line``.
    """

    line: int
    written: str
    status: Literal["agrees", "wrong", "untied"]
    reference: str | None = None
    """The ledger's figure that it was compared with."""
    right: str | None = None
    remark: str | None = None
    file: str | None = None
    """The document, or the one of its inputs that holds ``line``."""

    def __str__(self) -> str:
        if self.status == "wrong" and self.right:
            return f"{self.written} should be {self.right} ({self.reference})"
        if self.status == "agrees":
            return f"{self.written} agrees with {self.reference}"
        said = "cannot be checked" if self.status == "wrong" else "is not tied to the ledger"
        return f"{self.written} {said}" + (f": {self.remark}" if self.remark else "")

    def to_json(self) -> Json:
        """Return the finding as ``--json`` prints it."""
        return asdict(self)


@dataclass(frozen=True)
class _Known:
    """One figure of the ledger that a document may quote."""

    source: ResultSource
    family: str
    name: str
    value: Fraction
    kind: str
    of_class: str | None = None
    headline: bool = True
    """Small counts by class or route are one away from too many numbers to accuse any."""

    def __str__(self) -> str:
        return f"{self.source.id} {self.name}"

    @cached_property
    def rough(self) -> float:
        """The value as a float, for ruling out candidates quickly."""
        return float(self.value)

    def scale(self, figure: Figure) -> int:
        """Return 100 if ``figure`` gives this value as a percentage, even with no % sign, and otherwise 1."""
        if self.kind == "proportion":
            return 100 if figure.percent or figure.value > 1 else 1
        return 100 if figure.percent and abs(self.value) <= 1 else 1

    def units_from(self, figure: Figure) -> Fraction:
        """Return how far ``figure`` is from this value, in units of its last digit."""
        scale, unit = self.scale(figure), Fraction(10) ** figure.exponent
        if self.name in ("auroc", "log_loss"):  # an author's own script knows more digits than a look keeps
            unit = max(unit, Fraction(scale, 10**PLACES_SHOWN))
        return abs(self.value * scale - Fraction(figure.value)) / unit

    def written_like(self, figure: Figure) -> str:
        """Return this value in the notation of ``figure``, with as many digits."""
        value = self.value * self.scale(figure)
        if re.search("[eE×x]", figure.written.partition("per")[0]):
            return f"{figures.significant(value, figure.digits):e}"
        if self.kind == "count":
            return f"{int(value):,}"
        if self.vanishes_in(figure):
            return figures.p_value(value)
        return figures.decimal(value, -figure.exponent) + ("%" if figure.percent else "")

    def vanishes_in(self, figure: Figure) -> bool:
        """True for a p value that would round to nought at the digits of ``figure``, which nobody writes."""
        return self.name == "p" and self.value < Fraction(10) ** figure.exponent / 2

    def finding(self, figure: Figure, status: Literal["agrees", "wrong"]) -> Finding:
        """Return the finding that ``figure`` agrees with this value, or is wrong about it."""
        return Finding(figure.line, figure.written, status, str(self), self.written_like(figure), file=figure.file)

    def is_of_look(self, numbers: Collection[int | None]) -> bool:
        """True if it comes from a look with one of these numbers."""
        return isinstance(self.source, Look) and self.source.number in numbers


def proofread(study: Study, sources: Sequence[ResultSource], written: Sequence[Figure]) -> list[Finding]:
    """Compare the figures ``written`` in a document with those of the looks and analyses in ``sources``.

    Returns:
        A finding for each figure, except those marked ``ignore`` and whole numbers that seem to be no result.
    """
    reader = _Proofreader(study, list(sources))
    return [finding for figure in written if (finding := reader.judge(figure))]


class _Proofreader:
    """Decides which figure of the ledger each written figure is meant to be."""

    def __init__(self, study: Study, sources: list[ResultSource]) -> None:
        self.study, self.sources = study, sources
        self.known: dict[str, list[_Known]] = defaultdict(list)
        for source in reversed(sources):
            for known in _of_look(source) if isinstance(source, Look) else _of_analysis(source):
                self.known[known.family].append(known)
        unworded = self.known.keys() - {*WORDS, INTERVAL, SPECIFICITY, ""}
        self.words = phrasing.Vocabulary(unworded)
        self.by_name_alone = {family for family in unworded if isinstance(self.known[family][0].source, Look)}
        looks = [source for source in sources if isinstance(source, Look)]
        self.look_numbers = {look.number for look in looks}
        self.sizes = {look.score.n for look in looks}
        self.classes = {known.of_class for known in self.known.get("recall", []) if known.of_class}

    def judge(self, figure: Figure) -> Finding | None:
        """Return the finding for one figure, or None if it is not to be checked."""
        if figure.reference:
            return None if figure.reference.lower() == "ignore" else self._by_reference(figure, figure.reference)
        named = self.words.beside(figure)
        if not figure.whole or self._values(named, figure):
            return self._by_words(figure, named)
        # Most whole numbers are years, sizes and the like. One that is out of a whole set may be its score.
        if phrasing.out_of(figure) in self.sizes and (found := self._by_words(figure, ["correct"])).right:
            return found
        return None

    def _by_reference(self, figure: Figure, text: str) -> Finding:
        def failed(remark: str) -> Finding:
            return Finding(figure.line, figure.written, "wrong", text, remark=remark, file=figure.file)

        try:
            reference = Reference.parse(text)
            source = reference.resolve(self.study, self.sources)
        except LedgerError as error:
            return failed(str(error).rstrip("."))
        metric = reference.metric
        value = reference.value(source)
        if isinstance(value, Undefined):
            return failed(f"{text} is undefined: {value.reason}")
        known, bounds = _Known(source, metric.name, str(metric), value, metric.kind), phrasing.relation(figure)
        holds = bounds and bounds(value * known.scale(figure), Fraction(figure.value))
        return known.finding(figure, "agrees" if holds or known.units_from(figure) <= _ROUNDED else "wrong")

    def _by_words(self, figure: Figure, named: list[str]) -> Finding:
        if (look := phrasing.look_meant(figure)) is not None and look not in self.look_numbers:
            return _untied(figure, f"the ledger has no result for look {look}")
        looks = phrasing.looks_named(figure)
        for candidates, most in self._attempts(figure, named):
            near = _within(most, figure, candidates)
            if most == _SLIPPED:
                near = [known for known in near if self._may_be_meant(known, figure, looks)]
            if near:
                known = min(near, key=lambda each: self._rank(each, figure, looks, most))
                return self._slip(known, figure) if most == _SLIPPED else self._match(known, figure)
        return _untied(figure)

    def _attempts(self, figure: Figure, named: list[str]) -> Iterator[tuple[list[_Known], Fraction]]:
        """The values that a figure may be, and how far off, from the likeliest reading to the least."""
        beside = self._values(named, figure)
        yield beside, _ROUNDED
        if "accuracy" in named and (classes := self._classes_in(figure, abbreviated=True)):
            # A class's accuracy is its recall.
            yield [known for known in self._values(["recall"], figure) if known.of_class in classes], _ROUNDED
        if self._all_known(named):
            yield beside, _SLIPPED
        # Three digits seldom match by chance. With fewer, only the words beside a figure can say what it is.
        if figure.whole or figure.digits < 3 or not self._all_known(named):
            return
        in_sentence = self.words.nearby(figure)
        nearby = self._values(in_sentence, figure)
        yield nearby, _ROUNDED
        families = [each for each in self.known if each != INTERVAL or phrasing.may_end_an_interval(figure)]
        anywhere = [] if beside else self._values(families, figure)
        # There are many values by class, so one of them matches by chance more often than a slip is made.
        hinted = self._classes_in(figure, abbreviated=True)
        yield [known for known in anywhere if known.of_class is None or known.of_class in hinted], _ROUNDED
        if self._all_known(in_sentence) and phrasing.carries_on(figure) and INTERVAL not in named:
            yield nearby, _SLIPPED
        yield anywhere, _ROUNDED

    def _all_known(self, families: Sequence[str]) -> bool:
        # A name such as F1 has several definitions, so a figure that differs from ours is no slip of its neighbour's.
        if len(set(families)) > 1 and self.by_name_alone.intersection(families):
            return False
        return FOREIGN not in families and (SPECIFICITY not in families or SPECIFICITY in self.known)

    def _values(self, families: Sequence[str], figure: Figure) -> list[_Known]:
        values = [known for family in families for known in self.known.get(family, [])]
        if figure.whole:
            return [known for known in values if known.kind != "proportion" and not 0 < abs(known.rough) < 1]
        return [known for known in values if known.kind != "count"]

    def _classes_in(self, figure: Figure, *, abbreviated: bool = False) -> set[str]:
        """The classes that are named around a figure. If ``abbreviated``, "muscle" names MUS."""
        around = f"{figure.column} {figure.row} {figure.before} {figure.after}".casefold()
        end = "" if abbreviated else r"(?!\w|[.,]\d)"
        present = [name for name in self.classes if name.casefold() in around]
        return {name for name in present if re.search(rf"(?<![\w.]){re.escape(name.casefold())}{end}", around)}

    def _is_of_another_class(self, known: _Known, figure: Figure) -> bool:
        named = self._classes_in(figure) if known.of_class else set()
        return bool(named) and known.of_class not in named | self._classes_in(figure, abbreviated=True)

    def _may_be_meant(self, known: _Known, figure: Figure, looks: set[int]) -> bool:
        if looks and not looks & self.look_numbers:
            return False
        return known.headline and not known.vanishes_in(figure) and not self._is_of_another_class(known, figure)

    def _rank(self, known: _Known, figure: Figure, looks: set[int], most: Fraction) -> tuple[bool, bool, Fraction]:
        distance = known.units_from(figure) if most == _SLIPPED else Fraction(0)
        return not known.is_of_look(looks), self._is_of_another_class(known, figure), distance

    def _match(self, known: _Known, figure: Figure) -> Finding:
        look = phrasing.look_meant(figure)
        if look is not None and not known.is_of_look([look]):
            return _untied(figure, f"it matches {known}, but is given for look {look}")
        if self._is_of_another_class(known, figure):
            return _untied(figure, f"it matches {known}, but is given for another class")
        return known.finding(figure, "agrees")

    def _slip(self, known: _Known, figure: Figure) -> Finding:
        doubt = self.words.doubt(figure)
        if isinstance(known.source, Look) and known.source.set.was_sealed and phrasing.is_of_other_data(figure):
            doubt = "about other data"
        if doubt:
            return _untied(figure, f"{known} is {known.written_like(figure)}, but this seems to be {doubt}")
        return known.finding(figure, "wrong")


def _untied(figure: Figure, remark: str | None = None) -> Finding:
    return Finding(figure.line, figure.written, "untied", remark=remark, file=figure.file)


def _within(most: Fraction, figure: Figure, candidates: Sequence[_Known]) -> list[_Known]:
    # Floats rule out nearly every candidate, which spares the exact arithmetic.
    written = float(figure.value)
    reach = 2 * float(f"1e{max(figure.exponent, 2 - PLACES_SHOWN)}") + abs(written) * 1e-12
    return [
        known
        for known in candidates
        if min(abs(known.rough - written), abs(100 * known.rough - written)) <= reach
        and known.units_from(figure) <= most
    ]


def _of_look(look: Look) -> Iterator[_Known]:
    score = look.score
    metrics = [*score.all_metrics(), replace(score.headline, end="low"), replace(score.headline, end="high")]
    two_classes = sum(each.name == "recall" and isinstance(score.value(each), Fraction) for each in metrics) == 2
    for metric in metrics:
        if isinstance(value := score.value(metric), Undefined):
            continue
        family = INTERVAL if metric.end else metric.name
        of_class = metric.arguments[0] if metric.arguments else None
        known = _Known(look, family, str(metric), value, metric.kind, of_class, metric.kind != "count" or not of_class)
        yield known
        if family in ("accuracy", "recall"):  # as in "94.3% were called correctly"
            yield replace(known, family="correct", headline=not of_class)
        if family == "recall" and two_classes:
            yield replace(known, family=SPECIFICITY, of_class=None)
    for family in ("correct", "changed"):  # the total, as in "5,073 correct of 5,380"
        yield _Known(look, family, "n", Fraction(score.n), "count", headline=False)
    if isinstance(score.interval, Undefined):  # reports give each group's figure in its place
        for group in score.group_figures()[0]:
            yield _Known(look, "accuracy", "accuracy of a group", group.value, "proportion", headline=False)
    elif score.by_group:
        yield from (_Known(look, INTERVAL, "interval by groups", end, "proportion") for end in score.interval)
    yield from (_Known(look, *quotable, headline=False) for quotable in score.quotables())


def _of_analysis(analysis: Analysis) -> Iterator[_Known]:
    for name, text in references.figures_of(analysis).items():
        family = next((family for family, words in WORDS.items() if re.fullmatch(words, name, re.IGNORECASE)), name)
        yield _Known(analysis, family, f"figure[{name}]", Fraction(text), "number")
