"""A look or an analysis together with what follows from the rest of the study: its standing, figures and verdicts."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

from ledger._util.blocks import Block, Table, Text, as_html, for_notebook
from ledger._util.text import count, some
from ledger._util.types import Json
from ledger.execution import process
from ledger.findings import references
from ledger.findings.rounds import Overstatement
from ledger.protocol import payloads, standings
from ledger.protocol.payloads import CallsCommitted
from ledger.protocol.plans import Plan
from ledger.protocol.records import Analysis, Freeze, Look, SampleSet
from ledger.protocol.standings import Place, Standing
from ledger.protocol.study import Study
from ledger.protocol.verdicts import figure_verdicts, p_in_words, verdicts, whose_in_words
from ledger.scoring import cohort_table, presenter
from ledger.scoring.result import Result
from ledger.tables.table import column_called

SAW_THE_TARGET = "the column that is now the target was among the model's inputs when it ran"
IGNORES_EARLIER_LOOKS = "do not allow for the earlier looks, so they may well miss the truth"


class LookChecks(payloads.Part, frozen=True):
    """What was checked for a look and which exceptions were taken. Reports give it beside the standing."""

    originals_kept: bool | None
    """True if readable copies of the sealed samples were kept. None for an open set, and for a custodian's."""
    earlier_use: payloads.EarlierUse | None
    """The author's statement on whether the samples were used before they were sealed."""
    training_overlap_checked: bool
    """True if every freeze said what its model was trained on."""
    groups_checked: bool
    """True if every training sample and every sample of the set had a group."""
    overlap_checked_by: dict[str, Literal["groups", "samples"] | None]
    """For each model: whether its training data were compared with the set by group too, by sample alone, or not."""
    trained_on_samples: int
    """How many of the set's samples the model was trained on."""
    accepted_overlap: list[payloads.AcceptedOverlap]
    accepted_versions: list[payloads.AcceptedVersions]
    sandboxed: bool
    """True if every attempt ran in a sandbox."""
    sandboxes: list[str | None]
    """The sandboxes that its attempts ran in. None stands for an attempt without one."""
    as_frozen: list[str]
    """Changes to the working files since the freeze. The frozen copy was run, so they had no effect."""
    rehearsed: bool
    network: list[str]
    """The freezes that could reach the network: samples left the machine, and a hosted model was not frozen."""
    scorer_network: bool
    """True if its scorer could reach the network: targets left the machine, and a hosted judge was not frozen."""
    not_run: list[str]
    """The freezes whose calls are a column of the set or a file, so that no model was frozen or run."""
    inputs_given: bool
    """True if the samples' inputs had been given out before the look, without their targets."""


