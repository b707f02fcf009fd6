"""Keeping a ``ledger.db`` and the keeper's database in step. Every read and every append begins here.

An entry is written to the keeper's database first, marked pending, and then to ``ledger.db``. So the next command
finishes an append that was killed between the two, while any other gap means that an older file was put back, and is
refused. Before it writes, a command also records the looks and analyses that were killed, and appends what other
ledgers have done with the same samples.
"""

import secrets
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ledger import progress
from ledger._util import durable, files
from ledger._util.locations import FILE_NAME
from ledger._util.types import Json
from ledger.errors import InputError, LedgerError, NewerFormatError, RefusedError, VerificationError
from ledger.execution.snapshot import Snapshot, WorkingFiles
from ledger.keeper._database import Moment, Tip
from ledger.keeper._home import Home, Workspace
from ledger.keeper._vault import HOW_TO_SUBMIT, WITHOUT_KEYS, Deposit, Keys
from ledger.log import entries as signed
from ledger.log import merkle
from ledger.log.database import Log
from ledger.log.entries import Entry, made_by, make, went_backwards
from ledger.protocol import kinds, payloads, rules
from ledger.protocol.records import Analysis, Event, Look, SampleSet
from ledger.protocol.study import Study, events_of
from ledger.scoring import presenter
from ledger.system import SYSTEM

if TYPE_CHECKING:
    from ledger.keeper._comparison import Batch, Groups
    from ledger.keeper._layouts import NewSet


_ATTRIBUTES = "* -text"
_WHY_ATTRIBUTES = "# A freeze hashes exact bytes, so git must not change line ends."


class Transaction:
    """A ledger that is held still, so that what is checked is still true when an entry is appended.

    Attributes:
        study: What the ledger holds. It grows with each entry.
    """

    def __init__(self, home: Home, log: Log, study: Study, tree: merkle.Tree, deposit: Deposit | None) -> None:
        self.study = study
        self._home = home
        self._log = log
        self._tree = tree
        self._deposit = deposit

    def append(self, payload: payloads.Payload, blobs: Sequence[bytes] = ()) -> Entry:
        """Check an entry against the rules, sign it, and make it durable in both databases or in neither.

        It cites the public ``blobs``, which go into ``ledger.db``, and any files that were staged for this transaction.
        Raises ``RefusedError`` if a rule forbids it.
        """
        ledger = self.study.id
        database = self._home.database
        deposit = self._deposit
        stored = {files.sha256_hex(blob): blob for blob in blobs}
        objects = deposit.names if deposit else ()
        sign = partial(self._home.sign, ledger)
        seq = len(self.study.entries)
        entry = make(seq, self._tree.root(), payload.kind, payload.to_json(), sign, stored, objects)
        kinds.check(self.study, entry)
        added: list[Path] = []
        moving = deposit.moving_to(self._home.vault(ledger)) if deposit else nullcontext(added)
        try:
            with self._home.room_to_undo():
                # The keeper comes first: whatever ledger.db has ever shown, the keeper has.
                with moving as added:
                    database.add(ledger, [entry], stored, pending=True)
                if isinstance(payload, payloads.SetSealed):
                    self._home.guard_sealed_sets()
                self._log.append([entry], stored)
        except (InputError, OSError):
            if len(self._log.entries()) == entry.seq:
                database.abandon(ledger, entry.seq)
                for path in added:
                    path.unlink()
                self._home.guard_sealed_sets()
            raise
        self._deposit = None
        self._tree.append(bytes.fromhex(entry.hash))
        kinds.apply(self.study, entry)
        progress.remark(*went_backwards(self.study.entries[-2:]))
        with suppress(InputError):  # it is in both databases, and the next command settles it
            database.settle(ledger, entry.seq)
        if isinstance(payload, payloads.SetReleased):
            self._home.guard_sealed_sets()
        return entry

    def store_rows(self, batch: "Batch", *, sealing: bool = False) -> payloads.StoredRows | None:
        """Encrypt the fingerprints of the tables in ``batch``, if it has any, and return the next entry's ``rows``.

        If that entry is ``sealing`` them, the frozen models are searched for its rows.
        """
        from ledger.keeper._overlap import OverlapChecker

        if not batch.tables:
            return None
        if self._deposit is None:
            raise RuntimeError("this transaction takes in no files")
        return OverlapChecker(self._home, self.study).store_rows(self._deposit, batch, sealing=sealing)

    def carry_history(self, holder: SampleSet | Analysis) -> None:
        """Append what other ledgers have done with the same samples, so that this one shows it without the keeper."""
        events = _history_to_carry(self._home, self.study, holder)
        if events:
            self.append(payloads.HistoryCarried(of=holder.hash, events=events))

    def require_idle(self, samples: SampleSet) -> None:
        """Raise ``RefusedError`` if another command is at work on a set, as during a look."""
        rules.not_running(samples, self._home.busy(samples.hash))

    @contextmanager
    def running(self, entry: Entry) -> Iterator[None]:
        """Show other commands that the work which ``entry`` began goes on, until the block ends or is killed."""
        with self._home.workspace(self.study.id, entry.hash):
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
        log = self._home.vault(self.study.id).open_bytes(look.log)  # first, so that a lost log costs no standing
        if rules.log_discloses(look):
            self.append(payloads.LogRead(look=look.hash, discloses=True))
        return log


