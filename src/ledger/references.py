"""References to a ledger's figures, such as ``sealed:5 recall[MUS]``, and the predictions that results have tested."""

import re
from dataclasses import dataclass, field
from typing import Self

from ledger import scoring
from ledger.conditions import Metric
from ledger.entries import Json
from ledger.errors import InputError, some
from ledger.plans import Prediction
from ledger.records import Analysis, Look, PlanVersion
from ledger.study import Study

Source = Look | Analysis

_REFERENCE = re.compile(r"(?:(?P<source>[^\[\]]+:\d+|[Aa]?\d+) +)?(?P<metric>.+?)(?: *\| *(?P<places>\d))?")


@dataclass(frozen=True)
class Reference:
    source: str | None
    metric: Metric
    places: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _REFERENCE.fullmatch(" ".join(text.split()))
        if not found:
            raise InputError("a reference is empty. Name a metric, as in sealed:0 accuracy.")
        return cls(found["source"], Metric.parse(found["metric"]), int(found["places"]) if found["places"] else None)

    def resolve(self, study: Study, candidates: list[Source]) -> Source:
        """The look or analysis that it names, or else the only one among ``candidates`` that could be meant."""
        if self.source:
            return source_named(study, self.source)
        fitting = [each for each in candidates if isinstance(each, Analysis) == self.metric.of_analysis]
        if len(fitting) != 1:
            example = fitting[-1].id if fitting else "A1" if self.metric.of_analysis else "sealed:0"
            raise InputError(f"say whose {self.metric} is meant, as in {example} {self.metric}.")
        return fitting[0]


def source_named(study: Study, name: str) -> Source:
    """A look that has a score, or an analysis that ran to its end."""
    source: Source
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


def has_result(source: Source) -> bool:
    return source.status in ("scored", "done")


def results(study: Study) -> list[Source]:
    sources: list[Source] = [*study.looks, *study.analyses]
    return sorted(filter(has_result, sources), key=lambda source: source.seq)


def score_of(look: Look) -> scoring.Score:
    assert look.result
    return scoring.Score(look.result.data["counts"])


def figures_of(analysis: Analysis) -> dict[str, str]:
    return dict(sorted(analysis.outcome.data["figures"].items())) if analysis.outcome else {}


def value_of(source: Source, metric: Metric) -> scoring.Value:
    if isinstance(source, Analysis):
        return scoring.figure_value(metric, figures_of(source))
    score = score_of(source)
    if unknown := [name for name in metric.arguments if name not in score.classes and not metric.of_analysis]:
        return scoring.Undefined(f"it has no class {unknown[0]!r}, only {some(score.classes, 12)}")
    return score.value(metric)


@dataclass(eq=False)
class Predicted:
    """One prediction, through all the versions of its plan that left it unchanged."""

    prediction: Prediction
    versions: list[PlanVersion] = field(default_factory=list)
    tests: list[tuple[Source, Json]] = field(default_factory=list)
    """Each result under one of those versions, with its verdict."""
    for_a_test_set: bool = False
    """Whether its plan covers a set that is or was sealed."""
    in_training: set[Source] = field(default_factory=set)
    """The looks among ``tests`` whose model was trained on some of their samples."""

    @property
    def id(self) -> str:
        return f"{self.versions[0].name}:{self.prediction.id}"

    @property
    def decisive(self) -> list[tuple[Source, Json]]:
        """Open samples do not decide what was predicted of sealed ones, and training samples decide nothing."""
        tested = [
            test for test in self.tests if test[1]["verdict"] != scoring.UNTESTED and test[0] not in self.in_training
        ]
        if not self.for_a_test_set:
            return tested
        on_test_sets = [(look, verdict) for look, verdict in tested if isinstance(look, Look) and look.set.was_sealed]
        return [*(test for test in on_test_sets if test[0].sealed)] or [*on_test_sets]

    @property
    def awaits_a_test(self) -> bool:
        """Whether it is untested, and none of ``tests`` says so."""
        return not self.decisive and all(verdict["verdict"] != scoring.UNTESTED for _, verdict in self.tests)

    @property
    def verdict(self) -> str:
        """Where its tests disagree, a later success does not undo a failure, nor the reverse (rule 2)."""
        return ", then ".join(dict.fromkeys(verdict["verdict"] for _, verdict in self.decisive)) or scoring.UNTESTED


def predictions(study: Study) -> list[Predicted]:
    """Every prediction that any version of a plan has made, tested or not."""
    found: dict[object, Predicted] = {}
    made_by: dict[str, list[Predicted]] = {}
    for plan in study.plans:
        terms = plan.terms
        for prediction in terms.predictions:
            same = (plan.name, prediction, terms.set, tuple(sorted(terms.classes.items())))
            predicted = found.setdefault(same, Predicted(prediction))
            predicted.versions.append(plan)
            covered = any(samples.was_sealed and plan.covers(samples) for samples in study.sets)
            predicted.for_a_test_set = covered and not prediction.of_analysis
            made_by.setdefault(plan.hash, []).append(predicted)
    for source in results(study):
        for predicted in made_by.get(source.plan.hash, []) if source.plan else []:
            prediction = predicted.prediction
            if isinstance(source, Analysis) and prediction.of_analysis:
                predicted.tests.append((source, scoring.figure_verdicts([prediction], figures_of(source))[0]))
            elif isinstance(source, Look) and prediction.when and not prediction.of_analysis:
                predicted.tests.append((source, scoring.verdicts([prediction], score_of(source).counts)[0]))
                if not source.sealed and study.shared(source.set, source.freeze):
                    predicted.in_training.add(source)
    return list(found.values())
