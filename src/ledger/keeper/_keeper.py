"""``Keeper``: all that the rest of the program may ask of the keys, the keeper's database and the sealed files.

Modules that load NumPy are imported where they are needed, so that ``ledger status`` stays quick.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ledger._util.text import some
from ledger.errors import InputError, LedgerError
from ledger.execution.snapshot import Snapshot
from ledger.keeper import _ledgers, _manifests
from ledger.keeper._home import Home, scratch_place
from ledger.keeper._ledgers import Staging, Transaction
from ledger.keeper._manifests import ManifestRow, Origin
from ledger.keeper._vault import WITHOUT_KEYS
from ledger.log import checkpoints
from ledger.protocol import kinds, payloads, rules
from ledger.protocol.plans import Plan
from ledger.protocol.records import Freeze, Lineup, Look, PlanVersion, SampleSet
from ledger.protocol.study import Study
from ledger.scoring.task import BESIDE_THE_CALL

if TYPE_CHECKING:
    from ledger.findings.rehearsals import Rehearsal
    from ledger.findings.results import LookResult
    from ledger.keeper._corrections import Corrector
    from ledger.keeper._exchange import Exchange
    from ledger.keeper._look import LookRequest
    from ledger.keeper._overlap import OverlapChecker


class Keeper:
    """An account's keeper. In every method, ``path`` is the absolute path of a ``ledger.db``.

    Args:
        folder: Where it is. By default, where ``LEDGER_HOME`` says, or else in the account's data folder.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._home = Home(folder)
        self.folder = self._home.folder

    @property
    def exists(self) -> bool:
        """True once a ledger has been started with this keeper, or a backup restored to it."""
        return self._home.exists

    def has_keys(self, ledger: str) -> bool:
        """True if the keeper can sign for the ledger with this id."""
        return self._home.has_keys(ledger)

    def remembers(self, ledger: str) -> bool:
        """True if the keeper has its own copy of the ledger with this id."""
        return self.exists and self._home.database.tip(ledger) is not None

    def ledger_at(self, path: Path) -> str | None:
        """Return the id of the ledger that was last written at ``path``, if any was."""
        return self._home.database.places().get(path)

    def ledgers_with_pixel_sizes(self) -> set[str]:
        """Return the id of each ledger that records the pixel size of an open set."""
        return {ledger for ledger, added in self._home.database.of_kind(payloads.SetOpened) if added.data.mpp}

    def revision(self) -> int:
        """Return a number that grows with each entry of any ledger, to tell whether a check is still good."""
        return self._home.database.latest_moment()

    def sharing_remarks(self) -> list[str]:
        """Return a remark on each thing that a keeper on several machines cannot settle by itself."""
        with self._home.lock():
            return self._home.sharing_remarks()

    @property
    def scratch_place(self) -> Path:
        """The folder in which scratch folders are made."""
        return scratch_place()

    def sealed_originals(self) -> list[Path]:
        """Return the folders and files that any ledger's sealed sets were made from, where they still exist."""
        found = []
        for path, ledger in self._home.database.places().items():
            study = kinds.replay(self._home.database.entries(ledger))
            holdings = self.holdings(study)
            found += [place for each in holdings.sets() if each.sealed for place in holdings.places(path.parent, each)]
        return list(dict.fromkeys(found))

    def holdings(self, study: Study) -> "Holdings":
        """Return what may be known of the sets and models that are held for ``study``."""
        return Holdings(self._home, study)

    def overlap_checker(self, study: Study | None) -> "OverlapChecker":
        """Return what compares samples with those of every ledger, and groups with those of ``study``."""
        from ledger.keeper._overlap import OverlapChecker

        return OverlapChecker(self._home, study)

    def exchange(self, path: Path, study: Study) -> "Exchange":
        """Return what makes and opens the offers, requests and receipts of ``study``."""
        from ledger.keeper._exchange import Exchange

        return Exchange(self._home, path, study)

    def corrector(self, study: Study, samples: SampleSet) -> "Corrector":
        """Return what replaces a sealed or released set of ``study`` by mended data."""
        from ledger.keeper._corrections import corrector

        return corrector(self._home, study, samples)

    def start(self, path: Path, lost: str | None = None) -> None:
        """Write a new ledger with keys of its own at ``path``, or else the keeper's copy of the ledger ``lost``."""
        _ledgers.start(self._home, path, lost)

    def recover(self, path: Path) -> tuple[int, str | None]:
        """Make a ledger hold all that the keeper signed. Returns how many entries came back, and a file set aside."""
        return _ledgers.recover(self._home, path)

    def read(self, path: Path) -> Study:
        """Read a ledger and change nothing. Raises ``VerificationError`` if it is damaged or behind the keeper."""
        return _ledgers.read(self._home, path)

    def bring_up_to_date(self, path: Path) -> Study:
        """Finish what killed commands left, append other ledgers' looks at the same samples, and return the study."""
        return _ledgers.bring_up_to_date(self._home, path)

    def writing(self, path: Path) -> AbstractContextManager[Transaction]:
        """Hold a ledger still during a ``with`` block. Raises ``InputError`` if the keeper lacks its keys."""
        return _ledgers.writing(self._home, path)

    def staging(self, path: Path, study: Study) -> AbstractContextManager[Staging]:
        """Take in new files during a ``with`` block, and append the entry that cites them."""
        return _ledgers.staging(self._home, path, study.id)

    def scratch(self, ledger: str) -> AbstractContextManager[Path]:
        """Give a private folder that is deleted after the block, or by the next command if this one is killed."""
        return self._home.scratch(ledger)

    def remove_originals(self, path: Path, study: Study, samples: SampleSet) -> None:
        """Read a sealed set's archive back, delete the files that it was made from, and append a record of that."""
        removal = _ledgers.remove_originals(self._home, path, study, samples)
        with self.writing(path) as transaction:
            if not transaction.study.cited(SampleSet, samples.hash).removal:
                transaction.append(removal)

    def look(self, path: Path, request: "LookRequest") -> "LookResult":
        """Take a look: rehearse, record it, run the model blind, commit its calls, and only then score them.

        Raises ``RefusedError`` if a rule forbids it, and ``InputError`` if the model fails. A failure after the
        rehearsal is appended too.
        """
        from ledger.keeper import _look

        return _look.look(self._home, path, request)

    def dry_run(self, path: Path, request: "LookRequest") -> "Rehearsal | None":
        """Check and rehearse a look, and stop there. With no open set it returns None. It raises as ``look``."""
        from ledger.keeper import _look

        return _look.dry_run(self._home, path, request)

    def check_calls(self, study: Study, samples: SampleSet, freeze: Freeze, file: Path | None) -> None:
        """Raise ``CallsMisfitError`` unless a new freeze's columns, or its ``file``, give usable calls for a set."""
        from ledger.keeper import _given_calls
        from ledger.keeper._calls import CallReader

        reader = CallReader(self._home.vault(study.id), study, samples, Lineup.of_freeze(freeze), freeze)
        with self._home.workspace(study.id) as workspace:
            _ = _given_calls.source_for(reader, study, workspace, file).calls

    def give_inputs(self, path: Path, study: Study, samples: SampleSet, folder: Path) -> None:
        """Write a set's inputs into the empty ``folder``. For a set that is sealed here, that is recorded first."""
        from ledger.keeper import _inputs

        if samples.custodian:
            _inputs.offered_with(self._home.vault(study.id), study, samples).write(folder)
        else:
            _inputs.give_out(self._home, path, study, samples, folder)

    def checkpoint(self, study: Study) -> checkpoints.Checkpoint:
        """Sign the size and the root hash of ``study``. Raises ``InputError`` if the keeper lacks its keys."""
        return checkpoints.signed(study.entries, partial(self._home.sign, study.id))

    def sign_note(self, study: Study, text: str) -> str:
        """Return ``text`` as a signed note, such as the manifest of an archive of ``study``."""
        verifier = checkpoints.verifier_of(study.public_key)
        return checkpoints.sign_note(text, verifier, partial(self._home.sign, study.id))


