"""Checking a ledger from its own bytes. None of it needs a keeper or a private key.

``verify_entries`` needs only the ledger. It checks the signatures and the tree (step 1), replays the protocol's rules
and asks whether each entry's numbers could be true (2), and fills in every claim (3). ``check_against`` then uses what
the verifier has from elsewhere: the public key (4), checkpoints (5) and time-stamping authorities' certificates (6).
"""

import base64
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import msgspec

from ledger._util.text import count, some
from ledger.errors import InputError, NewerFormatError, RefusedError, VerificationError
from ledger.findings import claims
from ledger.findings.summaries import Timestamp, timestamps_of
from ledger.fingerprints.of_files import Fingerprints
from ledger.images.masks import BACKGROUND, IGNORE
from ledger.log import checkpoints as notes
from ledger.log.checkpoints import Verifier
from ledger.log.entries import Entry, check_chain, check_tip, went_backwards
from ledger.protocol import kinds, payloads, plan_files, plans, rules
from ledger.protocol.records import SampleSet
from ledger.protocol.study import Study


@dataclass
class Verification:
    """What passed and what could not be checked. A check that fails raises ``VerificationError`` instead."""

    study: Study
    root: str
    passed: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    unverified_files: list[str] = field(default_factory=list)
    """An archive's reports and script that another version is said to have written. They could say anything."""

    def __repr__(self) -> str:
        return f"<Verification: passed {len(self.passed)}, unchecked {len(self.unchecked)}, root {self.root[:12]}>"

    def to_json(self) -> dict[str, object]:
        """Return what ``ledger verify --json`` prints."""
        return {
            "verified": True,
            "entries": len(self.study.entries),
            "root": self.root,
            "public_key": self.study.public_key.hex(),
            "passed": self.passed,
            "unchecked": self.unchecked,
            "unverified_files": self.unverified_files,
        }


def verify_entries(entries: list[Entry], blob: Callable[[str], bytes], *, chain_checked: int = 0) -> Verification:
    """Check a ledger's signatures, its stored files and the protocol's rules.

    Args:
        entries: All its entries.
        blob: Gives a stored file by its digest, and raises ``VerificationError`` if it is missing or wrong.
        chain_checked: How many entries the caller has just passed through ``check_chain``. If that is all of them, only
            the last signature is checked again.

    Raises:
        VerificationError: If a check fails.
        NewerFormatError: If a later release wrote an entry.
    """
    # 1. Every entry is signed by the key in entry 0, over the root of the tree of all before it.
    tree = check_tip(entries) if chain_checked == len(entries) else check_chain(entries)
    result = Verification(Study(), tree.root().hex())
    result.passed.append(f"{count(len(entries), 'entry is', 'entries are')} signed by one key and form one tree.")

    # 2. Each entry cites files that are there, was allowed by the entries before it, and could be true.
    seen: set[str] = set()
    prints = cache(lambda key: Fingerprints.from_bytes(blob(key)))
    for entry in entries:
        try:
            for name in set(entry.blobs) - seen:
                blob(name)
            seen.update(entry.blobs)
            kinds.check(result.study, entry)
            _check_entry(result.study, entry, blob, prints)
        except NewerFormatError:
            raise
        except (RefusedError, InputError, VerificationError) as error:
            raise VerificationError(f"entry {entry.seq} does not verify: {error}") from None
        except (KeyError, TypeError, AttributeError, ValueError):
            raise VerificationError(f"entry {entry.seq} lacks a field, or cites an entry that is not there.") from None
        kinds.apply(result.study, entry)
    result.passed.append(f"The stored plans, fingerprints and attachments ({len(seen):,}) match their digests.")
    result.passed.append("Every entry obeys the protocol's rules, replayed in order.")
    result.unchecked += went_backwards(entries)
    _note_sites(result)
    if any(each.data.rows and each.data.rows.count for each in result.study.holders):
        result.unchecked.append(
            "Which rows of tables overlap: their fingerprints stay in the keeper, so only the counts are here."
        )

    # 3. Each claim cites results that are there, and has a value for each of its references.
    claims.claims_of(result.study)
    result.unchecked.append("Whether anyone opened a copy of the sealed samples outside this ledger. Nothing can.")
    return result


def _note_sites(result: Verification) -> None:
    """The rules have checked each offer and receipt. This says so, and says what only the custodians can confirm."""
    study = result.study
    for name, key in {site.name: site.key for site in study.sites}.items():
        offers = count(sum(site.name == name for site in study.sites), "offer")
        requests = [each for each in study.submissions if each.site.name == name]
        receipts = count(sum(each.receipt is not None for each in requests), "receipt")
        result.passed.append(
            f"The site {name!r} signed {offers} and {receipts}. The proofs hold, and the checkpoints are consistent."
        )
        result.unchecked.append(
            f"Whose key the site {name!r} has: ask its custodian whether it is {key}, which their `ledger key` prints "
            f"as {notes.verifier_of(bytes.fromhex(key))}."
        )
        awaited = [each.id for each in requests if not each.receipt]
        if awaited:
            result.unchecked.append(f"What came of {some(awaited)}, with no receipt from {name!r}: ask its custodian.")


