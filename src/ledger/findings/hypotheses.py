"""Each prediction of a study's plans, with the results that have tested it."""

from dataclasses import dataclass, field

from ledger.base.types import Json
from ledger.findings.references import Source, figures_of, results
from ledger.protocol import verdicts
from ledger.protocol.plans import Prediction
from ledger.protocol.records import Analysis, Look, PlanVersion
from ledger.protocol.study import Study


@dataclass(eq=False)
class Hypothesis:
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
            test for test in self.tests if test[1]["verdict"] != verdicts.UNTESTED and test[0] not in self.in_training
        ]
        if not self.for_a_test_set:
            return tested
        on_test_sets = [(look, verdict) for look, verdict in tested if isinstance(look, Look) and look.set.was_sealed]
        return [*(test for test in on_test_sets if test[0].sealed)] or [*on_test_sets]

    @property
    def awaits_a_test(self) -> bool:
        """Whether it is untested, and none of ``tests`` says so."""
        return not self.decisive and all(verdict["verdict"] != verdicts.UNTESTED for _, verdict in self.tests)

    @property
    def verdict(self) -> str:
        """Where its tests disagree, a later success does not undo a failure, nor the reverse (rule 2)."""
        return ", then ".join(dict.fromkeys(verdict["verdict"] for _, verdict in self.decisive)) or verdicts.UNTESTED


def hypotheses_of(study: Study) -> list[Hypothesis]:
    """Every prediction that any version of a plan has made, tested or not."""
    found: dict[object, Hypothesis] = {}
    made_by: dict[str, list[Hypothesis]] = {}
    for plan in study.plans:
        terms = plan.terms
        for prediction in terms.predictions:
            same = (plan.name, prediction, terms.set, tuple(sorted(terms.classes.items())))
            predicted = found.setdefault(same, Hypothesis(prediction))
            predicted.versions.append(plan)
            covered = any(samples.was_sealed and plan.covers(samples) for samples in study.sets)
            predicted.for_a_test_set = covered and not prediction.of_analysis
            made_by.setdefault(plan.hash, []).append(predicted)
    for source in results(study):
        for predicted in made_by.get(source.plan.hash, []) if source.plan else []:
            prediction = predicted.prediction
            if isinstance(source, Analysis) and prediction.of_analysis:
                predicted.tests.append((source, verdicts.figure_verdicts([prediction], figures_of(source))[0]))
            elif isinstance(source, Look) and prediction.when and not prediction.of_analysis:
                predicted.tests.append((source, verdicts.verdicts([prediction], source.score)[0]))
                if not source.sealed and study.shared(source.set, source.freeze):
                    predicted.in_training.add(source)
    return list(found.values())
