"""References to a ledger's figures, such as ``sealed:5 recall[MUS]``, and the results that they name."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from typing import Self

from ledger._util.text import some
from ledger.errors import InputError
from ledger.protocol.records import Analysis, Look
from ledger.protocol.study import Study
from ledger.scoring import metrics, presenter
from ledger.scoring.metrics import FIGURE, Ending, Metric, Undefined
from ledger.scoring.result import Result
from ledger.scoring.scoreboard import Whose
from ledger.scoring.tasks import YIELDING, parse_metric, require_known

ResultSource = Look | Analysis
"""Whatever can give a figure."""

_REFERENCE = re.compile(
    r"(?:(?P<source>[^\[\]]+:\d+|[Aa]?\d+) +)?(?P<metric>[^\[]+?(?:\[.*\]\S*?)?)"
    r"(?: of (?P<model>.+?))?(?: against (?P<against>.+?))?(?: where (?P<by>[^=]+?) ?= ?(?P<value>.+?))?"
    r"(?: *\| *(?P<places>\d))?"
)


@dataclass(frozen=True)
class Reference:
    """The name of one figure, written as below.

    ``[SOURCE] METRIC [of MODEL] [against MODEL] [where COLUMN=VALUE] [| DECIMALS]``
    """

    source: str | None
    """The look or analysis as it was written, or None if it was left out."""
    metric: Metric
    places: int | None
    """The number of decimals to print, if it was given."""
    whose: Whose

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a reference such as ``sealed:5 recall[MUS] | 2``.

        Raises:
            InputError: If it is empty, or names no metric.
        """
        found = _REFERENCE.fullmatch(" ".join(text.split()))
        if not found:
            raise InputError("a reference is empty. Name a metric, as in sealed:0 accuracy.")
        whose = Whose(found["model"], found["against"], (found["by"], found["value"]) if found["by"] else None)
        places = int(found["places"]) if found["places"] else None
        try:
            metric = parse_metric(found["metric"])
        except InputError:  # it may be a scorer's figure, as `events.low` could be
            metric = parse_metric(found["metric"], YIELDING)
        return cls(found["source"], metric, places, whose)

    def value(self, source: ResultSource) -> metrics.Value:
        """Return the exact value that it names in a look or an analysis, or the reason why there is none."""
        metric = self.metric
        if isinstance(source, Analysis):
            if self.whose != Whose():
                return Undefined("an analysis has no models and no subgroups")
            return metrics.figure_value(metric, figures_of_analysis(source))
        require_known(metric, source.scoring.figures)
        known = list(dict.fromkeys(name for each in source.score.all_metrics() for name in each.classes))
        unknown = [name for name in metric.classes if name not in known]
        if unknown:
            return Undefined(f"it has no class {unknown[0]!r}, only {some(known, 12)}")
        if self.whose.against and not metric.is_paired:
            return Undefined(f"`against` needs a difference, as in {metric.itself}.diff")
        return source.scoreboard.value(metric, self.whose_in(source))

    def whose_in(self, look: Look) -> Whose:
        """Return whose figure it means at ``look``. The set's size is every model's, so it needs to name none."""
        if self.metric.name == "n" and self.whose.model is None:
            return self.whose._replace(model=look.lineup.primary)
        return self.whose

    def shown(self, source: ResultSource, value: Fraction) -> str:
        """Return its ``value`` in ``source`` as a claim prints it."""
        if isinstance(source, Look) and self.metric.end != "diff.p":
            result = source.scoreboard.result(self.whose_in(source))
            if not isinstance(result, Undefined):
                return presenter.quoted(result, self.metric, value, self.places)
        return self.metric.shown(value, self.places)

    def resolve(self, study: Study, candidates: list[ResultSource]) -> ResultSource:
        """Return the look or analysis that it names. If it names none, return the one candidate that fits.

        Raises:
            InputError: If the named one has no result, or if no candidate fits or several do.
        """
        if self.source:
            return source_named(study, self.source)
        fitting = [each for each in candidates if isinstance(each, Analysis) == self.metric.of_analysis]
        if len(fitting) != 1:
            if fitting:
                example = fitting[-1].id
            elif self.metric.of_analysis:
                example = "A1"
            else:
                example = "sealed:0"
            raise InputError(f"say whose {self.metric} is meant, as in {example} {self.metric}.")
        return fitting[0]


def source_named(study: Study, name: str) -> ResultSource:
    """Return the look or analysis that a user named, as in ``sealed:0`` or ``A1``.

    Raises:
        InputError: If there is none, or it has no result.
    """
    source: ResultSource
    if re.fullmatch(r"[Aa]\d+", name):
        analyses = {analysis.id: analysis for analysis in study.analyses}
        if name.upper() not in analyses:
            raise InputError(f"there is no analysis {name}. The analyses are: {some(list(analyses), 12) or 'none'}.")
        source = analyses[name.upper()]
    else:
        source = study.look(name)
    if not has_result(source):
        raise InputError(f"{source.id} has no result: it is {source.status}. `ledger report` lists those that have.")
    return source


def has_result(source: ResultSource) -> bool:
    """True for a look that has a score, and for an analysis that ran to its end."""
    return source.status in ("scored", "done")


def results(study: Study) -> list[ResultSource]:
    """Return every look and analysis that has a result, in the order in which they began."""
    sources: list[ResultSource] = [*study.looks, *study.analyses]
    return sorted(filter(has_result, sources), key=lambda source: source.seq)


def figures_of_analysis(analysis: Analysis) -> dict[str, str]:
    """Return the figures that an analysis wrote, as text, sorted by name."""
    if not analysis.outcome:
        return {}
    return dict(sorted(analysis.outcome.data.figures.items()))


# Every figure of a study, each named by its reference. Macros, variables and ``ledger check`` all read this list.

_OWN_ENDS: tuple[Ending, ...] = ("low", "high", "sd", "gap", "gap.low", "gap.high")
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
        return presenter.printed(self.result, self.metric, self.value)


def figures_of(sources: Sequence[ResultSource]) -> list[StudyFigure]:
    """Return every figure of some looks and analyses: of each model, subgroup, class and pair of models."""
    return [figure for source in sources for figure in _of_source(source)]


def _of_source(source: ResultSource) -> Iterator[StudyFigure]:
    if isinstance(source, Analysis):
        for name, text in figures_of_analysis(source).items():
            yield StudyFigure(source, FIGURE.of(name), Whose(), Fraction(text))
        return
    board = source.scoreboard
    for model, whole in board.results.items():
        others = [other for pair in board.pairs if model in pair for other in pair if other != model]
        parts = [(None, whole), *(((each.by, each.name), each.result) for each in whole.subgroups)]
        for where, result in parts:
            whose = Whose(model if len(board.results) > 1 else None, None, where)
            for metric in _metrics(result):
                for part, about in _parts(metric, whose, model, others):
                    value = board.value(part, about) if part.is_paired or part.is_gap else result.value(part)
                    if not isinstance(value, Undefined):
                        yield StudyFigure(source, part, about, value, result)


def _parts(metric: Metric, whose: Whose, model: str, others: list[str]) -> Iterator[tuple[Metric, Whose]]:
    """A metric itself, the ends of its interval, and its difference from each of the ``others`` of ``model``."""
    yield metric, whose
    if metric.spec.has_interval:
        for end in _OWN_ENDS:
            yield replace(metric, end=end), whose
        for other, end in product(dict.fromkeys(others), _PAIRED_ENDS):
            yield replace(metric, end=end), Whose(model, other, whose.where)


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
