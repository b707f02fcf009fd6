"""Writing, registering and amending plans, and noticing when one is no longer what was registered.

``new_plan`` writes a template that fits the study's set. ``add_plan`` parses the file, freezes its scorer if it has
one, checks that the sealed sets could test every prediction, and records it. Before each freeze, look and analysis,
``changes`` compares the working files with that record.
"""

import json
import shutil
import tempfile
import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ledger._util.filenames import as_on_disk
from ledger._util.files import sha256_hex
from ledger._util.text import some
from ledger.errors import InputError, RefusedError, UsageError
from ledger.execution import environment, imports, sandbox, secrets
from ledger.execution import snapshot as snapshots
from ledger.execution.environment import Drift, Environment
from ledger.execution.scorer import ScorerError, running
from ledger.execution.snapshot import WorkingFiles
from ledger.protocol import payloads, rules
from ledger.protocol.payloads import FrozenScorer
from ledger.protocol.plan_files import MAX_BYTES, parse, text_digest
from ledger.protocol.plans import Plan, check_classes, valid_name
from ledger.protocol.records import PlanVersion, Recorded, SampleSet
from ledger.protocol.study import Study
from ledger.scoring import mistakes
from ledger.scoring.disclosure import names_people
from ledger.scoring.metrics import Metric
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.task import Task
from ledger.scoring.tasks import TASKS
from ledger.scoring.tasks.classification import metrics as classification_metrics
from ledger.scoring.tasks.classification.outcomes import positive_class
from ledger.scoring.tasks.survival.task import units_named_in
from ledger.workflow.project import Project

_FIRST_SCORER = '''\
def score(targets, calls):
    """Return each of the plan's figures: one number, or one for each sample."""
    return {"match": [float(target == call) for target, call in zip(targets, calls)]}
'''
"""A scorer to start from, for a task that has no metrics of its own."""

_PROSE = "## Why\n\n## What will be run\n\n## What would change our mind\n"
_NAMES_SHOWN = 20
_WIDTH = 110


def add_plan(
    project: Project, file: str | Path, *, name: str | None = None, amend: str | None = None
) -> Recorded[PlanVersion]:
    """Register a plan, or a new version of one.

    Args:
        project: The project.
        file: The plan's Markdown file.
        name: By default, the file's name without its extension.
        amend: The reason for the change, if a plan of that name is registered.

    Raises:
        InputError: If the file is no valid plan, or has a condition that its sets could never test.
        RefusedError: If a registered plan has changed, and there is no reason.
    """
    path = Path(file)
    if not path.is_file():
        raise InputError(f"there is no file {path}. `ledger plan new NAME` writes a plan to start from.")
    path = path.with_name(as_on_disk(path.parent, path.name))
    document = _read(path)
    terms = parse(document, path.name)
    text = text_digest(document)
    name = valid_name(name or path.stem, "plan")
    place = path.resolve()
    inside = place.is_relative_to(project.folder)
    scorer = _freeze_scorer(project, terms) if terms.scorer else None
    with project.writing() as first, project.staging(first.study) as staging:
        if scorer:
            staging.add_snapshot(scorer.snapshot, WorkingFiles(project.folder))
        private = None if inside else staging.add_plan_path(place)
        transaction = staging.begin()
        study = transaction.study
        earlier = study.named(PlanVersion, name)
        if earlier and _is_same_scorer(earlier.data.scorer, scorer):
            scorer = earlier.data.scorer
        if earlier and (earlier.data.text, earlier.data.scorer) == (text, scorer):
            if _location(project, study, earlier).is_file():
                return Recorded(earlier, ["This text was already registered, so nothing was added."])
            amend = amend or "The file was moved."
        if amend is not None and not earlier:
            raise UsageError(f"there is no plan {name!r} to amend. Leave out --amend, or give its --name.")
        if earlier:
            terms = replace(terms, intervals=earlier.terms.intervals)
        if terms.set:
            covered = [samples for samples in study.all_sets if samples.is_called(terms.set)]
            covered += [samples.reserve for samples in covered if samples.reserve]
        else:
            covered = [samples for samples in study.all_sets if samples.sealed]
        check_testable(study, terms, covered)
        _check_against_the_set(project, study, terms, covered)
        registered = payloads.PlanRegistered(
            name=earlier.name if earlier else name,
            version=earlier.version + 1 if earlier else 1,
            document=sha256_hex(document),
            text=text,
            filename=path.name,
            path=place.relative_to(project.folder).as_posix() if inside else None,
            private=private,
            terms=terms.to_json(),
            amends=earlier.hash if earlier else None,
            reason=amend,
            disclosed=rules.disclosed(study) if earlier else [],
            scorer=scorer,
        )
        plan = study.cited(PlanVersion, transaction.append(registered, [document]).hash)
    notes = []
    if terms.set and not covered:
        notes.append(f"There is no set {terms.set!r} yet. The plan's classes will be checked once there is.")
    if scorer:
        notes.append(
            f"Froze the scorer, {some(list(scorer.snapshot.files), 12)}, with the digest {scorer.digest[:12]}."
        )
    waiting = [
        look for look in study.looks if look.has_calls and not look.first_result and look.lineup.plan.name == plan.name
    ]
    changed = earlier and (earlier.data.text, earlier.data.scorer) != (text, scorer)
    if waiting:
        look = waiting[-1].rescores or waiting[-1]
        notes.append(f"`ledger rescore {look.id} --reason REASON` scores the calls of {look.id} under this version.")
    elif changed and not terms.models and any(freeze.plan is earlier for freeze in study.freezes):
        notes.append("Earlier freezes stay bound to the earlier text. Freeze again to bind this one.")
    return Recorded(plan, notes + _on_several_models(terms) + _on_the_threshold(terms) + _on_subgroups(terms))


