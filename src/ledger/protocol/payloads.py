"""What each kind of entry says. ``kinds`` holds how each is checked, applied and described.

A field that cites an entry holds that entry's hash. A field that cites a stored file holds the file's SHA-256: a
*blob* is in ``ledger.db`` and public, and an *object* is in the keeper alone.
"""

from typing import ClassVar, Literal

import msgspec

from ledger._util.files import sha256_hex
from ledger._util.types import Json
from ledger.execution.snapshot import Snapshot
from ledger.scoring.stored import StoredResult

LabelledBy = Literal["truth", "people", "models"]
EarlierUse = Literal["none", "used", "unstated"]
EventKind = Literal[
    "look", "declared", "release", "retirement", "analysis", "log", "scorer", "rehearsal", "rescoring", "inputs"
]

DOUBTFUL_CALLS = "calls blank or all the same"
"""The ``reason`` of a look that was stopped once its calls were committed, and before any target was opened."""


class Part(msgspec.Struct, frozen=True):
    """Typed JSON inside an entry."""

    def to_json(self) -> Json:
        """Return the fields as plain dicts, lists and values."""
        fields: Json = msgspec.to_builtins(self)
        return fields


class Payload(Part, frozen=True):
    """The data of one entry."""

    kind: ClassVar[str]
    """The kind's name in the signed bytes."""


class AcceptedOverlap(Part, frozen=True):
    """Shared groups and look-alike samples that the author accepted (rule 9)."""

    reason: str
    alike: int
    groups: int


class AcceptedVersions(Part, frozen=True):
    """Changed versions that the author accepted (rule 3)."""

    changes: list[str]
    reason: str


class Share(Part, frozen=True):
    """How far an entry's samples overlap the earlier list ``fingerprints``, counted from each side."""

    fingerprints: str
    ours: int
    theirs: int


class StoredRows(Part, frozen=True):
    """Rows of tables, whose fingerprints are in the keeper alone, since a short row can be guessed from them."""

    count: int
    """How many count among the entry's ``distinct`` samples. If any do, one random fingerprint stands for them all."""
    prints: str
    """The object that lists their fingerprints."""


class GroupShare(Part, frozen=True):
    """How many groups are named as in the earlier sealed set with these ``fingerprints``."""

    fingerprints: str
    groups: int
    same: bool
    """False if the author stated that only the names are the same."""


class LedgerBegun(Payload, frozen=True):
    """The first entry, which gives the key that signs them all."""

    kind: ClassVar[str] = "init"
    public_key: str
    software: str


class SetAdded(Payload, frozen=True):
    """What is public about any set. Nothing here is about one sample or one group."""

    name: str
    samples: int
    distinct: int
    fingerprints: str
    """The blob that lists the distinct samples."""
    rows: StoredRows | None
    task: str
    layout: Literal["files", "folders", "rows"]
    """What one sample is."""
    classes: list[str]
    scarce: list[str]
    """The classes that under five samples or groups have, or the event if that is so rare."""
    mask_values: dict[str, str] | None
    """What each value of its masks stands for, as in ``MaskValues``. None in a set from before format 3."""
    columns: list[str]
    """The columns of its table or label file by which a plan may ask for subgroups."""
    one_target_per_group: bool
    """True if it has groups, and the samples of each have the same target. ``unit: group`` needs that."""
    groups: int | None
    ungrouped: int
    mpp: float | None
    labelled_by: LabelledBy
    target: list[str]
    """The names of the columns that its targets came from. Empty if folders gave them, and before format 3."""
    not_chosen: int
    """How many rows of its table ``--where`` left out."""
    without_target: int
    """How many rows were left out for having no target."""
    dropped: int
    split: Json | None
    """The seed and sizes of the ``ledger split`` that made it. Or the seed and the share of a ``reserve``."""
    accepted: AcceptedOverlap | None
    shares: list[Share]
    archive: str
    """The object with its samples: all of a sealed set's, and a few of an open set's to rehearse on."""
    labels: str
    """The object with each sample's name, label and group."""
    origin: str
    """The object that says where its files were."""


