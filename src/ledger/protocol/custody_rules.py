"""The rules of custody (rule 14), without I/O.

A custodian accepts requests only from added authors, and only within an offer's terms. An author accepts an offer or a
receipt only if the custodian signed it, and it agrees with what they signed before.
"""

from collections.abc import Iterable
from pathlib import PurePosixPath

from ledger._util.text import count, some
from ledger.errors import InputError, RefusedError, VerificationError
from ledger.log.checkpoints import Excerpt
from ledger.log.entries import ledger_id
from ledger.protocol import challenges, custody_payloads, payloads, rescoring, rules
from ledger.protocol.custody_payloads import LONGEST_MESSAGE, Offer, Receipt, RequestHeader
from ledger.protocol.plans import Plan, valid_name
from ledger.protocol.records import Author, Lineup, Look, Record, Request, SampleSet, Site, Submission
from ledger.protocol.study import Study
from ledger.scoring.tasks import TASKS
from ledger.tables.table import column_called

RULE = 14
MOST_OTHER_CLASSES = 32
"""Each class that a model may call adds a column of counts to its result, so a request may name only so many."""
MOST_FILES = 100_000
_LONGEST_COMMAND = 100_000
_FROM_THE_SAMPLES = ("subgroup", "samples", "overlap")
"""The causes of a refusal that depend on the sealed samples."""


class RequestRefusedError(RefusedError):
    """A custodian turns a request down, for a cause that its author may be told.

    Attributes:
        refusal: The cause and the message, as a receipt gives them. Several refusals share one cause.
    """

    def __init__(self, cause: custody_payloads.RefusalCode, message: str, *, code: str) -> None:
        super().__init__(RULE, message, code=code)
        self.refusal = custody_payloads.Refusal(cause, message[:LONGEST_MESSAGE])


def party_name(name: str, noun: str) -> str:
    """Return ``name`` if it can name an author or a site, and so a folder. Raises ``InputError`` if not."""
    if valid_name(name, noun).startswith((".", "-")):
        raise InputError(
            f"{name!r} cannot name a {noun}. Begin it with a letter or a digit.", code="party-name-invalid"
        )
    return name


def are_plain_paths(files: Iterable[str], folders: Iterable[str] = ()) -> bool:
    """Return True if all these files and folders can be made inside one folder, each under just that name."""
    files = set(files)
    paths = {name: PurePosixPath(name) for name in (*files, *folders)}
    for name, path in paths.items():
        if str(path) != name or path.is_absolute() or not path.parts or len(name.encode()) > 1024:
            return False
        if any(part == ".." or "\0" in part or len(part.encode()) > 255 for part in path.parts):
            return False
    return files.isdisjoint([*folders, *(str(parent) for path in paths.values() for parent in path.parents)])


# The custodian


def may_add_author(study: Study, data: custody_payloads.AuthorAdded) -> None:
    """Refuse an author whose name or key is another's, since budgets and reports go by both."""
    party_name(data.name, "author")
    if data.looks < 1 or data.failures < 1:
        raise InputError(
            "an author needs one look or more, and one failure or more. Or run `ledger author remove`.",
            code="author-allowance-too-low",
        )
    if data.rescorings < 0:
        raise InputError("--rescorings must be 0 or more.", code="rescorings-negative")
    if data.key == study.public_key.hex():
        raise InputError(
            "that is this ledger's own key. Ask the author for what `ledger key` prints in their project.",
            code="author-is-self",
        )
    for author in study.authors.values():
        if (author.name.casefold() == data.name.casefold()) != (author.data.key == data.key):
            raise InputError(
                f"that name or that key belongs to the author {author.name!r}, and neither is ever given to another. "
                "Give both as they were, or both new.",
                code="author-taken",
            )


