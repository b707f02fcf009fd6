"""Rule 10: a model that asks before it reads a tile is told whether the tile is sealed."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ledger.base import keeper_home
from ledger.data.fingerprints import Fingerprint, Fingerprints
from ledger.errors import RefusedError

LOOK_VARIABLE = "LEDGER_LOOK"
TOKEN_VARIABLE = "LEDGER_TOKEN"
MPP_VARIABLE = "LEDGER_MPP"


@dataclass(frozen=True)
class Guard:
    """It can be pickled, and so sent to workers that see no keeper."""

    sealed: Fingerprints | None = None
    passing: Fingerprints | None = None
    """The samples of the look that this process belongs to."""

    @classmethod
    def current(cls) -> "Guard":
        keeper = keeper_home.locate()
        try:
            names = sorted(
                path.name for path in (keeper / keeper_home.GUARDED).iterdir() if not path.name.startswith(".")
            )
        except FileNotFoundError:
            return cls()
        passing = tuple(name for name in names if _look_is_ours(keeper / keeper_home.WORK / name))
        return cls(_load(keeper, tuple(names)), _load(keeper, passing))

    def __bool__(self) -> bool:
        return self.sealed is not None

    def check(self, named: Iterable[tuple[Fingerprint, str]]) -> None:
        """Refuse the first tile that is sealed. ``named`` is not read if nothing is, so it may fingerprint lazily."""
        if self.sealed is None or not (tiles := [tile for tile in named if tile[0].sketch is not None]):
            return  # a featureless tile identifies nothing
        # One search for all the tiles costs little more than a search for one.
        found = self.sealed.match([fingerprint for fingerprint, _ in tiles])
        for (fingerprint, name), same, alike in zip(tiles, found.same, found.alike, strict=True):
            if (same or alike) and (self.passing is None or fingerprint not in self.passing):
                raise RefusedError(
                    10,
                    f"{name} is {'a sealed tile' if same else 'an altered copy of a sealed tile'}, "
                    "which is read only in `ledger look`. `ledger keeper list` shows the sealed sets; `ledger release` "
                    "opens one, and `ledger keeper retire` one whose project is gone.",
                )


def in_look() -> bool:
    return LOOK_VARIABLE in os.environ


def look_mpp() -> float | None:
    """The pixel size that the set recorded, in micrometres."""
    return float(os.environ[MPP_VARIABLE]) if in_look() and MPP_VARIABLE in os.environ else None


def _look_is_ours(workspace: Path) -> bool:
    token = os.environ.get(TOKEN_VARIABLE)
    if not token:
        return False
    try:
        expected = (workspace / keeper_home.TOKEN).read_text()
    except FileNotFoundError:
        return False
    return keeper_home.token_digest(token) == expected and keeper_home.in_use(workspace)


@lru_cache(maxsize=4)
def _load(keeper: Path, names: tuple[str, ...]) -> Fingerprints | None:
    """A name is an entry's hash, so what it holds never changes."""
    if not names:
        return None
    first, *rest = (Fingerprints.from_bytes((keeper / keeper_home.GUARDED / name).read_bytes()) for name in names)
    return first.union(*rest) if rest else first
