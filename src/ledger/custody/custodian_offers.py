"""The custodian prepares for requests: adding authors, and offering a sealed set."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Literal

import dateutil.parser
import msgspec

from ledger._util.files import sha256_hex
from ledger._util.text import count, some, when
from ledger.custody import exchange_files
from ledger.errors import InputError, RefusedError, UsageError
from ledger.execution.caps import Caps
from ledger.findings.leaderboards import ranked_by
from ledger.log import checkpoints
from ledger.log.checkpoints import Verifier
from ledger.log.entries import now, written_time
from ledger.protocol import challenges, rescoring, rules
from ledger.protocol.custody_payloads import AuthorAdded, AuthorRemoved, OfferedScorer, OfferTerms, Ranking, SetOffered
from ledger.protocol.custody_rules import RULE
from ledger.protocol.plans import Plan
from ledger.protocol.records import Author, PlanVersion, Record, Recorded, SampleSet
from ledger.protocol.study import Study
from ledger.scoring.disclosure import FEWEST_PEOPLE
from ledger.scoring.ranking import is_an_error
from ledger.system import SYSTEM
from ledger.workflow import destinations
from ledger.workflow.plans import check_testable
from ledger.workflow.project import Project

_MEBIBYTE = 1 << 20
_LARGEST = 1 << 30
"""No cap may be a larger number."""
_FREEZES = 8
_ROOM_FOR_THE_TERMS = 20 << 20
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d?:\d\d(:\d\d)? ?(Z|UTC|[+-]\d\d:?\d\d)?$", re.IGNORECASE)


_EXAMPLES = {
    "open": "It holds a few real samples of the open set, with their targets, as examples.",
    "made up": "Its examples are made up, from each column's type and the categories that "
    f"{FEWEST_PEOPLE} people or more share.",
    None: "It has no examples, so authors rehearse on their own samples. --examples SET sends some from an open set.",
}


def key(project: Project) -> str:
    """Return the ledger's public key on one line, to give to a custodian or a reviewer. It is no secret.

    Args:
        project: The project.
    """
    return str(checkpoints.verifier_of(project.study().public_key))


def add_author(
    project: Project, name: str, key: str, *, looks: int = 1, failures: int = 3, rescorings: int = 2
) -> Author:
    """Let an author send requests. Adding one again changes their numbers, and undoes a removal.

    Args:
        project: The custodian's project.
        name: What this ledger and its reports call the author.
        key: What ``ledger key`` printed in the author's project.
        looks: The most scored looks that they may ever have here, including those that they have had. An offer that
            states its own ``looks`` is counted apart.
        failures: The most requests of theirs that may fail or be refused for overlap. Each tells them a little.
        rescorings: How often they may have the calls of their looks scored again, in all.

    Raises:
        InputError: If the key is not whole, or the name or the key is another author's.
    """
    is_bare = re.fullmatch("[0-9a-fA-F]{64}", key.strip())
    public_key = key.strip().lower() if is_bare else Verifier.parse(key).public_key.hex()
    with project.writing() as transaction:
        known = transaction.study.authors.get(public_key)
        if known and known.name.casefold() == name.casefold():
            name = known.name
        added = AuthorAdded(name, public_key, looks, failures, rescorings, confined=bool(known and known.data.confined))
        if known is None or known.removed or known.data != added:
            transaction.append(added)
        return transaction.study.authors[public_key]


def remove_author(project: Project, name: str) -> Author:
    """Stop accepting an author's requests. Their looks stay on record, and they can still get their receipts.

    Args:
        project: The custodian's project.
        name: The author's name.
    """
    with project.writing() as transaction:
        author = transaction.study.author(name)
        transaction.append(AuthorRemoved(author.name))
        return author


def offer(
    project: Project,
    set_name: str | None,
    output: str | Path,
    *,
    by: Sequence[str] | str = (),
    looks: int | None = None,
    embargo: bool = False,
    closes: str | datetime | None = None,
    metric: str | None = None,
    lowest_first: bool = False,
    freezes: int | None = None,
    plan: str | None = None,
    examples: str | None = None,
    with_inputs: bool = False,
    timeout: int = 3600,
    processes: int = Caps.processes,
    memory: int = Caps.memory // _MEBIBYTE,
    disk: int = Caps.disk // _MEBIBYTE,
    size: int = 4096,
) -> Recorded[Record[SetOffered]]:
    """Record and write the terms on which authors may have a look at a sealed set.

    An offer with other terms replaces the earlier ones for that set. With ``looks``, ``embargo`` or ``metric`` it is a
    challenge, whose entries are scored alike and ranked.

    Args:
        project: The custodian's project.
        set_name: The set. It may be None where there is only one to choose.
        output: The file to write.
        by: The columns that a plan may name in ``by``, ``describe`` and ``adjust``. Their quartiles are disclosed, and
            their values that ten people or more share.
        looks: How many looks each author may have at this set, apart from their own budgets.
        embargo: Score no entry until ``close``. Each author then has one look, unless ``looks`` says more.
        closes: When the offer ends, such as ``2031-03-01 17:00``. Without a time zone, it is this machine's.
        metric: What entries are ranked by. By default, the first that the plan names, or else the task's first.
        lowest_first: The ``metric`` is a scorer's figure whose lowest value is the best.
        freezes: The most freezes in one request. By default it is 8, and 1 in a challenge.
        plan: Your plan whose scorer authors may use, and whose terms a challenge's entries share. It is needed only
            where there is a choice.
        examples: An open set, of which a few real samples go into the offer, with their targets. By default a table's
            examples are made up, and a set of files has none.
        with_inputs: Put the set's inputs into the offer, as ``export_inputs`` writes them, so that authors can send
            files of calls. That cannot be taken back, and the report of every later look says so.
        timeout: The seconds that each run of a model may take.
        processes: The most processes and threads that it may have.
        memory: The mebibytes of memory that it may use.
        disk: The mebibytes that it may write.
        size: The most mebibytes in one request.

    Returns:
        The offer's entry, and remarks on what the file holds.

    Raises:
        InputError: If the set lacks a column of ``by``, or the set of ``examples`` is not like it.
        RefusedError: If the set is not sealed.
        UsageError: If a cap is not positive, or the plan must be named.
    """
    if looks is None and embargo:
        looks = 1
    is_a_challenge = looks is not None or metric is not None
    if freezes is None:
        freezes = 1 if is_a_challenge else _FREEZES
    caps = (freezes, timeout, processes, memory, disk, size, looks)
    if not all(cap is None or 0 < cap <= _LARGEST for cap in caps):
        raise UsageError(f"each cap of an offer must be a whole number from 1 to {_LARGEST:,}.")
    with project.writing() as transaction:
        study = transaction.study
        samples = study.set(set_name)
        if not samples.sealed:
            raise RefusedError(
                RULE,
                f"only a sealed set can be offered, and {samples.name!r} is {samples.state}.",
                code="offered-set-not-sealed",
            )
        transaction.carry_history(samples)
    path = destinations.checked(project, study, output)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} to write the offer in. Make it, or give another -o.")
    exchange = project.keeper.exchange(project.path, study)
    columns = _subgroup_columns(samples, by)

    kind_of_examples: Literal["open", "made up"] | None
    if examples is None:
        files = exchange.made_up_examples(samples)
        kind_of_examples = "made up" if files else None
    else:
        files = exchange.examples_from(samples, _set_of_examples(study, samples, examples))
        kind_of_examples = "open"
    scorer = _scorer(study, samples, plan, is_a_challenge)
    ranked = _ranking(study, samples, plan, scorer, metric, lowest_first) if is_a_challenge else None
    if lowest_first and not ranked:
        raise UsageError("--lowest-first needs --metric.")
    if scorer:
        for name, sha256 in scorer.files.items():
            files[f"scorer/{name}"] = b"".join(project.keeper.holdings(study).frozen_file(sha256))
    if with_inputs:
        _check_it_has_room(samples, files, exchange.size_of_inputs(samples))
        files |= exchange.inputs_to_offer(samples)
        _check_it_has_room(samples, files)
    terms = OfferTerms(
        freezes=freezes,
        by=columns,
        seconds=timeout,
        processes=processes,
        memory=memory * _MEBIBYTE,
        disk=disk * _MEBIBYTE,
        output=min(Caps.output, disk * _MEBIBYTE),
        request_size=size * _MEBIBYTE,
        scorer=scorer,
        examples=kind_of_examples,
        looks=looks,
        ranking=ranked,
        embargo=embargo,
        closes=_time_in_utc(closes) if closes else None,
        with_inputs=with_inputs,
    )

    inputs = exchange.input_columns(samples)
    with project.staging(study) as staging:
        stored = staging.add_offer(files)
        transaction = staging.begin()
        study = transaction.study
        samples = study.cited(SampleSet, samples.hash)
        so_far = rules.next_number(study, samples)
        notes = [_EXAMPLES[kind_of_examples], *_remarks(study, samples, terms)]
        made = samples.open_offer
        if made and any(correction.seq > made.seq for correction in samples.corrections):
            made = None
        if made and (made.data.terms, made.data.looks) != (terms, so_far):
            made = None
        if made is None:
            digests = {name: sha256_hex(data) for name, data in files.items()}
            platform = SYSTEM.wheel_platform()
            transaction.append(
                SetOffered(samples.hash, terms, exchange.recipient, platform, so_far, inputs, digests, stored)
            )
            made = study.offers[-1]
    write_offer(project, study, made, path)
    return Recorded(made, notes)


def _check_it_has_room(samples: SampleSet, files: Mapping[str, bytes], to_come: int = 0) -> None:
    size = sum(map(len, files.values())) + to_come
    room = exchange_files.MOST_OFFER_BYTES - _ROOM_FOR_THE_TERMS
    if size > room:
        raise InputError(
            f"with its inputs the offer would have {size / _MEBIBYTE:,.0f} MiB, and the limit is {room // _MEBIBYTE}. "
            f"Leave out --with-inputs, and send authors what `ledger export inputs {samples.name}` writes."
        )


def _remarks(study: Study, samples: SampleSet, terms: OfferTerms) -> Iterator[str]:
    """What a custodian should know of an offer on these ``terms``, which is about to be recorded."""
    if samples.offers and not samples.open_offer:
        yield "This opens the set again. Its leaderboard keeps the entries that came before it was closed."
    elif samples.offer_terms and not challenges.ask_the_same(samples.offer_terms, terms):
        yield "These terms replace the earlier ones, and a request that was made under those is refused."
    others = [each.name for each in study.sets if each is not samples and each.open_offer and each.offer_terms]
    if others and terms.looks is None:
        yield f"An author's budget may be spent here or at {some(others)}. --looks gives this set one of its own."
    if terms.embargo and rescoring.has_given_a_result(study, samples):
        yield "The set has already given a result, so every entry will be adaptive."
    budget = rules.budget(study, samples)
    if terms.looks and budget is not None:
        left = max(budget - len(rules.scored_looks(study.history(samples))), 0)
        yield (
            f"The set was sealed with a budget, which has {count(left, 'look')} left for all authors together. That is "
            f"enough for {count(left // terms.looks, 'author')}. With more, those who come last are refused."
        )
    if terms.closes:
        yield "A request counts from when you accept it or your service receives it, and not from when it was made."


def _time_in_utc(given: str | datetime) -> str:
    if isinstance(given, datetime):
        moment = given
    else:
        if not _DATE_AND_TIME.match(given.strip()):
            raise UsageError(f"write --closes as a date and a time, such as '2031-03-01 17:00', and not {given!r}.")
        try:
            moment = dateutil.parser.parse(given)
        except ValueError as error:
            raise UsageError(f"--closes cannot be read: {error}. Write it as in '2031-03-01 17:00+01:00'.") from None
    time = written_time(moment)
    if time <= now():
        raise UsageError(f"--closes is {when(time)} UTC, which has passed. To end an offer now, run `ledger close`.")
    return time


def _ranking(
    study: Study, samples: SampleSet, plan: str | None, scorer: OfferedScorer | None, name: str | None, lowest: bool
) -> Ranking:
    """The metric of a challenge, with the terms of the custodian's plan that every entry must share."""
    plans = [study.plan(plan)] if plan else [each for each in study.current_plans() if each.covers(samples)]
    if scorer:
        plans = [study.cited(PlanVersion, scorer.plan)]
    if len(plans) > 1:
        raise UsageError(f"say whose terms the entries share, with --plan: {some([each.name for each in plans], 12)}.")
    terms = plans[0].terms if plans else Plan()
    named = [each for each in samples.scoring(terms).named if each.spec.of_model]
    metric = ranked_by(samples, name or next(map(str, named), None), scorer.figures if scorer else ())
    if lowest and not metric.spec.is_a_scorers:
        raise UsageError(f"the ledger knows which end of {metric} is the best. Leave out --lowest-first.")
    if metric.spec.at_a_share and metric not in samples.scoring(Plan()).without_classes([metric.spec]):
        raise InputError(f"a look gives {metric} only if its own plan asks. Rank by {metric.name}[0.9].")
    try:
        check_testable(study, replace(terms, metrics=(str(metric),)), [samples])
    except InputError as error:
        raise InputError(
            f"entries cannot be ranked by {metric}, since {error} What they all need goes in a plan of your own, which "
            "you register before you make the offer."
        ) from None
    bands = {name: list(limits) for name, limits in (terms.spelt_as(samples.data.columns).bands or {}).items()}
    return Ranking(str(metric), lowest or is_an_error(metric), challenges.meaning_of(metric, samples, terms), bands)


