"""Comparing a document's figures with the ledger's, to find a slip in the last digit before a reader does."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Literal

from ledger import documents, figures, references
from ledger.conditions import Metric
from ledger.documents import Figure
from ledger.entries import Json
from ledger.errors import LedgerError
from ledger.project import Project
from ledger.records import Analysis, Look
from ledger.references import Reference, Source
from ledger.scoring import Undefined
from ledger.study import Study

_WORDS = {
    "balanced_accuracy": r"balanced(?:[\s_-]+(?:accuracy|agreement|acc))?|bacc|(?:mean|macro|average)[\s-]+recall",
    "baseline": r"(?:majority(?:[\s-]+class)?(?:\s+baseline)?|baseline)(?:\s+accuracy)?",
    "accuracy": r"accurac(?:y|ies)|acc|agreement",
    "recall": r"recalls?|sensitivity",
    "precision": r"precision|PPV|positive\s+predictive\s+value",
    "auroc": r"AUROC|(?:ROC[\s-])?AUC",
    "log_loss": r"log[\s_-]?loss|cross[\s-]entropy",
    "p": r"p(?:[\s-]value)?(?=\s*(?:[=≈<~]|of\b|\Z))",
    "correct": r"correct(?:ly)?",
    "gained": r"gained",
    "lost": r"lost",
    "changed": r"changed",
}
"""The words that name each family of metrics. Where two could match, the first wins."""

_BOUND = re.compile(
    r"(?:[<>≥≤±]=?|\b(?:above|below|over|under|least|most|than|exceeds?|exceeding|by))\s*\Z", re.IGNORECASE
)
_RESULT = re.compile(r"\d[.·,]\d|\d\s?%(?!\s*(?:CI|confidence|interval))")
_LOOK = re.compile(r"\blook[\s-]+(\d+)\b", re.IGNORECASE)
_OPENS_INTERVAL = r"(?:[\d%]\s*[(\[]|\b(?:CI|interval)[\s:,=(\[]*)\s*"
_TO = r"\s*(?:[–,-]|to)\s*"
_LOW_END = re.compile(rf"{_OPENS_INTERVAL}\Z", re.IGNORECASE)
_HIGH_END = re.compile(rf"{_OPENS_INTERVAL}[\d.]+%?{_TO}\Z", re.IGNORECASE)
_LEADS_UP = re.compile(r"[^\w;]*+(?:\w[\w:-]*+[^\w;]*+){0,6}\Z")
_FOLLOWS = re.compile(
    r"\s*(?:[(\[][^()\[\]]*[)\]]\s*|of\s+[\d,]+\s+)?(?:(?!(?:and|or|with|but|while)\b)[a-z-]+\s+){0,2}\Z"
)


@dataclass(frozen=True)
class Finding:
    line: int
    written: str
    status: Literal["agrees", "wrong", "untied"]
    reference: str | None = None
    """The ledger's figure that it was compared with."""
    right: str | None = None
    remark: str | None = None

    def __str__(self) -> str:
        if self.status == "wrong" and self.right:
            return f"{self.written} should be {self.right} ({self.reference})"
        if self.status == "agrees":
            return f"{self.written} agrees with {self.reference}"
        said = "cannot be checked" if self.status == "wrong" else "is not tied to the ledger"
        return f"{self.written} {said}" + (f": {self.remark}" if self.remark else "")

    def to_json(self) -> Json:
        return asdict(self)


@dataclass(frozen=True)
class _Known:
    source: Source
    family: str
    name: str
    value: Fraction
    kind: str
    of_class: str | None = None
    headline: bool = True
    """Small counts by class or route are one away from too many numbers to accuse any."""

    @cached_property
    def rough(self) -> float:
        return float(self.value)

    def scaled(self, figure: Figure) -> Fraction:
        """On the scale of ``figure``, which may be a percentage whose sign is in a header."""
        in_per_cent = figure.value > 1 if self.kind == "proportion" else figure.percent and abs(self.value) <= 1
        return self.value * (100 if in_per_cent or (figure.percent and self.kind == "proportion") else 1)

    def units_from(self, figure: Figure) -> Fraction:
        """How far off ``figure`` is, in units of its last digit. Up to a half is a correct rounding."""
        return abs(self.scaled(figure) - Fraction(figure.value)) / Fraction(10) ** _exponent(figure)

    def written_like(self, figure: Figure) -> str:
        value = self.scaled(figure)
        if re.search("[eE×x]", figure.written.partition("per")[0]):
            return f"{figures.significant(value, len(figure.value.as_tuple().digits)):e}"
        if self.kind == "count":
            return f"{int(value):,}"
        return figures.decimal(value, -_exponent(figure)) + ("%" if figure.percent else "")

    def finding(self, figure: Figure) -> Finding:
        agrees = self.units_from(figure) <= Fraction(1, 2)
        reference = f"{self.source.id} {self.name}"
        return Finding(
            figure.line, figure.written, "agrees" if agrees else "wrong", reference, self.written_like(figure)
        )


