"""Freezing one version of a model: its files, its command and its environment, bound to a plan.

``freeze`` goes through these steps, and records nothing if one fails:

1. Refuse a command that holds a secret, and choose the freeze's name and plan.
2. Hash the files, leaving out caches, sets, plans and key files.
3. Take the command from ``--run`` or from a runner that knows the files, and point its paths at the frozen copy.
4. Record the interpreter, packages and programs that the command runs on.
5. Check that neither the files nor the training data hold a sealed sample.
6. Return the earlier freeze if this one repeats it. Otherwise copy the files to the keeper, and append the entry.

A freeze's *identity* is a digest of what makes it this model, and a sealed set gives each identity one look.
Before that look, ``check_unchanged`` compares the working files, the plan and the environment with the record.
"""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from ledger import progress, runners
from ledger._util.files import chunks_of, list_files, sha256_hex, sha256_of_chunks
from ledger._util.text import count, some
from ledger._util.types import Json, as_list
from ledger.errors import InputError, RefusedError, UsageError
from ledger.execution import imports
from ledger.execution.command import (
    by_content,
    check_files,
    environment_settings,
    from_the_top,
    frozen_files,
    into_the_copy,
    parse,
    public,
    without_variables,
)
from ledger.execution.environment import (
    Environment,
    changes_of_code,
    check_nothing_else_is_started,
    drift_between,
    environment_like,
    record,
    with_callers_python,
    with_network_settings,
    with_started_programs,
)
from ledger.execution.secrets import checked_names, is_key_file, refuse_secrets
from ledger.execution.snapshot import Snapshot, WorkingFiles, changed_files, holds_a_key, take_snapshot
from ledger.fingerprints.of_files import scan
from ledger.fingerprints.of_rows import RowPrints, prints_of_file
from ledger.keeper import Batch, Groups, Holdings, OverlapChecker
from ledger.log.entries import canonical
from ledger.protocol import payloads, rules
from ledger.protocol.plans import valid_name
from ledger.protocol.records import Freeze, PlanVersion, Recorded, SampleSet
from ledger.protocol.study import Study
from ledger.runners import Recognised
from ledger.samples.listing import list_samples
from ledger.samples.roles import Roles
from ledger.samples.rows import open_table, prints_of_set
from ledger.samples.sample import Sample
from ledger.tables.reading import digest_of_table
from ledger.workflow import open_sets, plans
from ledger.workflow.project import Project

NOT_STATED: Json = {"training": None, "fingerprints": None, "distinct": 0, "accepted": None, "shares": []}

_AS_ADDED = "The set {} could not be read again, so it was checked as it was added."
_BEYOND_THE_RECORD = "{} beyond the record of {} count as training data."
_TABLE_CHANGED = "{} has changed since it was added. Its rows now count as training data too."
_OR_ACCEPT = "A shared group or a likeness can be accepted with --accept-overlap REASON."

_PASS_IT_AS_A_VARIABLE = (
    "Take it out of --run, export it as a variable, and freeze with --secret NAME: the model then finds it in its "
    "environment, and its value is never recorded."
)
_IF_THE_SCORER_CHANGED = (
    "Put it back, or register it with `ledger plan add` and --amend REASON. Then freeze again, or if the model's "
    "calls are committed, run `ledger rescore`."
)
_SCRIPTS = (".py", ".sh")


class Checked(NamedTuple):
    """What ``check_unchanged`` found before a look."""

    environment: Environment | None
    """What the model will run in, unless its calls are a column or a file."""
    accepted: payloads.AcceptedVersions | None
    """The changed versions and the reason for accepting them, if any have changed."""
    as_frozen: list[str]
    """A sentence for each change to the working files that ``--as-frozen`` passed over."""
    scorer_environment: Environment | None
    """What the plan's scorer will run in, if it has one."""