def sender(study: Study, header: RequestHeader) -> Author:
    """Return the author of a request that this ledger will record. This needs nothing but the header.

    Raises:
        RefusedError: If it was altered, is for another custodian, is too large, or is from a stranger or a removed
            author. Such a request is not recorded, and gets no receipt.
    """
    data = header.data
    is_hexadecimal = len(data.author) == 64 and not data.author.strip("0123456789abcdef")
    if not (is_hexadecimal and header.entry.signed_by(bytes.fromhex(data.author))):
        raise RefusedError(
            RULE,
            "the request was altered: the key that it names did not sign it. Ask for it again.",
            code="request-not-signed",
        )
    if data.custodian != study.public_key.hex():
        raise RefusedError(
            RULE,
            "the request was made for another site. Its author must submit under your offer.",
            code="request-for-another-site",
        )
    author = study.authors.get(data.author)
    if author is None:
        raise RefusedError(
            RULE,
            f"the request is from an unknown author, whose ledger is {ledger_id(bytes.fromhex(data.author))}. The "
            "custodian must first add their key, with `ledger author add`.",
            code="author-unknown",
        )
    if study.request_with(header.entry.hash):
        return author
    if author.removed:
        raise RefusedError(
            RULE,
            f"the author {author.name!r} was removed, so their requests are no longer accepted.",
            code="author-removed",
        )
    offer = next((each for each in study.offers if each.hash == data.offer), None)
    if offer is None:
        raise RefusedError(
            RULE,
            "the request is bound to an offer that this ledger never made. Send a new offer.",
            code="offer-unknown",
        )
    if not 0 < data.size <= offer.data.terms.request_size:
        raise RefusedError(
            RULE,
            f"the request is too large: the offer allows {offer.data.terms.request_size:,} bytes.",
            code="request-too-large",
        )
    return author


def looks_used(study: Study, author: Author, at: SampleSet | None = None) -> int:
    """Return how many of an author's looks have given a score, or wait for one.

    An offer that states its own ``looks`` counts those ``at`` its set. The author's budget counts all the others.
    """
    looks = [each.look for each in _counted(study, author, at) if each.look and not each.look.rescores]
    return sum(bool(look.first_result) or look.status == "embargoed" for look in looks)


def _counted(study: Study, author: Author, at: SampleSet | None) -> list[Request]:
    own = [request for request in study.requests if request.author is author]
    if at:
        return [request for request in own if request.set is at]
    return [request for request in own if request.offer.data.terms.looks is None]


def rescorings_used(study: Study, author: Author) -> int:
    """Return how many rescorings have given an author a score."""
    return sum(bool(look.result) for look in _looks_of(study, author) if look.rescores)


def _looks_of(study: Study, author: Author) -> list[Look]:
    return [each.look for each in study.requests if each.author is author and each.look]


def rescored_for(study: Study, author: Author, entry: str | None) -> Look | None:
    """Return the look that a request's header names in ``rescores``, if any. It must be the author's own."""
    if entry is None:
        return None
    for look in _looks_of(study, author):
        if look.hash == entry:
            return look
    raise RequestRefusedError(
        "malformed",
        "the request asks to score a look again that its author has not had.",
        code="rescoring-of-unknown-look",
    )


def failures_used(study: Study, author: Author, at: SampleSet | None = None) -> int:
    """Return how many of an author's requests reached the sealed samples and gave no score. Each told them a little.

    They are counted as in ``looks_used``.
    """
    used = 0
    for request in _counted(study, author, at):
        if not request.answer:
            continue
        answer = request.answer.data
        was_refused_late = answer.refusal and (request.plan or answer.refusal.code in _FROM_THE_SAMPLES)
        if answer.failure or was_refused_late:
            used += 1
    return used


