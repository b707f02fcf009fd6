"""Reading the table that a model writes, and checking it before any label is opened (rule 6).

The rehearsal and the look use the same checks. At a look the model has seen sealed samples, so a message repeats a name
that the model wrote only if that name could not have come from a sample.
"""

import difflib
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from ledger.base.hashing import chunks_of
from ledger.base.tables import CsvRow, CsvTable, read_table
from ledger.base.text import respellings
from ledger.base.wording import count, some
from ledger.errors import InputError
from ledger.tasks.classification.tallies import Call

OUTPUT_BYTES = 1 << 20
OUTPUT_BYTES_A_SAMPLE = 32 << 10
OUTPUT_LINES = 10_000
_NO_VALUE = ("", "NA", "NaN", "nan")  # as R and NumPy write an empty cell
_FEWEST_TO_JUDGE = 4  # on fewer samples, a sound model might abstain on all
_LONGEST_QUOTED = 40


class OutputError(InputError):
    """A model's output cannot be scored. The message is safe to show; ``detail`` may quote anything that it wrote."""

    def __init__(self, message: str, detail: object = "") -> None:
        super().__init__(message)
        self.detail = str(detail)


@dataclass(frozen=True)
class Expected:
    """What a model's output must fit. All of it is public before the look."""

    labelled: Collection[str]
    """The classes of the set that will be scored."""
    known: Collection[str]
    """Every name that a call may have: those, the other sets' classes, the plan's and the runner's."""
    unlearnt: Collection[str]
    """Classes of the set that the model is known not to have learnt, and so need no probability."""
    merged: Mapping[str, str]
    """The name that a class is scored under, where the plan merges it."""
    invalid_is_wrong: bool
    needs_probabilities: Sequence[str]
    """The metrics that the plan's only look must give, and that take probabilities."""

    def scored(self, names: Collection[str]) -> set[str]:
        """Return the names under which ``names`` are scored."""
        return {self.merged.get(name, name) for name in names}


def read_calls(output: Path, files: Sequence[str], expected: Expected, may_quote: Callable[[str], bool]) -> list[Call]:
    """Read a model's call for each of ``files``, with every class spelt as the ledger knows it.

    Args:
        output: The CSV file that the model wrote.
        files: The names of the samples that it was given.
        expected: What the calls must fit.
        may_quote: Says whether a message may repeat a name that the model wrote.

    Returns:
        One call for each file, in their order.

    Raises:
        OutputError: If a row, a call or a probability is missing or cannot be scored.
    """
    table = _read_table(output, len(files))
    rows = _one_row_each(table.rows, files)
    columns = _probability_columns(table, expected, may_quote)
    labels = _labels(rows, expected, may_quote)
    calls = []
    for row, label in zip(rows, labels, strict=True):
        route = row.get("route")
        probabilities = _probabilities(row, columns, may_be_absent=not label and not expected.needs_probabilities)
        calls.append(Call(label, None if route in _NO_VALUE else route, probabilities))
    return calls


def _read_table(output: Path, samples: int) -> CsvTable:
    # A link would have this process, which is outside the sandbox, read what the model cannot.
    if os.path.realpath(output) != str(output) or not output.is_file():
        raise OutputError("the model wrote no file at {output}")
    most_bytes = OUTPUT_BYTES + OUTPUT_BYTES_A_SAMPLE * samples
    if output.stat().st_size > most_bytes:
        raise OutputError(f"the model's output is larger than the limit of {most_bytes:,} bytes")
    most_lines = OUTPUT_LINES + 2 * samples  # each would cost memory, however short
    if sum(max(chunk.count(b"\n"), chunk.count(b"\r")) for chunk in chunks_of(output)) > most_lines:
        raise OutputError(f"the model's output has more than the limit of {most_lines:,} lines")
    try:
        table = read_table(output, ("file", "label"), max_bytes=most_bytes)
        for name in ("file", "label", "route"):
            _ = name in table  # raises if there are two such columns
    except InputError as error:
        raise OutputError("the model's output is not a CSV file with file, label and any p_ columns", error) from None
    return table


def _one_row_each(rows: Sequence[CsvRow], files: Sequence[str]) -> list[CsvRow]:
    keys = [name.lower() for name in files]
    by_stem = {key.partition(".")[0]: key for key in keys}
    written = [PureWindowsPath(row["file"]).name.lower() for row in rows]
    by_file = {by_stem.get(name, name): row for name, row in zip(written, rows, strict=True)}
    faults = {
        "missing": [key for key in keys if key not in by_file],
        "for no sample": sorted(by_file.keys() - set(keys)),
    }
    told = [f"{count(len(names), 'row')} {fault}" for fault, names in faults.items() if names]
    if repeats := len(rows) - len(by_file):
        told.append(f"{count(repeats, 'row')} repeated")
    if told:
        detail = "; ".join(f"{fault}: {some(names)}" for fault, names in faults.items() if names)
        message = f"the model's output needs one row for each file in {{inputs}}, and has {', '.join(told)}"
        raise OutputError(message, detail)
    return [by_file[key] for key in keys]