def freeze(
    project: Project,
    files: Sequence[str | Path] | str | Path,
    *,
    name: str | None = None,
    plan: str | None = None,
    run: str | Sequence[str] | None = None,
    trained_on: Sequence[str] | str = (),
    accept_overlap: str | None = None,
    secrets: Sequence[str] | str = (),
    network: bool = False,
) -> Recorded[Freeze]:
    """Copy a model's files to the keeper, and record them with the model's command and environment.

    Freezing the same again returns the record, and adds nothing. ``freeze_estimator`` freezes a scikit-learn model.

    Args:
        project: The project.
        files: The model's files and folders. Caches, ``.env`` and key files are left out. What lies outside the
            project or behind a link is frozen if it is named here, and ``run``'s paths to it then lead to the copy.
        name: By default v1, v2 and so on.
        plan: The plan to bind. Needed where there is a choice.
        run: The command that reads ``{inputs}`` and writes ``{output}``. Needed unless a runner knows the files.
            A ``python`` at its start is the running interpreter.
        trained_on: The open sets that the model learnt from.
        accept_overlap: A reason to accept groups or likenesses that those share with a sealed set.
        secrets: Names of environment variables to pass to the model when it runs. Their values are never recorded.
        network: Let the command reach a hosted model. Reports then say that samples left the machine, and that the
            model itself was not frozen.

    Returns:
        The freeze, and remarks for the user.

    Raises:
        InputError: A file or the command cannot be used.
        UsageError: ``run`` or ``plan`` is needed, or ``secrets`` holds something other than a variable's name.
        RefusedError: There is no plan, the command holds a secret, or the model holds or learnt from sealed samples.
    """
    if hasattr(files, "fit"):
        raise UsageError("freeze takes files. For a fitted model, call ledger.freeze_estimator(project, model, X).")
    secrets = checked_names(as_list(secrets))
    refuse_secrets(as_list(run or []), _PASS_IT_AS_A_VARIABLE, variables=secrets)
    with project.writing() as transaction:
        study = transaction.study
    if name is not None:
        name = valid_name(name, "freeze")
    rules.has_a_plan(study)
    may_repeat = freezes_to_compare(project, study, name, plan)
    place = None
    if not may_repeat:  # so that a taken name or a changed plan is refused before any file is hashed
        place = name_and_plan(project, study, name, plan)
    named_sets = [study.set(set_name) for set_name in as_list(trained_on)]

    paths = [Path(file).expanduser().absolute() for file in as_list(files)]
    sources = WorkingFiles.of(project.folder, paths)
    with progress.waiting("Hashing the model"):
        excluding = _not_the_model(project, study, paths)
        snapshot = take_snapshot(project.folder, paths, excluding=excluding, outside=sources.outside)
    runner = known = None
    if run is None:
        runner, known = _recognise(sources, snapshot)
        words = parse(known.command, project.folder)
    else:
        words = into_the_copy(parse(run, project.folder), sources, snapshot)
        words = from_the_top(words, project.folder, snapshot)
    found = _checked_environment(words, sources, snapshot)
    project.keeper.overlap_checker(study).refuse_in_model({each: sources.path(each) for each in snapshot.files})

    model: Json = {
        "snapshot": snapshot,
        "command": public(words),
        "secrets": secrets,
        "network": network,
        "environment": found.public,
        "runner": None,
    }
    if runner:
        model["runner"] = payloads.RunnerCode(runner, runners.named(runner).code_digest())
    else:
        model["environment"] = found.public | _runners_used(sources, words, snapshot)
    training = None
    if named_sets or known:
        training = Training.of(project, study, named_sets, known)

    def checked_training(study: Study) -> Json:
        if training is None:
            return NOT_STATED
        return training.checked(project.keeper.overlap_checker(study), accept_overlap)

    for earlier in may_repeat:
        is_same = _is_same_freeze(project.keeper.holdings(study), earlier, model, words, sources, named_sets)
        # The training folders may have gained samples since, and even sealed ones.
        if is_same and checked_training(study)["distinct"] == earlier.data.distinct:
            return Recorded(earlier, [f"This model was already frozen as {earlier.name!r}, so nothing was added."])
    name, bound = place or name_and_plan(project, study, name, plan)
    groups = training.everything.training_groups if training else Groups()
    with project.staging(study) as staging:
        staging.add_snapshot(snapshot, sources)
        private = staging.add_command(words, groups, sources.outside)
        transaction = staging.begin()
        study = transaction.study
        learnt = checked_training(study)
        rows = None
        blobs = []
        if training:
            rows = transaction.store_rows(training.everything)
            blobs.append(training.everything.fingerprints.to_bytes())
        payload = payloads.ModelFrozen(
            name=name,
            plan=bound.hash,
            identity=_earlier_identity(study, snapshot, model) or _identity(found, snapshot),
            classes=list(known.classes) if known else None,
            routes=list(known.routes) if known else [],
            private=private,
            rows=rows,
            **model,
            **learnt,
        )
        frozen = study.cited(Freeze, transaction.append(payload, blobs).hash)
    notes = _remarks(sources, study, frozen, snapshot)
    if training:
        notes += dict.fromkeys(training.notes)
    return Recorded(frozen, notes)