def plan_of(project: Project, name: str | None = None) -> Plan:
    """Return the terms of a plan's latest version.

    Args:
        project: The project.
        name: The plan's name. It may be left out where there is only one.
    """
    return project.bring_up_to_date().plan(name).terms


def changes(project: Project, study: Study, plan: PlanVersion) -> list[str]:
    """A sentence if the plan's file is not the registered text, or else one for each changed file of its scorer."""
    return text_changes(project, study, plan) or scorer_changes(project, plan)


def text_changes(project: Project, study: Study, plan: PlanVersion) -> list[str]:
    """Return one sentence if the plan's file is not the registered text, and otherwise none."""
    latest = study.plan(plan.name)
    amended = latest.data.text != plan.data.text
    path = _location(project, study, plan if amended else latest)
    shown = path.relative_to(project.folder) if path.is_relative_to(project.folder) else path
    if not path.is_file():
        return [f"the plan {shown} is missing"]
    if text_digest(_read(path)) == plan.data.text:
        return []
    if amended:
        return [f"the plan {shown} was amended after the freeze"]
    return [f"the plan {shown} has changed"]


def scorer_changes(project: Project, plan: PlanVersion) -> list[str]:
    """Return a sentence for each file of the plan's scorer that is not as it was registered."""
    if plan.data.scorer is None:
        return []
    changed = snapshots.changed_files(project.folder, plan.data.scorer.snapshot)
    return [f"the scorer's file {change}" for change in changed]


def scorer_environment_now(project: Project, plan: PlanVersion) -> tuple[Environment | None, list[Drift]]:
    """Return what the plan's scorer would run in, if it has one, and how that differs from what was registered."""
    if plan.data.scorer is None:
        return None, []
    found = environment.environment_like(plan.data.scorer.environment, environment.any_python(), project.folder)
    differences = environment.drift_between(plan.data.scorer.environment, found.public)
    return found, [Drift(f"for the scorer, {each.text}", each.acceptable) for each in differences]


def check_testable(
    study: Study, terms: Plan, covered: Sequence[SampleSet], known: Collection[str] | None = None
) -> None:
    """Refuse a plan that none of the ``covered`` sets could test: they lack a metric, class, column or interval.

    It may also name the ``known`` classes, which by default are those of the study's other sets.
    """
    people = [name for name in terms.by if names_people(name)]
    if people:
        raise InputError(
            f"the plan asks for subgroups by {people[0]!r}, which would publish a name or a number for each person. "
            f"Take it out of `by`. If a person has several samples, give the set --group {people[0]}."
        )
    for column, key in terms.columns.items():
        if names_people(column):
            raise InputError(f"the plan's `{key}` names {column!r}, which tells who each person is. Take it out.")
    if covered:
        faults = [next(_faults(terms, samples), None) for samples in covered]
        if all(faults):
            raise InputError(str(faults[0]))
        if known is None:
            known = {name for samples in study.sets if not (samples.sealed and terms.set) for name in samples.classes}
        check_classes(terms, known, {name for samples in covered for name in samples.classes})


