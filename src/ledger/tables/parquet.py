"""Parquet tables, whose columns keep their types: one file, a partitioned folder, or a data frame."""

import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from ledger._util.text import some
from ledger._util.types import pa
from ledger.errors import InputError
from ledger.tables import delimited
from ledger.tables.table import Column, Columns, Form, Table, TableError, heading_key, one_array

FRAME_FILE = "data-frame.ledger.parquet"
"""The name under which a data frame is written for a moment, and by which its set is known to have no file."""
UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
"""The column in which pandas hides a frame's old row numbers."""
ARROW_STARTS = (b"ARROW1", b"\xff\xff\xff\xff")
"""The first bytes of an Arrow file, and of an Arrow stream."""
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)


@dataclass(frozen=True)
class Parquet(Form):
    """A Parquet table."""

    pandas: dict[str, Any] = field(default_factory=dict)
    """What pandas noted of each column, by which it restores types such as nullable integers."""

    def read_back(self, data: bytes, names: Sequence[str]) -> Columns:
        import pyarrow.parquet

        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return {name: _workable(columns[name]) for name in names}

    def write(self, names: Sequence[str], parts: Iterable[Columns]) -> Iterator[bytes]:
        """The file's own metadata is left out, since it may describe the targets."""
        import pyarrow.parquet

        noted = {"index_columns": [], "columns": [self.pandas[name] for name in names if name in self.pandas]}
        metadata = {"pandas": json.dumps(noted)} if self.pandas else None
        sink = io.BytesIO()
        writer = None
        for part in parts:
            table = pa.Table.from_arrays([part[name] for name in names], list(names), metadata=metadata)
            writer = writer or pyarrow.parquet.ParquetWriter(sink, table.schema)
            writer.write_table(table)
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
        if writer:
            writer.close()
        yield sink.getvalue()

    def values(self, column: Column) -> list[Any]:
        """Dates and times become texts."""
        cells = column.cast(pa.string()) if pa.types.is_temporal(column.type) else column
        if pa.types.is_float32(column.type):  # or its 0.1 would be 0.10000000149011612
            cells = column.cast(pa.string()).cast(pa.float64())
        return list(msgspec.to_builtins(cells.to_pylist(), enc_hook=str))


def files_of(folder: Path) -> list[Path]:
    """Return the Parquet files of a folder, if it holds nothing else but hidden files and a writer's notes."""
    files = []
    for path in folder.rglob("*"):
        if path.is_dir() or any(step.startswith((".", "_")) for step in path.relative_to(folder).parts):
            continue
        if path.suffix.lower() not in (".parquet", ".pq"):
            return []
        files.append(path)
    return sorted(files, key=lambda path: path.parts)  # on Windows, paths themselves sort without regard to case


def read(path: Path, wanted: Collection[str]) -> Table:
    """Read a Parquet file or a partitioned folder. An index of pandas is left out, unless it is ``wanted``."""
    import pyarrow.parquet

    try:
        if path.is_dir():
            table = _joined_parts(path)
        else:
            table = pyarrow.parquet.ParquetFile(path).read(use_threads=False)
    except (pa.ArrowException, OSError):
        raise TableError(path, "the data is not Parquet, or is damaged. Write it again.") from None
    return _table_of(path, table, wanted)


def read_arrow(path: Path) -> Table:
    """Read a Feather file, or a stream of Arrow as Hugging Face saves a data set. Sets are not read from these."""
    with path.open("rb") as stream:
        is_file = stream.read(len(ARROW_STARTS[0])) == ARROW_STARTS[0]
        stream.seek(0)
        try:
            reader = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
            table = reader.read_all()
        except (pa.ArrowException, OSError):
            raise TableError(path, "the data is not Arrow, or is damaged. Write it again.") from None
    return _table_of(path, table, ())


def _table_of(path: Path, table: "pa.Table", wanted: Collection[str]) -> Table:
    pandas = table.schema.pandas_metadata or {}
    keys = {heading_key(name) for name in wanted}
    index = [name for name in pandas.get("index_columns", ()) if isinstance(name, str)]
    hidden = [name for name in table.column_names if name in index or UNNAMED_INDEX.fullmatch(name)]
    hidden = [name for name in hidden if heading_key(name) not in keys]
    table = table.drop_columns(hidden)
    columns, naming = delimited.named_columns(table.column_names, [_workable(column) for column in table.columns])
    noted = {each["name"]: each for each in pandas.get("columns", ()) if each["name"] in columns}
    notes = []
    if hidden:
        notes.append(f"Left out the index that pandas hid in {path}: {some(hidden)}.")
    return Table.of(path, Parquet(noted), columns, notes=notes, **naming)


def _joined_parts(folder: Path) -> Any:
    """Every column of every file, and one for each key in the folders' names, as ``site`` in ``site=bern``."""
    import pyarrow.parquet

    parts = []
    keys = set()
    for file in files_of(folder):
        part = pyarrow.parquet.ParquetFile(file).read(use_threads=False)
        for step in file.relative_to(folder).parent.parts:
            key, is_key, value = map(unquote, step.partition("="))
            if is_key and key not in part.column_names:
                keys.add(key)
                cell = pa.scalar(None if value == _NO_KEY else value, pa.string())
                part = part.append_column(key, pa.repeat(cell, len(part)))
        parts.append(part)
    table = pa.concat_tables(parts, promote_options="permissive")
    for key in keys:
        if all(_WHOLE_NUMBER.fullmatch(value) for value in table[key].drop_null().unique().to_pylist()):
            table = table.set_column(table.column_names.index(key), key, table[key].cast(pa.int64()))
    return table


def write_frame(frame: Any, path: Path) -> None:
    """Write a pandas or Polars frame as Parquet, so that equal frames give equal bytes.

    Raises:
        InputError: If Parquet cannot hold a column, such as one of both numbers and texts.
    """
    import pyarrow.parquet

    try:
        if hasattr(type(frame), "to_arrow"):  # Polars
            table = frame.to_arrow()
        else:
            table = pa.Table.from_pandas(frame, preserve_index=False)
        pyarrow.parquet.write_table(table.combine_chunks(), path)
    except (pa.ArrowException, ValueError, TypeError) as error:
        cause = str(error.args[-1]).splitlines()[0]  # pyarrow quotes the cell first, and names the column last
        raise InputError(
            f"the data frame cannot be stored: {cause}. Give each column its own name and one type."
        ) from None


def _workable(column: Column) -> Column:
    """One array, of a type whose rows Arrow can take. It cannot take those of a view."""
    kind = _without_views(column.type)
    return one_array(column if kind == column.type else column.cast(kind))


def _without_views(kind: Any) -> Any:
    if pa.types.is_string_view(kind):
        return pa.string()
    if pa.types.is_binary_view(kind):
        return pa.binary()
    if pa.types.is_struct(kind):
        return pa.struct([each.with_type(_without_views(each.type)) for each in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        list_of = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return list_of(kind.value_field.with_type(_without_views(kind.value_type)))
    return kind