def check_unchanged(
    project: Project,
    study: Study,
    frozen: Freeze,
    reason: str | None,
    *,
    as_frozen: bool = False,
    plan: PlanVersion | None = None,
) -> Checked:
    """Check that a freeze's files, plan and environment are as they were.

    Args:
        reason: Why changed versions of packages, or of a runner's code, are acceptable.
        as_frozen: Pass over changes to the working files. It is always the keeper's copy that runs. The plan, the
            interpreter and installed code are not in that copy, so they must still match.
        plan: The plan that the look will be scored under. By default, the freeze's own.

    Raises:
        RefusedError: Something has changed that neither ``reason`` nor ``as_frozen`` covers.
    """
    snapshot = frozen.data.snapshot
    holdings = project.keeper.holdings(study)
    changed = edits_since(project, study, frozen)
    unwanted = [] if as_frozen else changed
    plan = plan or frozen.plan
    changes = plans.text_changes(project, study, plan)
    in_scorer = plans.scorer_changes(project, plan)
    if in_scorer and not changes:
        raise RefusedError(3, f"{in_scorer[0]}. Nothing was spent. {_IF_THE_SCORER_CHANGED}", code="scorer-changed")
    words = holdings.command(frozen)
    found = None
    try:
        if frozen.data.runs:
            found = environment_like(frozen.data.environment, words, project.folder, holdings.frozen_copies(snapshot))
    except InputError as error:
        rules.nothing_changed(frozen, [*unwanted, *changes, str(error)], [], reason)
        raise
    for_scorer, differences = plans.scorer_environment_now(project, plan)
    if found:
        differences += drift_between(frozen.data.environment, found.public)
    changes += [each.text for each in differences if not each.acceptable]
    versions = [each.text for each in differences if each.acceptable] + _changed_runners(frozen)
    try:
        rules.nothing_changed(frozen, unwanted + changes, versions, reason)
    except RefusedError as refusal:
        if changes or not unwanted:
            raise
        options = "--as-frozen"
        if versions and not reason:
            options += " --accept-versions REASON"
        offer = f"To run the frozen copy and leave your files as they are, add {options}."
        raise RefusedError(3, f"{refusal.message} {offer}", code="freeze-changed") from None
    if found and frozen.data.network:
        found = with_network_settings(found)
    accepted = payloads.AcceptedVersions(versions, reason or "") if versions else None
    return Checked(found, accepted, changed, for_scorer)


def edits_since(project: Project, study: Study, frozen: Freeze) -> list[str]:
    """Return a sentence for each of a freeze's working files that is no longer as it was frozen."""
    outside = project.keeper.holdings(study).outside(frozen)
    if frozen.data.runs:
        return changed_files(project.folder, frozen.data.snapshot, outside)
    return _changed_calls(project, frozen, outside)