def _exponent(figure: Figure) -> int:
    return int(figure.value.as_tuple().exponent)


def check_document(project: Project, document: str | Path) -> list[Finding]:
    """What the ledger says of each figure in a text, Markdown or LaTeX file."""
    study = project.study()
    return proofread(study, references.results(study), documents.read(document))


def proofread(study: Study, sources: Sequence[Source], written: Sequence[Figure]) -> list[Finding]:
    reader = _Proofreader(study, list(sources))
    return [finding for figure in written if (finding := reader.judge(figure))]


class _Proofreader:
    def __init__(self, study: Study, sources: list[Source]) -> None:
        self.study, self.sources = study, sources
        self.known: dict[str, list[_Known]] = defaultdict(list)
        for source in reversed(sources):
            for known in _of_look(source) if isinstance(source, Look) else _of_analysis(source):
                self.known[known.family].append(known)
        own = sorted(self.known.keys() - {*_WORDS, "interval", ""}, key=lambda name: (-len(name), name))
        words = {name: r"[\s_-]+".join(map(re.escape, re.split(r"[\s_-]+", name))) for name in own} | _WORDS
        self.families = list(words)
        self.words = re.compile(rf"\b(?:{'|'.join(f'({each})' for each in words.values())})\b", re.IGNORECASE)
        self.look_numbers = {str(source.number) for source in sources if isinstance(source, Look)}

    def judge(self, figure: Figure) -> Finding | None:
        if figure.reference:
            return None if figure.reference.lower() == "ignore" else self._by_reference(figure, figure.reference)
        whole = not figure.percent and _exponent(figure) >= 0
        beside = self._values(self._named_beside(figure), figure)
        if whole and not beside:
            return None  # a year, a size, or some other number that is no result
        untied = Finding(figure.line, figure.written, "untied")
        looks = set(_LOOK.findall(figure.row) or _LOOK.findall(f"{figure.before} {figure.after}"))
        if _LOOK.search(figure.row) and not looks & self.look_numbers:
            return Finding(figure.line, figure.written, "untied", remark=f"the ledger has no result for {figure.row}")
        may_accuse = not _BOUND.search(figure.before[-20:]) and (not looks or bool(looks & self.look_numbers))
        # Three digits seldom match by chance. With fewer, only the words beside a figure can say what it is.
        precise = not whole and len(figure.value.as_tuple().digits) >= 3
        nearby = self._values(self._named_in(f"{figure.before} | {figure.after}"), figure) if precise else []
        anywhere = self._values(list(self.known), figure) if precise and not beside else []
        steps = [(beside, False), (beside, True), (nearby, False), (anywhere, False), (nearby, True)]
        for candidates, slipped in steps:
            if (may_accuse or not slipped) and (known := _closest(candidates, figure, looks, slipped)):
                return _in_its_row(known, figure, looks)
        return untied

    def _by_reference(self, figure: Figure, text: str) -> Finding:
        try:
            reference = Reference.parse(text)
            source = reference.resolve(self.study, self.sources)
        except LedgerError as error:
            return Finding(figure.line, figure.written, "wrong", text, remark=str(error).rstrip("."))
        metric = reference.metric
        value = references.value_of(source, metric)
        if isinstance(value, Undefined):
            return Finding(figure.line, figure.written, "wrong", text, remark=f"{text} is undefined: {value.reason}")
        return _Known(source, metric.name, str(metric), value, metric.kind).finding(figure)

    def _family(self, word: re.Match[str]) -> str:
        return self.families[(word.lastindex or 1) - 1]

    def _named_in(self, text: str) -> list[str]:
        return [self._family(word) for word in self.words.finditer(text)]

    def _named_beside(self, figure: Figure) -> list[str]:
        """The metrics that lead up to a figure or directly follow it, or else head its column or row."""
        close = figure.before[-40:]
        if _HIGH_END.search(close) or (_LOW_END.search(close) and re.match(rf"{_TO}\d", figure.after)):
            named = self._named_in(figure.before)[-1:] or self._named_in(f"{figure.after} | {figure.column}")[:1]
            return ["interval"] if named == ["accuracy"] else []
        leading = [
            self._family(word)
            for word in self.words.finditer(figure.before)
            if _LEADS_UP.match(gap := figure.before[word.end() :]) and not _RESULT.search(gap)
        ]
        following = self.words.search(figure.after)
        # In "accuracy 94.3% balanced 92.1%", the second word belongs to the figure after it.
        is_taken = leading and following and re.match(r"[\s:=]*\d", figure.after[following.end() :])
        if following and not is_taken and _FOLLOWS.match(figure.after[: following.start()]):
            return [self._family(following)]
        return leading or self._named_in(figure.column) or self._named_in(figure.row)

    def _values(self, families: Sequence[str], figure: Figure) -> list[_Known]:
        whole = not figure.percent and _exponent(figure) >= 0
        kinds = ("count", "number") if whole else ("proportion", "number")
        values = [known for family in families for known in self.known.get(family, []) if known.kind in kinds]
        around = f"{figure.column} {figure.row} {figure.before} {figure.after}"
        classes = {known.of_class for known in values if known.of_class}
        named = {name for name in classes if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", around, re.IGNORECASE)}
        return [known for known in values if not named or known.of_class is None or known.of_class in named]


def _closest(candidates: Sequence[_Known], figure: Figure, looks: set[str], slipped: bool) -> _Known | None:
    """The value that ``figure`` is a correct rounding of or, if it ``slipped``, is one unit away from."""
    most = Fraction(3 if slipped else 1, 2)
    # Floats rule out nearly every candidate, which spares the exact arithmetic.
    written, reach = float(figure.value), 2 * float(f"1e{_exponent(figure)}")
    near = [
        known
        for known in candidates
        if min(abs(known.rough - written), abs(100 * known.rough - written)) <= reach + abs(written) * 1e-12
        and (known.headline or not slipped)
        and known.units_from(figure) <= most
    ]
    return min(near, key=lambda known: (not _is_of(known, looks), known.units_from(figure) * slipped), default=None)


def _is_of(known: _Known, looks: set[str]) -> bool:
    return isinstance(known.source, Look) and str(known.source.number) in looks


def _in_its_row(known: _Known, figure: Figure, looks: set[str]) -> Finding:
    finding = known.finding(figure)
    if _LOOK.search(figure.row) and not _is_of(known, looks) and finding.status == "agrees":
        remark = f"it matches {finding.reference}, but its row is {figure.row}"
        return Finding(figure.line, figure.written, "untied", remark=remark)
    return finding


def _of_look(look: Look) -> Iterator[_Known]:
    score = references.score_of(look)
    metrics = [
        Metric(name) for name in (*_WORDS, "accuracy.low", "accuracy.high") if name not in ("recall", "precision")
    ]
    metrics += [Metric(name, (each,)) for name in ("recall", "precision", "correct") for each in score.classes]
    for metric in metrics:
        if not isinstance(value := score.value(metric), Undefined):
            family = "interval" if metric.name.startswith("accuracy.") else metric.name
            of_class = metric.arguments[0] if metric.arguments else None
            yield _Known(
                look, family, str(metric), value, metric.kind, of_class, metric.kind != "count" or not of_class
            )
    for family in ("correct", "changed"):  # the total, as in "5,073 correct of 5,380"
        yield _Known(look, family, "n", Fraction(score.n), "count", headline=False)
    for end in () if isinstance(score.group_ci, Undefined) else score.group_ci:
        yield _Known(look, "interval", "interval by groups", end, "proportion")
    for route in score.counts["routes"]:
        name = f"correct on the route {route['route'] or 'other'}"
        yield _Known(look, "correct", name, Fraction(sum(route["correct"].values())), "count", headline=False)


def _of_analysis(analysis: Analysis) -> Iterator[_Known]:
    for name, text in references.figures_of(analysis).items():
        family = next((family for family, words in _WORDS.items() if re.fullmatch(words, name, re.IGNORECASE)), name)
        yield _Known(analysis, family, f"figure[{name}]", Fraction(text), "number")
