"""Programs that run outside the ledger's own process. None imports anything of the package.

``landlock`` confines a command where there is no bubblewrap. ``scorer_host`` calls a user's scorer, in the user's own
Python. ``estimator_script`` is copied into a freeze, so its bytes are part of that model's identity.
"""

import sys
from pathlib import Path

FOLDER = Path(__file__).parent


def command(name: str) -> list[str]:
    """Return the words that start one of these programs in this Python, with no packages or settings of the user's."""
    return [sys.executable, "-I", "-S", str(FOLDER / name)]