def may_serve(
    study: Study, author: Author, offer: Record[custody_payloads.SetOffered], rescored: Look | None = None
) -> None:
    """Raise ``RequestRefusedError`` unless an author may now have a look under an offer, or have one ``rescored``."""
    if author.removed:
        raise RequestRefusedError(
            "author", f"the author {author.name!r} was removed.", code="author-removed-while-waiting"
        )
    if rescored and rescorings_used(study, author) >= author.data.rescorings:
        raise RequestRefusedError(
            "budget",
            f"the author {author.name!r} is allowed {count(author.data.rescorings, 'rescoring')}, and has none left. "
            "Only the custodian can raise that, with `ledger author add` and --rescorings.",
            code="author-rescorings-used",
        )
    samples = study.cited(SampleSet, offer.data.set)
    latest = samples.offers[-1].data.terms
    at = samples if offer.data.terms.looks else None
    allowed = author.data.looks
    if offer.data.terms.looks:
        allowed = latest.looks or offer.data.terms.looks
    needs_a_look = rescored is None or rescored.first_result is None
    if needs_a_look and looks_used(study, author, at) >= allowed:
        spent = f"the author {author.name!r} has spent their budget of {count(allowed, 'look')}"
        command = "`ledger author add`"
        if at:
            spent += f" at {samples.name!r}"
            command = "`ledger offer` and --looks"
        raise RequestRefusedError(
            "budget", f"{spent}. Only the custodian can raise it, with {command}.", code="author-budget-used"
        )
    if failures_used(study, author, at) >= author.data.failures:
        raise RequestRefusedError(
            "failures",
            f"the author {author.name!r} has reached their cap of {count(author.data.failures, 'request')} that failed "
            "or overlapped. Only the custodian can raise it, with `ledger author add` and --failures.",
            code="author-failures-used",
        )
    if not samples.sealed:
        raise RequestRefusedError(
            "offer",
            f"the set {samples.name!r} has been released, so it is no longer offered.",
            code="offered-set-released",
        )
    if not challenges.ask_the_same(latest, offer.data.terms):
        raise RequestRefusedError(
            "offer",
            "the custodian has changed the terms. Get the new offer, run `ledger site add`, and submit again.",
            code="offer-superseded",
        )
    if any(correction.seq > offer.seq for correction in samples.corrections):
        raise RequestRefusedError(
            "offer",
            "the custodian has corrected the set. Get a new offer, run `ledger site add`, and submit again.",
            code="offered-set-corrected",
        )


def may_look_for(study: Study, request: Request, lineup: Lineup) -> None:
    """Raise ``RequestRefusedError`` unless rules 4 and 14 allow a look for ``request``."""
    rescored = rescored_for(study, request.author, request.header.data.rescores)
    may_serve(study, request.author, request.offer, rescored)
    if rescored:
        if rescored.set is not request.set:
            raise RequestRefusedError(
                "malformed", "the request asks to score a look at another set again.", code="request-for-another-set"
            )
        try:
            rescoring.may_rescore(study, rescored, lineup, request.header.data.reason)
        except RefusedError as error:
            raise RequestRefusedError("terms", error.message, code="rescoring-not-allowed") from None
        return
    too_late = challenges.why_too_late(request)
    if too_late:
        raise RequestRefusedError("closed", too_late, code="offer-closed")
    name = request.bare(lineup.plan.name).casefold()
    earlier = [look for look in _looks_of(study, request.author) if look.set is request.set and not look.rescores]
    used = sum(look.lineup.plan.name.split("/")[-1].casefold() == name for look in earlier if look.first_result)
    if used >= lineup.plan.terms.looks and not request.offer.data.terms.looks:
        raise RequestRefusedError(
            "budget",
            f"the plan allows {count(used, 'look')} at this set, and none is left.",
            code="request-plan-looks-used",
        )
    try:
        rules.may_look(study, request.set, lineup)
    except RefusedError as error:
        raise RequestRefusedError("budget", error.message, code="request-look-not-allowed") from None


def may_enter(request: Request | None, data: payloads.PlanRegistered | payloads.ModelFrozen) -> None:
    """Refuse a plan or a freeze under an author's name, unless it is of that ``request`` and precedes its look."""
    if request is None:
        is_allowed = "/" not in data.name
    else:
        if isinstance(data, payloads.PlanRegistered):
            is_awaited = request.plan is None
        else:
            is_awaited = len(request.freezes) < len(request.header.data.freezes)
        is_allowed = is_awaited and data.name.startswith(request.qualified("")) and not (request.look or request.answer)
    if not is_allowed:
        raise RefusedError(
            RULE, "only `ledger accept` enters a plan or a freeze for an author's request.", code="request-not-accepted"
        )


