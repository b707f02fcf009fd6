"""Finding a sample's patient or slide in its name."""

import posixpath
import re
from dataclasses import replace

from ledger.base.text import tidy
from ledger.base.wording import count, some
from ledger.data.samples import Sample
from ledger.errors import InputError, UsageError


def group_of(name: str, pattern: str) -> str | None:
    """Find a sample's group in its file name, or failing that in its whole path.

    Args:
        name: The sample's path, with forward slashes.
        pattern: A regular expression.

    Returns:
        What the pattern captures first, or the whole match if it has no brackets. None if it finds nothing.

    Raises:
        UsageError: If the pattern is not a regular expression.
    """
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


def with_groups(samples: list[Sample], pattern: str) -> list[Sample]:
    """Return the samples, each with the group that ``group_of`` finds for ``pattern``.

    Raises:
        InputError: If the pattern finds no group for some sample.
    """
    samples = [replace(sample, group=group_of(sample.name, pattern)) for sample in samples]
    if missed := [sample.name for sample in samples if sample.group is None]:
        raise InputError(
            f"--groups '{pattern}' finds no group in {len(missed):,} of {count(len(samples), 'name')}: "
            f"{some(missed, 3)}. Change the pattern, or give the groups in a label file."
        )
    return samples