@dataclass(frozen=True)
class LookResult:
    """A look with its figures, its standing and its verdicts.

    Args:
        study: The study that holds the look.
        look: The look's record.
    """

    study: Study
    look: Look

    def __repr__(self) -> str:
        figures = some([f"{name} {presenter.in_brief(score)}" for name, score in self.models.items()], 4)
        if not figures:
            return f"<LookResult {self.look.id}, {self.standing_in_words}>"
        return f"<LookResult {self.look.id}, {self.standing_in_words}: {figures}>"

    def _repr_html_(self) -> str:
        return as_html(self.blocks("tables"))

    def blocks(self, detail: Literal["overview", "subgroups", "tables"] = "overview") -> Iterator[Block]:
        """Yield its standing, figures and verdicts, for the terminal or a notebook.

        Args:
            detail: ``subgroups`` adds every metric of each model and subgroup. ``tables`` gives only tables.
        """
        look = self.look
        yield Text("\n".join(self._opening()))
        if self.score is None:
            return
        size = Text(f"Scored on {presenter.size_of(self.score)}")
        if look.terms.pairs:
            yield size
            yield from presenter.model_tables(look.scoreboard, every=detail == "subgroups")
            yield from presenter.how_each_called(look.scoreboard)
            if detail != "subgroups":
                yield from presenter.by_subgroup(self.score, of=look.lineup.primary)
        elif detail == "tables":
            yield size
            yield from for_notebook(self.score)
        else:
            yield from presenter.overview(self.score, every=detail == "subgroups")
        if detail == "subgroups" and look.terms.pairs:
            for name, model in self.models.items():
                yield Text(f"Model {name}")
                yield from presenter.overview(model, every=True)
        if look.terms.describe:
            yield from cohort_table.blocks(self.score)
        if self.score.data.withheld:
            yield Text(presenter.withheld(self.score))
        yield from _verdict_blocks(self.verdicts, look.terms)

    def _opening(self) -> Iterator[str]:
        look = self.look
        yield f"Look {look.label} at {look.set.name}, by {look.lineup.name}: {self.standing_in_words}"
        if look.rescores:
            yield rescoring_in_words(look)
        for freeze in look.lineup.freezes:
            if freeze.origin_of_calls:
                yield f"No model was run for {freeze.name}: {freeze.origin_of_calls}"
        if self.saw_the_target:
            yield f"Beware: {SAW_THE_TARGET}."
        if self.ignores_earlier_looks:
            yield f"Its intervals {IGNORES_EARLIER_LOOKS}."
        if self.overstatement:
            yield f"{self.overstatement.in_words()} {self.overstatement.caution()}"
        custodian = look.set.custodian
        if look.receipt and custodian:
            others = count(look.receipt.answer.other_looks, "other look")
            yield f"Held by {custodian.name}, after {others}. Their key is {custodian.printed_key}"
        for failure in look.steps_of(payloads.LookFailed):
            data = failure.data
            yield f"Failed at {failure.time}: {data.reason}"
            if data.exit_status and data.exception:
                yield f"  Exit status {data.exit_status}: {process.describe_exception(data.exception)}"
            elif data.exit_status:
                yield f"  Exit status {data.exit_status}"
        yield from reuse_in_words(look)

    @cached_property
    def score(self) -> Result | None:
        """Its figures, or None if it failed or is unfinished."""
        return self.look.score if self.look.result else None

    @property
    def models(self) -> Mapping[str, Result]:
        """The figures of each of its models by name, beginning with the primary one, which is ``score``."""
        if not self.look.result:
            return {}
        return self.look.scoreboard.results

    @cached_property
    def standing(self) -> Standing | None:
        """How much its result can show, such as ``confirmatory``. None if it has no score."""
        if not self.look.result:
            return None
        return standings.standing(self.study, self.look)

    @property
    def ignores_earlier_looks(self) -> bool:
        """True if it is adaptive and has intervals. Those hold only for a model that no result has shaped."""
        return self.standing == "adaptive" and any(score.has_intervals for score in self.models.values())

    @cached_property
    def overstatement(self) -> Overstatement | None:
        """For a reserve's look: how far the rounds before it overstated its result. None for any other."""
        if self.look.result and not self.look.rescores:
            return Overstatement.of(self.look)
        return None

    @property
    def place(self) -> Place | None:
        """Its place among the looks that were fixed in advance, if it is one of them."""
        return standings.place(self.study, self.look)

    @property
    def standing_in_words(self) -> str:
        """Its standing as reports print it, or ``no score``."""
        if self.look.result:
            return standings.in_words(self.study, self.look)
        return "no score"

    @property
    def measure(self) -> str:
        """The first metric of its set's task, such as ``accuracy``, or ``agreement`` against readers' labels."""
        return measure_of(self.look.set_then)

    @cached_property
    def verdicts(self) -> list[Json]:
        """Its verdict on each prediction that its plan makes about looks, for each model that it judges, as JSON."""
        if self.look.plan and self.score:
            return verdicts(self.look.terms, self.look.scoreboard)
        return []

    @cached_property
    def checks(self) -> LookChecks:
        """What was checked for this look, and which exceptions were taken. A rescoring has its look's."""
        look = self.look.rescores or self.look
        attempts = list(look.attempts)
        if self.look.rescores and self.look.terms.scorer:  # the scorer is all that it runs
            attempts += self.look.attempts
        freezes = look.lineup.freezes
        if look.receipt:  # the custodian checked the overlap, and entered the freezes again with what was found
            entered = list(look.receipt.freezes)
            sets = [look.set]
        else:
            entered = [freeze.data for freeze in freezes]
            sets = self.study.sets
        trainings = [each.training for each in entered]
        training_of = dict(zip(freezes, trainings, strict=False))
        checked_by = {
            name: _overlap_checked_by([training_of.get(freeze) for freeze in seeds], look.set_then)
            for name, seeds in look.lineup.models.items()
        }
        releases = [each.release for each in self.study.sets if each.release and each.release.seq < look.seq]
        accepted = [each.data.accepted for each in sets]
        accepted += [*(each.accepted for each in entered), *(each.data.accepted for each in releases)]
        return LookChecks(
            originals_kept=look.set.originals_kept if look.set.was_sealed and not look.receipt else None,
            earlier_use=look.set.earlier_use,
            training_overlap_checked=all(trainings),
            groups_checked=all(each and each.grouped for each in trainings) and not look.set_then.data.ungrouped,
            overlap_checked_by=checked_by,
            trained_on_samples=max(self.study.shared(look.set, freeze) for freeze in freezes),
            accepted_overlap=[each for each in accepted if each] if look.set.was_sealed else [],
            accepted_versions=[each.data.accepted for each in attempts if each.data.accepted],
            sandboxed=all(each.data.sandbox for each in attempts),
            sandboxes=list(dict.fromkeys(each.data.sandbox for each in attempts)),
            as_frozen=list(dict.fromkeys(change for each in attempts for change in each.data.as_frozen)),
            rehearsed=look.data.rehearsed_on is not None,
            network=[freeze.name for freeze in freezes if freeze.data.network],
            scorer_network=self.look.terms.network,
            not_run=[freeze.name for freeze in freezes if not freeze.data.runs],
            inputs_given=look.data.inputs_given,
        )

    @cached_property
    def saw_the_target(self) -> bool:
        """True if a correction has since made a target of a column that one of its models was given."""
        look = self.look
        ran_at = [look.rescores or look, *reused_calls(look).values()]
        first = min(each.corrections for each in ran_at)
        if look.set.inputs_given and any(freeze.data.calls for freeze in look.lineup.freezes):
            given = look.set.inputs_given[0].seq
            first = min(first, sum(correction.seq < given for correction in look.set.corrections))
        targets = look.set_then.data.target
        if any(column_called(name, targets) for freeze in look.lineup.freezes for name in freeze.data.columns.values()):
            return True
        shown_until = (correction.data.target_shown_until for correction in look.set_then.corrections)
        return any(last is not None and first <= last for last in shown_until)

    @property
    def ran_a_model(self) -> bool:
        """False if all its calls are columns or files."""
        return any(freeze.data.runs for freeze in self.look.lineup.freezes)

    @property
    def log_reads(self) -> int:
        """How many times the author read the model's log while the set was sealed."""
        return len(self.look.steps_of(payloads.LogRead))

    def _custody(self) -> Json:
        """Who held the set, or whose request this was, if either is another ledger."""
        look = self.look
        custodian = look.set.custodian
        if look.receipt and custodian:
            others = look.receipt.answer.other_looks
            return {"held_by": {"site": custodian.name, "key": custodian.key, "other_looks": others}}
        if not look.request:
            return {}
        return {"author": look.request.author.name, "request": look.request.id}

    def to_json(self, *, whole: bool = True) -> Json:
        """Return the look as ``--json`` prints it.

        Args:
            whole: Compare it with every earlier look at its set. If false, compare it only with the previous one.
        """
        look = self.look
        failures = look.steps_of(payloads.LookFailed)
        return {
            "id": look.id,
            "look": look.number,
            "rescores": look.rescores.id if look.rescores else None,
            "reason": look.data.reason,
            "corrections": look.corrections,
            "saw_the_target": self.saw_the_target,
            "set": look.set.name,
            "sealed": look.sealed,
            **self._custody(),
            "freeze": look.freeze.name,
            "plan": look.plan.name if look.plan else None,
            "plan_version": look.plan.version if look.plan else None,
            "entry": look.hash,
            "time": look.time,
            "status": look.status,
            "standing": self.standing,
            "intervals_ignore_earlier_looks": self.ignores_earlier_looks,
            "overstatement": self.overstatement.to_json() if self.overstatement else None,
            "place": self.place._asdict() if self.place else None,
            "task": look.set_then.data.task,
            "measure": self.measure,
            "models": {name: score.estimates() for name, score in self.models.items()},
            "freezes": {name: [each.name for each in seeds] for name, seeds in look.lineup.models.items()},
            "differences": look.scoreboard.differences_as_json() if self.score else [],
            **(self.score.summary(whole=whole) if self.score else {}),
            "other_models": {name: score.summary(whole=whole) for name, score in list(self.models.items())[1:]},
            "cohort": cohort_table.as_json(self.score) if self.score else None,
            "verdicts": self.verdicts,
            "failures": [
                {"time": each.time, **{key: each.data.to_json()[key] for key in ("reason", "exit_status", "exception")}}
                for each in failures
            ],
            "log_reads": self.log_reads,
            "checks": self.checks.to_json(),
        }


