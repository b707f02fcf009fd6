"""The keeper's part in offers, requests and receipts, for a custodian and for an author.

A request's body is a tar stream of plain files, encrypted to the custodian, with ``parcel.json`` first. Nothing in it
is compressed, and no name in it is ever used as a path.
"""

import io
import secrets
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from ledger._util import locks
from ledger._util.files import chunks_of, sha256_hex, sha256_of_chunks
from ledger.errors import InputError, VerificationError
from ledger.execution.environment import Environment
from ledger.fingerprints import of_rows
from ledger.fingerprints.of_files import Fingerprints
from ledger.fingerprints.of_rows import STORED_HASH, RowPrints
from ledger.keeper import _challenges, _examples, _inputs, _layouts, _look, _manifests, _scoring, _vault
from ledger.keeper._calls import CallReader
from ledger.keeper._comparison import Batch, Groups, LazyPrints, Reference, Tables, compare
from ledger.keeper._examples import OfferExamples
from ledger.keeper._home import Home, Workspace
from ledger.keeper._ledgers import Staging
from ledger.keeper._look import LookRequest
from ledger.keeper._overlap import OverlapChecker, RecordedRows, merely_numbered, training_groups
from ledger.log.checkpoints import Excerpt, SignedEntry
from ledger.log.entries import Entry
from ledger.protocol.custody_payloads import Parcel, SentFreeze, SentTable, SentTraining
from ledger.protocol.custody_rules import MOST_FILES, RequestRefusedError
from ledger.protocol.records import Freeze, Lineup, Look, Request, SampleSet, Site
from ledger.protocol.study import Study
from ledger.runners import salted_tag
from ledger.scoring.metrics import Metric
from ledger.scoring.ranking import Uncertainty

_MOST_PARCEL_BYTES = 32 << 20
_MOST_COLUMNS = 65_536
_MOST_SEARCHED = 16 << 20


@dataclass(frozen=True)
class Unpacked:
    """A request's parcel, and where each file that came with it is, by its SHA-256."""

    parcel: Parcel
    files: Mapping[str, Path]


class RequestContents(msgspec.Struct, frozen=True):
    """What a custodian's keeper holds of a request."""

    parcel: Parcel
    encrypted: dict[str, str]
    """The object with its plan, and with each file of fingerprints, by the file's SHA-256."""


class SharedWithTraining(NamedTuple):
    """How much of a sealed set is in a model's training data. An author may be told these counts, and no name."""

    same: int
    alike: int
    groups: int
    groups_compared: bool