def identity_of_calls(path: Path) -> str:
    """Return the identity of a file of calls, or of a folder of masks. What it is called makes no difference."""
    files = {"": path}
    if path.is_dir():
        files = {name: path / name for name in list_files(path, follow_links=True).files}
    return sha256_hex(canonical({"calls": {name: sha256_of_chunks(chunks_of(file)) for name, file in files.items()}}))


def _changed_calls(project: Project, frozen: Freeze, places: Mapping[str, str]) -> list[str]:
    """A file of calls may have been deleted since its freeze. But if it was edited, the user may mean the new one."""
    paths = {name: project.folder / place for name, place in places.items()}
    return [
        f"{name} has changed"
        for name, path in paths.items()
        if path.exists() and identity_of_calls(path) != frozen.identity
    ]


def _checked_environment(words: Sequence[str], sources: WorkingFiles, snapshot: Snapshot) -> Environment:
    """What a new freeze's command runs on, once it is known to need no file or interpreter beyond the record."""
    files = {name: sources.path(name) for name in snapshot.files}
    elsewhere = {name: path for name, path in files.items() if path != sources.project / name}
    found = record(with_callers_python(words), sources.project, elsewhere)
    settings, (_, *arguments) = environment_settings(words)
    arguments = [*settings[1:], *filter(None, [found.own_file]), *arguments]
    check_nothing_else_is_started(found, words, frozen_files(arguments, sources, snapshot))
    check_files(arguments, sources.project, snapshot)
    return with_started_programs(found, files, sources.project)


def _changed_runners(frozen: Freeze) -> list[str]:
    """A sentence for each runner that the model uses, and whose code is not what it was."""
    runner = frozen.data.runner
    recorded = frozen.data.environment.get("runners", {})
    if runner:
        recorded = {runner.name: runner.code}
    return [
        f"the installed code of the {name} has changed"
        for name, code in recorded.items()
        if runners.named(name).code_digest() != code
    ]


def name_and_plan(project: Project, study: Study, name: str | None, plan: str | None) -> tuple[str, PlanVersion]:
    name = name or _next_name(study)
    rules.name_is_free(study, Freeze, name)
    return name, _plan_for(project, study, plan)


def _next_name(study: Study) -> str:
    return next(f"v{n}" for n in itertools.count(len(study.freezes) + 1) if not study.named(Freeze, f"v{n}"))


def _plan_for(project: Project, study: Study, name: str | None) -> PlanVersion:
    unspent = [plan for plan in study.current_plans() if rules.looks_left(study, plan)]
    plan = unspent[0] if name is None and len(unspent) == 1 else study.plan(name)
    drifted = [each.text for each in plans.scorer_environment_now(project, plan)[1] if not each.acceptable]
    rules.plan_is_as_registered(plans.changes(project, study, plan) + drifted)
    plans.check_testable(study, plan.terms, [each for each in study.sets if each.sealed and plan.covers(each)])
    return plan


def _recognise(sources: WorkingFiles, snapshot: Snapshot) -> tuple[str, Recognised]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = sources.project
        if sources.outside:  # a runner is shown the files under the names that its command will find
            folder = Path(scratch)
            for name in snapshot.files:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                try:
                    (folder / name).symlink_to(sources.path(name))
                except OSError:  # on Windows, few accounts may make links
                    shutil.copyfile(sources.path(name), folder / name)
        for name, runner in runners.installed().items():
            known = runner.recognise(folder, list(snapshot.files))
            if known:
                return name, known
    raise UsageError(
        f"no installed runner knows {some(snapshot.roots)}. "
        "Say how to run it, as in --run 'python predict.py {inputs} {output}'."
    )


