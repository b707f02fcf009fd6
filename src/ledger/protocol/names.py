"""The names that users give to sets, plans and models."""

from ledger.errors import InputError


def valid_name(name: str, noun: str) -> str:
    """Return ``name`` if it can name a ``noun``, such as a set.

    Raises:
        InputError: If it is empty or too long, or has a character that references and paths need.
    """
    if not (0 < len(name) <= 100 and name == name.strip() and name.isprintable()) or set(name) & set(":/\\{}"):
        raise InputError(f"{name!r} cannot name a {noun}. Use up to 100 printable characters other than : / \\ {{ }}.")
    return name
