"""A look or an analysis together with what follows from the rest of the study: its standing, figures and verdicts."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from ledger.base.types import Json
from ledger.findings import references
from ledger.protocol import payloads, standings
from ledger.protocol.records import Analysis, Look, SampleSet
from ledger.protocol.standings import Place, Standing
from ledger.protocol.study import Study
from ledger.protocol.verdicts import figure_verdicts, verdicts
from ledger.tasks.result import Result


def measure_of(samples: SampleSet) -> str:
    """Matching readers' opinions is agreement, not accuracy."""
    return "accuracy" if samples.data.labelled_by == "truth" else "agreement"


@dataclass(frozen=True)
class LookResult:
    study: Study
    look: Look

    @cached_property
    def score(self) -> Result | None:
        return self.look.score if self.look.result else None

    @cached_property
    def standing(self) -> Standing | None:
        """None for a look that gave no score."""
        return standings.standing(self.study, self.look) if self.look.result else None

    @property
    def place(self) -> Place | None:
        return standings.place(self.study, self.look)

    @property
    def standing_in_words(self) -> str:
        return standings.in_words(self.study, self.look) if self.look.result else "no score"

    @property
    def measure(self) -> str:
        return measure_of(self.look.set)

    @cached_property
    def verdicts(self) -> list[Json]:
        plan = self.look.plan
        if plan is None or self.score is None:
            return []
        return verdicts([p for p in plan.terms.predictions if not p.of_analysis], self.score)

    @property
    def checks(self) -> Json:
        """What a reader needs beside the standing (rule 11)."""
        look = self.look
        samples, training = look.set.data, look.freeze.data.training
        releases = [each.release for each in self.study.sets if each.release and each.release.seq < look.seq]
        accepted = [each.data.accepted for each in self.study.sets]
        accepted += [look.freeze.data.accepted, *(each.data.accepted for each in releases)]
        return {
            "originals_kept": look.set.originals_kept if look.set.was_sealed else None,
            "earlier_use": look.set.earlier_use,
            "training_overlap_checked": training is not None,
            "groups_checked": bool(training and training.grouped and not samples.ungrouped),
            "trained_on_samples": self.study.shared(look.set, look.freeze),
            "accepted_overlap": [each.to_json() for each in accepted if each] if look.set.was_sealed else [],
            "accepted_versions": [each.data.accepted.to_json() for each in look.attempts if each.data.accepted],
            "sandboxed": all(each.data.sandbox for each in look.attempts),
            "sandboxes": list(dict.fromkeys(each.data.sandbox for each in look.attempts)),
            "as_frozen": list(dict.fromkeys(change for each in look.attempts for change in each.data.as_frozen)),
            "rehearsed": look.data.rehearsed_on is not None,
        }

    def to_json(self, *, whole: bool = True) -> Json:
        """Return the look as ``--json`` prints it. ``whole`` is as in ``Result.summary``."""
        look = self.look
        failures = look.steps_of(payloads.LookFailed)
        return {
            "id": look.id,
            "look": look.number,
            "set": look.set.name,
            "sealed": look.sealed,
            "freeze": look.freeze.name,
            "plan": look.plan.name if look.plan else None,
            "plan_version": look.plan.version if look.plan else None,
            "entry": look.hash,
            "time": look.time,
            "status": look.status,
            "standing": self.standing,
            "place": self.place._asdict() if self.place else None,
            "measure": self.measure,
            **(self.score.summary(whole=whole) if self.score else {}),
            "verdicts": self.verdicts,
            "failures": [
                {"time": each.time, **{key: each.data.to_json()[key] for key in ("reason", "exit_status", "exception")}}
                for each in failures
            ],
            "log_reads": len(look.steps_of(payloads.LogRead)),
            "checks": self.checks,
        }


@dataclass(frozen=True)
class AnalysisResult:
    study: Study
    analysis: Analysis

    @property
    def standing(self) -> Standing:
        return standings.standing(self.study, self.analysis)

    @property
    def figures(self) -> dict[str, str]:
        """As decimal text."""
        return references.figures_of(self.analysis)

    @property
    def verdicts(self) -> list[Json]:
        plan = self.analysis.plan
        if plan is None or self.analysis.status != "done":
            return []
        return figure_verdicts([p for p in plan.terms.predictions if p.of_analysis], self.figures)

    def to_json(self) -> Json:
        analysis = self.analysis
        outcome = analysis.outcome.data.to_json() if analysis.outcome else {}
        return {
            "id": analysis.id,
            "entry": analysis.hash,
            "time": analysis.time,
            "plan": analysis.plan.name if analysis.plan else None,
            "plan_version": analysis.plan.version if analysis.plan else None,
            "command": analysis.data.command,
            "status": analysis.status,
            "standing": self.standing,
            "exit_status": outcome.get("exit_status"),
            "failure": outcome.get("failure"),
            "inputs": [file.to_json() for file in analysis.data.inputs],
            "code": [file.to_json() for file in analysis.data.code],
            "outputs": outcome.get("outputs", []),
            "figures": {name: float(Fraction(value)) for name, value in self.figures.items()},
            "verdicts": self.verdicts,
        }
