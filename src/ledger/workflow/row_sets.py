"""Reading a table as samples: each row's id, target and group, checked before anything is recorded."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ledger import progress
from ledger.base.delimited import Delimited
from ledger.base.table_blocks import RowBlock
from ledger.base.wording import count, some
from ledger.data.class_names import check_classes
from ledger.data.giveaways import Examined
from ledger.data.roles import Roles, text_in, value_of
from ledger.data.rows import Rows
from ledger.data.samples import Collection, Sample
from ledger.data.sources import check_spelling
from ledger.errors import InputError, UsageError
from ledger.tasks.registry import TASKS
from ledger.tasks.task import TargetError

_FOR_FILES = {"labels": None, "columns": "--id, --target and --group", "groups": "--group COLUMN", "mpp": None}
_PART_VALUES = {"train", "training"}, {"test", "testing", "holdout"}
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, kw_only=True)
class TableCollection(Collection):
    """The samples of one table, in its order. ``folder`` is the table's path."""

    rows: Rows


def collect_rows(path: Path, options: Mapping[str, Any], *, sealing: bool) -> TableCollection:
    """Read a table's rows as the samples of a set.

    Args:
        path: The table.
        options: See ``SetOptions``.
        sealing: True if some of the rows will be sealed.

    Raises:
        InputError: If a row cannot be used, or a column gives a sealed target away.
        UsageError: If the options do not fit a table, or the task.
    """
    for name in (*_FOR_FILES, "masks", "folders"):
        if options.get(name):
            instead = f"Use {_FOR_FILES[name]}" if _FOR_FILES.get(name) else "Leave it out"
            raise UsageError(f"--{name} is for a folder of samples, and {path} is a table. {instead}.")
    rows = Rows.of(path, Roles.of(options), options.get("encoding"))
    reader = _Reader(rows, options.get("task") or "classification")
    with progress.waiting(f"Reading {path.name}"):
        for block in rows.table.blocks():
            reader.add(block)
    notes = reader.finish(sealing)
    if options.get("task") is None:
        check_classes(reader.samples, in_table=True)
    return TableCollection(path, reader.samples, notes, layout="rows", rows=rows)


