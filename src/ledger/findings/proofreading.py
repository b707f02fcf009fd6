"""Comparing a document's figures with the ledger's. One agrees only if a reference or its own words say what it is."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from typing import Literal

from ledger.base.types import Json
from ledger.errors import InputError, LedgerError
from ledger.findings import catalogue, digits
from ledger.findings.catalogue import StudyFigure
from ledger.findings.references import Reference, ResultSource
from ledger.findings.word_ties import WordTies
from ledger.manuscripts import phrasing
from ledger.manuscripts.documents import Figure
from ledger.protocol import standings
from ledger.protocol.records import Analysis
from ledger.protocol.study import Study
from ledger.tasks.metrics import Undefined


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
        weak = f", which is {self.standing}" if self.is_weak else ""
        if self.status == "wrong" and self.right:
            return f"{self.written} should be {self.right} ({self.reference})"
        if self.status == "agrees":
            return f"{self.written} agrees with {self.reference}{weak}"
        if self.status == "wrong" and self.standing:
            return f"{self.written} is {self.reference}, but {self.remark}"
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
        self.words = WordTies(self.figures)
        self.standing = cache(lambda source: standings.standing(study, source))

    @cached_property
    def _by_name(self) -> dict[str, StudyFigure]:
        return catalogue.by_macro(self.figures) | catalogue.by_variable(self.figures)

    def judge(self, figure: Figure) -> Finding | None:
        """Return the finding for one figure, or None if it is not to be checked."""
        if figure.reference:
            is_ignored = figure.reference.lower() == "ignore" and not figure.macro
            return None if is_ignored else replace(self._by_reference(figure, figure.reference), explicit=True)
        tie = self.words.tie(figure)
        if isinstance(tie, StudyFigure):
            return self._finding(tie, figure, agrees=digits.rounds(tie, figure))
        return (
            None
            if tie is None
            else Finding(figure.line, figure.written, "untied", remark=tie or None, file=figure.file)
        )

    def _by_reference(self, figure: Figure, text: str) -> Finding:
        try:
            known = self._referred_to(figure, text)
        except LedgerError as error:
            written = figure.written if figure.macro is None else text
            return Finding(figure.line, written, "wrong", text, remark=str(error).rstrip("."), file=figure.file)
        if not figure.written:
            remark = "its value was not found. Write the macros or _variables.yml again, where the document reads them"
            return Finding(figure.line, text, "untied", remark=remark, file=figure.file)
        if other := self.words.contradiction(known, figure):
            return replace(self._finding(known, figure, agrees=False), right=None, remark=f"its words name {other}")
        if not figure.macro and (bounds := phrasing.relation(figure)):
            value = known.value * digits.scale_of(known, figure)
            return self._finding(known, figure, agrees=bounds(value, Fraction(figure.value)))
        return self._finding(known, figure, agrees=digits.rounds(known, figure))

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
        right = digits.written_like(known, figure)
        standing = self.standing(known.source)
        return Finding(figure.line, figure.written, status, str(known), right, file=figure.file, standing=standing)