def looks_for_confined(study: Study, samples: SampleSet, author: str, looks: int | None) -> int:
    """Return the looks that a confined ``author`` is to have, unless that would open a set or change others' terms."""
    if looks is not None and not 0 < looks <= _LARGEST:
        raise UsageError("--looks must be 1 or more.")
    ended = challenges.why_not_open(samples, now()) if samples.offers else None
    if ended:
        raise InputError(
            f"{samples.name!r} takes no entries: {ended}. To open it again, run `ledger offer {samples.name}` with the "
            "terms that you want."
        )
    stated = samples.offer_terms.looks if samples.offer_terms else None
    looks = looks or stated or 1
    others = [each.name for each in study.authors.values() if not each.removed]
    others = [name for name in others if name.casefold() != author.casefold()]
    if others and looks != stated:
        mend = f"Leave out --looks for the offer's {stated:,}, or" if stated else "If you mean that,"
        raise UsageError(
            f"all authors have the same terms, so this would also give {some(others)} {count(looks, 'look')} at "
            f"{samples.name!r}. {mend} first run `ledger offer {samples.name}` with --looks {looks}."
        )
    return looks


def offer_with_looks(project: Project, samples: SampleSet, looks: int) -> list[str]:
    """See that a set's offer is a challenge that gives each author so many ``looks``. Returns remarks for the user.

    An open offer keeps its other terms.
    """
    with project.writing() as transaction:
        study = transaction.study
        samples = study.cited(SampleSet, samples.hash)
        made = samples.open_offer
        if made:
            terms = msgspec.structs.replace(made.data.terms, looks=looks)
            if terms.ranking is None:
                ranked = _ranking(study, samples, None, terms.scorer, None, False)
                terms = msgspec.structs.replace(terms, freezes=1, ranking=ranked)
            if terms == made.data.terms:
                return []
            transaction.carry_history(samples)
            remarks = list(_remarks(study, samples, terms))
            transaction.append(msgspec.structs.replace(made.data, terms=terms, looks=rules.next_number(study, samples)))
            return remarks
    with project.keeper.scratch(study.id) as folder:
        return offer(project, samples.name, folder / "offer.zip", looks=looks).notes


