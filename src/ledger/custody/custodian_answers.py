"""The custodian takes in a request, and answers it. ``accept`` does all three steps:

1. ``admit`` checks all that needs no sealed sample, and records the request with what it brought. Nothing of the
   author's runs, and the file is not needed afterwards.
2. ``answer`` builds the environments, checks for overlap, takes the look, and records how it ended.
3. ``write_receipt`` writes those entries with their proofs.

Each step first asks the ledger whether it has been done. So after a kill at any point, the same call carries on, takes
no second look, and gives the same receipt. Under an embargo the look ends before it is scored, and the same call gives
the result once ``custodian_closing`` has run.
"""

import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ledger import progress, runners
from ledger._util.files import sha256_hex
from ledger._util.text import count
from ledger.custody import exchange_files
from ledger.custody.custodian_environments import Rebuilder, RebuildError
from ledger.errors import InputError, UsageError, VerificationError
from ledger.execution import command, sandbox
from ledger.execution.caps import PASSED_CAP, TIMED_OUT
from ledger.execution.environment import Environment
from ledger.execution.scorer import REASONS as SCORER_REASONS
from ledger.fingerprints.of_files import Fingerprints
from ledger.keeper import (
    CallsMisfitError,
    Exchange,
    Groups,
    LookRequest,
    RehearsalError,
    RequestContents,
    Transaction,
    Unpacked,
    is_sound,
)
from ledger.log.checkpoints import SignedEntry
from ledger.log.entries import canonical
from ledger.protocol import challenges, custody_rules, payloads
from ledger.protocol.custody_kinds import answer_to
from ledger.protocol.custody_payloads import (
    FailureCode,
    OfferTerms,
    Parcel,
    Refusal,
    RequestHeader,
    RequestReceived,
    SentTraining,
    payload_of,
)
from ledger.protocol.custody_rules import RequestRefusedError
from ledger.protocol.plan_files import MAX_BYTES, parse, text_digest
from ledger.protocol.plans import Plan, valid_name
from ledger.protocol.records import Freeze, Lineup, Look, PlanVersion, Request, SampleSet
from ledger.protocol.study import Study
from ledger.scoring.calls import CALL_COLUMN
from ledger.scoring.task import UnsuitablePlanError
from ledger.tables.table import heading_key
from ledger.workflow import destinations
from ledger.workflow.extraction import safe_file_name
from ledger.workflow.plans import check_testable, scorer_environment_now
from ledger.workflow.project import Project

_WHEEL = re.compile(r"\w[\w.+!-]{0,200}\.whl", re.ASCII)
_MOST_FINGERPRINT_BYTES = 1 << 30
_MOST_COLUMNS = 1000

_OUR_OWN_FAILURES = ("killed", "interrupted", "fault", "refused")
"""The reasons for which a look is resumed: none of them is the model's."""
_MOST_ATTEMPTS = 5


class ConsentNeededError(UsageError):
    """A request brings its author's own scorer, and goes on waiting until the custodian agrees to it."""


@dataclass(frozen=True)
class _Asked:
    """The plan and the freezes of a request, as its author recorded them."""

    plan: payloads.PlanRegistered
    terms: Plan
    """What the plan's document says, as this machine reads it."""
    freezes: Sequence[payloads.ModelFrozen]

    @classmethod
    def of(cls, parcel: Parcel, document: bytes) -> "_Asked":
        """Read a parcel's entries and its plan's ``document``. Raises ``InputError`` or ``VerificationError``."""
        plan = payload_of(parcel.plan.read(), payloads.PlanRegistered)
        terms = parse(document, safe_file_name(plan))
        terms = replace(
            terms,
            intervals="sample" if plan.terms.get("intervals") == "sample" else "group",
            guesses_positive=plan.terms.get("guesses_positive") is True,
            former_metrics=plan.terms.get("former_metrics") is True,
        )
        return cls(plan, terms, [payload_of(each.entry.read(), payloads.ModelFrozen) for each in parcel.freezes])

    def lineup(self, request: Request, document: bytes) -> Lineup:
        """Return the plan and the freezes as the custodian's ledger will enter them, under the request's name."""
        registered = payloads.PlanRegistered(
            name=request.qualified(self.plan.name),
            version=1,
            document=sha256_hex(document),
            text=text_digest(document),
            filename=safe_file_name(self.plan),
            path=None,
            private=None,
            terms=self.terms.to_json(),
            amends=None,
            reason=None,
            disclosed=[],
            scorer=self.plan.scorer,
            request=request.hash,
        )
        plan = PlanVersion(request.entry, registered, request)
        freezes = {each.name.casefold(): Freeze(request.entry, _entered(request, each), plan) for each in self.freezes}
        if not self.terms.models:
            return Lineup.of_freeze(next(iter(freezes.values())))
        seeds = {each.name: [freezes[name.casefold()] for name in each.freezes] for each in self.terms.lineup}
        return Lineup(plan, seeds, is_planned=True)


