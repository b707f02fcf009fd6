"""The author makes a request: checking and rehearsing at home, recording it, and only then writing its file.

A request counts as a look from the moment that it is recorded. Until its receipt comes, asking for the same again gives
the same request, so a lost file costs nothing.
"""

from contextlib import ExitStack
from pathlib import Path

from ledger._util.files import ChangedFileError
from ledger._util.text import count, some, when
from ledger.custody import author_sites, exchange_files
from ledger.custody.author_packages import UsedPackages, rehearse
from ledger.custody.service import client
from ledger.errors import InputError, UsageError
from ledger.execution import secrets
from ledger.execution.snapshot import Snapshot
from ledger.keeper import LookRequest, RehearsalError
from ledger.log.entries import now
from ledger.protocol import challenges, custody_rules, rules
from ledger.protocol.custody_payloads import RequestOptions, RequestSubmitted
from ledger.protocol.records import Lineup, Look, Recorded, SampleSet, Site, Submission
from ledger.protocol.study import Study
from ledger.samples import file_kinds
from ledger.workflow import destinations, looks, plans
from ledger.workflow.project import Project

_SAME_AGAIN = "{} has no receipt yet, so this is the same request again."


class AgreementNeededError(UsageError):
    """A model was trained on rows, and the author must say whether their fingerprints may be sent."""


class DataWouldLeaveError(UsageError):
    """A frozen file holds data that may describe patients, and the author has not agreed to send it."""


def submit(
    project: Project,
    site: str | None,
    output: str | Path | None = None,
    *,
    freeze: str | None = None,
    plan: str | None = None,
    as_frozen: bool = False,
    send_rows: bool | None = None,
    send_data: bool = False,
    accept_overlap: str | None = None,
    rehearse_on: str | None = None,
    with_wheels: bool = False,
    yes: bool = False,
) -> Recorded[Submission]:
    """Rehearse a freeze, or a plan's ``models``, on a custodian's examples, record a request, and write it.

    Until its receipt comes, the request counts as a look, and submitting again writes the same file.

    Args:
        project: The author's project.
        site: The site's name, or its set's. It may be None where there is only one.
        output: The file to write. Without one, give the request to ``send``, which takes it to the site's service.
        freeze: The freeze's name, as for ``look``.
        plan: The plan's name, as for ``look``.
        as_frozen: Pass over changes to the working files. It is always the keeper's copy that is sent.
        send_rows: Whether to send the fingerprints of training rows and groups, so that the custodian can check for
            overlap. They cover no target, but the custodian could test guesses against them. It must be given if a
            model was trained on a table.
        send_data: Agree to send frozen files that may describe patients: tables, images, and saved models that keep
            their training rows. The custodian can read every frozen file.
        accept_overlap: A reason to accept look-alike samples and shared groups, should the custodian find any.
        rehearse_on: An open set to rehearse on, where the offer's examples are made up and do not suit the model.
        with_wheels: Send the packages that the models use too, for a custodian whose package index cannot give them.
        yes: Go on although the primary model seems to be a mistake, as for ``look``.

    Returns:
        The request, and remarks for the user.

    Raises:
        RefusedError: If a rule or the offer forbids it, or the freeze's files or plan have changed.
        InputError: If the rehearsal fails, or a package that a model uses is not available. Nothing is recorded.
        UsageError: If the site, the freeze, the plan, ``send_rows`` or ``send_data`` must be given.
    """
    if accept_overlap is not None:
        secrets.refuse_tokens("reason", accept_overlap)
        if not accept_overlap.strip():
            raise UsageError("--accept-overlap needs a reason, which reports will show.")
    with project.writing() as transaction:
        study = transaction.study
    offered = study.site(site)
    path = _destination(project, study, output)
    rules.has_a_freeze(study)
    lineup = _awaited(study, offered, freeze, plan) or looks.chosen_lineup(study, offered.set, freeze, plan)

    earlier = _unanswered(study, offered, lineup)
    chosen = RequestOptions(despite_doubts=yes)
    if earlier:  # what is not given again stays as it was
        chosen = earlier[-1].data.options
    own = _own_examples(study, offered, rehearse_on)
    options = RequestOptions(
        rows=chosen.rows if send_rows is None else send_rows,
        wheels=with_wheels or chosen.wheels,
        rehearsed_on=own.hash if own else chosen.rehearsed_on,
        accept_overlap=accept_overlap or chosen.accept_overlap,
        despite_doubts=chosen.despite_doubts,
    )
    entered = next((each for each in earlier if each.interim), None)  # it stands, whatever offer has come since
    submission = entered or _same(study, offered, lineup, options)
    if submission:
        notes = [] if entered else [_SAME_AGAIN.format(submission.id)]
    else:
        classes = custody_rules.classes_to_name(study, offered.set, lineup)
        custody_rules.may_submit(study, offered, lineup, classes)
        _check_the_time(offered)
        plans.check_testable(study, lineup.plan.terms, [offered.set])
        if path is None:
            client.check_access(project, study, offered)
        if send_rows is None and not earlier and any(each.data.rows for each in lineup.freezes):
            raise AgreementNeededError(
                "the custodian can check for overlap only with fingerprints of the training rows. They cover no "
                "target, but the custodian could test guesses against them."
            )
        if not send_data:
            _check_no_data_leaves(project, study, lineup)
        used, notes = _rehearse(project, study, offered, lineup, options, as_frozen)
        notes += _remarks(lineup, options, used)
        notes += _what_leaves(lineup, options, used)
        submission = _record(project, study, offered, lineup, options, classes, used)
    if path:
        author_sites.write_request(project, study, submission, path)
    return Recorded(submission, notes)


