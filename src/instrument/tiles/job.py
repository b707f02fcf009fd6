"""The work that one process does on a few tiles: read them, refuse sealed ones, and apply a function."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from instrument.tiles.cache import Cache
from instrument.tiles.tile import Tile, refuse_sealed
from ledger import read_image
from ledger.errors import InputError
from ledger.toolkit import Guard, ImageError

T = TypeVar("T")

_BYTES_HELD = 8 << 20


@dataclass(frozen=True)
class Unreadable:
    """Stands in the results for a tile that could not be read or measured."""

    path: Path
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"

    def to_json(self) -> dict[str, str]:
        """Return the file and the reason, for ``--json``."""
        return {"file": self.path.as_posix(), "reason": self.reason}


Tasks = Generator[list[T | Unreadable], None, None]


@dataclass(frozen=True)
class Job(Generic[T]):
    """All that a worker needs. It carries the sealed fingerprints, since a worker may see no keeper."""

    work: Callable[[Tile], T]
    guard: Guard
    cached: bool
    folder: Path
    """What relative paths start from."""

    def run(self, paths: Sequence[Path]) -> list[T | Unreadable]:
        """Return the result for each path, in order. A sealed tile raises RefusedError before any work on it."""
        with closing(Cache()) if self.cached else nullcontext() as cache:
            results: list[T | Unreadable] = []
            for group in self._read(paths, cache):
                refuse_sealed([tile for tile in group if isinstance(tile, Tile)], self.guard)
                results += [self._work_on(tile) if isinstance(tile, Tile) else tile for tile in group]
            return results

    def _read(self, paths: Sequence[Path], cache: Cache | None) -> Iterator[list[Tile | Unreadable]]:
        group: list[Tile | Unreadable] = []
        for path in paths:
            try:
                group.append(Tile(path, read_image(self.folder / path), cache, self.guard))
            except ImageError as error:
                group.append(Unreadable(path, error.reason))
            if sum(tile.rgb.nbytes for tile in group if isinstance(tile, Tile)) > _BYTES_HELD:
                yield group
                group = []
        yield group

    def _work_on(self, tile: Tile) -> T | Unreadable:
        try:
            tile.check_suitable()
            return self.work(tile)
        except InputError as error:
            return Unreadable(tile.path, error.reason if isinstance(error, ImageError) else str(error))