@dataclass(frozen=True)
class _OpenedRequest:
    """What a request brought, read back from the keeper."""

    contents: RequestContents
    document: bytes
    lineup: Lineup
    """Its plan and freezes, before they are entered."""

    @classmethod
    def of(cls, exchange: Exchange, request: Request) -> "_OpenedRequest":
        """Open a request that was not refused on arrival."""
        contents = exchange.contents(request)
        name = payload_of(contents.parcel.plan.read(), payloads.PlanRegistered).document
        document = exchange.private_file(contents, name)
        return cls(contents, document, _Asked.of(contents.parcel, document).lineup(request, document))


def accept(
    project: Project,
    request: str | Path,
    output: str | Path,
    *,
    allow_scorer: bool = False,
    decline: bool = False,
    python: str | Path | None = None,
    ask: Callable[[Request, Lineup], bool] | None = None,
) -> Request:
    """Check an author's request, rehearse, take the look, and write the receipt.

    A refusal and a failure get a receipt too, and raise nothing. A request that has been answered gets the same receipt
    again, and no second look. Under an embargo the receipt has no figure, and this gives another after ``close``.

    Args:
        project: The custodian's project.
        request: The request's file, or the name of one that is on record, such as ``north/1``.
        output: The file for the receipt.
        allow_scorer: Agree to a scorer of the author's, which sees the targets and chooses what its figures tell.
        decline: Refuse the request without running anything.
        python: The interpreter to run models with, or to build their environments on. By default, this one.
        ask: Called with the request and its models before anything runs. It may raise to leave the request waiting.
            If it returns True, that counts as ``allow_scorer``.

    Returns:
        The request. Its ``status`` is ``scored``, ``embargoed``, ``refused`` or ``failed``.

    Raises:
        RefusedError: If the request is altered, for another site, or from a stranger or a removed author. It is not
            recorded, and gets no receipt.
        UsageError: If it brings a scorer that has not been agreed to.
        InputError: If this machine failed. The request goes on waiting.
    """
    study = project.bring_up_to_date()
    path = destinations.checked(project, study, output)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} to write the receipt in. Make it, or give another -o.")
    if Path(request).is_file() and path.exists() and path.samefile(request):
        raise UsageError("the receipt cannot take the place of the request. Give -o another name.")
    named = (each for each in study.requests if each.id.casefold() == str(request).casefold())
    found = next(named, None) or admit(project, request)
    if found.interim and decline:
        raise UsageError(f"the calls of {found.id} have been entered, so it cannot be declined.")
    if found.answer and not found.interim:
        progress.remark(f"This is a replay of {found.id}, which has its answer. It gets the same receipt, and no look.")
    elif ask and not (decline or found.data.refusal or found.interim):
        exchange = project.keeper.exchange(project.path, study)
        allow_scorer = ask(found, _OpenedRequest.of(exchange, found).lineup) or allow_scorer
    answered = answer(project, found.hash, allow_scorer=allow_scorer, decline=decline, python=python)
    write_receipt(project, answered.hash, path)
    return answered


def check_header(study: Study, start: bytes) -> RequestHeader:
    """Return a request's header if its author may send one. A service asks this before it stores an upload.

    ``start`` is the request's first ``exchange_files.HEADER_BYTES``, or all of it if it is shorter.

    Raises:
        RefusedError: If it is altered, too large, for another site, or from a stranger or a removed author.
    """
    header = exchange_files.header_in(start)
    custody_rules.sender(study, header)
    return header