def write_offer(project: Project, study: Study, made: Record[SetOffered], path: Path) -> None:
    """Write the file of an offer that ``study`` records. It has the same bytes each time."""
    exchange = project.keeper.exchange(project.path, study)
    earlier = [each.entry for each in study.offers] + [got.entry for each in study.requests for got in each.answers]
    samples = study.cited(SampleSet, made.data.set)
    corrections = [each.entry for each in samples.corrections if each.seq < made.seq]
    excerpt = exchange.excerpt([samples.entry, *corrections, made.entry], earlier)
    exchange_files.write_offer(path, excerpt, exchange.offer_files(made.data.stored))


def _subgroup_columns(samples: SampleSet, by: Sequence[str] | str) -> list[str]:
    if not isinstance(by, str):
        by = ",".join(by)
    names = {name.strip() for name in by.split(",")} - {""}
    unknown = sorted(names - set(samples.data.columns))
    if unknown:
        raise InputError(
            f"the set {samples.name!r} has no column {unknown[0]!r} for subgroups. "
            f"It has: {some(samples.data.columns, 20) or 'none'}."
        )
    return sorted(names)


def _set_of_examples(study: Study, offered: SampleSet, name: str) -> SampleSet:
    """The open set that real examples are to come from, once it is known to hold nothing of a sealed sample."""
    chosen = study.set(name)
    if chosen.was_sealed:
        raise InputError(f"examples must come from a set that was never sealed, and {chosen.name!r} is {chosen.state}.")
    if (chosen.data.task, chosen.data.layout) != (offered.data.task, offered.data.layout):
        raise InputError(f"{chosen.name!r} has another task or kind of sample than {offered.name!r}. Name another set.")
    if chosen.data.accepted or offered.data.accepted:
        raise InputError(
            f"{chosen.name!r} may share groups or look-alike samples with {offered.name!r}, since an overlap was "
            "accepted. So it cannot give examples. Leave out --examples."
        )
    return chosen