def _identity(found: Environment, snapshot: Snapshot) -> str:
    """Names and other people's packages are left out: neither makes another model."""
    files = sorted({file.sha256 for file in snapshot.files.values()})
    own_code = [each for modules in found.public.get("editable", {}).values() for each in modules.values()]
    own_code += [each["digest"] for each in found.public.get("contents", {}).values() if each["own"]]
    own_code += [each["digest"] for each in found.public.get("libraries", {}).values() if "digest" in each]
    own_code += [each["sha256"] for each in found.public.get("programs", {}).values() if each["origin"] != "system"]
    arguments = by_content(public(found.argv[1:]), snapshot)
    return sha256_hex(canonical({"files": files, "editable": sorted(own_code), "arguments": arguments}))


def _earlier_identity(study: Study, snapshot: Snapshot, data: Json) -> str | None:
    """The identity of an earlier freeze of the same model, so that no upgrade or added package earns a second look."""
    digests = {file.sha256 for file in snapshot.files.values()}
    command = by_content(data["command"], snapshot)
    latest = {each.identity: each for each in study.freezes}  # it knows of the editable installs added since the first
    for earlier in (each for each in latest.values() if each.data.runs):
        then = earlier.data.snapshot
        # An earlier freeze may hold key files, which are no part of the model.
        kept = {
            name: file
            for name, file in then.files.items()
            if file.sha256 in digests or not (name in snapshot.left_out or is_key_file(name))
        }
        if {file.sha256 for file in kept.values()} != digests:
            continue
        if data["runner"] and earlier.data.runner:  # a runner's command is its own, and may change with it
            return earlier.identity
        words = without_variables(earlier.data.command, data["secrets"])  # since moved to --secret
        same_command = by_content(words, replace(then, files=kept)) == command
        if same_command and not changes_of_code(earlier.data.environment, data["environment"]):
            return earlier.identity
    return None


def _runners_used(sources: WorkingFiles, words: Sequence[str], snapshot: Snapshot) -> Json:
    """The digest of each runner whose package a command or its scripts use: an editable one changes with no version."""
    scripts = [sources.path(name) for name in snapshot.files if name.endswith(_SCRIPTS)]
    text = "\n".join([" ".join(words), *(script.read_text("utf-8", "replace") for script in scripts)])
    imported = imports.top_packages(imports.named_in(text))
    used = {}
    for name, runner in runners.installed().items():
        if name in imported or re.search(rf"\b{re.escape(name)} +predict\b", text):
            used[name] = runner.code_digest()
    return {"runners": used} if used else {}


def _not_the_model(project: Project, study: Study, asked: Sequence[Path]) -> list[Path]:
    """``ledger freeze .`` takes no set, whose samples it would list by name, and no plan, which is no new model."""
    held = [project.folder / "plans"]
    held += [project.folder / plan.data.path for plan in study.plans if plan.data.path]
    held += project.keeper.holdings(study).sources(project.folder)
    unasked = [place for place in held if not any(path.resolve().is_relative_to(place) for path in asked)]
    return [project.keeper.folder, project.path, *unasked]