def _faults(terms: Plan, samples: SampleSet) -> Iterator[str]:
    task = samples.task
    terms = terms.spelt_as(samples.data.columns)
    scoring = samples.scoring(terms)
    for prediction in terms.predictions:
        if prediction.of_analysis:
            continue
        for condition in prediction.when:
            reason = task.cannot_give(condition.metric, scoring)
            if not reason and condition.metric.needs_interval and terms.intervals == "group":
                too_few = mistakes.why_no_interval(task, condition.metric, scoring)
                reason = too_few and f"{too_few}. Test {condition.metric.itself} itself"
            if reason:
                yield f"prediction {prediction.id} ({condition}) could never be tested on {samples.name!r}: {reason}."
    reason = task.cannot_score(scoring)
    if reason:
        yield f"the plan does not fit the set {samples.name!r}: {reason}."
    if task.name == "survival" and terms.time_unit and samples.data.target:
        time_column = samples.data.target[0]
        named = units_named_in(time_column)
        if named and terms.time_unit not in named:
            yield (
                f"the plan says `time_unit: {terms.time_unit}`, but the times of {samples.name!r} are in the column "
                f"{time_column!r}. Nothing is converted, so give the unit and the horizon in {named[0]}."
            )
    if terms.unit == "group" and not samples.data.one_target_per_group:
        yield f"`unit: group` needs groups whose samples have one target, and {samples.name!r} was not recorded so."
    for column, key in terms.columns.items():
        if column not in samples.data.columns:
            asks = {"by": "asks for subgroups by", "describe": "describes", "adjust": "adjusts for"}[key]
            yield (
                f"the plan {asks} {column!r}, and the set {samples.name!r} has no such column, apart from its ids, "
                f"groups and targets. It has: {some(samples.data.columns, 20) or 'none'}."
            )


def _check_against_the_set(project: Project, study: Study, terms: Plan, covered: Sequence[SampleSet]) -> None:
    """Refuse a plan whose subgroups, horizon or intervals its one sealed set would not give, while that is free."""
    holdings = project.keeper.holdings(study)
    if len(covered) == 1 and covered[0].sealed and covered[0] in holdings.sets():
        holdings.check_plan(covered[0], terms.spelt_as(covered[0].data.columns))


def _on_subgroups(terms: Plan) -> list[str]:
    """A remark on the predictions that a subgroup's sealed targets could leave untested, which no check can foresee."""
    need_classes = (*classification_metrics.NEED_A_RANKING, *classification_metrics.OF_TWO_CLASSES)
    at_risk = [
        each.id
        for each in terms.of_looks
        if each.where and any(when.metric.spec in need_classes or when.metric.arguments for when in each.when)
    ]
    if not at_risk:
        return []
    return [
        f"{some(at_risk, 12)} will stay untested if the subgroup has too few samples of a class. That is sealed, so it "
        "cannot be checked before the look."
    ]


def _on_the_threshold(terms: Plan) -> list[str]:
    """A remark on a threshold that a model with only a score would be scored without."""
    if len(terms.models) < 2 or terms.horizon or not 0 < float(terms.threshold or 0) < 1:
        return []
    return [
        f"Among several models, the threshold {terms.threshold} is a probability, and cuts no `score`. For "
        "sensitivity and specificity at it, each must give its risks as p_CLASS, such as p_1."
    ]


def _on_several_models(terms: Plan) -> list[str]:
    """A remark on the predictions that name no model, where the plan lets several look."""
    names = [model.name for model in terms.models]
    unnamed = [each.id for each in terms.of_looks if len(each.judged(names)) > 1]
    if unnamed:
        return [f"{some(unnamed, 12)} will be tested on each of {some(names, 12)}. To test one, add `model: NAME`."]
    if terms.looks > 1 and terms.of_looks and not names:
        return [
            f"Each prediction will be tested on every model that takes one of the {terms.looks} looks. To compare "
            "models, or to tie a prediction to one, list them under `models`, and they share one look."
        ]
    return []


