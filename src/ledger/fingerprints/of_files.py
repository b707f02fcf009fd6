"""Samples known by their content: an exact identity for any file, and a perceptual sketch for an image."""

import hashlib
import os
import struct
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ledger import progress
from ledger._util import files
from ledger._util.text import count, some
from ledger.errors import InputError
from ledger.images import pixels
from ledger.images.pixels import check_rgb

if TYPE_CHECKING:
    from PIL.Image import Image


_IDENTITY_BYTES = 32
_MAGIC = b"LLFP"
_VERSION = 1
_HEADER = struct.Struct(">4sHII")  # magic, version, fingerprints with a sketch, fingerprints without
_FILES_A_TASK = 16
_LARGEST_BOILERPLATE = 64 << 10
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


class _PointerError(pixels.ImageError):
    """A file is a Git LFS pointer, and not the sample that it stands for."""


def identity_of(rgb: NDArray[np.uint8]) -> bytes:
    """Return the SHA-256 of the size and pixels of an (H, W, 3) image."""
    digest = hashlib.sha256(b"look-ledger pixels\0" + struct.pack(">II", *rgb.shape[:2]))
    digest.update(np.ascontiguousarray(rgb).data)
    return digest.digest()


def of_pixels(rgb: NDArray[np.uint8]) -> Fingerprint:
    """Return the fingerprint of an (H, W, 3) uint8 array. Raises ``InputError`` for any other kind of array."""
    check_rgb(rgb)
    identity = identity_of(rgb)
    return Fingerprint(identity, sketch(rgb, identity))


def scan(paths: Sequence[Path], *, damaged_too: bool = False) -> list[Scanned]:
    """Hash and fingerprint files of any kind, on all cores, and return the results in order.

    Raises ``InputError`` for a file that cannot be opened, and for a damaged image or a Git LFS pointer. With
    ``damaged_too``, the last two are fingerprinted by their bytes.
    """
    results = list(progress.track(_scanning(paths, damaged_too), "Fingerprinting", len(paths)))
    pointers = [result.path for result in results if isinstance(result, _PointerError)]
    if pointers:
        raise InputError(
            f"found {count(len(pointers), 'Git LFS pointer')} in place of real content: {some(pointers)}. "
            + files.LFS_ADVICE
        )
    damaged = [result for result in results if isinstance(result, pixels.ImageError)]
    if damaged:
        raise InputError(f"{count(len(damaged), 'file')} cannot be read: {some(damaged)}. Replace or remove each.")
    return [result for result in results if isinstance(result, Scanned)]