def _remarks(sources: WorkingFiles, study: Study, frozen: Freeze, snapshot: Snapshot) -> list[str]:
    """What the user should know of a new freeze. What was said of an earlier freeze in the study is not said again."""
    earlier = [other for other in study.freezes if other is not frozen]
    already_left_out = {name for other in earlier for name in other.data.snapshot.left_out}
    remarks = []
    keys = [name for name in snapshot.left_out if holds_a_key(sources, name)]
    others = [name for name in snapshot.left_out if name not in keys and name not in already_left_out]
    if others:
        remarks.append(f"Left out caches, environments, sets, plans and the ledger: {some(others)}.")
    if keys:
        remarks.append(
            f"Left out files of keys or passwords: {some(keys, 20)}. If the model needs one, pass it as a variable, "
            "with --secret NAME."
        )
    moved = [root for root, place in sources.outside.items() if root != place]
    if moved and not any(str(Path(root).parent) in word for root in moved for word in frozen.data.command):
        remarks.append(
            f"The model will find what lay outside the project at {some(moved)}, and not where it is now. If you "
            "give that path in --run, it is rewritten for you."
        )
    unset = [name for name in frozen.data.secrets if not os.environ.get(name)]
    if unset:
        remarks.append(f"Set {some(unset)} before `ledger look`, which passes each --secret to the model.")
    if frozen.data.network and not any(other.data.network for other in earlier):
        remarks.append(
            "With --network, the command can send the sealed samples anywhere. Reports will say that they left the "
            "machine, and that the model itself was not frozen."
        )
    has_open_set = any(not samples.was_sealed for samples in study.sets)
    has_examples = any(site.offer.data.terms.examples for site in study.sites)
    if not (earlier or has_open_set or has_examples):
        remarks.append(
            "There is no open set to rehearse on, so the model would first run on the sealed samples. "
            "Add a few labelled samples with `ledger data add` before you look."
        )
    remarks += remarks_on_its_name(study, frozen)
    if frozen.data.training is None and all(other.data.training is not None for other in earlier):
        remarks.append("Without --trained-on, reports will say that training overlap was not checked.")
    return remarks


def remarks_on_its_name(study: Study, frozen: Freeze) -> list[str]:
    """Return a remark if a new freeze is an earlier one under another name, or is none of its plan's ``models``."""
    earlier = [other for other in study.freezes if other is not frozen]
    remarks = []
    twins = [other.name for other in earlier if other.identity == frozen.identity]
    if twins:
        remarks.append(f"This is the same model as {some(twins)}. Between them they get one look at a sealed set.")
    planned = [name for model in frozen.plan.terms.models for name in model.freezes]
    if planned and frozen.name.casefold() not in map(str.casefold, planned):
        remarks.append(
            f"The plan's look runs only {some(planned, 12)}. To be one of those, a freeze needs that --name."
        )
    return remarks


def freezes_to_compare(project: Project, study: Study, name: str | None, plan: str | None) -> list[Freeze]:
    """Return the freezes that a call with this ``name`` and ``plan`` could be repeating, the latest first."""
    versions = [study.plan(plan)] if plan else study.current_plans()
    if name:
        # A plan's `models` go by name, so they outlast an amendment. Any other freeze stays bound to the earlier text.
        earlier = study.named(Freeze, name)
        if earlier is None:
            return []
        for version in versions:
            if version is earlier.plan or (version.name == earlier.plan.name and version.terms.models):
                return [earlier]
        return []
    unspent = [each for each in versions if rules.looks_left(study, each)]
    if len(unspent) == 1:
        versions = unspent
    versions = [each for each in versions if not plans.changes(project, study, each)]
    return [each for each in reversed(study.freezes) if each.plan in versions]


def _is_same_freeze(
    holdings: Holdings,
    earlier: Freeze,
    model: Json,
    words: Sequence[str],
    sources: WorkingFiles,
    trained_on: Sequence[SampleSet],
) -> bool:
    """True if a new freeze would say what ``earlier`` says.

    ``model`` has the new one's snapshot, secrets, network, environment and runner, and ``words`` is its whole command.
    """
    then = earlier.data
    if not then.runs:
        return False
    trained_then = then.training.sets if then.training else []
    return (
        (then.snapshot.files, then.snapshot.roots) == (model["snapshot"].files, model["snapshot"].roots)
        and (set(then.secrets), then.network, then.runner) == (set(model["secrets"]), model["network"], model["runner"])
        and set(trained_then) == {each.hash for each in trained_on}
        and then.environment.get("runners") == model["environment"].get("runners")
        and not drift_between(then.environment, model["environment"])
        and (holdings.command(earlier), holdings.outside(earlier)) == (list(words), sources.outside)
    )


