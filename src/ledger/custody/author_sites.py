"""The author's files: recording a custodian's offer, writing a recorded request, and recording its receipt."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ledger import progress
from ledger._util import durable
from ledger._util.files import place_in
from ledger._util.text import when
from ledger.custody import exchange_files
from ledger.errors import InputError, RefusedError, VerificationError
from ledger.findings.results import LookResult
from ledger.keeper import OfferedInputs, OfferExamples
from ledger.log.checkpoints import SignedEntry
from ledger.log.entries import canonical
from ledger.protocol import challenges, custody_rules, kinds
from ledger.protocol.custody_payloads import Offer, ReceiptReceived, SiteAdded, answer_in_words
from ledger.protocol.records import Recorded, SampleSet, Site, Submission
from ledger.protocol.study import Study
from ledger.reports import wording
from ledger.scoring import cohort_table, presenter
from ledger.workflow.project import Project


def add_site(project: Project, name: str, offer: str | Path, *, address: str | None = None) -> Recorded[Site]:
    """Record a custodian's offer. Its set is then known as ``NAME/SET``, and its scorer is written to ``sites/NAME``.

    Args:
        project: The author's project.
        name: What this ledger and its reports call the custodian. A later offer of theirs takes the same name.
        offer: The file that ``ledger offer`` wrote.
        address: Where the custodian's service is, if the offer came from one.

    Returns:
        The site, and remarks for the user.

    Raises:
        InputError: If the file is no offer, or the name or the key is another site's.
        VerificationError: If it was altered, or contradicts what the same custodian has signed before.
    """
    with project.writing() as transaction:
        study = transaction.study
    with _naming(Path(offer), "offer"):
        found, files = exchange_files.read_offer(Path(offer))
        name = next((site.name for site in study.sites if site.name.casefold() == name.casefold()), name)
        custody_rules.may_add_site(study, name, found)
        OfferExamples.among(files, SampleSet(study.entries[0], found.versions[-1]))
        if found.data.terms.with_inputs:
            OfferedInputs(files)
    notes = _write_scorer(project, name, found, files)

    with project.staging(study) as staging:
        stored = staging.add_offer(files)
        transaction = staging.begin()
        study = transaction.study
        same_set = [site for site in study.sites if site.name == name and site.offer.data.set == found.data.set]
        if same_set and same_set[-1].offer.hash == found.hash and address in (None, same_set[-1].data.address):
            return Recorded(same_set[-1], ["This offer was already added, so nothing was recorded.", *notes])
        address = address or next((site.data.address for site in reversed(same_set)), None)
        site = study.cited(Site, transaction.append(SiteAdded(name, found.excerpt, stored, address)).hash)
    if found.data.terms.ranking and challenges.plan_lines(found.data.terms.ranking):
        notes.append("Every entry is scored alike, so put in your plan:")
        notes += [f"  {line}" for line in challenges.plan_lines(found.data.terms.ranking)]
    if found.data.terms.with_inputs:
        notes.append(f"The offer holds the set's inputs. `ledger export inputs {site.set.name}` writes them.")
    if found.data.looks and not found.data.terms.embargo:
        notes.append("The set has had looks already. Only the first result from a set is confirmatory.")
    return Recorded(site, notes)


def _write_scorer(project: Project, name: str, offer: Offer, files: Mapping[str, bytes]) -> list[str]:
    """Write the custodian's scorer where a plan can name it, and return a remark that says how."""
    scorer = offer.data.terms.scorer
    if scorer is None:
        return []
    if not all(file.endswith(".py") for file in scorer.files):
        raise InputError("the offer's scorer has files that are not Python modules, so it was not added.")
    folder = (project.folder / "sites" / name).resolve()
    wanted = {place_in(folder, file): files[f"scorer/{file}"] for file in scorer.files}
    taken = [path for path, data in wanted.items() if path.exists() and path.read_bytes() != data]
    if taken:
        raise InputError(f"{taken[0]} is not the file that the offer's scorer has. Move it away first.")
    for path, data in wanted.items():
        durable.write(path, data)
    return [
        f"The custodian's scorer is in sites/{name}. Read it, since it will run here too. To use it, put in your plan:",
        f"  scorer: sites/{name}/{scorer.scorer}",
        f"  figures: [{', '.join(scorer.figures)}]",
    ]