class SetOpened(SetAdded, frozen=True):
    """A set for training or development."""

    kind: ClassVar[str] = "open"


class SetSealed(SetAdded, frozen=True):
    """A test set, encrypted into the keeper."""

    kind: ClassVar[str] = "seal"
    budget: int | None
    earlier_use: EarlierUse
    remove_originals: bool
    group_shares: list[GroupShare]
    reserve_of: str | None = None
    """The set whose reserve it is."""


class SetCorrected(Payload, frozen=True):
    """A sealed set's targets, groups or columns were corrected, or some of its samples were dropped (rule 15)."""

    kind: ClassVar[str] = "correction"
    set: str
    reason: str | None
    corrected: SetSealed
    """The set as it now is. It keeps its fingerprints, so that it keeps its history."""
    changed: int | None
    """How many of the remaining samples have another target. None if another column became the target before any
    result, since the count would then say how well one column predicts the other."""
    target_shown_until: int | None
    """If models were ever given a column of the new target: how many corrections there had been when they last were."""
    from_files: bool
    """False if it was read from the keeper's own copy."""
    replaced: dict[str, str]
    """For each object with an earlier look's calls, the one that has them for the corrected set."""
    divisions: str | None
    """The object with every division that was disclosed before, for the corrected set."""
    erased: list[str]
    """The objects that the keeper deletes, since they hold the set as it was."""


class OriginalsRemoved(Payload, frozen=True):
    """The readable files of a sealed set were deleted, but for ``left`` of them."""

    kind: ClassVar[str] = "removal"
    set: str
    left: int


class LooksDeclared(Payload, frozen=True):
    """The author's statement of looks that a set had before this ledger."""

    kind: ClassVar[str] = "declaration"
    set: str
    looks: int
    statement: str


class SetReleased(Payload, frozen=True):
    """A sealed set's use as a test set has ended."""

    kind: ClassVar[str] = "release"
    set: str
    accepted: AcceptedOverlap | None


class InputsGiven(Payload, frozen=True):
    """A sealed set's inputs are about to be written out, without its targets. An offer says so for itself."""

    kind: ClassVar[str] = "inputs"
    set: str


class CarriedEvent(Part, frozen=True):
    """Something that another ledger did with the same samples. The first fields are those of ``records.Event``."""

    what: EventKind
    key: str
    disclosed_after: int | None
    looks: int
    sealed: bool
    freeze: str | None
    budget: int | None
    ledger: str
    time: str
    shared: int
    """How many of our samples it touched."""
    groups: int = 0
    """How many groups it has in common, where it shares no sample."""
    number: int | None = None
    """This and the rest describe a look."""
    status: str | None = None
    n: int | None = None
    correct: int | None = None
    """Given where accuracy on single samples is the headline."""
    result: str | None = None
    """Its headline in words, such as ``RMSE 51.902``."""
    figures: dict[str, str] = {}
    """Each metric's value, as exact text."""
    others: list[str] = []
    """The identities of its other freezes, where it ran several."""


class HistoryCarried(Payload, frozen=True):
    """What the keeper knows from other ledgers of the samples of the set or analysis ``of`` (rule 12)."""

    kind: ClassVar[str] = "history"
    of: str
    events: list[CarriedEvent]


class FrozenScorer(Part, frozen=True):
    """A plan's scorer: its file with the project's modules that it imports, and its interpreter and packages."""

    snapshot: Snapshot
    environment: Json

    @property
    def digest(self) -> str:
        """The SHA-256 of its one file, or that of the lines which ``sha256sum`` prints for its files in order."""
        files = sorted(self.snapshot.files.items())
        listing = "".join(f"{file.sha256}  {name}\n" for name, file in files)
        if len(files) > 1:
            return sha256_hex(listing.encode())
        return files[0][1].sha256


