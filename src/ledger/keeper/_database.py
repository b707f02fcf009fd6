"""The keeper's own copy of every ledger that it has signed for, in the order that things happened."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from ledger._util.files import sha256_hex
from ledger._util.sqlite import Database
from ledger.errors import LedgerError, NewerFormatError, VerificationError
from ledger.log.entries import Entry, check_chain, now
from ledger.protocol import kinds, payloads
from ledger.protocol.records import P, Record
from ledger.system import SYSTEM

FORMAT = 2
"""A format 1 keeper is read as it is. It becomes format 2 with its next entry, which older releases cannot read."""
FILE_NAME = "keeper.db"

_IF_DAMAGED = (
    "Run `ledger keeper restore` on a backup. Without one, move the file away and run `ledger status` in each project."
)
_DISCLOSING = ("look", "resume", "failure", "log-read", "result", "release", "declaration", "analysis")
_TABLES_OF_FORMAT_1 = 5

_schema = sa.MetaData()
_entries = sa.Table(
    "entries",
    _schema,
    sa.Column("moment", sa.Integer, primary_key=True),  # orders entries of different ledgers without a clock
    sa.Column("ledger", sa.Text, nullable=False),
    sa.Column("seq", sa.Integer, nullable=False),
    sa.Column("kind", sa.Text, nullable=False, index=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("signature", sa.LargeBinary, nullable=False),
    sa.Column("pending", sa.Boolean, nullable=False),  # not yet known to have reached ledger.db
    sa.UniqueConstraint("ledger", "seq"),
)
_blobs = sa.Table(
    "blobs", _schema, sa.Column("digest", sa.Text, primary_key=True), sa.Column("data", sa.LargeBinary, nullable=False)
)
_places = sa.Table(
    "places", _schema, sa.Column("path", sa.Text, primary_key=True), sa.Column("ledger", sa.Text, nullable=False)
)
_retired = sa.Table(
    "retired",
    _schema,
    sa.Column("entry", sa.Text, primary_key=True),
    sa.Column("moment", sa.Integer, nullable=False),
    sa.Column("time", sa.Text, nullable=False),
)
_informed = sa.Table(
    "informed", _schema, sa.Column("ledger", sa.Text, primary_key=True), sa.Column("news", sa.Integer, nullable=False)
)
_backed_up = sa.Table("backed_up", _schema, sa.Column("name", sa.Text, primary_key=True))


class Tip(NamedTuple):
    """A ledger's latest entry. It is ``pending`` until it is known to have reached ``ledger.db``."""

    entry: Entry
    pending: bool


class Moment(NamedTuple):
    """When something happened: its place among the entries of all ledgers, and the clock's time."""

    order: int
    time: str