def write_request(project: Project, study: Study, submission: Submission, path: Path) -> None:
    """Write the file of a request that ``study`` records. It has the same bytes each time."""
    body = project.keeper.holdings(study).frozen_file(submission.data.body)
    exchange_files.write_request(path, SignedEntry.of(submission.entry), body)


def receive(project: Project, receipt: str | Path) -> LookResult | None:
    """Check a custodian's receipt, record it, and return its result. The same receipt twice is recorded once.

    Args:
        project: The author's project.
        receipt: The file that ``ledger accept`` wrote.

    Returns:
        The scored look, as ``look`` returns one. Its name is such as ``hospital/sealed:0``. It is None under an
        embargo, where the receipt says only that the calls were entered.

    Raises:
        VerificationError: If the receipt is forged or another author's, or its custodian has rewritten history.
            Nothing is recorded.
        RefusedError: If it says that the request was refused. It is recorded.
        InputError: If it says that the look failed. It is recorded.
    """
    with _naming(Path(receipt), "receipt"):
        found = exchange_files.read_receipt(Path(receipt))
        found.excerpt.check()
    with project.writing() as transaction:
        study = transaction.study
        with _naming(Path(receipt), "receipt"):
            submission = next((each for each in study.submissions if each.hash == found.header.entry.hash), None)
            if submission is None:
                if found.header.data.author == study.public_key.hex():
                    raise VerificationError("this ledger does not record its request.")
                raise VerificationError("it answers another author's request.")
            known = [each.excerpt for each in (submission.interim, submission.receipt) if each]
            is_outdated = submission.receipt and found.answer.embargoed
            if found.excerpt not in known and not is_outdated:
                received = ReceiptReceived(submission.hash, found.excerpt)
                _check_it_can_be_shown(study, received)
                transaction.append(received)
    if submission.receipt is None:
        progress.remark(under_embargo(submission))
        return None
    return _result_of(study, submission)


def under_embargo(submission: Submission) -> str:
    """Return what an author is told of a request whose calls wait to be scored."""
    closes = submission.site.offer.data.terms.closes
    closing = f"closes, at {when(closes)} UTC" if closes else "is closed"
    if submission.site.data.address:
        then = f"run `ledger submit {submission.site.set.name}` again"
    else:
        then = "give the custodian's second receipt to `ledger receive`"
    return f"{submission.id} is entered, and will be scored when the offer {closing}. To get the result then, {then}."


def _check_it_can_be_shown(study: Study, received: ReceiptReceived) -> None:
    """An entry is permanent, so a result that would break every later report must not get in. Try it on a copy."""
    kind = kinds.KINDS[received.kind]
    trial = kinds.replay(study.entries)
    kind.check(trial, received)
    kind.apply(trial, trial.entries[-1], received)
    look = trial.cited(Submission, received.submission).look
    try:
        if look and look.result:
            canonical(LookResult(trial, look).to_json())
            list(LookResult(trial, look).blocks("subgroups"))
            for score in look.scoreboard.results.values():
                _ = [presenter.in_brief(score), *presenter.performance(score), *presenter.breakdowns(score)]
                _ = [wording.events(score), *cohort_table.blocks(score)]
    except Exception:
        raise VerificationError("its result has figures that cannot be read.") from None


def _result_of(study: Study, submission: Submission) -> LookResult:
    """Return the result of a request that has its receipt. It raises as ``receive`` does if there is none."""
    assert submission.receipt
    answer = submission.receipt.answer
    if submission.look and submission.look.result:
        return LookResult(study, submission.look)
    request = f"the request {submission.id} to {submission.site.name}"
    ending = f"{answer_in_words(answer)}.\nThe receipt is on record, and no look was used."
    if answer.refusal:
        raise RefusedError(custody_rules.RULE, f"{request} was {ending}", code="request-refused")
    raise InputError(f"{request} {ending} A custodian gives no log, and allows only a few failures.")


@contextmanager
def _naming(path: Path, noun: str) -> Iterator[None]:
    try:
        yield
    except VerificationError as error:
        raise VerificationError(f"the {noun} {path} is not accepted, and nothing was recorded: {error}") from None