def admit(project: Project, file: str | Path) -> Request:
    """Record a request, unless it is on record already. It is then waiting for ``answer``.

    A request that an added author signed is recorded even if it must be refused, so that it gets a receipt.

    Raises:
        RefusedError: As ``check_header`` does, and if the body is not the one that was signed. Nothing is recorded.
    """
    path = Path(file)
    header = exchange_files.read_header(path)
    study = project.bring_up_to_date()
    author = custody_rules.sender(study, header)
    for _ in exchange_files.body_of(path, header):  # check it first, so that damage is not put on record
        pass
    known = study.request_with(header.entry.hash)
    if known:
        return known

    offer = next(each for each in study.offers if each.hash == header.data.offer)
    signed = SignedEntry.of(header.entry)
    exchange = project.keeper.exchange(project.path, study)
    try:
        custody_rules.may_serve(study, author, offer, custody_rules.rescored_for(study, author, header.data.rescores))
        with exchange.opening(exchange_files.body_of(path, header)) as unpacked:
            asked, plain, private = _checked(header, unpacked)
            samples = study.cited(SampleSet, offer.data.set)
            custody_rules.within_the_offer(
                offer.data, samples, asked.terms, asked.freezes, header.data.classes, asked.plan.scorer
            )
            _check_scorer_size(asked, offer.data.terms)
            own_scorer = challenges.brings_own_scorer(offer.data.terms, asked.terms, asked.plan.scorer)
            with project.staging(study) as staging:
                contents = exchange.stage_request(staging, unpacked, plain, private)
                return _recorded(staging.begin(), header, RequestReceived(signed, contents, None, own_scorer))
    except RequestRefusedError as error:
        with project.writing() as transaction:
            return _recorded(transaction, header, RequestReceived(signed, None, error.refusal, False))


def answer(
    project: Project,
    request: str,
    *,
    allow_scorer: bool = False,
    decline: bool = False,
    python: str | Path | None = None,
) -> Request:
    """Answer the request whose entry has the hash ``request``, unless that has been done. Other calls wait their turn.

    The other arguments and the errors are those of ``accept``. The error for a scorer is ``ConsentNeededError``.
    """
    with project.keeper.exchange(project.path, project.bring_up_to_date()).one_at_a_time():
        study = project.bring_up_to_date()
        found = study.cited(Request, request)
        if found.answer or (found.interim and found.look and found.look.status == "embargoed"):
            return found
        refusal = found.data.refusal
        failure: FailureCode | None = None
        if refusal is None and not _has_ended(found.look):
            try:
                if decline:
                    raise RequestRefusedError(
                        "declined", "the custodian declined the request.", code="request-declined"
                    )
                try:
                    _take_look(project, study, found, allow_scorer, python)
                except UnsuitablePlanError as error:
                    raise RequestRefusedError("samples", str(error), code="plan-unsuitable") from None
            except RequestRefusedError as error:
                refusal = error.refusal
            except RehearsalError as error:
                progress.remark(f"For the custodian alone: {error}")
                failure = "rehearsal"
            except CallsMisfitError as error:  # how many rows fit would tell the author who is in the set
                progress.remark(f"For the custodian alone: {error}")
                failure = "calls"
            except InputError:
                if not _has_ended(project.bring_up_to_date().cited(Request, request).look):
                    raise
        return _record_answer(project, request, refusal, failure)


def write_receipt(project: Project, request: str, path: Path) -> None:
    """Write the receipt of the answered request whose entry has the hash ``request``. It has the same bytes each time.

    It leaves out the entries of the look's commits and failures, since a model can choose their number and times.
    """
    study = project.bring_up_to_date()
    found = study.cited(Request, request)
    look = found.look
    if look and found.answer:
        about = [found, found.plan, *found.freezes, look, look.result, found.answer]
    elif look:
        about = [found, found.plan, *found.freezes, look, found.interim]
    else:
        about = [found, found.answer]
    earlier = [each.entry for each in study.offers]
    earlier += [answer.entry for each in study.requests if each.author is found.author for answer in each.answers]
    excerpt = project.keeper.exchange(project.path, study).excerpt([each.entry for each in about if each], earlier)
    exchange_files.write_receipt(path, excerpt)


def _entered(request: Request, sent: payloads.ModelFrozen) -> payloads.ModelFrozen:
    """A freeze without what only its author's ledger can vouch for. One author's model is never taken for another's."""
    files = sorted({file.sha256 for file in sent.snapshot.files.values()})
    arguments = command.by_content(sent.command[1:], sent.snapshot)
    model: dict[str, object] = {"author": request.author.data.key, "files": files, "arguments": arguments}
    if sent.columns:
        model["columns"] = {heading_key(call): heading_key(column) for call, column in sent.columns.items()}
    return msgspec.structs.replace(
        sent,
        name=request.qualified(sent.name),
        identity=sha256_hex(canonical(model)),
        snapshot=replace(sent.snapshot, left_out=[]),
        routes=[],
        training=None,
        fingerprints=None,
        rows=None,
        distinct=0,
        accepted=None,
        shares=[],
    )


