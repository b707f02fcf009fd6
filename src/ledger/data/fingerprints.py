"""Samples known by their content: an exact identity for any file, and a perceptual sketch for an image."""

import hashlib
import os
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ledger import progress
from ledger.base import hashing, lfs
from ledger.base.wording import count, some
from ledger.data import images, likeness
from ledger.data.rgb import check_rgb
from ledger.errors import InputError

_IDENTITY_BYTES = 32
_MAGIC = b"LLFP"
_VERSION = 1
_HEADER = struct.Struct(">4sHII")  # magic, version, fingerprints with a sketch, fingerprints without
_FILES_A_TASK = 16
_MOST_THREADS = 16  # each may hold a decoded image


class Fingerprint(NamedTuple):
    """What a sample is known by, whatever its file's name or format."""

    identity: bytes
    """SHA-256 of an image's size and pixels, or of any other file's bytes (of a text's, with CRLF as LF)."""
    sketch: bytes | None
    """What an altered copy keeps. None for a featureless image, and for a file that is no image."""


class Scanned(NamedTuple):
    """What ``scan`` found out about one file."""

    sha256: str
    """Of the file's bytes."""
    size: int
    fingerprint: Fingerprint
    is_image: bool
    """Whether the fingerprint is of pixels."""
    parts: tuple["Scanned", ...] = ()
    """If it is a folder: what was found out about each file in it."""


class Matches(NamedTuple):
    """The answer of ``Fingerprints.match``. Each array has one truth value for each fingerprint asked about.

    Attributes:
        same: The set holds this very sample.
    """

    same: NDArray[np.bool_]
    alike: NDArray[np.bool_]
    """An altered copy is held, and the very same is not."""


class _PointerError(images.ImageError):
    """A file is a Git LFS pointer, and not the sample that it stands for."""


def identity_of(rgb: NDArray[np.uint8]) -> bytes:
    """Return the SHA-256 of the size and pixels of an (H, W, 3) image."""
    digest = hashlib.sha256(b"look-ledger pixels\0" + struct.pack(">II", *rgb.shape[:2]))
    digest.update(np.ascontiguousarray(rgb).data)
    return digest.digest()


def of_pixels(rgb: NDArray[np.uint8]) -> Fingerprint:
    """Return the fingerprint of an image.

    Args:
        rgb: An (H, W, 3) uint8 array, as ``read_image`` gives.

    Raises:
        InputError: If it is any other kind of array.
    """
    check_rgb(rgb)
    identity = identity_of(rgb)
    return Fingerprint(identity, likeness.sketch(rgb, identity))


def scan(paths: Sequence[Path], *, damaged_too: bool = False) -> list[Scanned]:
    """Hash and fingerprint files of any kind, on all cores.

    Args:
        paths: The files.
        damaged_too: If True, a damaged image or a Git LFS pointer is fingerprinted by its bytes, and not refused.

    Returns:
        One result for each file, in order.

    Raises:
        InputError: If a file cannot be opened, is a damaged image or is a Git LFS pointer.
    """
    results = list(progress.track(_scanning(paths, damaged_too), "Fingerprinting", len(paths)))
    if pointers := [result.path for result in results if isinstance(result, _PointerError)]:
        raise InputError(
            f"found {count(len(pointers), 'Git LFS pointer')} in place of real content: {some(pointers)}. {lfs.WAY_OUT}"
        )
    if damaged := [result for result in results if isinstance(result, images.ImageError)]:
        raise InputError(f"{count(len(damaged), 'file')} cannot be read: {some(damaged)}. Replace or remove each.")
    return [result for result in results if isinstance(result, Scanned)]