def _scanning(paths: Sequence[Path], damaged_too: bool) -> Iterator[Scanned | pixels.ImageError]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, _MOST_THREADS)
    running: deque[Future[list[Scanned | pixels.ImageError]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for start in range(0, len(paths), _FILES_A_TASK):
            batch = paths[start : start + _FILES_A_TASK]
            running.append(pool.submit(list, map(partial(_scan_file, damaged_too), batch)))
            if len(running) > 2 * workers:  # a short queue keeps memory flat, and Ctrl-C prompt
                yield from running.popleft().result()
        for task in running:
            yield from task.result()


def _scan_file(damaged_too: bool, path: Path) -> Scanned | pixels.ImageError:
    try:
        file = files.describe(Path(path))
        with Path(path).open("rb") as stream:
            if not damaged_too and files.is_lfs_pointer(stream.read(files.LFS_HEAD_BYTES)):
                return _PointerError("is a Git LFS pointer", path)
            try:
                # Tried whatever the extension, so that renaming a tile does not disguise it.
                return Scanned(file.sha256, file.size, of_pixels(pixels.decode(stream, faithful=False)), True)
            except pixels.ImageError as error:
                if pixels.is_image(path) and not (damaged_too or isinstance(error, pixels.UnsuitableImageError)):
                    return pixels.ImageError(error.reason, path)
        return Scanned(file.sha256, file.size, Fingerprint(bytes.fromhex(file.text_sha256), None), False)
    except OSError as error:
        return pixels.ImageError(f"cannot be opened ({error.strerror})", path)


def as_folder(parts: tuple[Scanned, ...]) -> Scanned:
    """Return the hash and the identity of a sample that is a folder, which come from those of its files."""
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
        middle = _HEADER.size + sketched * (_IDENTITY_BYTES + SKETCH_BYTES)
        if len(blob) != middle + bare * _IDENTITY_BYTES:
            raise InputError("stored fingerprints are damaged: their length is wrong. Restore the file from a copy.")
        with_sketch = struct.iter_unpack(f"{_IDENTITY_BYTES}s{SKETCH_BYTES}s", blob[_HEADER.size : middle])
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
    def _index(self) -> "Index | None":
        sketches = _stacked(self._sketches.values())
        return Index(sketches) if len(sketches) else None


def _stacked(sketches: Iterable[bytes | None]) -> NDArray[np.uint8]:
    return np.frombuffer(b"".join(filter(None, sketches)), np.uint8).reshape(-1, SKETCH_BYTES)


# Perceptual sketches of images, and an index that finds the altered copies among many.
#
# A sketch is the signs of 512 cosine frequencies of the grey image: those from 0 to 15 along one axis and from 16 to 31
# along the other. Compression, resizing and changes of brightness or saturation flip few of them. The lowest
# frequencies, which the usual perceptual hash takes, cannot tell apart tiles of fat or glass with one strand or speck
# in about the same place. A mirror flips a known half of the signs and a transposition swaps the two blocks, so one
# stored sketch stands for all eight orientations.
#
# Sketches are stored for ever: a change to ``sketch`` needs a new ``_VERSION``.

BLOCK = 16
SKETCH_BYTES = 2 * BLOCK * BLOCK // 8
FEATURELESS_SD = 8
MIN_SIDE = 2 * BLOCK
MAX_DISTANCE = 102

_MAX_SIDE = 1024
_COSINE_SCALE = 1 << 12  # with 8-bit pixels and _MAX_SIDE, every sum is a whole number under 2**53: exact on any CPU
_NEGLIGIBLE = 1 << 14
_PRODUCTS_ON_ONE_THREAD = 1 << 18  # past this OpenBLAS wakes its threads, which costs many times the work
_ORIENTATIONS = 8
_MAX_DISTANCE_IN_A_WORD = 24
_KEYS_IN_CACHE = 250  # sketches whose keys are transposed at once
_QUERIES_AT_ONCE = 64
_CANDIDATES_AT_ONCE = 1 << 20


def sketch(rgb: NDArray[np.uint8], identity: bytes) -> bytes | None:
    """Return the sketch of an (H, W, 3) image with this ``identity``, or None if it is featureless or tiny."""
    from PIL.Image import Resampling

    if min(rgb.shape[:2]) < MIN_SIDE:
        return None
    image = _grey_of(rgb)
    if _is_flat(image):
        return None
    if max(image.size) > _MAX_SIDE:
        image = image.resize((min(image.width, _MAX_SIDE), min(image.height, _MAX_SIDE)), Resampling.BOX)
    across = _transform(np.asarray(image))
    mean = across[:, 0].sum() // (_COSINE_SCALE * image.width * image.height)
    across -= mean * _cosines(image.width).sum(axis=0)  # rounded cosines do not quite cancel a flat image
    spectrum = _transform(across.T).T
    weights = np.concatenate([spectrum[:BLOCK, BLOCK:], spectrum.T[:BLOCK, BLOCK:]], axis=None)
    # Drawn stripes and symmetric shapes lack most frequencies, and would all agree on those. Bits drawn from the
    # identity stand in for them, on which different images agree only by chance.
    absent = np.abs(weights) * _NEGLIGIBLE <= np.abs(spectrum).max()
    by_chance = np.unpackbits(np.frombuffer(hashlib.sha512(identity).digest(), np.uint8))
    return np.packbits(np.where(absent, by_chance, weights > 0)).tobytes()


def is_featureless(rgb: NDArray[np.uint8]) -> bool:
    """Return True if the standard deviation of the grey levels is below ``FEATURELESS_SD``, as for bare glass."""
    return _is_flat(_grey_of(rgb))


def _grey_of(rgb: NDArray[np.uint8]) -> "Image":
    from PIL.Image import fromarray

    return fromarray(rgb).convert("L")


def _is_flat(grey: "Image") -> bool:
    histogram = np.array(grey.histogram(), np.int64)
    levels = np.arange(256)
    n = int(histogram.sum())
    total = int(histogram @ levels)
    squares = int(histogram @ levels**2)
    return n * squares - total**2 < (FEATURELESS_SD * n) ** 2


def _transform(rows: NDArray[np.uint8 | np.float64]) -> NDArray[np.float64]:
    """The lowest cosine frequencies of each row."""
    cosines = _cosines(rows.shape[1])
    step = _PRODUCTS_ON_ONE_THREAD // cosines.size
    blocks = (rows[start : start + step].astype(np.float64, copy=False) for start in range(0, len(rows), step))
    return np.concatenate([block @ cosines for block in blocks])


@lru_cache(maxsize=32)
def _cosines(length: int) -> NDArray[np.float64]:
    angles = np.outer(np.arange(length) + 0.5, np.arange(2 * BLOCK)) * np.pi / length
    cosines: NDArray[np.float64] = np.rint(np.cos(angles) * _COSINE_SCALE)
    return cosines


def _mirror_masks() -> NDArray[np.uint8]:
    """The bits that flip with no mirror, top to bottom, left to right, and both: those of the odd frequencies."""
    low, high = np.indices((BLOCK, BLOCK)).reshape(2, -1) % 2
    down = np.concatenate([low, high])
    across = np.concatenate([high, low])
    return np.packbits([0 * down, down, across, down ^ across], axis=1)


_MIRRORS = _mirror_masks()


def orientations(sketches: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the sketches of all eight turns and mirrors of n images: (n, 64) bytes in, (n, 8, 64) out."""
    half = SKETCH_BYTES // 2
    transposed = np.concatenate([sketches[:, half:], sketches[:, :half]], axis=1)
    return np.concatenate([sketches[:, None] ^ _MIRRORS, transposed[:, None] ^ _MIRRORS], axis=1)


def _keys(sketches: NDArray[np.uint8]) -> NDArray[np.uint16]:
    """(n, 64): the rows and the 4 × 4 squares of both blocks, as 16-bit numbers."""
    rows = sketches.view(np.uint64)
    squares = rows.copy()
    # A word is four rows of four nibbles. Two exchanges transpose it, which gathers each square's nibbles.
    for shift, mask in ((12, 0x0000_F0F0_0000_F0F0), (24, 0x0000_0000_FF00_FF00)):
        differing = (squares ^ (squares >> shift)) & mask
        squares ^= differing ^ (differing << shift)
    return np.concatenate([rows, squares], axis=1).view(np.uint16)


class Index:
    """Finds sketches within ``MAX_DISTANCE`` bits, comparing only those that share a whole row or square of a block.

    Copies nearly always share one, since their flipped bits are few and cluster.
    """

    def __init__(self, sketches: NDArray[np.uint8]) -> None:
        self._words = sketches.view(np.uint64)
        self._first_words = self._words[:, 0].copy()
        parts = np.array_split(sketches, len(sketches) // _KEYS_IN_CACHE + 1)
        tables = np.concatenate([_keys(part).T.copy() for part in parts], axis=1)
        self._offsets = np.arange(len(tables)) << 16
        # Table t lists the sketches in the order of their key t; those with key k start at _starts[_offsets[t] + k].
        self._members = np.empty(tables.size, np.int32)
        self._starts = np.zeros((len(tables) << 16) + 1, np.uint32)
        for members, sizes, keys in zip(
            self._members.reshape(tables.shape), self._starts[1:].reshape(len(tables), -1), tables, strict=True
        ):
            members[:] = np.argsort(keys, kind="stable")
            sizes[:] = np.bincount(keys, minlength=1 << 16)
        np.cumsum(self._starts, out=self._starts)

    def holds_alike(self, sketches: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """Return, for each row of ``sketches``, whether the index holds a sketch near it in any orientation."""
        starts = range(0, len(sketches), _QUERIES_AT_ONCE)
        return np.concatenate([self._search(sketches[start : start + _QUERIES_AT_ONCE]) for start in starts])

    def _search(self, sketches: NDArray[np.uint8]) -> NDArray[np.bool_]:
        turned = orientations(sketches).reshape(-1, SKETCH_BYTES)
        buckets = _keys(turned) + self._offsets
        first = self._starts.take(buckets).astype(np.intp)
        sizes = self._starts[1:].take(buckets) - first
        if len(sketches) == 1 or sizes.sum() <= _CANDIDATES_AT_ONCE:
            return self._compare(turned, first, sizes)
        # Crowded buckets mean many near twins, so the first of each usually settles the matter.
        found = self._compare(turned, first, np.minimum(sizes, 1))
        for open_question in np.flatnonzero(~found):
            found[open_question] = self._search(sketches[open_question, None])[0]
        return found

    def _compare(
        self, turned: NDArray[np.uint8], first: NDArray[np.intp], sizes: NDArray[np.intp]
    ) -> NDArray[np.bool_]:
        words = turned.view(np.uint64)
        lengths = sizes.ravel()
        ends = np.cumsum(lengths)
        members = self._members.take(np.arange(ends[-1]) + np.repeat(first.ravel() - (ends - lengths), lengths))
        asked = np.repeat(np.arange(len(words)), sizes.sum(axis=1))
        # One word rules out nearly every stranger, from an array small enough to stay in the processor's cache.
        rough = np.bitwise_count(self._first_words.take(members) ^ words[:, 0].take(asked))
        likely = np.flatnonzero(rough <= _MAX_DISTANCE_IN_A_WORD)
        members = members[likely]
        asked = asked[likely]
        distances = np.bitwise_count(self._words.take(members, axis=0) ^ words.take(asked, axis=0)).sum(axis=1)
        found = np.zeros(len(words) // _ORIENTATIONS, bool)
        found[asked[distances <= MAX_DISTANCE] // _ORIENTATIONS] = True
        return found
