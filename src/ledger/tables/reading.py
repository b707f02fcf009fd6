"""The one reader of tables. It takes the format from a file's name, and the header from the columns that are wanted.

A new format goes in ``SUFFIXES`` and ``read_table``, and also in ``fingerprints.of_rows._table_in``, which knows a
table among a freeze's files by its first bytes.
"""

import gzip
import json
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from ledger._util.files import LFS_ADVICE, LFS_HEAD_BYTES, chunks_of, is_lfs_pointer, sha256_of_chunks
from ledger.errors import InputError, UsageError
from ledger.tables import delimited, json_lines, parquet, workbooks
from ledger.tables.delimited import Ragged
from ledger.tables.table import Form, Table, TableError, heading_key

_DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".data")
_JSON_LINES = (".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
SUFFIXES = (*_DELIMITED, *_JSON_LINES, *PARQUET, *workbooks.WORKBOOKS, *workbooks.STATISTICAL)

ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: str | Path,
    wanted: Collection[str] = (),
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    ragged: Ragged = "pad",
    max_bytes: int | None = None,
) -> Table:
    """Read a table of any format. Titles above the header, empty rows and repeats of the header are passed over.

    Args:
        path: The file, or a folder of Parquet files. A name that tells no format is taken for text.
        wanted: Columns that it should have. They tell the header from a title, and one sheet from another.
        encoding: Its encoding, if it is not UTF-8 and has no byte order mark.
        sheet: The sheet of a workbook.
        ragged: What becomes of a line with too few or too many cells. A line that was typed may well stop early.
        max_bytes: The largest file to accept.

    Returns:
        The table. Show its ``notes`` to the user, and call ``require_decoded`` for the columns that matter.

    Raises:
        InputError: If the file cannot be read as a table.
        UsageError: If ``encoding`` or ``sheet`` makes no sense.
    """
    path = Path(path)
    suffix = suffix_of(path).lower()
    if sheet is not None and suffix not in workbooks.WORKBOOKS:
        raise UsageError(f"--sheet is for a workbook, and {path} is not one. Leave it out.")
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise UsageError(f"--encoding {encoding} is not known. Give one such as windows-1252 or shift_jis.") from None
    try:
        if path.is_file():
            _check_file(path, max_bytes)
        if suffix in PARQUET:
            return parquet.read(path, wanted)
        if suffix in workbooks.WORKBOOKS:
            return workbooks.read_sheet(path, wanted, sheet)
        if suffix in workbooks.STATISTICAL:
            return workbooks.read_statistical(path, suffix, encoding)
        return read_text(path, _bytes_of(path), wanted, encoding=encoding, ragged=ragged)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read ({getattr(error, 'strerror', None) or error}). Check the file."
        ) from None


def read_columns(
    path: str | Path,
    needed: Collection[str],
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    max_bytes: int | None = None,
) -> Table:
    """Read a table that must have the ``needed`` columns. ``columns`` maps our names for any to the file's own.

    Raises:
        MissingColumnsError: If it lacks one. See also ``read_table``.
    """
    theirs = {name: name for name in needed} | dict(columns or {})
    table = read_table(path, list(theirs.values()), encoding=encoding, max_bytes=max_bytes)
    ours = {table.named(heading): name for name, heading in theirs.items()}
    table.require_decoded(table.header)
    kept = [name for name in table.header if name in ours or heading_key(name) not in theirs]
    return replace(table, columns={ours.get(name, name): table.columns[name] for name in kept})


