"""Find the file that a label file means, however it spells the path."""

import os
import posixpath
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from ledger.base.masks import stem_of
from ledger.base.text import tidy


class FileFinder:
    """Finds the file that a cell means. Only listed files can be found, so no cell reaches outside the folder.

    Args:
        folder: The folder of samples.
        files: Its files' names, relative to it.
    """

    def __init__(self, folder: Path, files: list[str]) -> None:
        self._files = set(files)
        self._prefixes = [f"{_loose(spelling)}/" for spelling in (os.path.abspath(folder), str(folder.resolve()))]  # noqa: PTH100
        # A cell may start at any folder above this one, as Set/valid/a.png does for the folder Set/valid.
        wholes = [prefix.split("/") for prefix in self._prefixes]
        self._prefixes += [f"{_loose(str(folder))}/"]
        self._prefixes += ["/".join(steps[start:]) for steps in wholes for start in range(1, len(steps) - 1)]

    def find(self, cell: str) -> list[str]:
        """Return the names of the files that ``cell`` fits best: one, none, or several if it is ambiguous."""
        exact = posixpath.normpath(cell.replace("\\", "/"))
        for name in (cell, exact):
            if name in self._files:
                return [name]
        loose = _loose(cell)
        spellings = [loose] + [loose.removeprefix(prefix) for prefix in self._prefixes if loose.startswith(prefix)]
        return next((index[name] for index in self._indexes for name in spellings if name in index), [])

    @cached_property
    def _indexes(self) -> list[dict[str, list[str]]]:
        """The files by path, then by path without extension, by bare name, and by bare name without extension."""
        shortenings: list[Callable[[str], str]] = [
            str,
            lambda name: posixpath.splitext(name)[0],
            posixpath.basename,
            lambda name: posixpath.splitext(posixpath.basename(name))[0],
            lambda name: stem_of(posixpath.basename(name)),  # without all of .nii.gz
        ]
        indexes: list[dict[str, list[str]]] = [{} for _ in shortenings]
        for name in self._files:
            loose = _loose(name)
            for index, shorten in zip(indexes, shortenings, strict=True):
                index.setdefault(shorten(loose), []).append(name)
        return indexes


def _loose(path: str) -> str:
    return posixpath.normpath(tidy(path).casefold().replace("\\", "/"))
