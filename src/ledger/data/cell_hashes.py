"""A hash of what a table's cell means, which stays the same when a spreadsheet or pandas writes the cell again.

Hashes are stored for ever: a change here needs a new version of the format in ``keeper/row_memory.py``.
"""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

SIGNIFICANT_DIGITS = 5
LONG_TEXT = 30
"""A text of this many characters, spaces apart, is not written twice by chance. Only such a text has an odd hash."""

_MISSING = ("", "na", "n/a", "<na>", "nan", "nat", "null", "none", "#n/a", "#nv", "?", ".")
_WORDS = {**dict.fromkeys(_MISSING, math.nan), "true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = re.compile(
    rf"(\d{{1,4}})[-/. ](\d\d?|{'|'.join(_MONTHS)})[-/. ](\d{{1,4}})"
    r"(?:[ t](\d\d?):(\d\d)(?::[\d.]+)? ?([ap]m)?(?:z|[-+]00:?00)?)?",
    re.ASCII,
)
_THOUSANDS = re.compile(r"[-+]?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})")
_IGNORED = re.compile(r"[\s'\"]+")


def hash_cells(cells: Sequence[Any]) -> tuple[Hashes, NDArray[np.float64]]:
    """Hash some cells of one column.

    Numbers count to five significant digits, and whole numbers in full. Dates count to the minute, in any order of day
    and month. Letter case, spaces and quotes do not count, and all ways to write a missing value are one.

    Args:
        cells: Texts, or any JSON values.

    Returns:
        The hash of each cell, and the number in it, which is NaN where it is no number.
    """
    try:
        numbers = np.fromiter(map(float, cells), np.float64, len(cells))
        if np.isfinite(numbers).all():
            return _hash_numbers(numbers), numbers
    except (TypeError, ValueError, OverflowError):
        pass
    texts = [cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=str) for cell in cells]
    places = {text: at for at, text in enumerate(dict.fromkeys(texts))}
    meanings = [_meaning(text) for text in places]
    numbers = np.array([math.nan if isinstance(each, str) else each for each in meanings], np.float64)
    hashes = _hash_numbers(numbers)
    for at, meaning in enumerate(meanings):
        if isinstance(meaning, str):
            digest = hashlib.blake2b(meaning.encode(errors="replace"), digest_size=8).digest()
            hashes[at] = int.from_bytes(digest) & ~1 | (len(meaning) >= LONG_TEXT)
    order = np.fromiter(map(places.__getitem__, texts), np.intp, len(texts))
    return hashes[order], numbers[order]


def mix(values: Hashes) -> Hashes:
    """Return each value with its bits scrambled, by the finaliser of SplitMix64."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _hash_numbers(numbers: NDArray[np.float64]) -> Hashes:
    missing = np.isnan(numbers)
    known = np.where(missing, 0.0, numbers)
    magnitude = np.floor(np.log10(np.maximum(np.abs(known), 1e-18)))
    scale = 10.0 ** np.clip(SIGNIFICANT_DIGITS - 1 - magnitude, 0, None)
    # Short decimals often lie exactly halfway. With the boundary just below that, float32's error cannot cross it.
    rounded = np.sign(known) * np.floor(np.abs(known) * scale + 0.5055) / scale + 0.0
    rounded[missing] = math.inf
    return mix(rounded.view(np.uint64)) & ~np.uint64(1)


def _meaning(cell: str) -> str | float:
    text = unicodedata.normalize("NFKC", cell).casefold().strip().strip("'\"")
    if text in _WORDS:
        return _WORDS[text]
    try:
        number = float(text.replace(",", "" if _THOUSANDS.fullmatch(text) else "."))
        return number if math.isfinite(number) else text
    except ValueError:
        date = _DATE.fullmatch(text)
        return _date(date) if date else _IGNORED.sub("", text)


def _date(found: re.Match[str]) -> str:
    first, middle, last, hour, minute, half = found.groups()
    year, day = (first, last) if len(first) == 4 else (last, first)
    month = _MONTHS.index(middle) + 1 if middle in _MONTHS else int(middle)
    hours = int(hour or 0) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    return f"{int(year) % 100} {sorted((month, int(day)))} {hours}:{int(minute or 0)}"
