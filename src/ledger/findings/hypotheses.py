"""Each prediction of a study's plans, with the results that have tested it."""

from dataclasses import dataclass, field

from ledger.base.types import Json
from ledger.base.wording import some
from ledger.findings.references import ResultSource, figures_of, results
from ledger.protocol import verdicts
from ledger.protocol.plans import Prediction
from ledger.protocol.records import Analysis, Look, PlanVersion
from ledger.protocol.study import Study


@dataclass(eq=False)
class Hypothesis:
    """One prediction of a plan, with the results that have tested it.

    It lasts through every version of the plan that left it unchanged.
    """

    prediction: Prediction
    versions: list[PlanVersion] = field(default_factory=list)
    tests: list[tuple[ResultSource, Json]] = field(default_factory=list)
    """Each result under one of those versions, with its verdict on each model that it judged."""
    for_a_test_set: bool = False
    """True if its plan covers a set that is or was sealed."""
    in_training: set[ResultSource] = field(default_factory=set)
    """The looks among ``tests`` whose model was trained on some of their samples."""

    @property
    def id(self) -> str:
        """Its name in commands and reports, such as ``round1:P1``."""
        return f"{self.versions[0].name}:{self.prediction.id}"

    @property
    def decisive(self) -> list[tuple[ResultSource, Json]]:
        """The tests that count towards its verdict.

        A look at a model's own training samples never counts. If the plan covers a test set, only looks at a test set
        count, and looks taken after its release count only if none was taken while it was sealed.
        """
        tested = [
            (source, verdict)
            for source, verdict in self.tests
            if verdict["verdict"] != verdicts.UNTESTED and source not in self.in_training
        ]
        if not self.for_a_test_set:
            return tested
        on_test_sets = [(look, verdict) for look, verdict in tested if isinstance(look, Look) and look.set.was_sealed]
        while_sealed = [(look, verdict) for look, verdict in on_test_sets if look.sealed]
        return [*(while_sealed or on_test_sets)]

    @property
    def awaits_a_test(self) -> bool:
        """True if the report needs an extra "untested" row for this prediction."""
        return not self.decisive and all(verdict["verdict"] != verdicts.UNTESTED for _, verdict in self.tests)

    @property
    def verdict(self) -> str:
        """The verdict of its decisive tests. If they disagree, both are given in order (rule 2).

        For example, a failure and a later success give ``not supported, then supported``. One look whose models
        differ gives ``not supported for base; supported for full``. Sites that differ are named, as in
        ``supported at north, south; not supported at east``.
        """
        by_site: dict[str, list[tuple[ResultSource, Json]]] = {}
        for source, verdict in self.decisive:
            by_site.setdefault(site_of(source) or "home", []).append((source, verdict))
        sites: dict[str, list[str]] = {}
        for site, tests in by_site.items():
            sites.setdefault(_in_order(tests), []).append(site)
        if len(sites) > 1:
            return "; ".join(f"{verdict} at {', '.join(names)}" for verdict, names in sites.items())
        return next(iter(sites), verdicts.UNTESTED)


def site_of(source: ResultSource) -> str | None:
    """Return the name of the custodian who took a look, or None for this ledger's own look or analysis."""
    return source.set.custodian.name if isinstance(source, Look) and source.set.custodian else None


def _in_order(tests: list[tuple[ResultSource, Json]]) -> str:
    by_source: dict[ResultSource, dict[str, list[str]]] = {}
    for source, verdict in tests:
        by_source.setdefault(source, {}).setdefault(verdict["verdict"], []).append(verdict.get("model", ""))
    told = [
        "; ".join(f"{word} for {some(models)}" if len(found) > 1 else word for word, models in found.items())
        for found in by_source.values()
    ]
    return ", then ".join(dict.fromkeys(told))


def hypotheses_of(study: Study) -> list[Hypothesis]:
    """Return every prediction that any version of a plan has made, tested or not."""
    found: dict[object, Hypothesis] = {}
    made_by: dict[str, list[Hypothesis]] = {}
    for plan in study.plans:
        terms = plan.terms
        for prediction in terms.predictions:
            same = (plan.name, prediction, terms.set, tuple(sorted(terms.classes.items())))
            hypothesis = found.setdefault(same, Hypothesis(prediction))
            hypothesis.versions.append(plan)
            covered = any(samples.was_sealed and plan.covers(samples) for samples in study.all_sets)
            hypothesis.for_a_test_set = covered and not prediction.of_analysis
            made_by.setdefault(plan.hash, []).append(hypothesis)
    for source in results(study):
        of_look = verdicts.verdicts(source.terms, source.scoreboard) if isinstance(source, Look) else []
        for hypothesis in made_by.get(source.plan.hash, []) if source.plan else []:
            prediction = hypothesis.prediction
            if isinstance(source, Analysis) and prediction.of_analysis:
                hypothesis.tests.append((source, verdicts.figure_verdicts([prediction], figures_of(source))[0]))
            elif isinstance(source, Look) and prediction.when and not prediction.of_analysis:
                hypothesis.tests += [(source, verdict) for verdict in of_look if verdict["id"] == prediction.id]
                if not source.sealed and any(study.shared(source.set, each) for each in source.lineup.freezes):
                    hypothesis.in_training.add(source)
    return list(found.values())
