"""Finding the figures of a study that some words could mean."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from ledger.findings.catalogue import StudyFigure
from ledger.manuscripts.phrasing import Named, Vocabulary
from ledger.manuscripts.vocabulary import ALSO_CALLED, METRICS, NEUTRAL, OURS, TEST, WHOLE_SET
from ledger.protocol.records import Look
from ledger.tasks.registry import METRICS as EVERY_METRIC


class FigureIndex:
    """The figures that words alone can name. A difference or an SD needs a reference.

    Args:
        figures: Every figure of the looks and analyses that a document may quote.
    """

    def __init__(self, figures: Sequence[StudyFigure]) -> None:
        self.figures = [
            each for each in figures if each.metric.end in (None, "low", "high") and each.metric.spec.arity < 2
        ]
        self.sizes = {int(each.value) for each in self.figures if each.metric.name == "n"}
        self.names_of = cache(_names_of)
        self._by_metric: dict[str, list[StudyFigure]] = defaultdict(list)
        for figure in self.figures:
            for name in self.names_of(figure)["metric"]:
                self._by_metric[name].append(figure)
        correct = {int(each.value) for each in self.figures if str(each.metric) == "correct"}
        self.vocabulary = Vocabulary(_words_for(self.figures), self.sizes | correct)

    def fitting(self, named: Named, fits: Callable[[set[str], set[str]], object]) -> list[StudyFigure]:
        """Return the figures of a named metric for which ``fits(named, the figure's names)`` holds in every aspect."""
        figures = dict.fromkeys(each for name in sorted(named.get("metric", ())) for each in self._by_metric[name])
        aspects = named.keys() - {"method"}
        return [
            each
            for each in figures
            if all(fits(named[aspect], self.names_of(each).get(aspect, set())) for aspect in aspects)
        ]


def _names_of(figure: StudyFigure) -> Named:
    """Everything that words could rightly call a figure, by aspect."""
    source = figure.source
    if not isinstance(source, Look):
        (name,) = figure.metric.arguments
        metric = next((metric for metric, words in METRICS.items() if re.fullmatch(words, name, re.I)), name.lower())
        return {"metric": {metric}, "author": {OURS}, "subgroup": {WHOLE_SET}}
    where = figure.whose.where
    return {
        "metric": {figure.metric.name, *ALSO_CALLED.get(figure.metric.name, ())},
        "class": set(figure.metric.arguments),
        "model": {figure.whose.model or next(iter(source.lineup.models))},
        "subgroup": {where[1], "=".join(where)} if where else {WHOLE_SET},
        "column": {where[0]} if where else set(),
        "look": {str(source.number)},
        "data": {source.set.name, TEST} if source.set.was_sealed else {source.set.name},
        "author": {OURS},
    }


def _words_for(figures: Sequence[StudyFigure]) -> dict[str, tuple[str, str]]:
    """The study's own names for things, each with its aspect and its meaning. A name for two things means neither."""
    metrics = {words: ("metric", spec.name) for spec in EVERY_METRIC.values() for words in (spec.name, spec.words)}
    words = {name: meaning for name, meaning in metrics.items() if meaning[1] not in ("n", "p", "figure")}
    meanings: dict[str, set[tuple[str, str]]] = defaultdict(set)

    def add(aspect: str, name: str, *, after: str) -> None:
        meanings[f"{after} {name}".lower()].add((aspect, f"{after}={name}" if aspect == "subgroup" else name))
        if len(name) > 1 and name.lower() not in NEUTRAL and re.search(r"[^\W\d]", name):  # not "a", nor "1"
            meanings[name.lower()].add((aspect, name))

    for figure in figures:
        if not isinstance(figure.source, Look):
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
    return words | {name: min(each) if len(each) == 1 else ("doubt", "unclear") for name, each in meanings.items()}