class CallRow(NamedTuple):
    """One sample of an open or a released set, with what a model called it at one look."""

    file: str
    """A file's name, or a row's id. Without ``--id``, a row's number in its table."""
    label: Any
    """Its target: a class's name, or for another task any JSON value."""
    group: str | None
    call: Any
    """The class that was called, or else the model's ``score``, ``value``, ``risk``, ``text`` or ``call``."""
    route: str | None
    probabilities: Mapping[str, float] | None


class Holdings:
    """Reads one study's files in the vault, and changes nothing.

    No label, call or sample's name of a sealed set is given out. A file's name can say its class, so questions about
    the names of such a set are answered with yes or no.
    """

    def __init__(self, home: Home, study: Study) -> None:
        self._home = home
        self._study = study
        self._vault = home.vault(study.id)
        self._names = cache(self._names_in)

    def sets(self) -> list[SampleSet]:
        """Return the sets of which the keeper has files. One restored from an older backup lacks the later ones."""
        return _manifests.held(self._vault, self._study.sets)

    def origin(self, samples: SampleSet) -> Origin:
        return _manifests.origin(self._vault, samples)

    def sources(self, project: Path) -> list[Path]:
        """Return the folders and label files that the sets were made from, given the project's folder."""
        return _manifests.sources(project, self._vault, self._study.sets)

    def places(self, project: Path, samples: SampleSet) -> list[Path]:
        """Return the folders and files of one set that still exist, with those that its links lead into."""
        named = [
            *_manifests.sources(project, self._vault, [samples]),
            *_manifests.linked(project, self._vault, [samples]),
        ]
        return [path.resolve() for path in named if os.access(path, os.F_OK)]

    def rows(self, samples: SampleSet) -> list[ManifestRow]:
        """Return the name, group and hash of each sample, or raise ``RefusedError`` if the set is sealed."""
        rules.may_open(samples)
        return _manifests.rows(self._vault, samples)

    def files(self, samples: SampleSet) -> list[ManifestRow]:
        """Return what ``rows`` does, but with a row for each file of a sample that is a folder."""
        rules.may_open(samples)
        return self._files(samples)

    def cells(self, samples: SampleSet, columns: Sequence[str]) -> dict[str, list[str]]:
        """Return some ``columns`` of a set of rows, as texts, or raise ``RefusedError`` if the set is sealed."""
        from ledger.keeper import _layouts

        rules.may_open(samples)
        return _layouts.of(self._vault, samples).columns(columns)

    def suffix_of_inputs(self, samples: SampleSet) -> str:
        """Return the extension of the table that a model is given of a set of rows."""
        from ledger.keeper import _inputs

        if samples.custodian:
            return Path(_inputs.offered_with(self._vault, self._study, samples).listing.table or "").suffix
        table = self.origin(samples).table
        return table.suffix if table else ""

    def check_plan(self, samples: SampleSet, terms: Plan) -> None:
        """Raise ``InputError`` if a look at a set would not give the figures that a plan asks for."""
        if terms.columns or terms.horizon or terms.time_unit or any(each.needs_interval for each in terms.tested):
            from ledger.keeper import _scoring

            _scoring.check_subgroups(self._vault, samples, terms)
            _scoring.check_columns(self._vault, samples, terms)
            _scoring.check_targets(self._vault, samples, terms)

    def _files(self, samples: SampleSet) -> list[ManifestRow]:
        return _manifests.files(self.origin(samples), _manifests.rows(self._vault, samples))

    def is_sample(self, samples: SampleSet, folder: Path, path: Path) -> bool:
        """True if the file at ``path`` is a sample of the set that lies in ``folder``, under whatever name."""
        files = (folder / row.file for row in self._files(samples))
        return any(file.is_file() and file.samefile(path) for file in files)

    def has_name(self, samples: SampleSet, name: Path) -> bool:
        """True if ``name``, relative to the set's folder, is a sample or a folder that holds one."""
        return name in self._names(samples)

    def _names_in(self, samples: SampleSet) -> set[Path]:
        files = [Path(row.file) for row in self._files(samples)]
        return {*files, *(folder for file in files for folder in file.parents)}

    def call_columns(self, look: Look, freeze: Freeze) -> dict[str, list[Any]]:
        """Return a freeze's calls at a look as columns, in the order of ``rows``. It raises as ``calls`` does."""
        from ledger.keeper._calls import calls_as_scored

        rules.may_open(look.set)
        if look.commit_of(freeze) is None:
            raise InputError(f"look {look.id} made no calls. `ledger status` lists the looks that did.")
        if look.corrections < len(look.set.corrections):
            raise InputError(
                f"the set has been corrected since look {look.id}, and its former targets are erased. Run `ledger "
                f"rescore {(look.rescores or look).id}`, and name that rescoring."
            )
        return calls_as_scored(self._vault, self._study, look, freeze)

    def calls(self, look: Look, freeze: Freeze) -> list[CallRow]:
        """Return each sample's target and a freeze's call at a look. Raises ``RefusedError`` if its set is sealed."""
        rows = self.rows(look.set)
        calls = self.call_columns(look, freeze)
        main = "label"
        if main not in calls:
            main = next((name for name in calls if name not in BESIDE_THE_CALL and not name.startswith("p_")), "")
        found = []
        for at, (row, target) in enumerate(zip(rows, _manifests.targets(self._vault, look.set), strict=True)):
            call = {name: cells[at] for name, cells in calls.items()}
            chances = {name[2:]: each for name, each in call.items() if name.startswith("p_") and each is not None}
            found.append(
                CallRow(row.file, target, row.group or None, call.get(main), call.get("route"), chances or None)
            )
        return found

    def write_set(self, samples: SampleSet, folder: Path) -> None:
        """Write a released set's samples and labels under ``folder``.

        Raises:
            RefusedError: If the set is sealed.
            InputError: If it is an open set.
        """
        from ledger.keeper import _layouts

        rules.may_open(samples)
        if not samples.was_sealed:
            raise InputError(f"{samples.name!r} is an open set. Its files are where they were.")
        _layouts.of(self._vault, samples).write_released(folder)

    def write_snapshot(self, snapshot: Snapshot, folder: Path) -> None:
        """Write the files and empty folders of a model or a scorer under ``folder``."""
        self._vault.write_snapshot(snapshot, folder)

    def frozen_copies(self, snapshot: Snapshot) -> dict[str, Path]:
        """Return where the keeper has each file of ``snapshot`` that it holds, by the file's name."""
        return self._vault.copies(snapshot)

    def frozen_file(self, sha256: str) -> Iterator[bytes]:
        """Yield a frozen file in chunks. Raises ``VerificationError`` at their end if it is missing or altered."""
        return self._vault.read(sha256)

    def command(self, freeze: Freeze) -> list[str]:
        """Return a freeze's whole command, with the paths that its entry leaves out."""
        return list(self._vault.open_json(freeze.data.private)["command"])

    def outside(self, freeze: Freeze) -> dict[str, str]:
        """Return where a freeze's files from outside the project were, as ``WorkingFiles`` takes it."""
        return dict(self._vault.open_json(freeze.data.private).get("outside", {}))

    def knows_plan_path(self, plan: PlanVersion) -> bool:
        """True if a plan's file is outside the project, and the keeper still has its path."""
        return bool(plan.data.private and self._vault.holds(plan.data.private))

    def plan_path(self, plan: PlanVersion) -> str:
        """Return where a plan's file was registered: relative to the project, or absolute if it is outside."""
        return plan.data.path or str(self._vault.open_json(plan.data.private or "")["path"])

    def without_backup(self, project: Path, samples: SampleSet) -> list[str]:
        """Return one remark if the keeper may hold the only copy of a set and knows of no backup, or else none."""
        if not samples.was_sealed or self._home.database.backed_up().issuperset(samples.objects):
            return []
        if samples.seal and samples.seal.remove_originals:
            copy = f"the only copy of {samples.name!r}"
        elif self._source_is_gone(project, samples):
            copy = f"what may be the only copy of {samples.name!r}, whose originals have been moved or deleted"
        else:
            return []
        return [
            f"The keeper at {self._home.folder} holds {copy}, and knows of no backup of it. "
            "Run `ledger keeper backup FILE`, and keep that file on another disk."
        ]

    def _source_is_gone(self, project: Path, samples: SampleSet) -> bool:
        try:
            origin = self.origin(samples)
        except LedgerError:  # a damaged file is reported by the command that needs it
            return False
        return not (origin.is_frame or os.path.exists(project / origin.folder))  # noqa: PTH110 (unreadable is no error)

    def loss(self) -> str | None:
        """Say what the keeper lacks of this study, if anything. Files are looked for, and not read."""
        home = self._home
        study = self._study
        if not home.folder.is_dir():
            return f"There is no keeper at {home.folder}, {WITHOUT_KEYS}"
        if not home.has_keys(study.id):
            return f"The keeper at {home.folder} does not hold this ledger's keys, {WITHOUT_KEYS}"
        age_key = home.keys(study.id).identity_path
        if not age_key.is_file():
            return f"The keeper has lost {age_key}, the key that opens this ledger's sets."
        sealed = [samples for samples in study.sets if samples.sealed]
        lost = [samples.name for samples in sealed if not all(map(self._vault.holds, samples.objects))]
        if lost:
            return (
                f"The keeper at {home.folder} has lost files of {some([repr(name) for name in lost])}, so no look "
                "can be taken there. Restore a backup that was made after the sealing and after any correction."
            )
        return None