class PlanRegistered(Payload, frozen=True):
    """One version of a plan."""

    kind: ClassVar[str] = "plan"
    name: str
    version: int
    document: str
    """The blob of the file as it was registered."""
    text: str
    """Its digest whatever its line ends."""
    filename: str
    path: str | None
    """Where the file is in the project. If it is outside, the object ``private`` says where."""
    private: str | None
    terms: Json
    """Its front matter, as ``Plan.to_json`` gives it."""
    amends: str | None
    reason: str | None
    disclosed: list[str]
    """The results that an amendment followed."""
    scorer: FrozenScorer | None = None
    request: str | None = None
    """The request that brought it, if it is an author's plan in a custodian's ledger."""


class RunnerCode(Part, frozen=True):
    """The runner that knew a model's file, and the digest of its code."""

    name: str
    code: str


class TrainingData(Part, frozen=True):
    """The sets that a model learnt from, and whether every training sample's group is known."""

    sets: list[str]
    grouped: bool


class ModelFrozen(Payload, frozen=True):
    """One version of a model, bound to one version of a plan."""

    kind: ClassVar[str] = "freeze"
    name: str
    plan: str
    identity: str
    """The model by its content: the same whatever the freeze or its files are called."""
    snapshot: Snapshot
    command: list[str]
    secrets: list[str]
    """The names of the variables that it gets at a look. Their values are never recorded."""
    environment: Json
    runner: RunnerCode | None
    classes: list[str] | None
    """The classes and the routes that its runner declared."""
    routes: list[str]
    private: str
    """The object with its whole command and its training groups."""
    training: TrainingData | None
    fingerprints: str | None
    """The blob that lists its training samples."""
    rows: StoredRows | None
    distinct: int
    accepted: AcceptedOverlap | None
    shares: list[Share]
    network: bool = False
    """True if its command may reach the network. Samples then leave the machine, for a model that is not frozen."""
    columns: dict[str, str] = {}
    """If its calls are columns of the set: the set's column for each column of a model's output."""
    calls: str | None = None
    """If its calls are a file: the name of that file, which is all of its ``snapshot``."""

    @property
    def runs(self) -> bool:
        """False if its calls are columns or a file. It then has no command and no environment."""
        return not (self.columns or self.calls)


class ModelRehearsed(Payload, frozen=True):
    """A rehearsal was scored on the open ``set``. That is a result from its samples, and only the first is entered."""

    kind: ClassVar[str] = "rehearsal"
    set: str


class Attempt(Payload, frozen=True):
    """How one run of a look was made."""

    sandbox: Literal["bubblewrap", "landlock", "seatbelt"] | None
    accepted: AcceptedVersions | None
    as_frozen: list[str]
    """Changes to the working files, which the run of the frozen copy passed over."""
    rehearsed_on: str | None


class LookBegun(Attempt, frozen=True):
    """A look, recorded before one sealed byte is decrypted (rule 5)."""

    kind: ClassVar[str] = "look"
    set: str
    freeze: str
    """Its one freeze, or the first of its primary model."""
    number: int
    plan: str | None = None
    """The plan that it is scored under. None stands for the freeze's own."""
    freezes: list[str] = []
    """Every freeze of the plan's ``models``, if it runs those."""
    earlier_use_counts: bool = True
    """True if it is adaptive where its samples were stated, when they were sealed, to have been used before."""
    rescores: str | None = None
    """The look whose calls it scores again, if it runs no model (rule 15). It has that look's ``number``."""
    rescoring: int = 0
    """Which rescoring of that look it is, from 1."""
    reason: str | None = None
    """Why the calls are scored again."""
    inputs_given: bool = False
    """True if the inputs of its samples had been given out, by this ledger or another."""


class LookResumed(Attempt, frozen=True):
    """Another run of a look that failed."""

    kind: ClassVar[str] = "resume"
    look: str
    scorer: str | None = None
    """Only in format 2: the amendment whose mended scorer it ran, in place of the scorer of its freeze's plan."""


class CallsCommitted(Payload, frozen=True):
    """A model's calls, stored before any label is opened (rule 7)."""

    kind: ClassVar[str] = "commit"
    look: str
    calls: str = msgspec.field(name="predictions")
    """The object with the whole calls."""
    called: str
    """The object with as much of them as later looks compare with."""
    log: str
    freeze: str | None = None
    """Whose calls they are. None stands for the look's ``freeze``."""