class Staging:
    """New files on their way into the vault. Add them, call ``begin``, and append the entry that cites them.

    The slow work of copying and encrypting is then done before the ledger is held. Files that no entry cites by the end
    of the block are deleted.
    """

    def __init__(self, home: Home, path: Path, workspace: Workspace, stack: ExitStack) -> None:
        self._home = home
        self._path = path
        self._workspace = workspace
        self._deposit = workspace.deposit
        self._stack = stack

    def add_set(self, new: "NewSet") -> dict[str, str]:
        """Encrypt a set. Returns the ``archive``, ``labels`` and ``origin`` of its entry."""
        from ledger.keeper import _layouts

        return _layouts.store(self._path.parent, self._deposit, new)

    def add_snapshot(self, snapshot: Snapshot, sources: WorkingFiles) -> None:
        """Copy the files of a model or a scorer. One that has changed since its ``snapshot`` is refused."""
        for name, file in progress.track(snapshot.files.items(), "Freezing", len(snapshot.files)):
            self._deposit.store(files.checked_chunks(sources.path(name), file.sha256))

    def add_command(self, command: Sequence[str], groups: "Groups", outside: Mapping[str, str]) -> str:
        """Encrypt a model's whole command, training groups and outside paths. Returns the ``private`` of its entry."""
        return self._deposit.encrypt_json({"command": command, "groups": asdict(groups), "outside": dict(outside)})

    def add_plan_path(self, path: Path) -> str:
        """Encrypt the path of a plan that is outside the project. Returns the ``private`` of its entry."""
        return self._deposit.encrypt_json({"path": str(path)})

    def add_offer(self, offered: Mapping[str, bytes]) -> str:
        """Encrypt an offer's files. Returns the ``stored`` of its entry."""
        return self._deposit.encrypt([msgspec.msgpack.encode(offered)])

    def begin(self) -> Transaction:
        """Hold the ledger still until the block ends. The first entry that is appended cites all the files."""
        return self._stack.enter_context(writing(self._home, self._path, self._deposit))


@contextmanager
def staging(home: Home, path: Path, ledger: str) -> Iterator[Staging]:
    with home.workspace(ledger) as workspace, ExitStack() as stack:
        yield Staging(home, path, workspace, stack)


def ledger_file(path: str | Path) -> Path:
    """Return the absolute path of a ledger's file, given that file or its folder."""
    path = Path(path).resolve()
    return path / FILE_NAME if path.is_dir() else path


def open_log(path: Path) -> Log:
    if not path.is_file():
        raise no_ledger(f"at {path}")
    return Log.open(path)


def no_ledger(where: str) -> InputError:
    return InputError(
        f"there is no {FILE_NAME} {where}. Run `ledger init` to start one, or `ledger recover` if it was lost."
    )


def read(home: Home, path: Path) -> Study:
    """Read the ledger at ``path`` and change nothing. Where there is a keeper, the ledger must not be behind it."""
    if not home.exists:
        return kinds.replay(_entries(open_log(path))[0])
    with home.lock():
        entries, tree = _entries(open_log(path))
        _check_in_step(home, path, entries, tree)
        return kinds.replay(entries)


def bring_up_to_date(home: Home, path: Path) -> Study:
    """Finish what killed commands left, append what other ledgers did with the same samples, and return the study."""
    if not home.exists:
        return read(home, path)
    with home.lock():
        log, study, tree = _catch_up(home, path)
        if not home.has_keys(study.id):
            return study
        transaction = Transaction(home, log, study, tree, None)
        news = home.database.news_for(study.id)
        informed = [samples for samples in study.sets if news and samples.was_sealed]
        if any(of == study.id and place != path and place.exists() for place, of in home.database.places().items()):
            # This is a copy. Appending would change what was sent, and put the original behind.
            rules.copy_hides_nothing(any(_history_to_carry(home, study, samples) for samples in informed))
            return study
        with suppress(LedgerError, OSError):  # a disk that is still full must not stop a reader
            _finish_interrupted_work(home, path, transaction)
            for samples in informed:
                transaction.carry_history(samples)
            if news:
                home.database.informed(study.id, news)
        return study