@dataclass(frozen=True)
class AnalysisResult:
    """A logged analysis with its figures, its standing and its verdicts.

    Args:
        study: The study that holds the analysis.
        analysis: The analysis's record.
    """

    study: Study
    analysis: Analysis

    def __repr__(self) -> str:
        figures = count(len(self.figures), "figure")
        return f"<AnalysisResult {self.analysis.id}, {self.analysis.status}, {self.standing}: {figures}>"

    def _repr_html_(self) -> str:
        return as_html(self.blocks())

    def blocks(self) -> Iterator[Block]:
        """Yield its standing, command, figures and verdicts, for the terminal or a notebook."""
        analysis = self.analysis
        yield Text(f"Analysis {analysis.id} ({analysis.status}): {self.standing}\n{shlex.join(analysis.data.command)}")
        if self.figures:
            yield Table(("Figure", "Value"), list(self.figures.items()), 1)
        if analysis.plan:
            yield from _verdict_blocks(self.verdicts, analysis.plan.terms)

    @property
    def standing(self) -> Standing:
        """How much its result can show, such as ``planned``."""
        return standings.standing(self.study, self.analysis)

    @property
    def figures(self) -> dict[str, str]:
        """The figures that it wrote, by name, as text such as ``0.83``."""
        return references.figures_of_analysis(self.analysis)

    @property
    def verdicts(self) -> list[Json]:
        """Its verdict on each prediction that its plan makes about analyses, as JSON. Empty unless it is done."""
        plan = self.analysis.plan
        if plan is None or self.analysis.status != "done":
            return []
        return figure_verdicts([p for p in plan.terms.predictions if p.of_analysis], self.figures)

    def to_json(self) -> Json:
        """Return the analysis as ``--json`` prints it."""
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