class Exchange:
    """Does for the ledger at ``path``, which holds ``study``, whatever an exchange needs of keys and stored files."""

    def __init__(self, home: Home, path: Path, study: Study) -> None:
        home.require_keys(study.id)
        self._home = home
        self._path = path
        self._study = study
        self._vault = home.vault(study.id)

    # Both sides

    def offer_files(self, stored: str) -> dict[str, bytes]:
        """Return the files that ``Staging.add_offer`` took in under this name."""
        return _examples.stored(self._vault, stored)

    @contextmanager
    def spool(self) -> Iterator[Path]:
        """Give a folder for files on their way to or from a service. It is on the keeper's disk, never in memory."""
        with self._home.workspace(self._study.id) as workspace:
            folder = workspace.folder / "spool"
            folder.mkdir()
            yield folder

    # The custodian

    @property
    def recipient(self) -> str:
        """The public age key to which authors encrypt their requests."""
        return str(self._home.identity(self._study.id).to_public())

    def excerpt(self, shown: Sequence[Entry], earlier: Iterable[Entry]) -> Excerpt:
        """Sign a checkpoint that ends with the last of ``shown``, and prove those entries and the ``earlier`` ones."""
        return Excerpt.of(self._study.entries, shown, earlier, partial(self._home.sign, self._study.id))

    def input_columns(self, samples: SampleSet) -> list[str]:
        """Return the columns that a model is given of a set of rows, with the id first. Other sets have none."""
        return _layouts.of(self._vault, samples).input_columns

    def examples_from(self, samples: SampleSet, source: SampleSet) -> dict[str, bytes]:
        """Return an offer's files with real examples from the open set ``source``."""
        with self._home.scratch(self._study.id) as folder:
            return _examples.for_an_offer(self._vault, samples, source, folder)

    def made_up_examples(self, samples: SampleSet) -> dict[str, bytes]:
        """Return an offer's files with made-up rows. Nothing can be made up for a set of files."""
        return _examples.made_up(self._vault, samples)

    def size_of_inputs(self, samples: SampleSet) -> int:
        """Return about how many bytes a sealed set's inputs have. Nothing is decrypted."""
        return (self._vault.folder / samples.data.archive).stat().st_size

    def inputs_to_offer(self, samples: SampleSet) -> dict[str, bytes]:
        """Return an offer's file with the inputs of a sealed set. The offer's entry records that they are given out."""
        with self._home.scratch(self._study.id) as folder:
            return _inputs.for_an_offer(self._vault, samples, folder)

    @contextmanager
    def opening(self, body: Iterable[bytes]) -> Iterator[Unpacked]:
        """Decrypt a request's body, for the length of a block. Raises ``RequestRefusedError`` if it is malformed."""
        with self._home.workspace(self._study.id) as workspace:
            folder = workspace.folder / "request"
            folder.mkdir()
            yield _unpack(body, self._home.identity(self._study.id), folder)

    def stage_request(self, staging: Staging, unpacked: Unpacked, plain: Iterable[str], private: Iterable[str]) -> str:
        """Take in a request's files, and return the ``contents`` of its entry.

        The ``plain`` ones are stored like any frozen file, and the ``private`` ones encrypted. Each is a SHA-256.
        """
        deposit = staging._deposit
        encrypted = {name: deposit.encrypt(chunks_of(unpacked.files[name])) for name in private}
        for name in plain:
            deposit.store(chunks_of(unpacked.files[name]))
        return deposit.encrypt([msgspec.json.encode(RequestContents(unpacked.parcel, encrypted))])

    def contents(self, request: Request) -> RequestContents:
        return msgspec.json.decode(self._vault.open_bytes(request.data.contents or ""), type=RequestContents)

    def private_file(self, contents: RequestContents, sha256: str) -> bytes:
        """Return a request's plan, or one of its files of fingerprints."""
        return self._vault.open_bytes(contents.encrypted[sha256])

    @contextmanager
    def one_at_a_time(self) -> Iterator[None]:
        """Wait until no other command is answering a request of this ledger, and keep others waiting."""
        folder = self._home.folder / "answering" / self._study.id
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with locks.holding(folder):
            yield

    def score_embargoed(self, look: Look, for_scorer: Environment | None, *, gives_up: bool) -> None:
        """Score a look whose offer has been closed, and append its result, or its scorer's failure."""
        _challenges.score_embargoed(self._home, self._path, look.hash, for_scorer, gives_up)

    def compare_entries(
        self, looks: Sequence[Look], metric: Metric, lowest_first: bool, for_scorer: Environment | None
    ) -> list[Uncertainty]:
        """Return how sure the rank of each of some scored ``looks`` is, which are given best first."""
        return _challenges.compare_entries(self._home, self._path, self._study, looks, metric, lowest_first, for_scorer)

    def check_classes(self, samples: SampleSet, lineup: Lineup) -> None:
        """Raise ``InputError`` if what is public of the set and the models shows that a look would be wasted."""
        for freeze in lineup.freezes:
            CallReader(self._vault, self._study, samples, lineup, freeze).check_ready()

    def check_subgroups(self, samples: SampleSet, lineup: Lineup) -> None:
        """Raise ``InputError`` if a prediction is about a subgroup that the look would not give."""
        if samples.sealed:
            terms = lineup.terms_for(samples)
            _scoring.check_subgroups(self._vault, samples, terms, every_column=not lineup.plan.request)

    def shared_with(self, samples: SampleSet, contents: RequestContents, training: SentTraining) -> SharedWithTraining:
        """Count what a sealed set shares with the training data of one of a request's freezes. No target is opened."""

        def open_table(table: SentTable) -> RowPrints:
            return RowPrints.from_bytes(table.size, table.columns, self.private_file(contents, table.hashes))

        theirs = Reference(
            Fingerprints.from_bytes(self.private_file(contents, training.fingerprints)),
            [LazyPrints(partial(open_table, table)) for table in training.tables],
        )
        files = Fingerprints.from_bytes(self._home.database.blob(samples.data.fingerprints))
        found = [compare(Batch(list(files)), theirs)]
        recorded = RecordedRows.of(self._home, self._study.id, samples.data)
        if recorded and training.tables:
            found += [compare(Batch([], tables=Tables(rows)), theirs) for rows in recorded.without_targets()]
        same = sum(len(shared.same) for shared in found)
        alike = sum(len(shared.alike) for shared in found)

        names = _manifests.origin(self._vault, samples).groups
        if merely_numbered(names):  # two hospitals may each have a patient 7
            return SharedWithTraining(same, alike, 0, groups_compared=False)
        groups: set[str] = set()
        for salt, tags in training.groups.items():
            learnt = Batch([], training_groups=Groups(tags=tags, salt=salt))
            groups.update(compare(learnt, Reference(groups=Groups(names))).groups)
        return SharedWithTraining(same, alike, len(groups), training.grouped)

    def hold_sealed_samples(self, files: Mapping[str, Path]) -> bool:
        """Return True if any of an author's frozen ``files`` is a sealed sample or mask, or holds sealed rows.

        Rows are read into this process, outside any cap. So only so many bytes are searched, smallest file first.
        """
        room = _MOST_SEARCHED
        searched = {}
        for name, path in sorted(files.items(), key=lambda each: each[1].stat().st_size):
            size = of_rows.size_as_text(path, room)
            if size is not None:
                room -= min(size, room)
                if room:
                    searched[name] = path
        others = {name: path for name, path in files.items() if name not in searched}
        checker = OverlapChecker(self._home, self._study)
        return bool(checker.sealed_files(searched) or checker.sealed_files(others, rows_too=False))

    # The author

    def examples_of(self, site: Site, own: SampleSet | None) -> OfferExamples | None:
        """Return what to rehearse on for a site: some of the author's ``own`` open set, or the offer's examples."""
        if own is None:
            return OfferExamples.among(self.offer_files(site.data.stored), site.set)
        with self._home.scratch(self._study.id) as folder:
            inputs = _layouts.of(self._vault, own).as_offered(self._path.parent, site.offer.data.inputs)[-1]
            return OfferExamples.among(_examples.of_open_set(self._vault, inputs, folder), site.set)

    def rehearse(
        self, site: Site, lineup: Lineup, request: LookRequest, given: OfferExamples | None
    ) -> dict[str, bytes]:
        """Run a request's models and scorer on some examples, and return each freeze's log by its hash.

        Raises:
            RehearsalError: If one fails.
        """
        with _look.at_home(self._home, self._path, self._study, site.set, lineup, request) as steps:
            for source in steps.sources:
                source.reader.check_ready()
            steps.check_given_calls()
            if steps.scorer:
                steps.scorer.check_import()
            return steps.rehearse_on_examples(given) if given else {}

    def score_rehearsal(self, site: Site, lineup: Lineup, request: LookRequest, own: SampleSet) -> None:
        """Score a request's models on the author's ``own`` open set, with the columns that the site gives.

        Raises:
            RefusedError: If the primary model seems to be a mistake.
            RehearsalError: If a model or the scorer fails on that set.
        """
        if _manifests.held(self._vault, [own]):
            inputs = _layouts.of(self._vault, own).as_offered(self._path.parent, site.offer.data.inputs)
            with _look.at_home(self._home, self._path, self._study, site.set, lineup, request) as steps:
                steps.stop_at_a_doubt(steps.rehearse_on(inputs))

    def stage_submission(
        self,
        staging: Staging,
        site: Site,
        lineup: Lineup,
        rows: bool,
        needed: Mapping[str, list[str]],
        wheels: Iterable[Path],
        with_models: bool,
    ) -> tuple[str, int]:
        """Make a request's body, and return the ``body`` and ``size`` of its entry.

        ``rows`` sends the fingerprints of training rows and groups. ``needed`` has the packages of each freeze by its
        hash, and the scorer's by the plan's. A rescoring goes without the freezes' files and training data.
        """
        plan = lineup.plan
        snapshots = [each.data.snapshot for each in lineup.freezes if with_models]
        if plan.data.scorer:
            snapshots.append(plan.data.scorer.snapshot)
        members = {file.sha256: self._vault.folder / file.sha256 for each in snapshots for file in each.files.values()}
        wheel_digests = {path: sha256_of_chunks(chunks_of(path)) for path in wheels}
        members |= {name: path for path, name in wheel_digests.items()}
        workspace = staging._workspace

        def add(data: bytes) -> str:
            name = sha256_hex(data)
            members[name] = workspace.folder / f"sent-{name}"
            members[name].write_bytes(data)
            return name

        add(self._home.database.blob(plan.data.document))
        freezes = []
        for freeze in lineup.freezes:
            training = None
            if with_models:
                training = _training_to_send(self._home, self._study, freeze, rows, add)
            freezes.append(SentFreeze(SignedEntry.of(freeze.entry), training, needed.get(freeze.hash)))
        by_name = {path.name: name for path, name in wheel_digests.items()}
        parcel = Parcel(SignedEntry.of(plan.entry), freezes, [], needed.get(plan.hash), by_name)
        body = _pack(workspace, parcel, members, site.offer.data.recipient)
        return body, (workspace.folder / body).stat().st_size


