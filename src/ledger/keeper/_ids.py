"""The ids under which a set's samples are given out, and finding the sample that someone else's file names.

A *stable id* is a keyed hash of a sample's name, under a secret that follows from the ledger's key and the set's entry.
It tells nothing of the name, and is the same at every export. Its last digits are a check, by which the keeper knows an
id that it gave out for a sample which has since been dropped.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import PureWindowsPath

from ledger._util.text import loose
from ledger.images.masks import stem_of
from ledger.keeper import _manifests
from ledger.keeper._vault import Vault
from ledger.protocol.records import SampleSet

_HASH_BYTES = 8
_CHECK_BYTES = 2
_STABLE_ID = re.compile(r"(?<![a-z0-9])s[0-9a-f]{20}(?![a-z0-9])")
_CHANNEL = re.compile(r"_0000$")
"""nnU-Net's ending of an image's name, which its mask lacks."""
_LAST_WORD = re.compile(r"[._ -][a-z]+$", re.IGNORECASE)


class StableIds:
    """The stable ids of one set's samples and groups."""

    def __init__(self, vault: Vault, samples: SampleSet) -> None:
        self._vault = vault
        self._samples = samples
        self._key = vault.secret_for(f"ids of {samples.hash}")

    def of_samples(self) -> list[str]:
        """Return each sample's id, in the order of the set's rows."""
        kept = _manifests.origin(self._vault, self._samples).ids
        if kept:
            return list(self._vault.open_json(kept))
        return [self._of("s", name) for name in _manifests.names(self._vault, self._samples)]

    def of_groups(self, groups: Iterable[str]) -> list[str]:
        """Return the id of each of some groups."""
        return [self._of("g", group) for group in groups]

    def gave_out(self, stable_id: str) -> bool:
        """True for an id of this set, even if its sample is no longer there."""
        return stable_id == self._with_check(stable_id[: -2 * _CHECK_BYTES])

    def _of(self, letter: str, name: str) -> str:
        """A letter comes first, so that no program reads an id as a number."""
        return self._with_check(letter + self._hash(f"{letter} {name}", _HASH_BYTES))

    def _with_check(self, start: str) -> str:
        return start + self._hash(start, _CHECK_BYTES)

    def _hash(self, text: str, size: int) -> str:
        return hashlib.blake2b(text.encode(), key=self._key, digest_size=size).hexdigest()


def stable_id_in(written: str) -> str | None:
    """Return the stable id in a cell or a path, in whatever letter case, if it has one."""
    found = _STABLE_ID.search(written.lower())
    return found[0] if found else None


class SampleFinder:
    """Finds the samples of one set by what a file of calls names them.

    Args:
        ids: Each sample's stable id.
        names: Each sample's own name, unless those cannot be used.
        are_paths: True if the names are those of files or folders. A path may then be longer or shorter, and have
            another extension or none.
    """

    def __init__(self, ids: Sequence[str], names: Sequence[str] = (), *, are_paths: bool = False) -> None:
        self.ids = ids
        self._names = names
        self._are_paths = are_paths

    def positions(self, written: Iterable[str], *, are_masks: bool = False) -> list[int]:
        """Return the position of the sample that each text names, or -1. A mask's name may end as in ``_pred``."""
        exact = {name: at for names in (self._names, self.ids) for at, name in enumerate(names)}
        found = []
        for text in written:
            at = exact.get(text)
            if at is None:
                at = exact.get(stable_id_in(text) or "")
            if at is None:
                at = self._by_spelling(text)
            if at < 0 and are_masks:
                at = self._by_spelling(_LAST_WORD.sub("", stem_of(text)))
            found.append(at)
        return found

    def apart_from(self, other: "SampleFinder") -> "SampleFinder":
        """Return a finder that takes no name of the ``other`` set for one of this set."""
        if self._spellings.keys().isdisjoint(other._spellings):
            return self
        return SampleFinder(self.ids)

    def _by_spelling(self, text: str) -> int:
        if not self._names:
            return -1
        for spelling in self._readings(text):
            if spelling in self._spellings:
                return self._spellings[spelling]
        return -1

    def _readings(self, text: str) -> Iterator[str]:
        """Yield what a text could mean, with the most exact reading first."""
        if not self._are_paths:
            yield loose(text)
            return
        parts = PureWindowsPath(text).parts
        for start in range(len(parts)):
            path = "/".join(parts[start:])
            yield loose(path)
            yield loose(stem_of(path))

    @cached_property
    def _spellings(self) -> dict[str, int]:
        """The position for each way to write a name. One that fits several samples equally well has -1."""
        forms = [self._names]
        if self._are_paths:
            bare = [name.rpartition("/")[2] for name in self._names]
            stems = [stem_of(name) for name in bare]
            forms += [[stem_of(name) for name in self._names], bare, stems, [_CHANNEL.sub("", each) for each in stems]]
        found: dict[str, int] = {}
        for form in reversed(forms):
            own: dict[str, int] = {}
            for at, spelling in enumerate(map(loose, form)):
                own[spelling] = -1 if spelling in own else at
            found |= own
        return found