@contextmanager
def writing(home: Home, path: Path, deposit: Deposit | None = None) -> Iterator[Transaction]:
    """Hold the ledger at ``path`` still. The first entry that the block appends cites the files of ``deposit``."""
    if not home.exists:
        home.require_keys(read(home, path).id)
    with home.lock():
        log, study, tree = _catch_up(home, path)
        home.require_keys(study.id)
        if home.database.places().get(path) != study.id:
            home.database.note_place(study.id, path)
        _finish_interrupted_work(home, path, Transaction(home, log, study, tree, None))
        yield Transaction(home, log, study, tree, deposit)


def _entries(log: Log) -> tuple[list[Entry], merkle.Tree]:
    try:
        entries = log.entries()
        return entries, signed.check_tip(entries)
    except VerificationError as error:
        raise VerificationError(f"{error} `ledger recover` brings back the keeper's copy.") from None


def _check_in_step(home: Home, path: Path, entries: list[Entry], tree: merkle.Tree) -> Tip | None:
    """Return the keeper's latest entry, and refuse a ledger that lacks any but that of an append which was killed."""
    ledger = signed.ledger_id(signed.public_key_of(entries[0]))
    tip = home.database.tip(ledger)
    if tip is None:
        if not home.has_keys(ledger) and path in home.database.places():
            raise VerificationError(
                f"entry 0 is signed by another key than the ledger that the keeper knows at {path}, so this file "
                f"is someone else's. {HOW_TO_SUBMIT} To have your own ledger back here, move this file away and run "
                "`ledger recover`."
            )
        return None
    if tip.pending and tip.entry.seq == len(entries) and tip.entry.previous == tree.root().hex():
        return tip
    if tip.entry.seq >= len(entries) or entries[tip.entry.seq].hash != tip.entry.hash:
        rules.not_behind(entries, home.database.entries(ledger))
    return tip


def _catch_up(home: Home, path: Path) -> tuple[Log, Study, merkle.Tree]:
    """Give each of the two databases the entries that only the other has, and remove the files of killed commands."""
    log = open_log(path)
    entries, tree = _entries(log)
    database = home.database
    tip = _check_in_step(home, path, entries, tree)
    if tip and tip.entry.seq == len(entries):
        missing = tip.entry
        log.append([missing], {name: database.blob(name) for name in missing.blobs})
        entries.append(missing)
        tree.append(bytes.fromhex(missing.hash))
    study = kinds.replay(entries)  # before storing: an entry of a newer release would stop the whole keeper
    if tip and tip.pending:
        with suppress(InputError):
            database.settle(study.id, tip.entry.seq)
    news = entries[tip.entry.seq + 1 :] if tip else entries
    if news and (tip or home.has_keys(study.id)):  # the keeper is from an older backup
        signed.check_chain(entries)
        database.add(study.id, news, {name: log.blob(name) for entry in news for name in entry.blobs})
    with suppress(OSError):  # the next command tries again
        home.tidy()
    return log, study, tree


def _finish_interrupted_work(home: Home, path: Path, transaction: Transaction) -> None:
    study = transaction.study
    for look in study.looks:
        if look.status == "unfinished" and not home.busy(look.set.hash):
            transaction.append(payloads.LookFailed(look=look.hash, reason="killed"))
    for analysis in study.analyses:
        if not analysis.outcome and not home.busy(analysis.hash):
            transaction.append(payloads.AnalysisEnded(analysis=analysis.hash, failure="killed"))
    for samples in study.sets:
        if samples.awaits_its_reserve:  # whose samples are still only in the originals
            continue
        if samples.seal and samples.seal.remove_originals and not samples.removal and not home.busy(samples.hash):
            transaction.append(remove_originals(home, path, study, samples))


def remove_originals(home: Home, path: Path, study: Study, samples: SampleSet) -> payloads.OriginalsRemoved:
    """Delete the originals of a sealed set of the ledger at ``path``, and return the entry that says so."""
    from ledger.keeper import _layouts

    left = _layouts.of(home.vault(study.id), samples).remove_originals(path.parent)
    return payloads.OriginalsRemoved(set=samples.hash, left=left)