def check_against(
    result: Verification, public_key: str | None, checkpoints: Sequence[str | Path], certificates: Sequence[str | Path]
) -> None:
    """Check a verified ledger against what the verifier has from elsewhere, and add the findings to ``result``.

    The arguments are those of ``ledger.verify``.

    Raises:
        VerificationError: If the ledger disagrees with one of them.
        InputError: If one of them cannot be read.
    """
    study = result.study

    # 4. The key is the one that the verifier expected. A checkpoint names its key too.
    if public_key is not None:
        if "+" in public_key:
            given = Verifier.parse(public_key).public_key.hex()
        else:
            given = public_key.strip().lower()
        if not re.fullmatch("[0-9a-f]{64}", given):
            raise InputError(f"{public_key[:120]!r} is not a public key. Copy all its 64 hexadecimal digits.")
        if given != study.public_key.hex():
            raise VerificationError(f"entry 0 is signed by the key {study.public_key.hex()}, not the one given.")
        result.passed.append("The ledger's key is the one given.")
    elif not checkpoints:
        result.unchecked.insert(0, "Whose key signed it: give --public-key, or a --checkpoint that you got elsewhere.")

    # 5. The ledger begins with exactly the entries that each checkpoint covers.
    for path in checkpoints:
        for note in notes.read(path):
            size = notes.check(study.entries, note)
            result.passed.append(
                f"It extends the checkpoint of {count(size, 'entry', 'entries')} in {Path(path).name}."
            )

    # 6. Each token dates the entries that it is said to, and was signed by a trusted authority.
    stamps = _check_timestamps(study, certificates)
    if certificates:
        result.passed += [
            f"A trusted authority dates entries 0 to {each.covers - 1} by {each.time}." for each in stamps
        ]
    elif stamps:
        result.unchecked.append(f"Who signed the {count(len(stamps), 'timestamp')}: give --certificate.")
    if not stamps:
        result.unchecked.append("When anything was written: there is no timestamp, only the author's clock.")


def _check_timestamps(study: Study, certificates: Sequence[str | Path]) -> list[Timestamp]:
    """Check that each token dates what its entry says, and with ``certificates``, who signed it.

    Raises:
        VerificationError: If a token cannot be read, dates something else, or has a signer that is not trusted.
    """
    entries = study.of_kind(payloads.CheckpointDated)
    if not entries and not certificates:
        return []
    from ledger.log import timestamps

    trusted = timestamps.read_certificates(certificates)
    for record in entries:
        try:
            note = record.data.checkpoint
            token = base64.b64decode(record.data.token)
            covers = notes.check(study.entries[: record.seq], note)
            if (covers, timestamps.time_of(token, note.encode())) != (record.data.covers, record.data.time):
                raise VerificationError("its token gives another time, or dates other entries")
            if trusted:
                timestamps.check_signer(token, note.encode(), trusted)
        except (KeyError, TypeError, ValueError, AttributeError):
            raise VerificationError(f"entry {record.seq} is a timestamp that cannot be read.") from None
        except VerificationError as error:
            raise VerificationError(f"entry {record.seq} is a timestamp, but {str(error).rstrip('.')}.") from None
    return timestamps_of(study)


# Checks that an entry's numbers and terms could be true, given its stored files and the entries before it.
#
# Whoever holds a ledger's key can sign anything, so ``verify`` asks this of each entry. ``plausibility`` does the same
# for the counts of a look's result.

_Prints = Callable[[str], Fingerprints]

_FIGURE = re.compile(r"-?\d+(\.\d+)?([Ee][-+]?\d{1,4})?|-?\d+/[1-9]\d*")


def _check_entry(study: Study, entry: Entry, blob: Callable[[str], bytes], prints: _Prints) -> None:
    """Check one entry.

    Raises:
        VerificationError: If no honest command could have written the entry.
    """
    data = kinds.read(entry, kinds.kind_of(entry).payload)
    match data:
        case payloads.SetAdded():
            _check_fingerprints(study, data, prints)
            fewest = 1 if data.layout == "folders" else max(data.distinct, 1)
            _check_set(study, SampleSet(entry, data), fewest)
        case payloads.SetCorrected():  # it keeps the fingerprints and the shared groups of samples that it drops
            _check_set(study, SampleSet(entry, msgspec.structs.replace(data.corrected, group_shares=[])), 1)
        case payloads.ModelFrozen() | payloads.AnalysisBegun():
            _check_fingerprints(study, data, prints)
        case payloads.PlanRegistered():
            _check_plan(data, blob(data.document))
        case payloads.HistoryCarried():
            _check_history(study, data)
        case payloads.AnalysisEnded():
            _require(all(map(_FIGURE.fullmatch, data.figures.values())), "a figure is not a number")
            _require(not ((data.failure or data.exit_status) and data.figures), "an analysis that failed has figures")
        case payloads.OriginalsRemoved():
            _require(_is_count(data.left), "the originals that are left are not a whole number")


