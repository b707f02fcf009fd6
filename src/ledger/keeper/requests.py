"""What a caller hands to the keeper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ledger.data.fingerprints import Scanned
from ledger.data.rows import Rows
from ledger.data.samples import Sample
from ledger.execution.caps import Caps
from ledger.execution.environment import Environment
from ledger.protocol import payloads


@dataclass(frozen=True)
class NewSet:
    """Samples for the keeper to take in: all of a set that is being sealed, or a few of an open one."""

    sealing: bool
    samples: Sequence[Sample]
    scanned: Sequence[Scanned]
    """The size and hash of each sample. A file that has changed since is refused."""
    folder: Path
    label_file: Path | None
    copy_label_file: bool
    """True if the label file will be removed, so that the keeper must hold it."""
    pattern: str | None
    """The regular expression that found the groups."""
    columns: Mapping[str, str] | None
    encoding: str | None
    where: str | None
    masks: Path | None
    """The folder of the samples' masks."""
    rows: Rows | None = None
    """The table, if the samples are its rows. ``scanned`` is then empty."""
    request: tuple[str, str] | None = None
    """See ``Origin``."""


@dataclass(frozen=True)
class LookRequest:
    """What to run on one set. Entries are named by their hashes, and the keeper checks the rules itself."""

    set: str
    plan: str
    freeze: str | None
    """The one freeze to run, or None for the plan's ``models``."""
    environments: Mapping[str, Environment]
    """What each freeze will run in. One whose calls at an earlier look are used again needs none."""
    scorer_environment: Environment | None = None
    """What the plan's scorer will run in, if it has one."""
    mended: str | None = None
    """The amendment whose scorer takes the place of that of the plan."""
    resumes: str | None = None
    """The failed look to try again, if this is no new look."""
    accepted: payloads.AcceptedVersions | None = None
    as_frozen: Sequence[str] = ()
    """Changes to the author's working files, which the look passes over."""
    sandbox: bool = True
    timeout: float | None = None
    """The seconds that each run of the model may take."""
    caps: Caps | None = None
    """What else each run of a model or of the scorer may use, if that is limited."""
    folder: Path | None = None
    """Where an open set's files are, if they have moved."""