@dataclass
class Training:
    """A model's training data: the ``sets`` that the user named, and what is ``known`` from its runner."""

    sets: Sequence[SampleSet]
    known: Recognised | None
    everything: Batch
    newcomers: Batch
    """Files that lie with those sets and are not on their record. A script that read the folder learnt them too."""
    notes: list[str]

    @classmethod
    def of(cls, project: Project, study: Study, sets: Sequence[SampleSet], known: Recognised | None) -> Self:
        """Gather the fingerprints and groups of all that a model may have learnt from."""
        holdings = project.keeper.holdings(study)
        new: list[Sample] = []
        notes = []
        tables = {}
        names: list[str] = []
        for samples in sets:
            if known or samples.was_sealed:  # a runner knows exactly what was learnt
                continue
            origin = holdings.origin(samples)
            path = project.folder / origin.folder
            if origin.table is None:
                added = open_sets.newcomers(project.folder, holdings, samples)
                if added is None:
                    notes.append(_AS_ADDED.format(samples.name))
                found = (added or []) + open_sets.replaced(project.folder, holdings, samples)
                if found:
                    notes.append(_BEYOND_THE_RECORD.format(count(len(found), "file"), samples.name))
                    new += found
            elif not path.exists():
                if not origin.is_frame:
                    notes.append(_AS_ADDED.format(samples.name))
            elif digest_of_table(path) != origin.table.sha256:
                rows, groups = _table_now(path, origin.roles)
                if rows:
                    tables[f"{origin.folder}, which has changed since it was added,"] = rows
                names += groups
                notes.append(_TABLE_CHANGED.format(origin.folder))
        newcomers = Batch([each.fingerprint for each in scan([each.path for each in new], damaged_too=True)], new)

        # An open set's groups are checked as the set's own, but those of a set that was sealed never have been.
        names += [group for samples in sets if samples.was_sealed for group in holdings.origin(samples).groups]
        names += sorted({sample.group for sample in new if sample.group})
        files = newcomers.fingerprints
        groups_learnt = Groups(names, [], "")
        if known:
            files = files.union(known.training)
            groups_learnt = Groups(names, sorted(known.group_tags), known.group_salt or known.training.digest)
        everything = project.keeper.overlap_checker(study).training_batch(sets, files, tables, groups_learnt)
        return cls(sets, known, everything, newcomers, notes)

    def checked(self, checker: OverlapChecker, reason: str | None) -> Json:
        """Refuse an overlap, or give the part of a ``freeze`` entry that is about training."""
        accepted = None
        if self.newcomers.samples:
            way_out = "They are not on the record of the set in --trained-on, but lie with it. Take them out"
            accepted = checker.before_using(self.newcomers).accepted(reason, f"{way_out} and train again. {_OR_ACCEPT}")
        overlap = checker.before_using(self.everything)
        prints = self.everything.fingerprints
        return {
            "training": payloads.TrainingData([samples.hash for samples in self.sets], self._grouped(checker)),
            "fingerprints": prints.digest,
            "distinct": self.everything.distinct,
            "accepted": overlap.accepted(reason, f"Train without them. {_OR_ACCEPT}") or accepted,
            "shares": checker.shares(self.everything),
        }

    def _grouped(self, checker: OverlapChecker) -> bool:
        if any(samples.data.ungrouped for samples in self.sets) or None in self.newcomers.groups(None):
            return False
        if self.known is None or self.known.grouped:
            return True
        grouped = [each for each in checker.held_sets if not (each.was_sealed or each.data.ungrouped)]
        lists = [checker.prints(each.data.fingerprints) for each in grouped]
        return all(any(each in prints for prints in lists) for each in self.known.training)


def _table_now(path: Path, roles: Roles) -> tuple[RowPrints | None, list[str]]:
    """The rows that a set's options select from its table today, and their groups. Failing that, all of the file."""
    try:
        table = open_table(path, roles)
        listing = list_samples(table, roles, None, None)
    except (InputError, UsageError):
        if not path.is_file():
            return None, []
        return prints_of_file(path), []
    return prints_of_set(listing.table, listing.roles), sorted(set(filter(None, listing.groups)))