class KeeperDatabase:
    """The keeper's database at ``path``, which is made if it is missing. Ledgers are named by their ids."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            path.touch(0o600)
            SYSTEM.make_private(path)
        self._sqlite = Database(path, _IF_DAMAGED)
        with self._sqlite.transaction() as connection:
            found = _format_of(connection)
            tables = connection.exec_driver_sql("SELECT count(*) FROM sqlite_master WHERE type = 'table'").scalar_one()
        if found > FORMAT:
            raise NewerFormatError(f"the keeper at {path.parent}")
        if tables < (_TABLES_OF_FORMAT_1 if found == 1 else len(_schema.tables)):
            with self._sqlite.transaction(write=True) as connection:
                _upgrade(connection)

    @contextmanager
    def _adding(self) -> Iterator[sa.Connection]:
        """A transaction that may store what only the present format has."""
        with self._sqlite.transaction(write=True) as connection:
            if _format_of(connection) < FORMAT:
                _upgrade(connection)
            yield connection

    def add(self, ledger: str, entries: Iterable[Entry], blobs: Mapping[str, bytes], *, pending: bool = False) -> None:
        """Store entries and their blobs. They are ``pending`` if they have yet to be written to ``ledger.db``."""
        rows = [_row(ledger, entry, pending) for entry in entries]
        with self._adding() as connection:
            for key, data in blobs.items():
                connection.execute(_blobs.insert().prefix_with("OR IGNORE"), {"digest": key, "data": data})
            connection.execute(_entries.insert(), rows)

    def add_fork(self, ledger: str, entries: Sequence[Entry], blobs: Mapping[str, bytes]) -> None:
        """Store a copy of a ledger that diverged on another machine. Its looks count as another ledger's would."""
        name = _fork_name(ledger, entries)
        if self.tip(name) is None:
            self.add(name, entries, blobs)

    def learn_from(self, other: "KeeperDatabase") -> int:
        """Add, in one transaction, the entries that only ``other`` knows, in its order. Returns how many."""
        news = [found for ledger in other.ledgers() for found in self._news_in(other, ledger)]
        news.sort(key=lambda found: found[0])
        start = self.latest_moment() + 1
        ours = self.places()
        rows: dict[sa.Table, list[dict[str, Any]]] = {
            _entries: [{**row, "moment": start + at} for at, (_, row) in enumerate(news)],
            _blobs: [row._asdict() for row in other._ask(sa.select(_blobs)) if sha256_hex(row.data) == row.digest],
            _places: [{"path": str(p), "ledger": of} for p, of in other.places().items() if of not in ours.values()],
            _retired: [
                {"entry": entry, "moment": start + sum(moment < when.order for moment, _ in news), "time": when.time}
                for entry, when in other.retired().items()
            ],
        }
        with self._adding() as connection:
            for table in filter(rows.get, rows):
                connection.execute(table.insert().prefix_with("OR IGNORE"), rows[table])
        return len(news)

    def _news_in(self, other: "KeeperDatabase", ledger: str) -> list[tuple[int, dict[str, Any]]]:
        ours = self.entries(ledger)
        rows = other._rows(ledger)
        # `other` may be damaged. What continues our own copy is taken without reading what went before.
        for known, candidates in ((ours, rows[len(ours) :]), ([], rows)):
            with suppress(LedgerError):
                theirs = [*known, *map(other._entry, candidates)]
                forked = any(mine.hash != entry.hash for mine, entry in zip(ours, theirs, strict=False))
                name = _fork_name(ledger, theirs) if forked else ledger
                if candidates and check_chain(theirs):
                    unknown = list(zip(candidates, theirs[len(known) :], strict=True))
                    held = len(self._rows(name))
                    return [(row.moment, _row(name, e, row.pending)) for row, e in unknown if e.seq >= held]
        return []

    def check(self) -> None:
        """Raise unless every entry and every stored plan and fingerprint is whole."""
        if self._ask(sa.text("PRAGMA integrity_check"))[0][0] != "ok":
            raise self._damaged()
        for ledger in {row.ledger for row in self._ask(sa.select(_entries.c.ledger).distinct())}:
            entries = self.entries(ledger)
            try:
                check_chain(entries)
            except VerificationError:
                raise self._damaged() from None
            for name in {name for entry in entries for name in entry.blobs}:
                self.blob(name)

    def settle(self, ledger: str, seq: int) -> None:
        """Note that a pending entry has reached its ledger."""
        self._change(_entries.update().filter_by(ledger=ledger, seq=seq).values(pending=False))

    def abandon(self, ledger: str, seq: int) -> None:
        """Drop an entry that never reached its ledger, and so was never acted on."""
        self._change(_entries.delete().filter_by(ledger=ledger, seq=seq, pending=True))

    def tip(self, ledger: str) -> Tip | None:
        rows = self._ask(sa.select(_entries).filter_by(ledger=ledger).order_by(_entries.c.seq.desc()).limit(1))
        if not rows:
            return None
        return Tip(self._entry(rows[0]), rows[0].pending)

    def entries(self, ledger: str) -> list[Entry]:
        return [self._entry(row) for row in self._rows(ledger)]

    def _rows(self, ledger: str) -> list[Any]:
        return self._ask(sa.select(_entries).filter_by(ledger=ledger).order_by(_entries.c.seq))

    def cited_objects(self) -> set[str]:
        """Return the name of every file of the vault that some entry cites, and that no correction has erased."""
        cited = {name for ledger in self.ledgers() for entry in self.entries(ledger) for name in entry.objects}
        return cited.difference(*(record.data.erased for _, record in self.of_kind(payloads.SetCorrected)))

    def of_kind(self, *payload_types: type[P]) -> list[tuple[str, Record[P]]]:
        """Return the records of these kinds in every ledger, oldest first, each after its ledger's id.

        A sealed set's record says what its latest correction does.
        """
        by_kind = {each.kind: each for each in payload_types}
        wanted = set(by_kind)
        if payloads.SetSealed in payload_types:
            wanted.add(payloads.SetCorrected.kind)
        rows = self._ask(sa.select(_entries).where(_entries.c.kind.in_(wanted)).order_by(_entries.c.moment))
        found = [(row.ledger, self._entry(row)) for row in rows]
        corrected: dict[str, Any] = {}
        for _, entry in found:
            if entry.kind == payloads.SetCorrected.kind:
                correction = kinds.read(entry, payloads.SetCorrected)
                corrected[correction.set] = correction.corrected
        return [
            (ledger, Record(entry, corrected.get(entry.hash) or kinds.read(entry, by_kind[entry.kind])))
            for ledger, entry in found
            if entry.kind in by_kind
        ]

    def sealed_now(self) -> dict[str, Record[payloads.SetSealed]]:
        """Return each set that is neither released nor retired, by its entry's hash."""
        sealed = {record.hash: record for _, record in self.of_kind(payloads.SetSealed)}
        if not sealed:
            return {}
        opened = {record.data.set for _, record in self.of_kind(payloads.SetReleased)} | set(self.retired())
        return {key: record for key, record in sealed.items() if key not in opened}

    def ledgers(self) -> list[str]:
        """Return the id of each ledger, oldest first."""
        return [row.ledger for row in self._ask(sa.select(_entries).filter_by(seq=0).order_by(_entries.c.moment))]

    def moments(self, ledger: str) -> list[int]:
        """When each of a ledger's entries was made, among those of all ledgers."""
        query = sa.select(_entries.c.moment).filter_by(ledger=ledger).order_by(_entries.c.seq)
        return [row.moment for row in self._ask(query)]

    def latest_moment(self) -> int:
        """Return the place of the latest entry among those of all ledgers."""
        return int(self._ask(sa.select(sa.func.max(_entries.c.moment)))[0][0] or 0)

    def blob(self, wanted: str) -> bytes:
        """Return the blob with this SHA-256. Raises ``VerificationError`` if it is missing or altered."""
        rows = self._ask(sa.select(_blobs.c.data).filter_by(digest=wanted))
        if not rows or sha256_hex(rows[0].data) != wanted:
            raise self._damaged()
        return bytes(rows[0].data)

    def places(self) -> dict[Path, str]:
        """The ledger that was last written at each path."""
        return {Path(row.path): row.ledger for row in self._ask(sa.select(_places))}

    def note_place(self, ledger: str, path: Path) -> None:
        """Note that a ledger is now at ``path``, and nowhere else."""
        with self._sqlite.transaction(write=True) as connection:
            connection.execute(_places.delete().filter_by(ledger=ledger))
            connection.execute(_places.insert().prefix_with("OR REPLACE"), {"path": str(path), "ledger": ledger})

    def retired(self) -> dict[str, Moment]:
        """When each retired set, known by its entry's hash, stopped being guarded."""
        return {row.entry: Moment(row.moment, row.time) for row in self._ask(sa.select(_retired))}

    def retire(self, entry: str) -> None:
        """Note that the set which the entry with this hash sealed is no longer guarded."""
        self._change(_retired.insert().values(entry=entry, moment=self.latest_moment() + 1, time=now()))

    def backed_up(self) -> set[str]:
        """Return the names of the vault's files that have been written to a backup, or restored from one."""
        with self._sqlite.transaction() as connection:
            if _format_of(connection) > 1:
                return set(connection.scalars(sa.select(_backed_up.c.name)))
            return set()

    def note_backup(self, names: Iterable[str]) -> None:
        """Note that a backup holds the vault's files of these names."""
        rows = [{"name": name} for name in names]
        if rows:
            with self._adding() as connection:
                connection.execute(_backed_up.insert().prefix_with("OR IGNORE"), rows)

    def news_for(self, ledger: str) -> int:
        """How many things have happened outside ``ledger``, or 0 if it was ``informed`` of them all."""
        outside = sa.select(sa.func.count()).where(_entries.c.ledger != ledger, _entries.c.kind.in_(_DISCLOSING))
        news = int(self._ask(outside)[0][0]) + len(self.retired())
        if self._ask(sa.select(_informed).filter_by(ledger=ledger, news=news)):
            return 0
        return news

    def informed(self, ledger: str, news: int) -> None:
        """Note that a ledger shows all the ``news`` that ``news_for`` counted."""
        self._change(_informed.insert().prefix_with("OR REPLACE").values(ledger=ledger, news=news))

    def _entry(self, row: Any) -> Entry:
        try:
            return Entry.read(row.body, row.signature, row.seq)
        except VerificationError:
            raise self._damaged() from None

    def _damaged(self) -> VerificationError:
        return VerificationError(f"{self._sqlite.path} is damaged. {_IF_DAMAGED}")

    def _ask(self, query: sa.Executable) -> list[Any]:
        with self._sqlite.transaction() as connection:
            return list(connection.execute(query))

    def _change(self, statement: sa.Executable) -> None:
        with self._sqlite.transaction(write=True) as connection:
            connection.execute(statement)


def _format_of(connection: sa.Connection) -> int:
    return int(connection.exec_driver_sql("PRAGMA user_version").scalar_one())


def _upgrade(connection: sa.Connection) -> None:
    _schema.create_all(connection)
    connection.exec_driver_sql(f"PRAGMA user_version = {FORMAT}")


def _row(ledger: str, entry: Entry, pending: bool) -> dict[str, Any]:
    signed = {"seq": entry.seq, "kind": entry.kind, "body": entry.body, "signature": entry.signature}
    return {"ledger": ledger, **signed, "pending": pending}


def _fork_name(ledger: str, entries: Sequence[Entry]) -> str:
    return f"{ledger}-{entries[-1].hash[:8]}"
