"""Checking a ledger from its own bytes, in numbered steps. None of it needs a keeper or a private key."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ledger.base.wording import count, some
from ledger.data.fingerprints import Fingerprints
from ledger.errors import InputError, NewerFormatError, RefusedError, VerificationError
from ledger.findings import claims, timestamps
from ledger.log import checkpoints as notes
from ledger.log import clocks
from ledger.log.entries import Entry, check_chain, check_tip
from ledger.log.signed_notes import Verifier
from ledger.protocol import kinds
from ledger.protocol.study import Study
from ledger.review import consistency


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
            consistency.check(result.study, entry, blob, prints)
        except NewerFormatError:
            raise
        except (RefusedError, InputError, VerificationError) as error:
            raise VerificationError(f"entry {entry.seq} does not verify: {error}") from None
        except (KeyError, TypeError, AttributeError, ValueError):
            raise VerificationError(f"entry {entry.seq} lacks a field, or cites an entry that is not there.") from None
        kinds.apply(result.study, entry)
    result.passed.append(f"The stored plans, fingerprints and attachments ({len(seen):,}) match their digests.")
    result.passed.append("Every entry obeys the protocol's rules, replayed in order.")
    result.unchecked += clocks.went_backwards(entries)
    _note_sites(result)
    if any(each.data.rows and each.data.rows.count for each in result.study.holders):
        result.unchecked.append(
            "Which rows of tables overlap: their fingerprints stay in the keeper, so the entries' counts are its word."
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
        if awaited := [each.id for each in requests if not each.receipt]:
            result.unchecked.append(f"What came of {some(awaited)}, with no receipt from {name!r}: ask its custodian.")


def check_against(
    result: Verification, public_key: str | None, checkpoints: Sequence[str | Path], certificates: Sequence[str | Path]
) -> None:
    """Check a verified ledger against what the verifier has from elsewhere, and add the findings to ``result``.

    Args:
        result: What ``verify_entries`` returned.
        public_key: The key that it should be signed with, if known.
        checkpoints: Files of checkpoints that it should extend.
        certificates: The roots of the time-stamping authorities that the verifier trusts.

    Raises:
        VerificationError: If the ledger disagrees with one of them.
        InputError: If one of them cannot be read.
    """
    study = result.study

    # 4. The key is the one that the verifier expected. A checkpoint names its key too.
    if public_key is not None:
        given = Verifier.parse(public_key).public_key.hex() if "+" in public_key else public_key.strip().lower()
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
    stamps = timestamps.check(study, certificates)
    if certificates:
        result.passed += [
            f"A trusted authority dates entries 0 to {each.covers - 1} by {each.time}." for each in stamps
        ]
    elif stamps:
        result.unchecked.append(f"Who signed the {count(len(stamps), 'timestamp')}: give --certificate.")
    if not stamps:
        result.unchecked.append("When anything was written: there is no timestamp, only the author's clock.")
