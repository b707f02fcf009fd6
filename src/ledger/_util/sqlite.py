"""SQLite for the ledger and the keeper: whole transactions, a rollback journal, and errors in plain words."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sa

from ledger.errors import InputError

PATIENCE = 60
"""Seconds to wait for another program that has the file open for writing."""

_NO_LOCKS = (sqlite3.SQLITE_IOERR_LOCK, sqlite3.SQLITE_IOERR_RDLOCK, sqlite3.SQLITE_IOERR_CHECKRESERVEDLOCK)


class Database:
    """An SQLite file that already exists. It is opened anew for each transaction.

    ``if_damaged`` is advice that ends the message if SQLite cannot read the file.
    """

    def __init__(self, path: Path, if_damaged: str) -> None:
        self.path = path
        self._if_damaged = if_damaged
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.NullPool)

    def _connect(self) -> sqlite3.Connection:
        # mode=rw never creates a file; isolation_level=None leaves BEGIN to us.
        uri = (
            f"file:{quote(os.fsencode(self.path.absolute()), safe='')}?mode=rw"  # SQLite takes no host, as in //server
        )
        connection = sqlite3.connect(uri, uri=True, timeout=PATIENCE, isolation_level=None)
        try:
            connection.execute("PRAGMA synchronous = EXTRA")  # a commit is the journal's deletion: sync that too
            connection.execute("PRAGMA fullfsync = ON")  # which only macOS needs
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sa.Connection]:
        """Yield a connection whose work is committed if the block succeeds, and rolled back if not.

        ``write`` takes the write lock at once, waiting up to ``PATIENCE`` seconds for it.

        Raises:
            InputError: If the file is busy, damaged or cannot be written.
        """
        try:
            with self._engine.connect() as connection:
                if write:
                    # A plain copy of a database in WAL mode can lack rows, and another program may have set it.
                    connection.exec_driver_sql("PRAGMA journal_mode = DELETE")
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
                connection.commit()
        except sa.exc.DBAPIError as error:
            raise InputError(self._explain(error.orig)) from None

    def _explain(self, error: BaseException | None) -> str:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return f"another program has held {self.path} for {PATIENCE} seconds. Close it and run the command again."
        if getattr(error, "sqlite_errorcode", 0) in _NO_LOCKS:
            return f"file locks do not work on {self.path}. Have them turned on there, or use another file system."
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return f"{self.path} cannot be written: the disk is full or failing. Free some space and try again."
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            return f"{self.path} cannot be opened for this. Check the permissions of the file and its folder."
        return f"{self.path} is not a ledger's database, or is damaged ({error}). {self._if_damaged}"