def _scorer(study: Study, samples: SampleSet, name: str | None, is_a_challenge: bool) -> OfferedScorer | None:
    plans: list[PlanVersion] = [study.plan(name)] if name else study.current_plans()
    plans = [each for each in plans if each.data.scorer and (name or each.covers(samples))]
    if len(plans) > 1:
        raise UsageError(f"say whose scorer is offered, with --plan: {some([each.name for each in plans], 12)}.")
    if not plans:
        if name and not is_a_challenge:
            raise InputError(f"the plan {name!r} has no scorer to offer. Leave out --plan.")
        return None
    plan = plans[0]
    assert plan.data.scorer and plan.terms.scorer
    if plan.terms.network or plan.terms.secrets:
        raise InputError(
            f"the scorer of the plan {plan.name!r} needs the network or a secret, so it cannot be offered."
        )
    files = challenges.scorer_files(
        plan.terms.scorer, {path: each.sha256 for path, each in plan.data.scorer.snapshot.files.items()}
    )
    if files is None:
        raise InputError(
            f"the scorer of the plan {plan.name!r} imports a module from outside its own folder, so it cannot be sent. "
            "Put its modules beside it, and amend the plan."
        )
    return OfferedScorer(plan.hash, posixpath.basename(plan.terms.scorer), list(plan.terms.figures), files)
