"""Parquet tables, whose columns keep their types. They need pyarrow, which is imported only when one is used."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import msgspec

from ledger.base.table_blocks import RowBlock, RowError, TableForm
from ledger.errors import InputError

FRAME_FILE = "data-frame.ledger.parquet"
"""The name under which a data frame is written for a moment, and by which its set is known to have no file."""


def _arrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError("a Parquet table needs pyarrow. Run `pip install 'look-ledger[parquet]'`.") from None
    return pyarrow


def write_frame(frame: Any, path: Path) -> None:
    """Write a pandas or Polars frame as Parquet, so that equal frames give equal bytes.

    Raises:
        InputError: If Parquet cannot hold a column, such as one of both numbers and texts.
    """
    arrow = _arrow()
    try:
        is_polars = hasattr(type(frame), "to_arrow")
        table = frame.to_arrow() if is_polars else arrow.Table.from_pandas(frame, preserve_index=False)
        arrow.parquet.write_table(table.combine_chunks(), path)
    except (arrow.ArrowException, ValueError, TypeError) as error:
        cause = str(error.args[-1]).splitlines()[0]  # pyarrow quotes the cell first, and names the column last
        raise InputError(
            f"the data frame cannot be stored: {cause}. Give each column its own name and one type."
        ) from None


@dataclass
class Parquet(TableForm):
    """A Parquet table."""

    header: list[str]
    pandas: dict[str, Any]
    """What pandas noted of each column, by which it restores types such as nullable integers."""

    @classmethod
    def of(cls, stream: IO[bytes]) -> "Parquet":
        """Read the columns' names. Raises ``RowError`` if ``stream`` is not Parquet."""
        arrow = _arrow()
        try:
            schema = arrow.parquet.read_schema(stream)
        except (arrow.ArrowException, OSError):
            raise RowError("the file is not Parquet, or is cut short. Write it again.") from None
        noted = (schema.pandas_metadata or {}).get("columns", ())
        return cls(schema.names, {each["name"]: each for each in noted if isinstance(each["name"], str)})

    def read(self, stream: IO[bytes]) -> Iterator[RowBlock]:
        """See ``TableForm``."""
        arrow = _arrow()
        done = 0
        try:
            for batch in arrow.parquet.ParquetFile(stream).iter_batches(self.rows_a_block, use_threads=False):
                yield RowBlock(
                    self, range(done + 1, done + len(batch) + 1), {name: batch[name] for name in self.header}
                )
                done += len(batch)
        except (arrow.ArrowException, OSError):
            raise RowError(f"the file is damaged after row {done}. Write it again.") from None

    def write(
        self, blocks: Iterable[RowBlock], names: Sequence[str], order: Sequence[int] | None = None
    ) -> Iterator[bytes]:
        """See ``TableForm``. The file's own metadata is left out, since it may describe the targets."""
        arrow = _arrow()
        noted = {"index_columns": [], "columns": [self.pandas[name] for name in names if name in self.pandas]}
        metadata = {"pandas": json.dumps(noted)} if self.pandas else None
        tables = (arrow.table({name: block.written[name] for name in names}, metadata=metadata) for block in blocks)
        if order is not None:
            whole = arrow.concat_tables(tables)
            step = 16 * self.rows_a_block
            tables = (whole.take(order[at : at + step]) for at in range(0, len(order), step))
        sink = io.BytesIO()
        writer = None
        for table in tables:
            writer = writer or arrow.parquet.ParquetWriter(sink, table.schema)
            writer.write_table(table)
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
        if writer:
            writer.close()
        yield sink.getvalue()

    def values(self, written: Any) -> list[Any]:
        """See ``TableForm``. Dates and times become texts."""
        arrow = _arrow()
        cells = written.cast(arrow.string()) if arrow.types.is_temporal(written.type) else written
        return list(msgspec.to_builtins(cells.to_pylist(), enc_hook=str))

    def from_texts(self, texts: Sequence[str | None]) -> Any:
        """See ``TableForm``."""
        return _arrow().array(texts, "string")

    def take(self, written: Any, positions: Sequence[int]) -> Any:
        """See ``TableForm``."""
        return written.take(_arrow().array(positions, "int64"))

    def place(self, number: int) -> str:
        """See ``TableForm``."""
        return f"row {number}"