def reused_calls(look: Look) -> dict[Freeze, Look]:
    """Return each freeze whose calls are not the look's own, with the earlier look that gave them.

    A rescoring's own calls are those of the look that it scores again.
    """
    found: dict[Freeze, Look] = {}
    for freeze in look.lineup.freezes:
        commit = look.commit_of(freeze)
        if commit is None or not look.lineup.is_planned:
            continue
        for earlier in look.set.looks[: look.set.looks.index(look)]:
            if look.receipt:  # a receipt does not identify the stored calls, so go by the freeze
                is_source = earlier.commit_of(freeze) is not None
            else:
                is_source = any(each.data.calls == commit.data.calls for each in earlier.steps_of(CallsCommitted))
            if is_source:
                found.setdefault(freeze, earlier)
    return {freeze: earlier for freeze, earlier in found.items() if earlier is not look.rescores}


def rescoring_in_words(look: Look) -> str:
    """Return a sentence on what a rescoring did, and why."""
    assert look.rescores
    done = f"The calls of look {look.rescores.id} were scored again"
    if look.corrections > look.rescores.corrections:
        done += ", against corrected targets"
    return f"{done}, with the reason “{look.data.reason}”"


def reuse_in_words(look: Look) -> list[str]:
    """Return a sentence for each of a look's ``reused_calls``."""
    return [
        f"“{freeze.name}” was not run again: its calls from look {earlier.id} were used."
        for freeze, earlier in reused_calls(look).items()
    ]


def measure_of(samples: SampleSet) -> str:
    """Return the name of the first metric of a set's task. Against readers' labels, accuracy is ``agreement``."""
    for spec in samples.task.metrics:
        if spec.has_interval:
            return spec.named(by_readers=samples.data.labelled_by != "truth")
    return "the scorer's"


def _overlap_checked_by(
    trainings: list[payloads.TrainingData | None], samples: SampleSet
) -> Literal["groups", "samples"] | None:
    if not all(trainings):
        return None
    if all(each and each.grouped for each in trainings) and not samples.data.ungrouped:
        return "groups"
    return "samples"


def _verdict_blocks(found: list[Json], terms: Plan) -> Iterator[Block]:
    predictions = {prediction.id: prediction for prediction in terms.predictions}
    lines = []
    for verdict in found:
        name_models = bool(terms.models) and "model" in verdict
        line = verdict["id"]
        if name_models:
            line += " (primary)" if verdict["primary"] else " (secondary)"
        line += f" {verdict['verdict']}"
        if name_models or verdict.get("where"):
            line += f" for {whose_in_words(verdict)}"
        if verdict["text"]:
            line += f": {verdict['text']}"
        lines.append(line)
        lines += [f"  {tested['condition']}: {tested['shown'] or tested['reason']}" for tested in verdict["conditions"]]
        p = p_in_words(verdict, predictions[verdict["id"]])
        if p:
            lines.append(f"  {p}")
    if lines:
        yield Text("\n".join(lines))
