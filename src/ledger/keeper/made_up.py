"""Examples for a sealed table, made up from the type of each column: no cell of the table is in them."""

import io
import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

from ledger.base.delimited import Delimited
from ledger.base.parquet import Parquet
from ledger.base.table_blocks import RowBlock
from ledger.data.roles import value_of
from ledger.keeper import examples, row_storage
from ledger.keeper.manifests import StoredTable
from ledger.keeper.row_storage import REHEARSAL_ROWS, RowInputs

_TEXTS = {
    r"[-+]?\d+": ["0", "1"],
    r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?": ["0.5", "1.0"],
    r"[-+]?\d+,\d+": ["0.5", "1.0"],
    r"True|False": ["False", "True"],
    r"TRUE|FALSE": ["FALSE", "TRUE"],
    r"true|false": ["false", "true"],
    r"\d{4}-\d\d-\d\d": ["1900-01-01", "1900-01-02"],
}
"""The values that stand for a column of text, by the first pattern that fits all of it."""
_VALUES: dict[type, list[Any]] = {bool: [False, True], int: [0, 1], float: [0.5, 1.0], list: [[]], dict: [{}]}
_OTHER = ["example a", "example b"]
_CELLS_READ = 1000


def files_for(inputs: RowInputs) -> dict[str, bytes]:
    """Return made-up rows in the format of a sealed table's ``{inputs}``, as the files of an offer."""
    table = inputs.table
    seen: dict[str, list[Any]] = {name: [] for name in table.given}
    has_gaps = set()
    first = None
    for block in inputs.given_blocks():
        first = first or block
        for name, cells in seen.items():
            present = [cell for cell in map(value_of, block.column(name)) if cell is not None]
            cells += present[: _CELLS_READ - len(cells)]
            if len(present) < len(block):
                has_gaps.add(name)
    assert first
    columns = {name: _like(cells, name in has_gaps, isinstance(first.form, Delimited)) for name, cells in seen.items()}
    if table.roles.group:
        columns[table.roles.group] = [f"g{at // 2}" for at in range(REHEARSAL_ROWS)]
    columns[table.id_column] = [f"s{at}" for at in range(REHEARSAL_ROWS)]
    name = f"inputs{table.suffix}"
    listing = examples.ExampleListing(name, table.id_column, columns[table.id_column])
    return examples.as_files(listing, {name: _written(table, first, columns)})


def _like(cells: Sequence[Any], has_gaps: bool, is_text: bool) -> list[Any]:
    """Values of the type of ``cells``. The last is missing if any cell of the column is."""
    if is_text:
        fitting = (values for pattern, values in _TEXTS.items() if all(re.fullmatch(pattern, each) for each in cells))
        values = next(fitting, _OTHER)
    else:
        types = Counter(map(type, cells))
        values = _VALUES.get(float if float in types else max(types, key=types.__getitem__, default=float), _OTHER)
    made_up = list(islice(cycle(values), REHEARSAL_ROWS))
    return [*made_up[:-1], None] if has_gaps else made_up


def _written(table: StoredTable, first: RowBlock, columns: dict[str, list[Any]]) -> bytes:
    form = row_storage.form_of_inputs(table)
    if isinstance(form, Parquet):
        return _as_parquet(first, columns, {table.id_column, table.roles.group})
    if isinstance(form, Delimited):
        written = {name: form.from_texts(cells) for name, cells in columns.items()}
        return b"".join(form.write([RowBlock(form, range(REHEARSAL_ROWS), written)], table.given))
    rows = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _as_parquet(first: RowBlock, columns: dict[str, list[Any]], opaque: set[str | None]) -> bytes:
    """Each column keeps its Arrow type. One that no made-up value fits, such as a time, is left empty."""
    import pyarrow
    import pyarrow.parquet

    arrays = {}
    for name, cells in columns.items():
        kind = pyarrow.string() if name in opaque else first.written[name].type
        try:
            arrays[name] = pyarrow.array(cells, kind)
        except (pyarrow.ArrowException, TypeError):
            arrays[name] = pyarrow.nulls(len(cells), kind)
    sink = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(arrays), sink)
    return sink.getvalue()