class LookScored(Payload, StoredResult, frozen=True, kw_only=True):
    """All that a look discloses (rule 8). Its other fields are the ``StoredResult`` of its primary model."""

    kind: ClassVar[str] = "result"
    look: str
    once: str | None
    """Names the sealed samples and the model that it spends. No two results have the same (rule 4)."""
    others: dict[str, StoredResult] = {}
    """The figures of the plan's other ``models``, by name."""
    divisions: str | None = None
    """The object that says which samples were in each subgroup, route and bin, if it has any."""


class LookEmbargoed(Payload, frozen=True):
    """A look's calls are committed, and no target is opened until its custodian closes the offer (rule 16)."""

    kind: ClassVar[str] = "embargo"
    look: str


class LookFailed(Payload, frozen=True):
    """A run that gave no score."""

    kind: ClassVar[str] = "failure"
    look: str
    reason: str
    exit_status: int | None = None
    exception: Json | None = None
    """As ``process.frozen_exception`` gives it."""
    log: str | None = None
    finished: str | None = None
    """The object with the calls that a hosted model had given by then, which a resumption does not ask for again."""


class LogRead(Payload, frozen=True):
    """The author read what a model printed at a look at sealed samples."""

    kind: ClassVar[str] = "log-read"
    look: str
    discloses: bool
    """True if the reading counts as a result (rule 5)."""


class NamedDigest(Part, frozen=True):
    """A file or a folder of a logged analysis."""

    name: str
    files: int
    sha256: str


class AnalysisBegun(Payload, frozen=True):
    """A computation that is not a look, recorded before it runs."""

    kind: ClassVar[str] = "analysis"
    plan: str | None
    command: list[str]
    inputs: list[NamedDigest]
    code: list[NamedDigest]
    code_counts: bool
    """True if a change of code after a result lowers its standing (rule 11)."""
    fingerprints: str
    rows: StoredRows | None
    distinct: int
    images: int
    shares: list[Share]


class AnalysisEnded(Payload, frozen=True):
    """The end of a logged analysis."""

    kind: ClassVar[str] = "outcome"
    analysis: str
    failure: str | None
    exit_status: int | None = None
    figures: dict[str, str] = {}
    """As exact text, such as 0.83 or 1/3."""
    outputs: list[NamedDigest] = []
    written: list[str] = []
    """The names of the other files that it wrote."""


class Statement(Payload, frozen=True):
    """A claim's words, with the results that they rest on."""

    text: str
    evidence: list[str]
    references: dict[str, str]
    """The result that each reference in braces names."""


class CitedPrediction(Part, frozen=True):
    """A prediction, by the first version of the plan that made it."""

    plan: str
    id: str


class ClaimMade(Statement, frozen=True):
    """A new claim."""

    kind: ClassVar[str] = "claim"
    id: str
    predictions: list[CitedPrediction]


class ClaimCorrected(Statement, frozen=True):
    """The claim of the entry ``of``, as it should have read."""

    kind: ClassVar[str] = "erratum"
    of: str
    claim: str
    reason: str


class ClaimWithdrawn(Payload, frozen=True):
    """The claim of the entry ``of`` no longer stands."""

    kind: ClassVar[str] = "withdrawal"
    of: str
    claim: str
    reason: str


class TablePreview(Part, frozen=True):
    """The first rows and columns of an attached table, and whether they are all of it."""

    cells: list[list[str]]
    whole: bool


class Attachment(Part, frozen=True):
    """A file of a note. ``sha256`` is its blob."""

    name: str
    sha256: str
    size: int
    table: TablePreview | None


class NoteAdded(Payload, frozen=True):
    """A lab-book note."""

    kind: ClassVar[str] = "note"
    id: str
    title: str
    text: str
    attachments: list[Attachment]


class CheckpointDated(Payload, frozen=True):
    """An RFC 3161 authority's ``token``, in Base64, for a checkpoint of the first ``covers`` entries."""

    kind: ClassVar[str] = "timestamp"
    checkpoint: str
    covers: int
    token: str
    time: str
    authority: str
