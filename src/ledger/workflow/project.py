"""A project's ledger and this account's keeper, kept in step. Every read and every append goes through here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from ledger import progress
from ledger.base import hashing
from ledger.base.locations import FILE_NAME, nearest_ledger
from ledger.base.types import Json
from ledger.errors import InputError, LedgerError, VerificationError
from ledger.keeper.keeper import Keeper
from ledger.keeper.vault import Deposit, Vault
from ledger.log import clocks, merkle
from ledger.log import entries as signed
from ledger.log.database import Log
from ledger.log.entries import Entry
from ledger.protocol import kinds, rules
from ledger.protocol.study import Study


class Project:
    """The folder that holds a ``ledger.db``."""

    def __init__(self, path: str | Path, keeper: Keeper | None = None) -> None:
        """``path`` is the ledger's file, or its folder."""
        path = Path(path).resolve()
        self.path = path / FILE_NAME if path.is_dir() else path
        self.folder = self.path.parent
        self.keeper = keeper or Keeper()

    @classmethod
    def nearest(cls) -> "Project | None":
        """The ledger that ``LEDGER_DB`` names, or else the one in this folder or the closest above it."""
        return cls(path) if (path := nearest_ledger()) else None

    @classmethod
    def own(cls) -> "tuple[Project, Study] | None":
        """The nearest ledger and what it holds, unless it is someone else's, or another program's file."""
        project = cls.nearest()
        if not (project and project.path.is_file() and project.keeper.exists):
            return None
        try:
            study = project.study()
        except InputError:
            if project.path in project.keeper.memory.places():
                raise
            return None
        return (project, study) if project.keeper.has_keys(study.id) else None

    @classmethod
    def find(cls) -> "Project":
        if project := cls.nearest():
            return project
        raise _no_ledger("in this folder or above it")

    def log(self) -> Log:
        if not self.path.is_file():
            raise _no_ledger(f"at {self.path}")
        return Log.open(self.path)

    def blob(self, digest: str) -> bytes:
        return self.log().blob(digest)

    def study(self) -> Study:
        """Read the ledger. This needs no keeper; where there is one, the ledger must not be behind it."""
        if not self.keeper.exists:
            return kinds.replay(_read(self.log())[0])
        with self.keeper.lock():
            writer = self._open()
            if not self.keeper.has_keys(writer.study.id):
                return writer.study
            if self._is_a_copy(writer.study.id):  # appending would change what was sent, and put the original behind
                rules.copy_hides_nothing(writer.lacks_news())
            else:
                with suppress(LedgerError, OSError):  # a disk that is still full must not stop a reader
                    writer.finish_interrupted_work()
                    writer.carry_news()
            return writer.study

    def _is_a_copy(self, ledger: str) -> bool:
        places = self.keeper.memory.places()
        return any(of == ledger and path != self.path and path.exists() for path, of in places.items())

    @contextmanager
    def writing(self) -> Iterator["Writer"]:
        """Hold the ledger still, to check something and then append. Do no long work inside."""
        if not self.keeper.exists:
            self.keeper.require_keys(self.study().id)
        with self.keeper.lock():
            writer = self._open()
            self.keeper.require_keys(writer.study.id)
            if self.keeper.memory.places().get(self.path) != writer.study.id:
                self.keeper.memory.note_place(writer.study.id, self.path)
            writer.finish_interrupted_work()
            yield writer

    def _open(self) -> "Writer":
        log = self.log()
        entries, tree = _read(log)
        ledger = signed.ledger_id(signed.public_key_of(entries[0]))
        self._catch_up(log, ledger, entries, tree)
        with suppress(OSError):  # tidying is tried again by the next command
            self.keeper.tidy()
        return Writer(self, log, kinds.replay(entries), tree)

    def _catch_up(self, log: Log, ledger: str, entries: list[Entry], tree: merkle.Tree) -> None:
        """Complete an append that was killed between the two stores, and refuse any other gap in ``ledger.db``."""
        memory = self.keeper.memory
        tip = memory.tip(ledger)
        if tip is None and not self.keeper.has_keys(ledger):
            if self.path in memory.places():
                raise VerificationError(
                    f"entry 0 is signed by another key than the ledger that the keeper knows at {self.path}. Run "
                    "`ledger recover` to bring that one back, or move this file if it is someone else's."
                )
            return
        if tip and tip.pending and (tip.entry.seq, tip.entry.previous) == (len(entries), tree.root().hex()):
            log.append([tip.entry], {name: memory.blob(name) for name in tip.entry.blobs})
            entries.append(tip.entry)
            tree.append(bytes.fromhex(tip.entry.hash))
        known = tip.entry.seq + 1 if tip else 0
        if tip and (known > len(entries) or entries[known - 1].hash != tip.entry.hash):
            rules.not_behind(entries, memory.entries(ledger))
        if tip and tip.pending:
            with suppress(InputError):
                memory.settle(ledger, tip.entry.seq)
        if news := entries[known:]:  # the keeper is from an older backup
            signed.check_chain(entries)
            kinds.replay(entries)  # an entry from a newer release would stop every ledger that this keeper serves
            memory.remember(ledger, news, {name: log.blob(name) for entry in news for name in entry.blobs})


