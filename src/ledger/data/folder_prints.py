"""Fingerprints of samples that are folders. Rule 9 holds for each file in them."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from ledger.data.fingerprints import Fingerprint, Scanned, scan
from ledger.data.samples import Sample

_LARGEST_BOILERPLATE = 64 << 10


def scan_samples(samples: Sequence[Sample]) -> list[Scanned]:
    """Hash and fingerprint samples. A folder's hash and identity come from its files', which are its ``parts``."""
    scanned = iter(scan([path for sample in samples for path in sample.files]))
    return [_whole(tuple(islice(scanned, len(sample.parts)))) if sample.parts else next(scanned) for sample in samples]


def _whole(parts: tuple[Scanned, ...]) -> Scanned:
    identity = hashlib.sha256(b"look-ledger folder\0" + b"".join(sorted(each.fingerprint.identity for each in parts)))
    sha256 = hashlib.sha256("".join(each.sha256 for each in parts).encode()).hexdigest()
    return Scanned(sha256, sum(each.size for each in parts), Fingerprint(identity.digest(), None), False, parts)


def telling_prints(scanned: Sequence[Scanned]) -> list[list[Fingerprint]]:
    """Return the fingerprints by which each folder is known, or nothing if the samples are files.

    An empty file says nothing about a sample. Nor does a blank slice or a small file of settings that several have.
    """
    folders = {each.fingerprint.identity: each.parts for each in scanned if each.parts}
    holders = Counter(identity for parts in folders.values() for identity in {p.fingerprint.identity for p in parts})

    def tells(part: Scanned) -> bool:
        is_plain = part.fingerprint.sketch is None and (part.is_image or part.size <= _LARGEST_BOILERPLATE)
        return part.size > 0 and not (is_plain and holders[part.fingerprint.identity] > 1)

    return [
        [part.fingerprint for part in each.parts if tells(part)] or [each.fingerprint] for each in scanned if each.parts
    ]
