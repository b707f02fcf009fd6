"""What a sandbox does with each file or folder that it is told of."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

SHOWN = "shown"
HIDDEN = "hidden"
WRITABLE = "writable"


def of(shown: Iterable[Path], hidden: Iterable[Path], writable: Sequence[Path]) -> dict[Path, str]:
    """Return the kind of each place that exists, by its real path. One that is both shown and hidden is hidden."""
    found = {path.resolve(): SHOWN for path in shown if os.access(path, os.F_OK)}
    found |= {path.resolve(): HIDDEN for path in hidden if os.access(path, os.F_OK)}
    return found | {path.resolve(): WRITABLE for path in writable}