class Writer:
    def __init__(self, project: Project, log: Log, study: Study, tree: merkle.Tree) -> None:
        self.project = project
        self.keeper = project.keeper
        self.study = study
        self._log = log
        self._tree = tree

    @property
    def vault(self) -> Vault:
        return self.keeper.vault(self.study.id)

    def sign(self, message: bytes) -> bytes:
        return self.keeper.sign(self.study.id, message)

    def append(
        self, kind: str, data: Mapping[str, Any], blobs: Sequence[bytes] = (), deposit: Deposit | None = None
    ) -> Entry:
        """Check an entry against the rules and make it durable in both stores, or in neither."""
        stored = {hashing.digest(blob): blob for blob in blobs}
        objects = deposit.names if deposit else ()
        entry = signed.make(len(self.study.entries), self._tree.root(), kind, data, self.sign, stored, objects)
        kinds.check(self.study, entry)
        ledger, memory = self.study.id, self.keeper.memory
        added: list[Path] = []
        try:
            with self.keeper.room_to_undo():
                # The keeper comes first: whatever ledger.db has ever shown, the keeper remembers.
                with deposit.moving_to(self.vault) if deposit else nullcontext(added) as added:
                    memory.remember(ledger, [entry], stored, pending=True)
                if kind == "seal":
                    self.keeper.guard_sealed_sets()
                self._log.append([entry], stored)
        except (InputError, OSError):
            if len(self._log.entries()) == entry.seq:
                memory.abandon(ledger, entry.seq)
                for path in added:
                    path.unlink()
                self.keeper.guard_sealed_sets()
            raise
        self._tree.append(bytes.fromhex(entry.hash))
        kinds.apply(self.study, entry)
        progress.remark(*clocks.went_backwards(self.study.entries[-2:]))
        with suppress(InputError):  # it is in both stores, and the next command settles it
            memory.settle(ledger, entry.seq)
        if kind == "release":
            self.keeper.guard_sealed_sets()
        return entry

    def carry_news(self) -> None:
        """Rule 12: a report also shows the looks that other ledgers have taken at these samples since our last."""
        if news := self.keeper.memory.news_for(self.study.id):
            from ledger.keeper.history import carry

            for samples in self.study.sets:
                if samples.was_sealed:
                    carry(self, samples)
            self.keeper.memory.informed(self.study.id, news)

    def lacks_news(self) -> bool:
        """Whether ``carry_news`` would append anything."""
        if not self.keeper.memory.news_for(self.study.id):
            return False
        from ledger.keeper.history import not_carried

        return any(not_carried(self, samples) for samples in self.study.sets if samples.was_sealed)

    def finish_interrupted_work(self) -> None:
        for look in self.study.looks:
            if look.status == "unfinished" and not self.keeper.busy(look.set.hash):
                failure: Json = {"reason": "killed", "exit_status": None, "exception": None, "log": None}
                self.append("failure", {"look": look.hash, **failure})
        for analysis in self.study.analyses:
            if not analysis.outcome and not self.keeper.busy(analysis.hash):
                ending: Json = {"failure": "killed", "exit_status": None, "figures": {}, "outputs": []}
                self.append("outcome", {"analysis": analysis.hash, **ending})
        for samples in self.study.sets:
            if (
                samples.seal
                and samples.seal.remove_originals
                and not samples.removal
                and not self.keeper.busy(samples.hash)
            ):
                from ledger.keeper.originals import remove

                self.append("removal", remove(self.project, self.vault, samples))


def _read(log: Log) -> tuple[list[Entry], merkle.Tree]:
    try:
        entries = log.entries()
        return entries, signed.check_tip(entries)
    except VerificationError as error:
        raise VerificationError(f"{error} `ledger recover` brings back the keeper's copy.") from None


def _no_ledger(where: str) -> InputError:
    return InputError(
        f"there is no {FILE_NAME} {where}. Run `ledger init` to start one, or `ledger recover` if it was lost."
    )
