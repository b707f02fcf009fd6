"""Text for people: wording lists, counts and times, decoding what they save, and matching names as they spell them."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal


def some(names: Sequence[object], most: int = 5) -> str:
    """List the first ``most`` names and count the rest: ``a, b, c and 7 more``."""
    shown = ", ".join(str(name) for name in names[:most])
    if len(names) <= most:
        return shown
    return f"{shown} and {len(names) - most:,} more"


def count(n: int, noun: str, plural: str = "") -> str:
    """Write a number with its noun: ``1 sample``, ``5,380 samples``. Give ``plural`` if it is not the noun and s."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


# Escape sequences and direction overrides in a title could redraw the screen around a result.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def plain(text: object) -> str:
    """Return ``text`` with its control characters spelled out, so that it cannot redraw a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def ordinal(number: int) -> str:
    """Write a place in an order: ``1st``, ``12th``, ``1,002nd``."""
    if number % 100 in (11, 12, 13):
        return f"{number:,}th"
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{ending}"


def when(time: str) -> str:
    """Return an entry's time to the minute, as in ``2026-03-01 14:05``."""
    return f"{time[:10]} {time[11:16]}"


def capitalised(words: str) -> str:
    """Return ``words`` with a capital first letter, and the others as they are: ``Macro F1``."""
    return words[:1].upper() + words[1:]


def text_of(data: bytes) -> str | None:
    """Decode a document, with Unix line ends. Return None if it is not text. Undecodable bytes become U+FFFD."""
    text = data.decode(json.detect_encoding(data), "replace")
    if ("\0" in text and not text.lstrip().startswith("---")) or text.startswith("%PDF"):
        return None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def tidy(text: str) -> str:
    """Return ``text`` in Unicode's composed form (NFC), with single spaces and none at the ends."""
    return " ".join(unicodedata.normalize("NFC", text).split())


_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d{1,3})?", re.ASCII)


def loose(name: str) -> str:
    """Return a key that is equal for spellings of one name: ``TUM`` and ``tum``, or ``007``, ``7`` and ``7.0``."""
    return re.sub(r"^0*(\d+)(?:\.0+)?$", r"\1", tidy(name).casefold())


def respellings(written: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Match names as someone wrote them to the known names that they mean.

    Letter case and spaces do not matter, and a number may be written in any way: ``-1``, ``-1.0`` or ``-1.00e+00``.

    Returns:
        For each written name, the known name that fits it. If none or several fit, the written name itself.
    """
    meant: dict[str | Decimal, list[str]] = {}
    for name in known:
        meant.setdefault(meaning(name), []).append(name)
    spellings = {}
    for name in written:
        fits = meant.get(meaning(name), [])
        spellings[name] = fits[0] if len(fits) == 1 else name
    return spellings


def may_be_one_name(first: str, second: str) -> bool:
    """Return True if one name is the other cut short, punctuation apart: ``TUM`` and ``tumour``, but not 1 and 10."""
    short, long = sorted((re.sub(r"[\W_]", "", loose(name)) for name in (first, second)), key=len)
    return len(short) > 1 and long.startswith(short) and not long[len(short) :].isdigit() and not short.isdigit()


def meaning(name: str) -> str | Decimal:
    """Return a key that is equal for spellings of one name, and for all the ways to write one number."""
    text = loose(name).replace("−", "-")
    if _NUMBER.fullmatch(text):
        return Decimal(text.replace(",", "."))
    return text