def _history_to_carry(home: Home, study: Study, holder: SampleSet | Analysis) -> list[payloads.CarriedEvent]:
    """What other ledgers have done with the samples of ``holder``, where ``study`` does not yet show it."""
    known = study.carried.get(holder.hash, {})
    # A keeper from an older backup may know less than the ledger does, and a disclosure is never taken back.
    settled = {key for key, event in known.items() if event.disclosed_after is not None}
    found = {event.key: event for event in _history_elsewhere(home, study, holder)}
    return [event for key, event in found.items() if key not in settled and known.get(key) != event]


def _history_elsewhere(home: Home, study: Study, holder: SampleSet | Analysis) -> Iterator[payloads.CarriedEvent]:
    database = home.database
    retired = database.retired()
    if database.ledgers() == [study.id] and not retired:
        return
    from ledger.keeper._overlap import OverlapChecker

    checker = OverlapChecker(home, study)
    own = {entry.hash for entry in study.entries}
    our_moments = database.moments(study.id)

    def entries_before(moment: Moment) -> int:
        # A restored backup can put things out of order, and a clock can be set: the earlier answer stands.
        return min(bisect_left(our_moments, moment.order), made_by(study.entries, moment.time))

    for ledger in database.ledgers():
        other = study if ledger == study.id else kinds.replay(database.entries(ledger))
        moments = list(map(Moment, database.moments(ledger), (entry.time for entry in other.entries)))
        holders: list[SampleSet | Analysis] = [*other.sets, *other.analyses]
        for theirs in holders:
            events = [event for event in events_of(theirs) if event.key not in own]
            if isinstance(holder, SampleSet) and holder.was_sealed:
                events = [event for event in events if event.what != "rehearsal"]
            if theirs.hash in retired:
                events.append(Event("retirement", theirs.hash, 0))
            if not events:
                continue
            link = {"shared": checker.recorded_in_both(holder.data, ledger, theirs.data)}
            if not link["shared"] and isinstance(holder, SampleSet) and isinstance(theirs, SampleSet):
                link["groups"] = holder.shared_groups(theirs)
            if not any(link.values()):
                continue
            for event in events:
                found = {**asdict(event), **_details(other, event), **link, "ledger": ledger}
                if event.what == "retirement":
                    found["disclosed_after"] = entries_before(retired[event.key])
                    found["time"] = retired[event.key].time
                elif event.what != "declared" and event.disclosed_after is not None:
                    found["disclosed_after"] = entries_before(moments[event.disclosed_after])
                del found["plan"], found["whole"], found["embargoed"]
                yield msgspec.convert(found, payloads.CarriedEvent)


def _details(other: Study, event: Event) -> Json:
    """What a report says of an event in another ledger."""
    details: Json = {"time": next(entry.time for entry in other.entries if entry.hash == event.key)}
    if event.what == "look":
        look = other.cited(Look, event.key)
        scored = look.first_result or look
        score = scored.score if scored.result else None
        details |= {"number": look.number, "status": scored.status, "n": scored.set_then.data.samples}
        if score:
            is_accuracy = score.headline.name == "accuracy" and score.scoring.unit == "sample"
            details["correct"] = score.correct if is_accuracy else None
            details["result"] = presenter.in_brief(score)
            if look.lineup.freezes[1:]:
                details["result"] += f", one of {look.lineup.name}"
            figures = {str(metric): score.stored(metric).value for metric in score.reported}
            details["figures"] = {name: value for name, value in figures.items() if value}
    return details


def start(home: Home, path: Path, lost: str | None) -> None:
    """Write a new ledger at ``path``, or the one whose id is ``lost``."""
    home.create()
    with home.lock():
        if path.exists():
            raise InputError(f"{path} has just been made by another command. See `ledger status`.")
        _keep_line_ends(path.with_name(".gitattributes"))
        ledger = lost or _begin(home)
        _write(path, *_keepers_copy(home, ledger))
        with suppress(InputError):  # the next command that writes does this too
            home.database.note_place(ledger, path)


def _begin(home: Home) -> str:
    public_key = Keys.create(home.folder / "keys")
    ledger = signed.ledger_id(public_key)
    begun = payloads.LedgerBegun(public_key=public_key.hex(), software=f"look-ledger {version('look-ledger')}")
    first = signed.make(0, merkle.Tree().root(), begun.kind, begun.to_json(), partial(home.sign, ledger))
    home.database.add(ledger, [first], {})
    return ledger


def _keepers_copy(home: Home, ledger: str) -> tuple[list[Entry], dict[str, bytes]]:
    entries = home.database.entries(ledger)
    if entries:
        signed.check_chain(entries)
    return entries, {name: home.database.blob(name) for entry in entries for name in entry.blobs}