def _recorded(transaction: Transaction, header: RequestHeader, received: RequestReceived) -> Request:
    known = transaction.study.request_with(header.entry.hash)  # another command may have been quicker
    return known or transaction.study.cited(Request, transaction.append(received).hash)


def _checked(header: RequestHeader, unpacked: Unpacked) -> tuple[_Asked, set[str], set[str]]:
    """What a request asks, the files to store as they are, and the files to encrypt."""
    parcel = unpacked.parcel
    sizes = dict(parcel.files)
    try:
        entries = [parcel.plan.read(), *(each.entry.read() for each in parcel.freezes)]
        _require([entry.hash for entry in entries] == [header.data.plan, *header.data.freezes], "other entries")
        document = payload_of(entries[0], payloads.PlanRegistered).document
        _require(sizes.get(document, MAX_BYTES + 1) <= MAX_BYTES, "no plan")
        asked = _Asked.of(parcel, unpacked.files[document].read_bytes())
        valid_name(asked.plan.name, "plan")
        names = [valid_name(freeze.name, "freeze").casefold() for freeze in asked.freezes]
        trainings = [each.training for each in parcel.freezes if each.training]
        _require(all(is_sound(each, sizes) for each in trainings), "faulty fingerprints")
        private = {name for each in trainings for name in (each.fingerprints, *(table.hashes for table in each.tables))}
        _require(all(sizes[name] <= _MOST_FINGERPRINT_BYTES for name in private), "too many fingerprints")
        for name in {each.fingerprints for each in trainings}:
            Fingerprints.from_bytes(unpacked.files[name].read_bytes())
        canonical([asked.plan.to_json(), asked.terms.to_json(), *(each.to_json() for each in asked.freezes)])
    except (InputError, VerificationError, RecursionError) as error:
        cause = str(error)
        if isinstance(error, VerificationError):
            cause += " A path with `..` is one cause."
        raise RequestRefusedError(
            "malformed", f"the request cannot be read: {cause}", code="request-unreadable"
        ) from None

    planned = list(dict.fromkeys(name.casefold() for model in asked.terms.lineup for name in model.freezes))
    are_as_planned = names == planned if planned else len(names) == 1
    _require(are_as_planned and header.data.is_planned == bool(planned), "other freezes than those of its plan")
    _require(bool(asked.terms.scorer) == bool(asked.plan.scorer and asked.plan.scorer.snapshot.files), "no scorer")
    _require(all(map(_is_whole, asked.freezes)), "an empty freeze")
    plain = set(parcel.wheels.values())
    _require(plain <= sizes.keys() and all(map(_WHEEL.fullmatch, parcel.wheels)), "a faulty wheel")
    _require(len(plain) == len(parcel.wheels), "one wheel under many names")
    snapshots = []
    if asked.plan.scorer:
        snapshots.append(asked.plan.scorer.snapshot)
    if header.data.rescores is None:  # a rescoring runs no model, so it brings the files of none
        snapshots += [each.snapshot for each in asked.freezes]
    for snapshot in snapshots:
        _require(
            custody_rules.are_plain_paths(snapshot.files, snapshot.folders), "a path that is not plain, as with .."
        )
        # Naming a file is not enough to be given it: the keeper may hold it for another author.
        _require(all(sizes.get(file.sha256) == file.size for file in snapshot.files.values()), "too few files")
        plain.update(file.sha256 for file in snapshot.files.values())
    return asked, plain, {document, *private}


def _is_whole(freeze: payloads.ModelFrozen) -> bool:
    """True if a freeze is just one of these: a command with its files, some columns, or one file of calls."""
    files = list(freeze.snapshot.files)
    if freeze.runs:
        return bool(freeze.command and files) and freeze.calls is None
    if freeze.command or freeze.environment or freeze.runner:
        return False
    if freeze.columns:
        are_calls = len(freeze.columns) <= _MOST_COLUMNS and all(map(CALL_COLUMN.fullmatch, freeze.columns))
        return are_calls and not files and freeze.calls is None
    return files == [freeze.calls]


def _check_scorer_size(asked: _Asked, terms: OfferTerms) -> None:
    scorer = asked.plan.scorer
    if scorer:
        files = scorer.snapshot.files
        _require(len(files) + len(scorer.snapshot.folders) <= custody_rules.MOST_FILES, "a scorer of too many files")
        _require(sum(file.size for file in files.values()) <= terms.request_size, "a scorer that is too large")


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise RequestRefusedError(
            "malformed", f"the request holds {fault}. Make it with `ledger submit`.", code="request-malformed"
        )