def _pack(workspace: Workspace, parcel: Parcel, members: Mapping[str, Path], recipient: str) -> str:
    """Encrypt a request's body to the custodian's age key, and return its name in the workspace's deposit.

    The ``parcel`` is given its list of files from ``members``, which has their paths by their SHA-256.
    """
    files = [_vault.Member(name, path, path.stat().st_size, name) for name, path in sorted(members.items())]
    listing = msgspec.json.encode(msgspec.structs.replace(parcel, files=[(each.name, each.size) for each in files]))
    if len(listing) > _MOST_PARCEL_BYTES or len(files) > MOST_FILES:
        raise InputError("the freezes have too many files for one request. Put small ones in an archive.")
    first = _vault.Member("parcel.json", workspace.folder / "parcel.json", len(listing), sha256_hex(listing))
    first.path.write_bytes(listing)
    return workspace.deposit.encrypt(_vault.pack([first, *files]), recipient)


def _unpack(chunks: Iterable[bytes], identity: object, folder: Path) -> Unpacked:
    """Decrypt a request's body into ``folder``. It may hold only a parcel and the plain files which that lists."""
    listing = _Listing()
    parcels: list[Parcel] = []
    paths: list[Path] = []

    def targets() -> Iterator[_vault.Target]:
        yield listing
        parcels.append(listing.parsed())
        for at in range(len(parcels[0].files)):
            paths.append(folder / str(at))
            yield paths[-1].open("xb")

    try:
        with _vault.Unpacker(targets()) as unpacker:
            _vault.decrypt(chunks, unpacker.write, identity, _malformed("is not encrypted to this custodian"))
    except (VerificationError, tarfile.TarError):
        raise _malformed("holds a link, a folder or something else than the plain files that it lists") from None
    found = [(sha256_of_chunks(chunks_of(path)), path.stat().st_size) for path in paths]
    if found != parcels[0].files:
        raise _malformed("holds other files than those that it lists")
    return Unpacked(parcels[0], {name: path for (name, _), path in zip(found, paths, strict=True)})