class _Reader:
    """Turns blocks into samples, and remembers what can be judged only when all rows have been seen."""

    def __init__(self, rows: Rows, task: str) -> None:
        self.samples: list[Sample] = []
        self._rows = rows
        self._roles = rows.roles
        self._path = rows.table.path
        self._task = TASKS[task]
        self._examined = Examined(rows.visible, rows.roles.target)
        self._ids: dict[str, int] = {}
        self._read = 0
        self._last: RowBlock | None = None
        self._marks: dict[tuple[str, str, bool], int] = {}
        self._copies = {(name, of) for name in rows.visible for of in (rows.roles.id, rows.roles.group) if of}
        self._parts: dict[str, set[str]] = {name: set() for name in rows.subgroup_columns if name != rows.roles.where}
        least, most = self._task.target_columns
        if task == "segmentation":
            raise UsageError("segmentation needs a folder of images and --masks, not a table.")
        if not least <= len(rows.roles.target) <= (most or sys.maxsize):
            raise UsageError(
                f"--target names {count(len(rows.roles.target), 'column')}, but the target of {task} is "
                f"{self._task.target}."
            )

    def add(self, block: RowBlock) -> None:
        roles = self._roles
        positions: Sequence[int] = range(len(block))
        if roles.where:
            positions = [at for at, cell in enumerate(block.column(roles.where)) if roles.selects(cell)]
        numbers = [self._read + at for at in positions]
        self._read += len(block)
        if not positions:
            return
        block = block.only(positions)
        self._last = block
        names = self._names(block) if roles.id else [str(number + 1) for number in numbers]
        targets = self._targets(block)
        groups: list[str | None] = [None] * len(block)
        if roles.group:
            groups = [sys.intern(text_in(cell)) or None for cell in block.column(roles.group)]
        for name, target, group, number in zip(names, targets, groups, numbers, strict=True):
            self.samples.append(Sample(name, self._path, target, group, row=number))
        self._examined.add(block, targets, groups)
        self._copies = {(name, of) for name, of in self._copies if block.column(name) == block.column(of)}
        for name, seen in list(self._parts.items()):
            seen.update(map(str, block.column(name)))
            if len(seen) > 5:
                del self._parts[name]

    def _refuse(self, place: int, fault: str) -> InputError:
        return InputError(f"in {self._path}, {self._rows.table.form.place(place)}, {fault}")

    def _names(self, block: RowBlock) -> list[str]:
        column = self._rows.id_column
        names = [text_in(cell) for cell in block.column(column)]
        for place, name in zip(block.places, names, strict=True):
            if not name:
                raise self._refuse(place, f"{column} is missing. Give every row an id, or remove the row.")
            if (first := self._ids.setdefault(name, place)) != place:
                raise self._refuse(
                    place,
                    f"{column} is the same as in {block.form.place(first)}. Give every row its own id, or if a "
                    f"patient has several rows, use --group {column} in place of --id.",
                )
        return names

    def _targets(self, block: RowBlock) -> list[Any]:
        names = self._roles.target
        is_text = isinstance(block.form, Delimited)
        # Where a format has null, a text such as "NA" or "null" may well be the right answer.
        as_written = not is_text and self._task.name in ("text", "custom")
        columns = [
            [cell if as_written and isinstance(cell, str) else value_of(cell) for cell in block.column(name)]
            for name in names
        ]
        targets = []
        for place, cells in zip(block.places, zip(*columns, strict=True), strict=True):
            try:
                target = self._task.parse_target(dict(zip(names, cells, strict=True)))
            except TargetError as error:
                hint = " Write numbers without units or separators of thousands." if "number" in str(error) else ""
                raise self._refuse(place, f"{str(error).rstrip('.')}. Mend or remove the row.{hint}") from None
            targets.append(sys.intern(target) if isinstance(target, str) else target)
        if self._task.name in ("regression", "survival"):
            self._note_marks(names[0], block.places, columns[0])
        return targets

    def _note_marks(self, name: str, places: Sequence[int], cells: Sequence[Any]) -> None:
        """Keep the first place with a comma or a point, both where it may mark thousands and where it cannot."""
        for place, cell in zip(places, cells, strict=True):
            if isinstance(cell, str) and (mark := "," if "," in cell else "." if "." in cell else None):
                self._marks.setdefault((name, mark, bool(_THOUSANDS.fullmatch(cell))), place)

    def finish(self, sealing: bool) -> list[str]:
        roles = self._roles
        if not self.samples:
            fault = f"whose {roles.where} is {' or '.join(roles.wanted)}. Check --where" if self._read else "at all"
            raise InputError(f"{self._path} has no row {fault}.")
        self._check_last_row()
        self._check_marks()
        self._check_one_part()
        if self._task.name == "classification":
            check_spelling("classes", (sample.label for sample in self.samples))
        if roles.group != roles.id:
            check_spelling("groups", (sample.group for sample in self.samples))
        notes = []
        if roles.group and not any(sample.group for sample in self.samples):
            raise InputError(f"the column {roles.group} of {self._path} is empty. Fill it in, or leave out --group.")
        if roles.group and (bare := sum(sample.group is None for sample in self.samples)):
            notes.append(f"No group is given for {count(bare, 'sample')}, so none is checked.")
        if getattr(self._rows.table.form, "encoding", "utf-8") not in ("utf-8", "utf-8-sig"):
            notes.append(f"A model gets the rows of {self._path} in UTF-8.")
        copies = sorted({name for name, _ in self._copies}) if len(self.samples) >= 10 else []
        for names, what in ((self._examined.giveaways(), "the target"), (copies, "the real ids or groups")):
            told = f"a model could read {what} from {some(names, 12)} in {self._path}, which copies or recodes it"
            if names and sealing:
                raise InputError(f"{told}. Add --withhold {','.join([*roles.withhold, *names])}")
            if names:
                notes.append(f"Note that {told}. A sealed table would need --withhold.")
        return notes

    def _check_last_row(self) -> None:
        """A spreadsheet's row of totals would be scored as one more sample."""
        if self._last and isinstance(self._last.form, Delimited):
            *others, last = (cell.strip(" :").casefold() for cell in self._last.column(self._rows.table.header[0]))
            if last in _TOTALS and _TOTALS.isdisjoint(others):
                raise self._refuse(self._last.places[-1], "the last row looks like a total. Remove it, or move it up.")

    def _check_marks(self) -> None:
        for (name, mark, may_be_thousands), place in self._marks.items():
            decimal = {each for _, each, unsure in self._marks if not unsure}
            if may_be_thousands and (decimal - {mark} or (mark == "," and not decimal)):
                raise self._refuse(
                    place,
                    f"{name} is written like 1{mark}234, which may be a fraction or over a thousand. "
                    "Write the column with decimal points, and without separators of thousands.",
                )

    def _check_one_part(self) -> None:
        for name, seen in self._parts.items():
            values = {value.strip().casefold() for value in seen}
            if all(values & part for part in _PART_VALUES) and name not in self._roles.withhold:
                raise InputError(
                    f"{self._path} holds several parts of a data set: its column {name} has {some(sorted(seen))}. All "
                    f"would go into one set, for good. Choose with --where {name}=VALUE, or if they do belong "
                    f"together, add --withhold {name}."
                )