def may_attempt_for(study: Study, samples: SampleSet, lineup: Lineup, attempt: payloads.Attempt) -> None:
    """Refuse to run an author's freeze, unless that is for its own request and in a sandbox."""
    request = lineup.plan.request
    if any(freeze.plan.request is not request for freeze in lineup.freezes):
        raise RefusedError(
            RULE,
            "this look mixes the plan or the freezes of an author's request with others.",
            code="request-freezes-apart",
        )
    if request is None:
        return
    is_second = request.look and isinstance(attempt, payloads.LookBegun)
    lacks_a_sandbox = lineup.has_code and attempt.sandbox is None
    if request.answer or request.interim or is_second or samples is not request.set or lacks_a_sandbox:
        raise RefusedError(
            RULE,
            "this request has had its look, or the look is outside a sandbox or at another set.",
            code="request-has-looked",
        )
    if isinstance(attempt, payloads.LookBegun) and attempt.rescores != request.header.data.rescores:
        raise RefusedError(
            RULE, "this is not the look or the rescoring that the request asked for.", code="look-not-as-requested"
        )
    may_look_for(study, request, lineup)


# Both sides


def within_the_offer(
    offer: custody_payloads.SetOffered,
    samples: SampleSet,
    plan: Plan,
    freezes: Iterable[payloads.ModelFrozen],
    classes: Iterable[str],
    scorer: payloads.FrozenScorer | None = None,
) -> None:
    """Raise ``RequestRefusedError`` if a request asks more than an offer allows. The author asks this first too."""
    terms = offer.terms
    runs = sum(len(model.freezes) for model in plan.models)
    if runs > terms.freezes:
        raise RequestRefusedError(
            "terms",
            f"the plan has {count(runs, 'freeze')}, and the offer allows {terms.freezes}. Amend the plan.",
            code="too-many-freezes",
        )
    plan = plan.spelt_as(samples.data.columns)
    incomparable = challenges.why_not_comparable(terms, samples, plan)
    if incomparable:
        raise RequestRefusedError("terms", incomparable, code="entry-not-comparable")
    if terms.ranking and challenges.brings_own_scorer(terms, plan, scorer):
        raise RequestRefusedError(
            "terms", "a challenge runs no scorer but its own. Take yours out of the plan.", code="scorer-not-offered"
        )
    unlisted = [name for name in plan.by if name not in terms.by]
    if unlisted:
        listed = f"only by {some(terms.by, 12)}" if terms.by else "by no column"
        raise RequestRefusedError(
            "terms",
            f"the plan asks for subgroups by {unlisted[0]!r}, and the offer allows them {listed}. Amend it.",
            code="subgroups-not-offered",
        )
    for column, key in plan.columns.items():
        if column not in terms.by:
            raise RequestRefusedError(
                "terms",
                f"the plan's `{key}` names {column!r}, and the offer allows figures of "
                f"{some(terms.by, 12) or 'no column'}. Amend the plan, or ask for an offer with --by {column}.",
                code="column-not-offered",
            )
    if plan.network or plan.secrets:
        raise RequestRefusedError(
            "terms",
            "a custodian gives a scorer no network and no secret. Take `network` and `secrets` out of the plan.",
            code="scorer-needs-network",
        )
    named = {*classes, *plan.classes, *(member for members in plan.classes.values() for member in members)}
    for freeze in freezes:
        named.update(freeze.classes or ())
        if freeze.secrets or freeze.network:
            raise RequestRefusedError(
                "terms",
                f"the freeze {freeze.name!r} was made with {'--network' if freeze.network else '--secret'}, and a "
                "custodian gives a model no network and no secret. Freeze a model that needs neither.",
                code="freeze-needs-network",
            )
        offered = [name for name in samples.data.columns if name in offer.inputs or name in terms.by]
        for column in freeze.columns.values():
            if column_called(column, samples.data.columns) not in offered:
                raise RequestRefusedError(
                    "terms",
                    f"the freeze {freeze.name!r} takes its calls from the column {column[:200]!r}, and the offer "
                    f"allows {some(offered, 30) or 'no column'}. Ask for an offer that names it in --by.",
                    code="calls-column-not-offered",
                )
        files = freeze.snapshot.files
        if len(files) + len(freeze.snapshot.folders) > MOST_FILES:
            raise RequestRefusedError(
                "terms", f"a freeze may have {MOST_FILES:,} files. Put small ones in an archive.", code="too-many-files"
            )
        if sum(file.size for file in files.values()) > terms.request_size:
            raise RequestRefusedError(
                "terms",
                f"the freeze {freeze.name!r} unpacks to more than the offer's {terms.request_size:,} bytes.",
                code="freeze-too-large",
            )
        command = " ".join(freeze.command)
        if "\0" in command or len(command) > _LONGEST_COMMAND:
            raise RequestRefusedError(
                "malformed", f"the command of the freeze {freeze.name!r} cannot be started.", code="command-invalid"
            )
    others = named - set(samples.classes)
    if len(others) > MOST_OTHER_CLASSES:
        raise RequestRefusedError(
            "terms",
            f"the plan, the models and their training sets name {len(others):,} classes that the set lacks, and a "
            f"request may name {MOST_OTHER_CLASSES}. Freeze with a --run that calls only the set's classes.",
            code="too-many-classes",
        )