def _scanning(paths: Sequence[Path], damaged_too: bool) -> Iterator[Scanned | images.ImageError]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, _MOST_THREADS)
    running: deque[Future[list[Scanned | images.ImageError]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for start in range(0, len(paths), _FILES_A_TASK):
            batch = paths[start : start + _FILES_A_TASK]
            running.append(pool.submit(list, map(partial(_scan_file, damaged_too), batch)))
            if len(running) > 2 * workers:  # a short queue keeps memory flat, and Ctrl-C prompt
                yield from running.popleft().result()
        for task in running:
            yield from task.result()


def _scan_file(damaged_too: bool, path: Path) -> Scanned | images.ImageError:
    try:
        file = hashing.describe(Path(path))
        with Path(path).open("rb") as stream:
            if not damaged_too and lfs.is_lfs_pointer(stream.read(lfs.HEAD_BYTES)):
                return _PointerError("is a Git LFS pointer", path)
            try:
                # Tried whatever the extension, so that renaming a tile does not disguise it.
                return Scanned(file.sha256, file.size, of_pixels(images.decode(stream, faithful=False)), True)
            except images.ImageError as error:
                if images.is_image(path) and not (damaged_too or isinstance(error, images.UnsuitableImageError)):
                    return images.ImageError(error.reason, path)
        return Scanned(file.sha256, file.size, Fingerprint(bytes.fromhex(file.text_sha256), None), False)
    except OSError as error:
        return images.ImageError(f"cannot be opened ({error.strerror})", path)


class Fingerprints:
    """A set of fingerprints, tied to no name, label or group. It iterates in the order of their identities.

    Args:
        prints: The fingerprints. Repeats count once.
    """

    def __init__(self, prints: Iterable[tuple[bytes, bytes | None]] = ()) -> None:
        self._sketches: dict[bytes, bytes | None] = dict(prints)

    def __len__(self) -> int:
        return len(self._sketches)

    def __iter__(self) -> Iterator[Fingerprint]:
        return (Fingerprint(identity, self._sketches[identity]) for identity in sorted(self._sketches))

    def __contains__(self, fingerprint: Fingerprint) -> bool:
        return fingerprint.identity in self._sketches

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprints) and self._sketches == other._sketches

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<{count(len(self), 'fingerprint')}>"

    def __reduce__(self) -> tuple[object, ...]:
        return self.from_bytes, (self.to_bytes(),)  # the index is quicker to rebuild than to send

    def to_bytes(self) -> bytes:
        """Return the set as it is stored. Equal sets give equal bytes."""
        return self._blob

    @cached_property
    def _blob(self) -> bytes:
        sketched = sorted(identity + sketch for identity, sketch in self._sketches.items() if sketch)
        bare = sorted(identity for identity, sketch in self._sketches.items() if not sketch)
        return b"".join([_HEADER.pack(_MAGIC, _VERSION, len(sketched), len(bare)), *sketched, *bare])

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        """Read a set from ``blob``, the bytes that ``to_bytes`` gave.

        Raises:
            InputError: If they are damaged, or are from a newer release.
        """
        if len(blob) < _HEADER.size or not blob.startswith(_MAGIC):
            raise InputError("stored fingerprints are damaged: their header is missing. Restore the file from a copy.")
        _, version, sketched, bare = _HEADER.unpack_from(blob)
        if version != _VERSION:
            raise InputError(f"stored fingerprints have version {version}, from a newer release. Upgrade look-ledger.")
        middle = _HEADER.size + sketched * (_IDENTITY_BYTES + likeness.SKETCH_BYTES)
        if len(blob) != middle + bare * _IDENTITY_BYTES:
            raise InputError("stored fingerprints are damaged: their length is wrong. Restore the file from a copy.")
        with_sketch = struct.iter_unpack(f"{_IDENTITY_BYTES}s{likeness.SKETCH_BYTES}s", blob[_HEADER.size : middle])
        without = ((identity, None) for (identity,) in struct.iter_unpack(f"{_IDENTITY_BYTES}s", blob[middle:]))
        return cls(chain(with_sketch, without))

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the stored form, in hexadecimal."""
        return hashlib.sha256(self.to_bytes()).hexdigest()

    def union(self, *others: "Fingerprints") -> "Fingerprints":
        """Return a new set that holds these fingerprints and those of ``others``."""
        return Fingerprints(chain.from_iterable(prints._sketches.items() for prints in (self, *others)))

    def match(self, prints: "Sequence[Fingerprint] | Fingerprints") -> Matches:
        """Find which of ``prints`` this set holds, exactly or as an altered, turned or mirrored copy."""
        asked = list(prints)
        same = np.array([identity in self._sketches for identity, _ in asked], bool)
        alike = np.zeros(len(asked), bool)
        rest = [at for at, (identity, sketch) in enumerate(asked) if sketch and identity not in self._sketches]
        if rest and self._index is not None:
            alike[rest] = self._index.holds_alike(_stacked(asked[at].sketch for at in rest))
        return Matches(same, alike)

    @cached_property
    def _index(self) -> likeness.Index | None:
        sketches = _stacked(self._sketches.values())
        return likeness.Index(sketches) if len(sketches) else None


def _stacked(sketches: Iterable[bytes | None]) -> NDArray[np.uint8]:
    return np.frombuffer(b"".join(filter(None, sketches)), np.uint8).reshape(-1, likeness.SKETCH_BYTES)