def _probability_columns(table: CsvTable, expected: Expected, may_quote: Callable[[str], bool]) -> dict[str, int]:
    """The position of each class's ``p_`` column."""
    written = {at: name[2:] for at, name in enumerate(table.header) if name.lower().startswith(("p_", "p "))}
    spelling = respellings(written.values(), expected.known)
    columns: dict[str, int] = {}
    for at, name in written.items():
        if spelling[name] not in expected.known:
            heading = table.header[at]
            shown = heading if _is_near_a_class(name, expected) or _is_safe(name, may_quote) else f"number {at + 1}"
            raise OutputError(
                f"the model's column {shown} names no known class. The classes are {_classes(expected)}. "
                "Rename the column, leave it out, or add its class under `classes:` in the plan",
                f"the column {heading[:200]!r}",
            )
        if columns.setdefault(spelling[name], at) != at:
            raise OutputError(f"the model's output has two columns for p_{spelling[name]}")
    _check_none_is_missing(columns, expected)
    return columns


def _check_none_is_missing(columns: Collection[str], expected: Expected) -> None:
    """A class with no column would have probability 0, which changes AUROC and log loss in silence."""
    given = expected.scored(columns)
    classes = expected.scored(expected.labelled)
    if not columns and not expected.needs_probabilities:
        return
    if len(columns) == 1 and len(classes) == 2 and given <= classes:  # the other class has the rest
        return
    needed = [name for name in sorted(expected.labelled) if not columns or name not in expected.unlearnt]
    if missing := [f"p_{name}" for name in needed if not expected.scored([name]) <= given]:
        if columns:
            raise OutputError(f"the model's output lacks {some(missing)}. For a class that it never calls, write 0")
        raise OutputError(
            f"the plan tests {' and '.join(expected.needs_probabilities)}, but the model gave no probabilities. "
            f"Have it write {some(missing)}, or amend the plan"
        )


def _labels(rows: Sequence[CsvRow], expected: Expected, may_quote: Callable[[str], bool]) -> list[str]:
    """Each row's label. An empty one is an abstention."""
    written = [row["label"] for row in rows]
    spelling = respellings(set(written), expected.known)
    spelling |= {name: "" for name in _NO_VALUE if name not in expected.known}
    labels = [spelling[name] for name in written]
    if not any(labels) and len(labels) >= _FEWEST_TO_JUDGE:
        raise OutputError("the model gave no sample a label")
    unknown = Counter(label for label in labels if label and label not in expected.known)
    none_is_known = unknown.total() == sum(map(bool, labels))
    if unknown and (none_is_known or not expected.invalid_is_wrong):
        name = unknown.most_common(1)[0][0]
        safe = _is_near_a_class(name, expected) or _is_safe(name, may_quote)
        example = f", such as {name!r}" if safe else ""
        last_way = "" if none_is_known else ", or count such calls as wrong with `invalid: wrong` there"
        raise OutputError(
            f"the model's label column names no known class in {count(unknown.total(), 'row')}{example}. The classes "
            f"are {_classes(expected)}. Have it write those, or match the two under `classes:` in the plan{last_way}",
            f"unknown calls: {some([repr(each[:200]) for each in unknown])}",
        )
    return labels


def _probabilities(row: CsvRow, columns: Mapping[str, int], *, may_be_absent: bool) -> dict[str, float] | None:
    """A model that abstains on a sample, such as one that it cannot read, may leave all its probabilities empty."""
    if not columns or (may_be_absent and all(row.cells[at] in _NO_VALUE for at in columns.values())):
        return None
    probabilities = {}
    for name, at in columns.items():
        cell = row.cells[at]
        try:
            value = float(cell.replace(",", ".").removesuffix("%")) / (100 if cell.endswith("%") else 1)
        except ValueError:
            value = math.nan
        if not 0 <= value <= 1 + 1e-6:
            raise OutputError(
                f"the model's column p_{name} has a cell that is no probability. Each needs a number from 0 to 1",
                f"line {row.line}: p_{name} is {cell[:40]!r}",
            )
        probabilities[name] = min(value, 1.0)
    return probabilities


def _classes(expected: Expected) -> str:
    return some(sorted(expected.labelled), 12)


def _is_near_a_class(name: str, expected: Expected) -> bool:
    """A slip of a letter or two in a public name has no room for a sample's content."""
    nearest = difflib.get_close_matches(name[:_LONGEST_QUOTED], list(expected.known), n=1, cutoff=0.6)
    return bool(nearest) and sum(line.startswith("+") for line in difflib.ndiff(nearest[0], name[:200])) <= 2


def _is_safe(name: str, may_quote: Callable[[str], bool]) -> bool:
    return len(name) <= _LONGEST_QUOTED and may_quote(name)