# The author


def may_add_site(study: Study, name: str, offer: Offer) -> None:
    """Refuse an offer that its custodian did not sign, that cannot be used, or that contradicts their earlier word."""
    party_name(name, "site")
    offer.excerpt.check()
    valid_name(offer.seal.name, "set")
    for described in offer.versions:
        if described.task not in TASKS:
            raise InputError(
                f"the offer's task, {described.task[:40]!r}, is not known here. Upgrade look-ledger.",
                code="offer-task-unknown",
            )
    challenges.metric_of(offer.data.terms)
    if not all(_could_be_true(offer, described) for described in offer.versions):
        raise VerificationError("it describes a set or a scorer that no ledger could have.", code="offer-impossible")
    scorer = offer.data.terms.scorer
    listed = {f"scorer/{file}": digest for file, digest in scorer.files.items()} if scorer else {}
    if not (are_plain_paths(offer.data.files) and listed.items() <= offer.data.files.items()):
        raise VerificationError(
            "it names a file outside its own folder, or one that it does not have.", code="offer-file-invalid"
        )
    if offer.excerpt.key == study.public_key.hex():
        raise InputError(
            "the offer is this ledger's own. Run `ledger site add` in the author's project.", code="site-is-self"
        )
    for site in study.sites:
        if (site.name.casefold() == name.casefold()) != (site.key == offer.excerpt.key):
            raise InputError(
                f"either the name or this offer's key is that of the site {site.name!r}, but not both. A site keeps "
                "one name and one key. Give a known custodian's own name, and any other a new one.",
                code="site-taken",
            )
        if site.key == offer.excerpt.key and (site.offer.seal.name == offer.seal.name) != (
            site.offer.data.set == offer.data.set
        ):
            raise VerificationError(
                "it gives an earlier set's name to another set: the custodian rewrote history.",
                code="offer-renames-a-set",
            )
    _check_history(study, offer.excerpt)


def _could_be_true(offer: Offer, seal: payloads.SetSealed) -> bool:
    scorer = offer.data.terms.scorer
    counts = [seal.samples, seal.distinct, seal.groups or 0, seal.ungrouped, seal.budget or 0, offer.data.looks]
    counts.append(offer.data.terms.looks or 0)
    names = [scorer.scorer, *scorer.figures] if scorer else []
    return (
        all(0 <= each < 2**40 for each in counts)
        and 0 < (seal.groups or 0) + seal.ungrouped <= seal.samples
        and bool(offer.data.inputs) == (seal.layout == "rows")
        and all(name.isprintable() for name in names)
    )


def classes_to_name(study: Study, samples: SampleSet, lineup: Lineup) -> list[str]:
    """Return the classes that a request's models may have learnt: those of their training sets, or of all open sets."""
    stated = {each for freeze in lineup.freezes if freeze.data.training for each in freeze.data.training.sets}
    sets = [each for each in study.sets if (each.hash in stated if stated else not each.sealed)]
    classes = {name for each in sets if each.data.task == samples.data.task for name in each.classes}
    too_many = len(classes - set(samples.classes)) > MOST_OTHER_CLASSES
    if too_many or classes == set(samples.classes):
        return []
    return sorted(classes)


