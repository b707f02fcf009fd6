"""Every figure of a study, each named by its reference. Macros, variables and ``ledger check`` all read this list."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product

from ledger.findings import references
from ledger.findings.references import ResultSource
from ledger.protocol.records import Analysis
from ledger.tasks.metrics import FIGURE, Ending, Metric, Undefined
from ledger.tasks.result import Result
from ledger.tasks.scoreboard import Whose

_OWN_ENDS: tuple[Ending | None, ...] = (None, "low", "high", "sd")
_PAIRED_ENDS: tuple[Ending, ...] = ("diff", "diff.low", "diff.high", "diff.p")
_MOST_CLASSES_CONFUSED = 20
"""With more classes than this, the cells of the confusion matrix are not listed."""


@dataclass(frozen=True, eq=False)
class StudyFigure:
    """One figure that a look or an analysis gave."""

    source: ResultSource
    metric: Metric
    whose: Whose
    """It names no model where the look had only one."""
    value: Fraction
    result: Result | None = None
    """The model's figures that it is among. None for an analysis."""

    def __str__(self) -> str:
        """Its reference, such as ``sealed:0 auroc.low of full where site=va``."""
        return f"{self.source.id} {self.metric} {self.whose}".rstrip()

    @property
    def printed(self) -> str:
        """Its value as a report's tables give it, such as ``0.861`` or ``94.3%``."""
        if self.result is None or self.metric.end == "diff.p":
            return self.metric.shown(self.value)
        # An end or an SD gets the decimals of its figure, so that they read well side by side.
        itself = self.result.value(self.metric.itself)
        return self.result.printed(self.metric, self.value, [] if isinstance(itself, Undefined) else [itself])


def figures_of(sources: Sequence[ResultSource]) -> list[StudyFigure]:
    """Return every figure of some looks and analyses: of each model, subgroup, class and pair of models."""
    return [figure for source in sources for figure in _of_source(source)]


def _of_source(source: ResultSource) -> Iterator[StudyFigure]:
    if isinstance(source, Analysis):
        for name, text in references.figures_of(source).items():
            yield StudyFigure(source, FIGURE.of(name), Whose(), Fraction(text))
        return
    board = source.scoreboard
    for model, whole in board.results.items():
        others = [other for pair in board.pairs if model in pair for other in pair if other != model]
        parts = [(None, whole), *(((each.by, each.name), each.result) for each in whole.subgroups)]
        for where, result in parts:
            whose = Whose(model if len(board.results) > 1 else None, None, where)
            for metric in _metrics(result):
                for end in _OWN_ENDS if metric.spec.has_interval else [None]:
                    part = replace(metric, end=end)
                    if not isinstance(value := result.value(part), Undefined):
                        yield StudyFigure(source, part, whose, value, result)
                for other, end in product(dict.fromkeys(others), _PAIRED_ENDS if metric.spec.has_interval else ()):
                    part = replace(metric, end=end)
                    pair = Whose(model, other, where)
                    if not isinstance(value := board.value(part, pair), Undefined):
                        yield StudyFigure(source, part, pair, value, result)


def _metrics(result: Result) -> Iterator[Metric]:
    yield from result.all_metrics()
    if len(result.arguments) <= _MOST_CLASSES_CONFUSED:
        for spec in (spec for spec in result.metrics if spec.arity == 2):
            yield from (spec.of(*pair) for pair in product(result.arguments, repeat=2))


def by_macro(figures: Sequence[StudyFigure]) -> dict[str, StudyFigure]:
    """Return figures under their names in LaTeX: the reference, with ``!25!`` for a character such as ``%``."""
    return _named(figures, lambda name: re.sub(r"[%{}#\\^~&$!]|[^\S ]|(?<= ) |[\0-\x1f\x7f-\x9f]", _coded("!"), name))


def by_variable(figures: Sequence[StudyFigure]) -> dict[str, StudyFigure]:
    """Return figures under their names in Quarto and Pandoc, such as ``sealed-0-auroc-low-of-full``."""

    def spelt(name: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_-]", _coded("_"), re.sub(r", |[ :.\[=/]", "-", name.replace("]", "")))
        return name if name[0].isalpha() else f"set-{name}"  # Pandoc's names begin with a letter

    return _named(figures, spelt)


def _coded(fence: str) -> Callable[[re.Match[str]], str]:
    return lambda character: f"{fence}{ord(character[0]):X}{fence}"


def _named(figures: Sequence[StudyFigure], spelt: Callable[[str], str]) -> dict[str, StudyFigure]:
    """Figures that would share a name each get a suffix, so that the shared name means none of them."""
    names = [spelt(str(figure)) for figure in figures]
    uses = Counter(names)
    named = {}
    for name, figure in zip(names, figures, strict=True):
        if uses[name] > 1:
            identity = (figure.source.id, str(figure.metric), figure.metric.arguments, *figure.whose)
            name += "-" + hashlib.sha256(ascii(identity).encode()).hexdigest()[:8]
        named[name] = figure
    return named