def _freeze_scorer(project: Project, terms: Plan) -> FrozenScorer:
    """Describe a scorer's files and interpreter, and check that a copy of those files alone can be imported.

    Raises:
        InputError: If its file is missing, cannot be imported or lacks the function.
    """
    scorer = terms.scorer or ""
    file = scorer.rpartition(":")[0]
    if not (project.folder / file).is_file():
        raise InputError(f"the scorer's file {file} is not there. Give its path from the project's top folder.")
    snapshot = snapshots.take_snapshot(project.folder, imports.project_files(project.folder, project.folder / file))
    found = environment.record(environment.with_callers_python(environment.any_python()), project.folder)
    try:
        secrets.checked_names(terms.secrets)
    except UsageError:
        raise InputError(
            "`secrets` lists the names of variables, such as [API_KEY], and never a value or PATH."
        ) from None
    running_in = environment.with_access(found, terms.network, terms.secrets)
    try:
        hidden = [project.folder, project.keeper.folder]
        box = sandbox.Sandbox(running_in.readable, hidden, sandbox.choose(), terms.network)
    except RefusedError:  # no target is given to it here
        box = None
    with tempfile.TemporaryDirectory() as scratch:
        for name in snapshot.files:
            copy = Path(scratch, "scorer", name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(project.folder / name, copy)
        try:
            with running(scorer, Path(scratch).resolve(), running_in, box, None):
                return FrozenScorer(snapshot, found.public)
        except ScorerError as error:
            problem = error.in_full().replace(f"{Path(scratch).resolve()}/scorer/", "")
            raise InputError(
                f"{problem}\nNothing was registered. A scorer runs in a copy of its file and of the project's modules "
                "that it imports. No other file is frozen with it, and only the plan's `network` lets it out."
            ) from None


def _is_same_scorer(earlier: FrozenScorer | None, now: FrozenScorer | None) -> bool:
    """True if two plans have no scorer, or the same files on the same interpreter. An added package is no change."""
    if earlier is None or now is None:
        return earlier is now
    return earlier.snapshot == now.snapshot and not environment.drift_between(earlier.environment, now.environment)


def _location(project: Project, study: Study, plan: PlanVersion) -> Path:
    """Return where a plan's file was when it was registered."""
    return project.folder / project.keeper.holdings(study).plan_path(plan)


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def new_plan(project: Project, name: str) -> Path:
    """Write a commented template to ``plans/NAME.md``, and return its path.

    It fits the task of the latest sealed set, or else of the latest set. For a task that needs a scorer, one to start
    from is written to ``plans/NAME.py``, unless that file exists.

    Args:
        project: The project.
        name: The plan's name.

    Raises:
        InputError: If that file exists.
    """
    path = project.folder / "plans" / f"{valid_name(name, 'plan').removesuffix('.md')}.md"
    if path.exists():
        raise InputError(f"{path} already exists. Edit it, or give another name.")
    sets = project.bring_up_to_date().all_sets
    samples = next(reversed([each for each in sets if each.sealed] or sets), None)
    needs_scorer = samples and not any(spec.has_interval for spec in samples.task.metrics)
    scorer = f"plans/{path.stem}.py" if needs_scorer else None
    path.parent.mkdir(exist_ok=True)
    if scorer and not (project.folder / scorer).exists():
        (project.folder / scorer).write_text(_FIRST_SCORER, encoding="utf-8")
    with path.open("x", encoding="utf-8") as file:
        file.write(template(samples, scorer))
    return path


def template(samples: SampleSet | None, scorer: str | None = None) -> str:
    """Return a plan that can be registered as it is, with every other key that fits the set as a comment.

    Args:
        samples: The set that the plan is likely to be for. Without one, the plan is for classification.
        scorer: The path of a file that holds ``_FIRST_SCORER``, if the plan is to use it.
    """
    name = "sealed"
    task = TASKS["classification"]
    scoring = ScoringSettings(samples=0, classes=["no", "yes"])
    if samples:
        name = samples.name
        task = samples.task
        scoring = samples.scoring(Plan())
    lines = [
        "# Every key is optional. Remove the # from the lines that you need.",
        "# title: What this round should show",
        "# outcome: What is predicted, in words for the report",
        "# population: In whom",
        f"# set: {_quoted(name)}  # without it, the plan covers any set",
        "looks: 1  # scored looks that the plan allows at a sealed set",
        "# sandbox: true  # refuse a look that cannot run in the sandbox",
        *_of_classes(task, scoring),
        *_of_time(task),
    ]
    if samples:
        lines += _of_parts(samples)
    lines += [
        "#",
        *_comment("A function of your own can give more figures, and each becomes a metric."),
    ]
    if scorer:
        lines += [f"scorer: {_quoted(f'{scorer}:score')}", "figures: [match]"]
    else:
        lines += ["# scorer: score.py:score", "# figures: [match]"]
    lines += ["#", *_predictions(task, scoring)]
    return "\n".join(["---", *lines, "---", "", _PROSE])


def _of_classes(task: Task, scoring: ScoringSettings) -> Iterator[str]:
    classes = scoring.classes
    if task is not TASKS["classification"]:
        return
    yield "# invalid: wrong  # count a call that names no known class as wrong, instead of failing the look"
    if len(classes) == 2:
        yield f"# positive: {_quoted(positive_class(scoring) or classes[1])}  # the class that sensitivity is about"
        yield "# threshold: 0.5  # a call is positive from this probability up"
    if len(classes) > 2:
        yield f"# classes: {{merged: {_quoted(classes[-2:])}}}  # score these as one, in labels and calls alike"


def _of_time(task: Task) -> Iterator[str]:
    if "horizon" in task.plan_keys:
        yield "# horizon: 1825  # judge the model's p_event, its risk by this time, in the set's unit of time"
        yield "# time_unit: days  # what that unit is, for the report"
        yield "# threshold: 0.5  # net benefit is for treating from this risk up"


def _of_parts(samples: SampleSet) -> Iterator[str]:
    data = samples.data
    if data.one_target_per_group and samples.task.can_average:
        yield "# unit: group  # average each group's calls, and score the group once"
    columns = [name for name in data.columns if not names_people(name)]
    if columns:
        yield "#"
        yield from _comment(
            f"To score subgroups too, name their columns, as in `by: [site]`. A column of numbers needs the limits "
            f"of its bands, as in `by: [{{age: [50, 65]}}]`. For a table of the cohort, list columns as in "
            f"`describe: [age, sex]`. The set has: {some(columns, _NAMES_SHOWN)}."
        )


def _predictions(task: Task, scoring: ScoringSettings) -> Iterator[str]:
    classes = scoring.classes
    if len(classes) == 2:  # so that the metrics which need a positive class are listed too
        scoring = replace(scoring, positive=classes[1])
    if "horizon" in task.plan_keys:  # and those which need a horizon
        scoring = replace(scoring, horizon=1)
    every = [spec.of(*list(classes[:1]) * spec.arity) for spec in task.metrics if classes or not spec.arity]
    metrics = [metric for metric in every if not task.cannot_give(metric, scoring)]
    advice = f"A prediction is supported when all its conditions hold. For {task.name}, the metrics are: "
    advice += ", ".join(metric.spec.form for metric in metrics) + ", and a scorer's figures."
    if any(metric.classes for metric in metrics):
        advice += f" The classes are: {some(classes, _NAMES_SHOWN)}."
    if not scoring.why_no_interval:
        advice += " Add .low or .high for an end of the 95% interval."
    yield from _comment(
        f"{advice} A logged analysis gives figure[NAME]. To choose which tables show, list them under `metrics`."
    )
    first = next((metric for metric in metrics if metric.spec.has_interval), None)
    yield "# predictions:"
    yield "#   - id: P1"
    yield "#     text: What you expect, in words."
    yield f"#     when: {_quoted([_example(first)])}"
    yield "#"
    metric = first or "match"
    yield from _comment(
        "To compare models in one look, list their freezes, as in `models: [full, base]`. A prediction can then have "
        f"`model: full` and `against: base`, and test {metric}.diff, {metric}.diff.low and the like."
    )


def _example(metric: Metric | None) -> str:
    """A metric with no upper bound is an error, where less is better."""
    if metric and metric.spec.bounds[1] > 1:
        return f"{metric} <= 10"
    return f"{metric or 'match'} >= 0.8"


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(_printable(text), _WIDTH)]


def _quoted(value: object) -> str:
    """JSON is YAML too, so any name can be written this way."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