def may_submit(
    study: Study,
    site: Site,
    lineup: Lineup,
    classes: Iterable[str],
    rescored: Look | None = None,
    reason: str | None = None,
) -> None:
    """Refuse a request that the author's own plan or the offer does not allow. It may be to have a look ``rescored``.

    A request with no receipt may have had its look, so it counts as one. Only the same models may be sent again, since
    the custodian gives those no second look.
    """
    if rescored:
        rescoring.may_rescore(study, rescored, lineup, reason)
    elif not any(each.lineup == lineup and not each.receipt for each in study.submissions if each.site.set is site.set):
        try:
            rules.may_look(study, site.set, lineup)
        except RefusedError as error:
            awaited = [each.id for each in study.submissions if each.site.set is site.set and not each.receipt]
            counted = f" A request with no receipt counts as a look: {some(awaited)}." if awaited else ""
            raise RefusedError(error.rule, error.message + counted, code=error.code) from None
    freezes = [freeze.data for freeze in lineup.freezes]
    within_the_offer(site.offer.data, site.set, lineup.plan.terms, freezes, classes, lineup.plan.data.scorer)


def may_receive(study: Study, submission: Submission, receipt: Receipt) -> None:
    """Raise ``VerificationError`` unless ``receipt`` is the custodian's answer to just this request."""
    receipt.excerpt.check()
    if receipt.excerpt.key != submission.site.key:
        raise VerificationError(
            f"it is not signed by the key of the site {submission.site.name!r}, so it was forged.",
            code="receipt-not-signed",
        )
    if submission.receipt or (submission.interim and receipt.answer.embargoed):
        raise VerificationError(
            f"{submission.id} already has another receipt: the custodian rewrote history.", code="receipt-differs"
        )
    _check_history(study, receipt.excerpt)
    lineup = submission.lineup
    if receipt.header.entry.hash != submission.hash:
        raise VerificationError("it answers another request.", code="receipt-for-another-request")
    if submission.interim and receipt.look_entry != submission.interim.look_entry:
        raise VerificationError(
            "it is not of the calls that the custodian entered under the embargo.", code="receipt-drops-an-entry"
        )
    if receipt.look:
        sent = [_what_it_is(freeze.data) for freeze in lineup.freezes]
        ran = [_what_it_is(freeze) for freeze in receipt.freezes]
        same_plan = receipt.plan and receipt.plan.document == lineup.plan.data.document
        if not (same_plan and sent == ran and receipt.look.set == submission.site.offer.data.set):
            raise VerificationError(
                "its look is not of the plan, the freezes and the set of the request.", code="receipt-of-another-look"
            )
        if submission.site.offer.data.terms.with_inputs and not receipt.look.inputs_given:
            raise VerificationError(
                "its look does not say that the inputs had been given out, although the offer held them.",
                code="receipt-hides-inputs",
            )
        numbers = (receipt.look.number, receipt.look.rescoring)
        if bool(submission.rescores) != (numbers[1] > 0) or (submission.rescores or receipt.look).number != numbers[0]:
            raise VerificationError(
                "its look does not have the number of the one that was to be scored again.",
                code="receipt-rescores-another-look",
            )
        if min(numbers) < 0 or any((each.number, each.data.rescoring) == numbers for each in submission.site.set.looks):
            raise VerificationError(
                "its look has the number of an earlier one: the custodian rewrote history.",
                code="receipt-reuses-a-number",
            )


def _what_it_is(freeze: payloads.ModelFrozen) -> tuple[object, ...]:
    return freeze.snapshot.files, freeze.command, freeze.columns, freeze.calls


def _check_history(study: Study, excerpt: Excerpt) -> None:
    held = [site.offer.excerpt for site in study.sites]
    held += [got.excerpt for each in study.submissions for got in (each.interim, each.receipt) if got]
    if not all(excerpt.agrees_with(other) for other in held if other.key == excerpt.key):
        raise VerificationError(
            "its checkpoint does not agree with one that the same custodian signed before: they rewrote history, or "
            "went back to an older copy of their ledger. Keep the file as evidence, and ask them.",
            code="checkpoint-disagrees",
        )