def _has_ended(look: Look | None) -> bool:
    """True if a request's look was scored, waits to be, or is not to be tried again."""
    return look is not None and (look.status in ("scored", "embargoed") or _failure_of(look) is not None)


def _failure_of(look: Look) -> FailureCode | None:
    if look.status != "failed":
        return None
    reason = look.steps_of(payloads.LookFailed)[-1].data.reason
    if reason in _OUR_OWN_FAILURES:
        if len(look.attempts) >= _MOST_ATTEMPTS:
            return "interrupted"
        return None
    if reason in SCORER_REASONS.values():
        return "scorer"
    if reason == TIMED_OUT or reason in PASSED_CAP.values():
        return "cap"
    return "model"


def _record_answer(project: Project, request: str, refusal: Refusal | None, failure: FailureCode | None) -> Request:
    with project.writing() as transaction:
        found = transaction.study.cited(Request, request)
        if found.look and not refusal:
            failure = failure or _failure_of(found.look)
        transaction.append(answer_to(transaction.study, found, refusal, failure))
        return found


def _take_look(project: Project, study: Study, request: Request, allow_scorer: bool, python: str | Path | None) -> None:
    """Checks that reveal nothing of the sealed samples come first, so they use up none of an author's failures."""
    exchange = project.keeper.exchange(project.path, study)
    opened = _OpenedRequest.of(exchange, request)
    lineup = opened.lineup
    custody_rules.may_look_for(study, request, lineup)
    try:
        check_testable(study, lineup.plan.terms, [request.set], request.header.data.classes)
        exchange.check_classes(request.set, lineup)
    except InputError as error:
        raise RequestRefusedError("terms", str(error), code="classes-do-not-fit") from None
    if request.data.own_scorer and not (allow_scorer or request.plan):
        raise ConsentNeededError(
            f"the request {request.id} brings its own scorer, which would see the targets. It waits for your consent: "
            f"run `ledger accept {request.id} -o RECEIPT` with --yes or --decline."
        )
    if lineup.has_code:
        sandbox.choose(needed_by="A request")

    environments, for_scorer = _environments(project, study, request, opened, python)
    header = request.header.data
    if len(request.freezes) < len(lineup.freezes):
        findings: list[Mapping[str, object]] = [{}] * len(lineup.freezes)
        if environments:
            findings = _check_unseen(project, study, request, opened)
            findings = [
                {**found, "environment": each.public if each else {}}
                for found, each in zip(findings, environments, strict=True)
            ]
        _enter(project, study, request, opened, findings, for_scorer)
        request = project.bring_up_to_date().cited(Request, request.hash)
    assert request.plan
    terms = request.offer.data.terms
    project.keeper.look(
        project.path,
        LookRequest(
            set=request.set.hash,
            plan=request.plan.hash,
            freeze=None if lineup.is_planned else request.freezes[0].hash,
            environments={
                freeze.hash: each for freeze, each in zip(request.freezes, environments, strict=False) if each
            },
            scorer_environment=for_scorer,
            resumes=request.look.hash if request.look else None,
            rescores=header.rescores,
            reason=header.reason,
            despite_doubts=header.options.despite_doubts,
            timeout=terms.seconds,
            caps=terms.caps,
        ),
    )


