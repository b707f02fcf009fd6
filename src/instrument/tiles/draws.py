"""Seeded random draws that give the same result on every machine and with every version of NumPy."""

import hashlib
from collections.abc import Sequence

from ledger.data.samples import Sample


def lot(*parts: object) -> bytes:
    """A place in a seeded draw. It depends on nothing else that is drawn, and on no library's generator."""
    return hashlib.sha256("\n".join(map(str, parts)).encode()).digest()


def shuffled(samples: Sequence[Sample], seed: int) -> list[Sample]:
    return sorted(samples, key=lambda sample: lot(seed, sample.name))