def _check_fingerprints(
    study: Study, data: payloads.SetAdded | payloads.ModelFrozen | payloads.AnalysisBegun, prints: _Prints
) -> None:
    """Standing is computed from ``distinct`` and ``shares``, so both must agree with the stored fingerprints."""
    if not data.fingerprints:
        return
    ours = prints(data.fingerprints)
    rows = data.rows.count if data.rows else 0
    _require(_is_count(rows), "its rows are not a whole number")
    stored = len(ours) + max(rows - 1, 0)
    _require(data.distinct == stored, f"it counts {data.distinct} distinct samples, and stores {stored}")
    if isinstance(data, payloads.SetSealed):
        kept_apart = [each for each in study.holders if not isinstance(each.data, payloads.SetSealed)]
    else:
        kept_apart = [samples for samples in study.sets if samples.sealed]
    for key in {each.data.fingerprints for each in kept_apart if each.data.fingerprints}:
        if any(each in ours for each in prints(key)):
            rules.unseen(["a sample is both sealed and in open or training data"], [], None, "")
    earlier = {each.data.fingerprints: each.data.distinct for each in study.holders if each.data.fingerprints}
    stated = {share.fingerprints: share for share in data.shares}
    _require(stated.keys() <= earlier.keys(), "it shares samples with a list that is not in the ledger")
    for key in earlier.keys() - {data.fingerprints}:
        theirs = prints(key)
        share = stated.get(key, payloads.Share(key, 0, 0))
        fewer, more = sorted((ours, theirs), key=len)
        identical = sum(each in more for each in fewer)  # altered copies count too, so a share can be larger
        fits = _is_count(share.ours, identical, stored) and _is_count(share.theirs, identical, earlier[key])
        _require(fits, "the samples that it shares with an earlier entry are not those that their fingerprints show")


def _check_set(study: Study, samples: SampleSet, fewest: int) -> None:
    data = samples.data
    size = data.samples
    _require(_is_count(size, fewest), "it has fewer samples than fingerprints")
    most_classes = size if data.task == "classification" else len(samples.classes)
    _require(
        len(set(samples.classes)) == len(samples.classes) <= most_classes,
        "its classes repeat, or outnumber its samples",
    )
    meanings = set((data.mask_values or {}).values())
    _require(meanings <= {*samples.classes, BACKGROUND, IGNORE}, "its masks' values stand for classes that it lacks")
    _require(_is_count(data.ungrouped, 0, size), "its samples without a group do not fit its size")
    grouped = size - data.ungrouped
    _require(_is_count(data.groups or 0, 0, grouped), "its groups do not fit its size")
    _require(
        all(map(_is_count, (data.dropped, data.not_chosen, data.without_target))),
        "its dropped samples are not a whole number",
    )
    _require(samples.budget is None or _is_count(samples.budget, 1), "its budget is not a number of looks")
    for share in samples.group_shares:
        sizes = [each.data.samples for each in study.sets if each.data.fingerprints == share.fingerprints]
        most = min(size, max(sizes, default=size))
        _require(_is_count(share.groups, 1, most), "it shares more groups than there can be, or none")


def _check_plan(data: payloads.PlanRegistered, document: bytes) -> None:
    """Verdicts come from ``terms``, while a reader sees the document."""
    _require(data.text == plan_files.text_digest(document), "the digest of its text is not that of its stored document")
    written = plan_files.parse(document, data.filename)
    recorded = plans.Plan.from_json(data.terms)
    for term in plan_files.KEYS:
        same = term == "title" or getattr(written, term) == getattr(recorded, term)  # no verdict depends on the title
        _require(same, f"its stored document gives other terms ({term})")
    _require(written.bands == (recorded.bands or {}), "its stored document gives other terms (by)")


def _check_history(study: Study, data: payloads.HistoryCarried) -> None:
    distinct = {each.hash: each.data.distinct for each in study.holders}[data.of]
    known = study.carried.get(data.of, {})
    for event in data.events:
        _require(_is_count(event.looks), "a carried number of looks is not a whole number")
        _require(_is_count(event.shared, 0, distinct), "it carries more shared samples than there are")
        _require(_is_count(event.disclosed_after or 0, 0, len(study.entries)), "it carries a result from the future")
        if event.correct is not None:
            _require(_is_count(event.correct, 0, event.n or 0), "a carried look has more correct than samples")
            _require(event.disclosed_after is not None, "a carried look has a score, yet disclosed nothing")
        settled = event.key in known and known[event.key].disclosed_after is not None
        _require(not settled, "it rewrites a result that was already carried")


def _is_count(value: object, least: int = 0, most: int | None = None) -> bool:
    return type(value) is int and value >= least and (most is None or value <= most)


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise VerificationError(f"{fault}.")