def submit_rescoring(
    project: Project,
    look: str,
    output: str | Path | None = None,
    *,
    reason: str,
    plan: str | None = None,
    with_wheels: bool = False,
) -> Recorded[Submission]:
    """Record and write a request that a custodian score the calls of one of your looks again. No model is sent or run.

    Args:
        project: The author's project.
        look: The look's id, such as ``hospital/sealed:0``.
        output: The file to write. Without one, give the request to ``send``.
        reason: Why. Both sides' reports show it.
        plan: The plan to score under, in its latest version. By default, the look's own.
        with_wheels: Send the packages that the plan's scorer uses too.

    Raises:
        RefusedError: If the look has no calls, nothing has changed, or the offer does not allow the plan.
    """
    study = project.bring_up_to_date()
    rescored, lineup = looks.chosen_for_rescoring(study, look, plan, reason)
    if rescored.receipt is None:
        raise InputError(f"no custodian holds the set of look {rescored.id}. Leave out -o.")
    if lineup.is_planned and not lineup.plan.terms.models:
        raise InputError(f"a custodian needs the plan to list the look's models. Add `models` to {lineup.plan.name!r}.")
    offered = study.site(rescored.set.name)
    path = _destination(project, study, output)
    options = RequestOptions(wheels=with_wheels)
    submission = _same(study, offered, lineup, options, rescored)
    if submission:
        notes = [_SAME_AGAIN.format(submission.id)]
    else:
        notes = []
        classes = custody_rules.classes_to_name(study, offered.set, lineup)
        custody_rules.may_submit(study, offered, lineup, classes, rescored, reason)
        rules.plan_is_as_registered(plans.changes(project, study, lineup.plan))
        plans.check_testable(study, lineup.plan.terms, [offered.set])
        if path is None:
            client.check_access(project, study, offered)
        environment, _ = plans.scorer_environment_now(project, lineup.plan)
        request = LookRequest.of(offered.set, lineup, {}, scorer_environment=environment)
        used = rehearse(project, study, lineup, request, lambda request: {})
        submission = _record(project, study, offered, lineup, options, classes, used, rescored, reason)
    if path:
        author_sites.write_request(project, study, submission, path)
    return Recorded(submission, notes)


def _check_the_time(site: Site) -> None:
    """Refuse at home what the custodian would, so that no request is recorded for it."""
    closes = site.offer.data.terms.passed_deadline(now())
    if closes:
        raise custody_rules.RequestRefusedError(
            "closed", f"the offer of {site.set.name!r} closed at {when(closes)} UTC.", code="offer-closed"
        )


def _destination(project: Project, study: Study, output: str | Path | None) -> Path | None:
    if output is None:
        return None
    path = destinations.checked(project, study, output)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} to write the request in. Make it, or give another -o.")
    return path


def _unanswered(study: Study, site: Site, lineup: Lineup | None = None) -> list[Submission]:
    """The requests for a look at a site's set that have no receipt. With ``lineup``, only those for these models."""
    waiting = [sent for sent in study.submissions if sent.site.set is site.set and not (sent.receipt or sent.rescores)]
    return [sent for sent in waiting if lineup is None or sent.lineup == lineup]


