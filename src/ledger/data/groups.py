"""Finding a sample's patient or slide in its name."""

import posixpath
import re

from ledger.base.text import tidy
from ledger.errors import UsageError


def group_of(name: str, pattern: str) -> str | None:
    """What ``pattern`` captures first (or matches, if it has no brackets) in the file's name, or else in its path."""
    try:
        found = re.search(pattern, posixpath.basename(name)) or re.search(pattern, name)
    except re.error as error:
        raise UsageError(
            f"--groups '{pattern}' is not a regular expression ({error}). Try one like 'HE-(\\d+)'."
        ) from error
    if not found:
        return None
    captured = next(filter(None, found.groups() or [found[0]]), "")
    return tidy(captured) or None