def _environments(
    project: Project,
    study: Study,
    request: Request,
    opened: _OpenedRequest,
    python: str | Path | None,
) -> tuple[list[Environment | None], Environment | None]:
    """What each freeze and the scorer will run in. The custodian's scorer never runs on an author's packages.

    A rescoring runs no freeze, so its list is empty. A column or a file of calls has None.
    """
    parcel = opened.contents.parcel
    holdings = project.keeper.holdings(study)
    interpreter = shutil.which(python or sys.executable)
    if interpreter is None:
        raise InputError(f"there is no interpreter {python}. Give --python the path of one.")
    uses_a_runner = any(each.data.runner or "runners" in each.data.environment for each in opened.lineup.freezes)
    installed = {}
    if uses_a_runner:
        installed = {name: runner.code_digest() for name, runner in runners.installed().items()}
    rebuilder = Rebuilder(project.folder, project.keeper.folder, Path(interpreter).absolute(), installed)
    with project.keeper.scratch(study.id) as folder:
        for name, sha256 in parcel.wheels.items():
            with (folder / name).open("xb") as stream:
                stream.writelines(holdings.frozen_file(sha256))
        wheels = folder if parcel.wheels else None
        try:
            environments: list[Environment | None] = []
            running = [] if request.header.data.rescores else opened.lineup.freezes
            for freeze, sent in zip(running, parcel.freezes, strict=False):
                data = freeze.data
                if not data.runs:
                    environments.append(None)
                    continue
                runner = (data.runner.name, data.runner.code) if data.runner else None
                files = holdings.frozen_copies(data.snapshot)
                environments.append(
                    rebuilder.environment(
                        data.environment, data.command, files, runner=runner, needed=sent.needed, wheels=wheels
                    )
                )
            scorer = opened.lineup.plan.data.scorer
            offered = request.offer.data.terms.scorer
            if scorer and offered and not request.data.own_scorer:
                return environments, scorer_environment_now(project, study.cited(PlanVersion, offered.plan))[0]
            if scorer is None:
                return environments, None
            return environments, rebuilder.environment(scorer.environment, needed=parcel.scorer_needed, wheels=wheels)
        except RebuildError as error:
            if error.detail:
                progress.remark(f"For the custodian alone: {error.detail}")
            raise RequestRefusedError("environment", str(error), code="environment-not-built") from None


def _check_unseen(
    project: Project, study: Study, request: Request, opened: _OpenedRequest
) -> list[Mapping[str, object]]:
    """Refuse a model that overlaps the set. Returns each freeze's fields that say how far it was checked."""
    exchange = project.keeper.exchange(project.path, study)
    lineup = opened.lineup
    try:
        exchange.check_subgroups(request.set, lineup)
    except InputError as error:
        raise RequestRefusedError("subgroup", str(error), code="subgroup-absent") from None
    findings = [_training(exchange, request, opened, each.training) for each in opened.contents.parcel.freezes]
    for freeze in lineup.freezes:
        snapshot = freeze.data.snapshot
        if freeze.data.runs and exchange.hold_sealed_samples(project.keeper.holdings(study).frozen_copies(snapshot)):
            raise RequestRefusedError(
                "overlap",
                "the frozen files overlap sealed samples. Freeze only the model.",
                code="frozen-files-overlap",
            )
    return findings


def _training(
    exchange: Exchange, request: Request, opened: _OpenedRequest, training: SentTraining | None
) -> Mapping[str, object]:
    if training is None:
        return {}
    shared = exchange.shared_with(request.set, opened.contents, training)
    reason = (request.header.data.options.accept_overlap or "").strip()
    if shared.same:
        raise RequestRefusedError(
            "overlap",
            f"the training data overlaps the set in {count(shared.same, 'sample')}.",
            code="training-overlaps",
        )
    if (shared.alike or shared.groups) and not reason:
        found = count(shared.groups, "group")
        if shared.alike:
            found = count(shared.alike, "look-alike sample")
        raise RequestRefusedError(
            "overlap",
            f"the training data overlaps the set in {found}. If that is harmless, submit with --accept-overlap REASON.",
            code="training-may-overlap",
        )
    accepted = None
    if shared.alike or shared.groups:
        accepted = payloads.AcceptedOverlap(reason, shared.alike, shared.groups)
    checked = payloads.TrainingData([], shared.groups_compared) if training.is_whole else None
    return {"training": checked, "accepted": accepted}


def _enter(
    project: Project,
    study: Study,
    request: Request,
    opened: _OpenedRequest,
    findings: list[Mapping[str, object]],
    for_scorer: Environment | None,
) -> None:
    """Append the plan and those freezes that are not yet on record, each with the fields of its ``findings``."""
    registered = opened.lineup.plan.data
    plan = request.plan.hash if request.plan else None
    if plan is None:
        if registered.scorer and for_scorer:
            scorer = payloads.FrozenScorer(registered.scorer.snapshot, for_scorer.public)
            registered = msgspec.structs.replace(registered, scorer=scorer)
        with project.writing() as transaction:
            plan = transaction.append(registered, [opened.document]).hash
    freezes = list(zip(opened.lineup.freezes, findings, strict=True))
    for freeze, found in freezes[len(request.freezes) :]:
        with project.staging(study) as staging:
            private = staging.add_command(freeze.data.command, Groups(), {})
            changes = {"plan": plan, "private": private, **found}
            staging.begin().append(msgspec.structs.replace(freeze.data, **changes))
