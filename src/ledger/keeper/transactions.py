"""Appending to a ledger: each entry is checked, signed, and made durable in both stores or in neither."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ledger import progress
from ledger.base import hashing
from ledger.errors import InputError
from ledger.keeper import history
from ledger.keeper.store import Store
from ledger.keeper.vault import Deposit
from ledger.log import clocks, entries, merkle
from ledger.log.database import Log
from ledger.log.entries import Entry
from ledger.protocol import kinds, payloads, rules
from ledger.protocol.records import Analysis, Look, SampleSet
from ledger.protocol.study import Study

if TYPE_CHECKING:
    from ledger.keeper.overlap import Batch


class Transaction:
    """A ledger that is held still, so that what is checked is still true when an entry is appended.

    Attributes:
        study: What the ledger holds. It grows with each entry.
    """

    def __init__(self, store: Store, log: Log, study: Study, tree: merkle.Tree, deposit: Deposit | None) -> None:
        self.study = study
        self._store = store
        self._log = log
        self._tree = tree
        self._deposit = deposit

    def append(self, payload: payloads.Payload, blobs: Sequence[bytes] = ()) -> Entry:
        """Check an entry against the rules, sign it, and make it durable in both stores or in neither.

        Args:
            payload: What the entry says.
            blobs: The public files that it cites, which go into ``ledger.db``.

        Returns:
            The entry. It also cites the files that the keeper has taken in for this transaction, if any.

        Raises:
            RefusedError: If a rule forbids it.
        """
        ledger = self.study.id
        memory = self._store.memory
        deposit = self._deposit
        stored = {hashing.digest(blob): blob for blob in blobs}
        objects = deposit.names if deposit else ()
        sign = partial(self._store.sign, ledger)
        seq = len(self.study.entries)
        entry = entries.make(seq, self._tree.root(), payload.kind, payload.to_json(), sign, stored, objects)
        kinds.check(self.study, entry)
        added: list[Path] = []
        try:
            with self._store.room_to_undo():
                # The keeper comes first: whatever ledger.db has ever shown, the keeper remembers.
                with deposit.moving_to(self._store.vault(ledger)) if deposit else nullcontext(added) as added:
                    memory.remember(ledger, [entry], stored, pending=True)
                if isinstance(payload, payloads.SetSealed):
                    self._store.guard_sealed_sets()
                self._log.append([entry], stored)
        except (InputError, OSError):
            if len(self._log.entries()) == entry.seq:
                memory.abandon(ledger, entry.seq)
                for path in added:
                    path.unlink()
                self._store.guard_sealed_sets()
            raise
        self._deposit = None
        self._tree.append(bytes.fromhex(entry.hash))
        kinds.apply(self.study, entry)
        progress.remark(*clocks.went_backwards(self.study.entries[-2:]))
        with suppress(InputError):  # it is in both stores, and the next command settles it
            memory.settle(ledger, entry.seq)
        if isinstance(payload, payloads.SetReleased):
            self._store.guard_sealed_sets()
        return entry

    def remember_rows(self, batch: "Batch", *, sealing: bool = False) -> payloads.StoredRows | None:
        """Encrypt the fingerprints of the tables in ``batch``, if it has any, and return the next entry's ``rows``.

        Args:
            batch: The samples of that entry.
            sealing: True if it seals them. The frozen models are then searched for its rows.
        """
        from ledger.keeper.row_overlap import RowChecker

        if not batch.tables:
            return None
        if self._deposit is None:
            raise RuntimeError("this transaction takes in no files")
        for earlier in self.study.analyses:  # an analysis that is run again on the same files stores nothing new
            if earlier.data.rows and earlier.data.fingerprints == batch.fingerprints.digest:
                return earlier.data.rows
        return RowChecker(self._store, self.study).remember(self._deposit, batch.tables, sealing=sealing)

    def carry_history(self, holder: SampleSet | Analysis) -> None:
        """Append what other ledgers have done with the same samples, so that this one shows it without the keeper."""
        if events := history.not_carried(self._store, self.study, holder):
            self.append(payloads.HistoryCarried(of=holder.hash, events=events))

    def require_idle(self, samples: SampleSet) -> None:
        """Raise ``RefusedError`` if another command is at work on a set, as during a look."""
        rules.not_running(samples, self._store.busy(samples.hash))

    @contextmanager
    def running(self, entry: Entry) -> Iterator[None]:
        """Show other commands that the work which ``entry`` began goes on, until the block ends or is killed."""
        with self._store.workspace(self.study.id, entry.hash):
            yield

    def read_log(self, look: Look) -> bytes:
        """Return what a look's model printed, and append a record of the reading if that counts as a result.

        Raises:
            RefusedError: If the set is sealed and the look did not fail.
            InputError: If the look has no log.
        """
        rules.may_read_log(look)
        if not look.log:
            raise InputError(f"look {look.id} ended before its model's output could be kept, so it has no log.")
        log = self._store.vault(self.study.id).open_bytes(look.log)  # first, so that a lost log costs no standing
        if rules.log_discloses(look):
            self.append(payloads.LogRead(look=look.hash, discloses=True))
        return log