def _awaited(study: Study, site: Site, freeze: str | None, plan: str | None) -> Lineup | None:
    """The models of the latest request that has no result, unless the user has named others.

    An entry under an embargo gives way to a model that has been frozen since, if that can still be entered.
    """
    for submission in reversed(_unanswered(study, site)):
        newer = (each for each in rules.candidates(study, site.set) if each.freezes[0].seq > submission.seq)
        if submission.interim and not (freeze or plan) and any(newer):
            return None
        lineup = submission.lineup
        is_the_freeze = freeze is None or (not lineup.is_planned and study.freeze(freeze) is lineup.freezes[0])
        is_the_plan = plan is None or study.plan(plan).name == lineup.plan.name
        if is_the_freeze and is_the_plan and any(event.key == submission.hash for event in site.set.awaited):
            return lineup
    return None


def _same(
    study: Study, site: Site, lineup: Lineup, options: RequestOptions, rescored: Look | None = None
) -> Submission | None:
    """The request with no receipt that asks just this. The study may have been read again since ``lineup`` was."""
    asked = (
        site.offer.data.set,
        lineup.plan.hash,
        [each.hash for each in lineup.freezes],
        options,
    )
    for each in study.submissions:
        offered = each.site.offer.data  # a later offer on the same terms leaves the earlier one standing
        if (
            not each.receipt
            and each.data.rescores == _entry_of(rescored)
            and len(each.site.offer.corrections) == len(site.offer.corrections)
            and challenges.ask_the_same(offered.terms, site.offer.data.terms)
            and (offered.set, each.data.plan, each.data.freezes, each.data.options) == asked
        ):
            return each
    return None


def _entry_of(rescored: Look | None) -> str | None:
    """The custodian's entry for a look that is to be scored again."""
    if rescored and rescored.receipt:
        return rescored.receipt.look_entry
    return None


def _like_the_site(study: Study, site: Site) -> list[SampleSet]:
    """The author's open sets with the task and the kind of sample of a site's set."""
    kind = (site.set.data.task, site.set.data.layout)
    return [each for each in study.sets if not each.was_sealed and (each.data.task, each.data.layout) == kind]


def _own_examples(study: Study, site: Site, name: str | None) -> SampleSet | None:
    """The author's open set to rehearse on: the one that was named, or the latest if the offer has no examples."""
    usable = _like_the_site(study, site)
    examples = site.offer.data.terms.examples
    if name is None:
        return usable[-1] if usable and examples is None else None
    if examples == "open":
        raise UsageError("the offer has real examples, on which the custodian rehearses too. Leave out --rehearse-on.")
    if study.set(name) not in usable:
        raise InputError(f"{name!r} is not an open set with the task and the kind of sample of {site.set.name!r}.")
    return study.set(name)


def _rehearse(
    project: Project, study: Study, site: Site, lineup: Lineup, options: RequestOptions, as_frozen: bool
) -> tuple[UsedPackages, list[str]]:
    """Check and rehearse at home, where the author can still read the log. Returns the packages in use, and remarks."""
    # The custodian runs the recorded versions, whatever this machine has by now.
    checked = looks.check_freezes(project, study, lineup, lineup.freezes, "only a rehearsal", as_frozen)
    exchange = project.keeper.exchange(project.path, study)
    own = study.cited(SampleSet, options.rehearsed_on) if options.rehearsed_on else None
    examples = exchange.examples_of(site, own)
    request = LookRequest.of(
        site.set,
        lineup,
        environments={key: each.environment for key, each in checked.items() if each.environment},
        scorer_environment=checked[lineup.freezes[0].hash].scorer_environment,
        despite_doubts=options.despite_doubts,
    )
    try:
        used = rehearse(project, study, lineup, request, lambda each: exchange.rehearse(site, lineup, each, examples))
    except RehearsalError as error:
        if own or site.offer.data.terms.examples != "made up":
            raise
        raise RehearsalError(
            f"{error}\nThe offer's examples are made up, with a missing value wherever the real column has one. If "
            "the model needs real values, rehearse on your own rows with --rehearse-on SET."
        ) from None
    notes = []
    if not examples and request.environments:
        notes.append("There was nothing to rehearse on, so the model first runs at the custodian's look.")
    scored_on = own or next(reversed(_like_the_site(study, site)), None)
    if scored_on:
        try:
            exchange.score_rehearsal(site, lineup, request, scored_on)
        except (RehearsalError, ChangedFileError):  # the site's examples, not this set, say what the model must read
            notes.append(f"The model could not be scored on {scored_on.name!r}, so a mistake in it may go unseen.")
    changes = [change for each in checked.values() if each.accepted for change in each.accepted.changes]
    if changes:
        notes.append(f"The custodian will run the recorded versions, although here {some(changes)}.")
    return used, notes


