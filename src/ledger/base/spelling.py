"""When two names of a class or a group are one name, as people and spreadsheets write it."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal

_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d{1,3})?", re.ASCII)


def loose(name: str) -> str:
    """Equal for ``TUM`` and ``tum``, and for ``007``, ``7`` and ``7.0``."""
    text = " ".join(unicodedata.normalize("NFC", name).casefold().split())
    return re.sub(r"^0*(\d+)(?:\.0+)?$", r"\1", text)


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