def read_text(
    source: object,
    content: Callable[[], bytes],
    wanted: Collection[str] = (),
    *,
    encoding: str | None = None,
    ragged: Ragged = "pad",
) -> Table:
    """Read JSON Lines if the ``content`` begins as a JSON object does, and otherwise CSV or TSV. See ``read_table``."""
    is_garbled = False

    def text() -> bytes:
        nonlocal is_garbled
        data = content()
        if data.startswith(ARCHIVES):
            raise TableError(source, "there is a workbook or an archive, and not text. Give it its own extension.")
        codec: str = json.detect_encoding(data)
        if encoding and codec == "utf-8":  # a byte order mark overrules the user
            codec = encoding
        if codec != "utf-8" or not data.isascii():
            decoded = data.decode(codec, "replace")
            is_garbled = decoded.count("\ufffd") > data.count("\ufffd".encode())
            data = decoded.removeprefix("\ufeff").encode(errors="replace")
        if ragged == "fit":
            return data.replace(b"\0", b"")
        if b"\0" in data:
            raise TableError(source, "there is no text in UTF-8 or UTF-16. Save it as CSV UTF-8, or give --encoding.")
        return data

    first = [text()]  # handed over with pop(), so that the reader holds the only reference and can free it
    if first[0][:4096].lstrip().startswith(b"{") or suffix_of(Path(str(source))).lower() in _JSON_LINES:
        table = json_lines.read(source, first.pop(), skips_faults=ragged == "fit")
    else:
        table = delimited.read(source, lambda: first.pop() if first else text(), wanted, ragged)
    return replace(table, is_garbled=is_garbled)


def suffix_of(path: Path) -> str:
    """Return the extension that tells a table's format: ``.csv`` for ``a.csv.gz``, and ``.parquet`` for a folder."""
    if path.is_dir():
        return ".parquet"
    if path.suffix.lower() == ".gz":
        return path.with_suffix("").suffix
    return path.suffix


def is_plain_text(path: Path) -> bool:
    """Return True if a table's file is read as it is, whatever its name: it is not compressed, and not binary."""
    binary = (".gz", *PARQUET, *workbooks.WORKBOOKS, *workbooks.STATISTICAL)
    return path.is_file() and path.suffix.lower() not in binary


def written_suffix(path: Path) -> str:
    """Return the extension under which the table at ``path`` is written again. A workbook becomes a CSV file."""
    suffix = suffix_of(path)
    if suffix.lower() in (*_DELIMITED, *_JSON_LINES, *PARQUET):
        return suffix
    return ".csv"


def stem_of_table(path: Path) -> str:
    """Return a table's name without its extensions."""
    name = Path(path.stem if path.suffix.lower() == ".gz" else path.name)
    if name.suffix.lower() in SUFFIXES:
        return name.stem
    return name.name


def form_for(suffix: str) -> type[Form]:
    """Return the form of a table that we wrote under this extension."""
    if suffix.lower() in PARQUET:
        return parquet.Parquet
    if suffix.lower() in _JSON_LINES:
        return json_lines.JsonLines
    return delimited.Delimited


def digest_of_table(path: Path) -> str:
    """Return the SHA-256 of a table's file, or for a folder, that of its files' names and digests."""
    if not path.is_dir():
        return sha256_of_chunks(chunks_of(path))
    files = parquet.files_of(path)
    return sha256_of_chunks(
        f"{file.relative_to(path).as_posix()} {sha256_of_chunks(chunks_of(file))}\n".encode() for file in files
    )


def _check_file(path: Path, max_bytes: int | None) -> None:
    if max_bytes is not None and path.stat().st_size > max_bytes:
        raise InputError(
            f"{path} is larger than the limit of {max_bytes:,} bytes. Keep only the columns that are used."
        )
    with path.open("rb") as stream:
        if is_lfs_pointer(stream.read(LFS_HEAD_BYTES)):
            raise InputError(f"{path} is a Git LFS pointer, not the table itself. {LFS_ADVICE}")


def _bytes_of(path: Path) -> Callable[[], bytes]:
    """A file can be read again when a message needs a line. A pipe cannot, so its bytes are kept."""
    if not path.is_file():
        data = path.read_bytes()
        return lambda: data
    if path.suffix.lower() == ".gz":
        return lambda: gzip.decompress(path.read_bytes())
    return path.read_bytes
