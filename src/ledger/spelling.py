"""When two names of a class or a group are one name, as people and spreadsheets write it."""

import re
import unicodedata
from collections.abc import Collection, Iterable


def loose(name: str) -> str:
    """Equal for ``TUM`` and ``tum``, and for ``007``, ``7`` and ``7.0``."""
    text = " ".join(unicodedata.normalize("NFC", name).casefold().split())
    return re.sub(r"^0*(\d+)(?:\.0+)?$", r"\1", text)


def respellings(written: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """For each written name, the one known name that it can mean, or else itself."""
    meant: dict[str, list[str]] = {}
    for name in known:
        meant.setdefault(loose(name), []).append(name)
    return {name: fits[0] if len(fits := meant.get(loose(name), [])) == 1 else name for name in written}