def recover(home: Home, path: Path) -> tuple[int, str | None]:
    """Make the file at ``path`` hold everything that the keeper signed."""
    if not home.exists:
        _, whole = _what_is_left(path)
        if whole:
            raise _someone_elses(home, path)
        raise _nothing_to_recover(home, path)
    with home.lock():
        found, whole = _what_is_left(path)
        own = signed.ledger_id(signed.public_key_of(found[0])) if found else None
        ledger = own
        if not (own and home.has_keys(own)):
            ledger = home.database.places().get(path)
        if whole and own != ledger:
            raise _someone_elses(home, path)
        if ledger is None:
            raise _nothing_to_recover(home, path)
        signed_here, blobs = _keepers_copy(home, ledger)
        try:
            rules.not_behind(found, signed_here[: len(found)])
        except VerificationError:
            if own == ledger:
                cited = {name for entry in found for name in entry.blobs}
                home.database.add_fork(ledger, found, {name: open_log(path).blob(name) for name in cited})
            if whole:
                raise _diverged(home, path, ledger) from None
        set_aside = None
        if not whole:
            set_aside = _write(path, signed_here, blobs)
        elif len(signed_here) > len(found):
            open_log(path).append(signed_here[len(found) :], blobs)
        kept = sum(ours.hash == theirs.hash for ours, theirs in zip(found, signed_here, strict=False))
        if home.has_keys(ledger):
            home.database.note_place(ledger, path)
        return len(signed_here) - kept, set_aside


def _what_is_left(path: Path) -> tuple[list[Entry], bool]:
    """The entries at the start of ``ledger.db`` that are sound, and whether the whole file is."""
    entries: list[Entry] = []
    try:
        log = open_log(path)
        entries = log.entries()
        signed.check_chain(entries)
        log.check_columns(entries)
        for name in {name for entry in entries for name in entry.blobs}:
            log.blob(name)
    except NewerFormatError:
        raise
    except LedgerError:
        return signed.sound_start(entries), False
    return entries, True


def _write(path: Path, entries: list[Entry], blobs: Mapping[str, bytes]) -> str | None:
    """Put a whole database at ``path``. Returns the name given to a file that was in the way."""
    fresh = path.with_name(f".{path.name}.partial")
    aside = path.with_name(f"{path.name}.{secrets.token_hex(4)}.damaged")
    try:
        for left_by_a_kill in path.parent.glob(".*.partial*"):
            if left_by_a_kill.name.startswith((fresh.name, "..gitattributes.")):
                left_by_a_kill.unlink()
        try:
            Log.create(fresh).append(entries, blobs)
        except InputError as error:
            raise InputError(str(error).replace(fresh.name, path.name)) from None
        if path.exists():
            durable.write(aside, path.read_bytes())
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)  # SQLite would play it into the new file
        SYSTEM.replace(fresh, path)
        durable.sync_folder(path.parent)
    finally:
        fresh.unlink(missing_ok=True)
    return aside.name if aside.exists() else None


def _someone_elses(home: Home, path: Path) -> RefusedError:
    message = f"{path} is sound, and was left as it is. The keeper at {home.folder} lacks its keys, {WITHOUT_KEYS}"
    if home.exists and path in home.database.places():
        message += " To bring back the ledger that you had in this folder, move this file away and run this again."
    return RefusedError(1, message, code="ledger-of-another-keeper")


def _diverged(home: Home, path: Path, ledger: str) -> RefusedError:
    known_here = home.database.places().get(path) == ledger
    if known_here:
        way_out = "move this file away and run this again"
    else:
        way_out = "work in the folder where you last used it"
    return RefusedError(
        1,
        f"{path} is sound, and was left as it is. It was added to under another keeper, so it has diverged from this "
        f"keeper's copy, and two ledgers are never merged. Its looks now count here too. {HOW_TO_SUBMIT} To go on "
        f"with this keeper's copy, {way_out}.",
        code="ledger-diverged",
    )


def _nothing_to_recover(home: Home, path: Path) -> InputError:
    return InputError(
        f"the keeper at {home.folder} knows no ledger of {path.parent}. Run this in the project's folder. If you "
        "began the ledger yourself, check that LEDGER_HOME names your own keeper, or run `ledger keeper restore`. "
        "If the project was elsewhere, `ledger init --recover SET` writes its ledger here."
    )


def _keep_line_ends(path: Path) -> None:
    """Our line goes first, so that the project's own lines still decide for the files that they name."""
    existing = path.read_bytes() if path.exists() else b""
    if _ATTRIBUTES.encode() not in existing.splitlines():
        durable.write(path, f"{_WHY_ATTRIBUTES}\n{_ATTRIBUTES}\n".encode() + existing)
