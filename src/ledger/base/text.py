"""Text as people save and type it."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal


def text_of(data: bytes) -> str | None:
    """A document's text with Unix line ends, or None if it is not text. Bytes that are not UTF-8 become U+FFFD."""
    text = data.decode(json.detect_encoding(data), "replace")
    if ("\0" in text and not text.lstrip().startswith("---")) or text.startswith("%PDF"):
        return None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d{1,3})?", re.ASCII)


def loose(name: str) -> str:
    """Equal for ``TUM`` and ``tum``, and for ``007``, ``7`` and ``7.0``."""
    return re.sub(r"^0*(\d+)(?:\.0+)?$", r"\1", tidy(name).casefold())


def respellings(written: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """For each written name, the one known name that it can mean, or else itself.

    Letter case and spaces do not matter, and a number may be written in any way: ``-1``, ``-1.0`` or ``-1.00e+00``.
    """
    meant: dict[str | Decimal, list[str]] = {}
    for name in known:
        meant.setdefault(_meaning(name), []).append(name)
    return {name: fits[0] if len(fits := meant.get(_meaning(name), [])) == 1 else name for name in written}


def may_be_one_name(first: str, second: str) -> bool:
    """Return True if one name is the other cut short, punctuation apart: ``TUM`` and ``tumour``, but not 1 and 10."""
    short, long = sorted((re.sub(r"[\W_]", "", loose(name)) for name in (first, second)), key=len)
    return len(short) > 1 and long.startswith(short) and not long[len(short) :].isdigit() and not short.isdigit()


def _meaning(name: str) -> str | Decimal:
    text = loose(name).replace("−", "-")
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text