def _snapshots(lineup: Lineup) -> dict[str, Snapshot]:
    """The frozen files that a request holds, by words that say whose they are."""
    snapshots = {
        f"the freeze {freeze.name}": freeze.data.snapshot for freeze in lineup.freezes if freeze.data.snapshot.files
    }
    if lineup.plan.data.scorer:
        snapshots["the scorer"] = lineup.plan.data.scorer.snapshot
    return snapshots


def _check_no_data_leaves(project: Project, study: Study, lineup: Lineup) -> None:
    found = set()
    calls = [freeze.data.snapshot for freeze in lineup.freezes if freeze.data.calls]
    for snapshot in (each for each in _snapshots(lineup).values() if each not in calls):
        for name, path in project.keeper.holdings(study).frozen_copies(snapshot).items():
            data = file_kinds.data_in(name, path)
            if data:
                found.add(f"{name} ({data})")
    if found:
        raise DataWouldLeaveError(
            f"the request would hold {some(sorted(found), 12)}. The custodian can read every frozen file, so if "
            "there are patients in one, freeze the model without it."
        )


def _what_leaves(lineup: Lineup, options: RequestOptions, used: UsedPackages) -> list[str]:
    lines = ["The request holds:", f"  the plan {lineup.plan.name}, and the names and versions of your packages"]
    for whose, snapshot in _snapshots(lineup).items():
        size = count(sum(file.size for file in snapshot.files.values()), "byte")
        lines.append(f"  {whose} ({size}): {some(list(snapshot.files), 20)}")
    if any(freeze.data.fingerprints and not freeze.data.rows for freeze in lineup.freezes):
        lines.append("  the fingerprints of your training files")
    if options.rows:
        lines.append("  the fingerprints of your training rows and groups")
    if options.wheels:
        names = sorted({name for needed in used.needed.values() for name in needed})
        lines.append(f"  the files of the packages {some(names, 20)}")
    return lines


def _remarks(lineup: Lineup, options: RequestOptions, used: UsedPackages) -> list[str]:
    remarks = []
    if used.own and not options.wheels:
        remarks.append(
            f"Your copy of {some(used.own, 12)} is not from a package index. Unless the custodian's index has the "
            "same code, the request will be refused. To send yours, submit --with-wheels."
        )
    if any(not each.data.training or (each.data.rows and not options.rows) for each in lineup.freezes):
        remarks.append("The custodian cannot check the training data for overlap, and reports will say so.")
    if lineup.plan.terms.scorer:
        remarks.append("Unless the plan's scorer is the offer's own, the request waits for the custodian's consent.")
    return remarks


def _record(
    project: Project,
    study: Study,
    site: Site,
    lineup: Lineup,
    options: RequestOptions,
    classes: list[str],
    used: UsedPackages,
    rescored: Look | None = None,
    reason: str | None = None,
) -> Submission:
    """Append the request before any file holds it, so that no look can go unrecorded."""
    exchange = project.keeper.exchange(project.path, study)
    with ExitStack() as stack:
        wheels = []
        if options.wheels:
            wheels = used.wheels(site.offer.data.platform, stack.enter_context(project.keeper.scratch(study.id)))
        staging = stack.enter_context(project.staging(study))
        body, size = exchange.stage_submission(staging, site, lineup, options.rows, used.needed, wheels, not rescored)
        transaction = staging.begin()
        if size > site.offer.data.terms.request_size:
            raise custody_rules.RequestRefusedError(
                "terms",
                f"the request has {size:,} bytes, and the offer allows {site.offer.data.terms.request_size:,}.",
                code="request-too-large",
            )
        submitted = RequestSubmitted(
            site=site.hash,
            author=study.public_key.hex(),
            custodian=site.key,
            offer=site.offer.hash,
            plan=lineup.plan.hash,
            freezes=[freeze.hash for freeze in lineup.freezes],
            is_planned=lineup.is_planned,
            classes=classes,
            options=options,
            body=body,
            size=size,
            rescores=_entry_of(rescored),
            reason=reason,
        )
        if not exchange_files.fits_a_header(submitted):
            raise InputError("the request's header would be too long. Give a shorter reason.")
        study = transaction.study
        same = _same(study, site, lineup, options, rescored)
        return same or study.cited(Submission, transaction.append(submitted).hash)