class _Listing:
    """Takes in ``parcel.json``."""

    def __init__(self) -> None:
        self._held = io.BytesIO()

    def write(self, data: memoryview, /) -> int:
        if self._held.tell() + len(data) > _MOST_PARCEL_BYTES:
            raise _malformed("has a list of contents that is too large")
        return self._held.write(data)

    def close(self) -> None:
        pass

    def parsed(self) -> Parcel:
        try:
            parcel = msgspec.json.decode(self._held.getvalue(), type=Parcel)
        except (ValueError, RecursionError):
            raise _malformed("has no list of contents") from None
        if len(parcel.files) > MOST_FILES:
            raise _malformed("holds too many files")
        return parcel


def _malformed(fault: str) -> RequestRefusedError:
    return RequestRefusedError(
        "malformed", f"the request's archive {fault}. Make it with `ledger submit`.", code="request-malformed"
    )


def _training_to_send(
    home: Home, study: Study, freeze: Freeze, rows: bool, add: Callable[[bytes], str]
) -> SentTraining | None:
    """Describe a freeze's training data for a custodian, or return None if the freeze did not state any.

    With ``rows``, the author agrees to send the fingerprints of rows and groups. They never cover targets. ``add`` puts
    a file into the request, and returns its SHA-256.
    """
    data = freeze.data
    if not (data.training and data.fingerprints):
        return None
    fingerprints = add(home.database.blob(data.fingerprints))
    if not rows:
        return SentTraining(fingerprints, [], {}, is_whole=data.rows is None, grouped=False)

    recorded = RecordedRows.of(home, study.id, data)
    stored = recorded.reference(targets=False).tables if recorded else []
    tables = []
    for table in stored:
        prints = table.open()
        if len(prints.columns) < len(table.stored.columns):  # otherwise it is not known which column is the target
            hashes = add(b"".join(prints.chunks()))
            columns = [(each.name, "id" if each.role == "id" else "value", each.from_one) for each in prints.columns]
            tables.append(SentTable(prints.size, columns, hashes))  # type: ignore[arg-type]

    vault = home.vault(study.id)
    own = training_groups(vault, freeze)
    sets = _manifests.held(vault, [study.cited(SampleSet, each) for each in data.training.sets])
    names = [*own.names, *(name for samples in sets for name in _manifests.origin(vault, samples).groups)]
    salt = secrets.token_hex(16)
    groups = {own.salt: list(own.tags), salt: sorted({salted_tag(salt, name) for name in names})}
    is_whole = data.rows is None or 0 < len(tables) == len(stored)
    return SentTraining(fingerprints, tables, groups, is_whole, data.training.grouped)


def is_sound(training: SentTraining, sizes: Mapping[str, int]) -> bool:
    """Return True if the files that ``training`` names are among those with these ``sizes``, and fit it."""
    fits = (
        table.size > 0
        and 0 < len(table.columns) <= _MOST_COLUMNS
        and sizes.get(table.hashes) == table.size * len(table.columns) * STORED_HASH.itemsize
        for table in training.tables
    )
    return training.fingerprints in sizes and all(fits) and len(training.groups) <= 2 and len(training.tables) <= 100
