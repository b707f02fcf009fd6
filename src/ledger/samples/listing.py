"""Reading a table as a list of samples. A set of rows and a label file both go through this.

1. ``--where`` chooses the rows, and a table that still mixes training and test rows is refused.
2. Each row's target is read. A row with none is an error, unless the user asks to drop it.
3. Each row's group is read, and names that look mistyped are refused.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from ledger._util.text import count, meaning, some
from ledger._util.types import Array, np, pa
from ledger.errors import InputError, UsageError
from ledger.samples.roles import Roles, check_one_part, chosen_rows
from ledger.scoring.follow_up import CENSORED, COMPETING, EVENT
from ledger.scoring.task import TargetError, Task, flag_in
from ledger.scoring.tasks.text import answers_saved_as_text
from ledger.tables.table import USUAL_CODES, Table, as_text, number_in, text_in, value_of

Becomes = Literal["open", "sealed", "corrected"] | None
"""The kind of set that some samples will be recorded as, if any. A ``corrected`` one is read from the keeper's copy."""

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass
class Listing:
    """The rows of a table that are samples, with the target and the group of each."""

    table: Table
    roles: Roles
    """With each column spelt as in the table."""
    numbers: Array
    """The position of each row in the whole table."""
    targets: list[Any] = field(default_factory=list)
    groups: list[str | None] = field(default_factory=list)
    not_chosen: int = 0
    """How many rows ``--where`` left out."""
    without_target: int = 0
    """How many rows were dropped for having no target."""
    notes: list[str] = field(default_factory=list)
    understood: list[str] = field(default_factory=list)
    """What the columns and their codes were taken to mean, in plain words."""


def list_samples(table: Table, roles: Roles, task: Task | None, becomes: Becomes) -> Listing:
    """Read the samples of a whole table, with no targets if there is no ``task``.

    One that ``becomes`` a set is checked more strictly. Raises ``InputError`` if a row cannot be used or is unclear,
    and ``UsageError`` if the roles contradict each other or the task.
    """
    roles = roles.in_table(table)
    both = [name for name in roles.target if name in (roles.id, roles.group)]
    if both:
        raise UsageError(f"{both[0]} cannot be the target and also the id or the group.")
    if not len(table):
        raise InputError(f"{table.source} has a header but no rows. Add a row for each sample.")
    numbers, notes = chosen_rows(table, roles.conditions, roles.missing)
    chosen = table.only(numbers)
    if task:
        chosen, roles = _with_value_labels(chosen, roles, task)
    listing = Listing(chosen, roles, numbers, not_chosen=len(table) - len(numbers), notes=chosen.notes + notes)
    if becomes in ("open", "sealed"):
        settled = {roles.id, roles.group, *roles.target}
        settled |= {table.named(each.column) for each in roles.conditions}
        others = [name for name in table.header if name not in settled]
        check_one_part(listing.table, others, sealing=becomes == "sealed")
        _check_last_row(listing.table)
    if task:
        _add_targets(listing, task, becomes)
    else:
        listing.targets = [None] * len(numbers)
    _add_groups(listing)
    return listing


def names_in(table: Table, column: str, missing: list[str] | None = None) -> list[str]:
    """Return the cells of a column of ids or groups. Raises ``InputError`` if a spreadsheet has rounded one."""
    table.require_decoded([column])
    names = table.names(column, missing or ())
    rounded = _rounded_by_a_spreadsheet(names)
    if rounded is not None:
        raise table.fault_at(
            rounded,
            f"{column} is a long number that a spreadsheet has rounded, so different ones may now be equal. Export the "
            "table again from its source, with that column as text.",
        )
    return names


def _check_last_row(table: Table) -> None:
    """A spreadsheet's row of totals would be scored as one more sample."""
    if table.form.has_null:
        return
    first = table.header[0]
    last = len(table) - 1
    if table.select([first]).only([last]).texts(first)[0].strip(" :").casefold() not in _TOTALS:
        return
    if sum(cell.strip(" :").casefold() in _TOTALS for cell in table.texts(first)) == 1:
        raise table.fault_at(last, "the last row looks like a total. Remove it, or move it up.")


def _add_targets(listing: Listing, task: Task, becomes: Becomes) -> None:
    targets, understood = read_targets(listing.table, listing.roles, task)
    listing.understood.append(understood)
    if None in targets:
        kept = [at for at, target in enumerate(targets) if target is not None]
        listing.without_target = len(targets) - len(kept)
        if not (kept and listing.roles.drop_missing):
            raise _no_target(listing, targets.index(None), can_drop=bool(kept and becomes))
        targets = [targets[at] for at in kept]
        listing.table = listing.table.only(kept)
        listing.numbers = listing.numbers[np.array(kept)]
        listing.understood.append(f"Left out {count(listing.without_target, 'row')} with no target.")
    listing.targets = targets
    if task.name == "classification":
        check_spelling("classes", targets)
    if task.name == "multilabel":
        check_spelling("labels", (label for target in targets for label in target))
    if (
        task.name == "survival"
        and becomes in ("sealed", "corrected")
        and not any(event == EVENT for _, event in targets)
    ):
        raise InputError(
            f"no row of {listing.table.source} has an event, so no model could be scored. {understood} If that is "
            "wrong, name the event's value with --event."
        )


def _no_target(listing: Listing, position: int, *, can_drop: bool) -> InputError:
    row = listing.table.select(listing.roles.target).only([position])
    cells = {name: row.values(name)[0] for name in row.header}
    absent = [name for name, cell in cells.items() if value_of(cell, listing.roles.missing) is None]
    written = row.texts(absent[0])[0]
    fault = f"{some(absent)} is missing" + (f" (it reads {written!r})" if written else "")
    in_all = f"{count(listing.without_target, 'row has', 'rows have')} no target"
    if can_drop:
        way_out = "Fill each in, or leave them out with --drop-missing."
    else:
        way_out = "Fill in or remove each."
    if written.isalpha():
        way_out += f" If {written} is a real value, spell it otherwise."
    return listing.table.fault_at(position, f"{fault}, and {in_all}. {way_out}")


def _add_groups(listing: Listing) -> None:
    column = listing.roles.group
    if column is None:
        listing.groups = [None] * len(listing.table)
        return
    # A patient may well be number 99, although 99 stands for a missing target.
    missing = [code for code in listing.roles.missing if not number_in(code) >= 0]
    listing.groups = [name or None for name in names_in(listing.table, column, missing)]
    check_spelling("groups", listing.groups)
    bare = listing.groups.count(None)
    if bare:
        listing.notes.append(f"No group is given for {count(bare, 'sample')}, so none is checked.")
    if bare < len(listing.groups):
        listing.understood.append(f"Samples with the same {column} are one group, as of one patient.")


# Refusing names that were mistyped, or that a spreadsheet has spoilt.

_PLAIN = re.compile(r"[\w\n/:@+-]*", re.ASCII)
_WHOLE_FLOAT = re.compile(r"^(\d+)\.0+$")
_ROUNDED = re.compile(r"^\d(?:[.,]\d+)?[eE]\+[1-9]\d$", re.MULTILINE)
_LONG_NUMBER = re.compile(r"^[1-9]\d{14}(\d+)$", re.MULTILINE)
_FEWEST_CUT_SHORT = 6
"""So many long numbers would all end in 0 by chance once in a million times."""


def check_spelling(what: str, values: Iterable[str | None]) -> None:
    """Refuse names such as ``TUM`` and ``tum``. They are nearly always one name mistyped, but only the user knows."""
    names = list(filter(None, values))
    distinct = dict.fromkeys(names)
    joined = "\n".join(distinct)
    if _PLAIN.fullmatch(joined) and (joined.islower() or joined.isupper() or joined.lower() == joined):
        return
    seen: dict[str, str] = {}
    for name in distinct:
        if not name.isprintable() and any(unicodedata.category(letter) == "Cc" for letter in name):
            raise InputError(f"{name!r}, one of the {what}, holds a control character. Type the name again.")
        other = seen.setdefault(_without_spelling(name), name)
        if other != name:
            raise InputError(
                f"the {what} {other!r} ({count(names.count(other), 'sample')}) and {name!r} ({names.count(name):,}) "
                "differ only in letter case or spaces, or in an ending such as . or .0. "
                "Spell them alike if they are one, or more differently if not."
            )


def spelt_alike(names: Sequence[str]) -> list[str]:
    """Return ``names`` with the commonest spelling of each in place of the others, as ``Bern`` for ``bern``."""
    commonest: dict[str, str] = {}
    spelling = {name: commonest.setdefault(_without_spelling(name), name) for name, _ in Counter(names).most_common()}
    return [spelling[name] for name in names]


def _rounded_by_a_spreadsheet(names: Sequence[str]) -> int | None:
    """Return the position of an id that has lost digits: to 1.23457E+15, or to noughts after the fifteenth."""
    joined = "\n".join(names)
    found = _ROUNDED.search(joined) if "+" in joined else None
    if found is None and max(map(len, names), default=0) > 15:
        endings = _LONG_NUMBER.findall(joined)
        if sum(map(len, endings)) >= _FEWEST_CUT_SHORT and not "".join(endings).strip("0"):
            found = _LONG_NUMBER.search(joined)
    return names.index(found[0]) if found else None


def _without_spelling(name: str) -> str:
    plain = name
    if not name.isascii():
        visible = "".join(letter for letter in name if unicodedata.category(letter) != "Cf")
        plain = unicodedata.normalize("NFKC", visible)
    plain = plain.casefold().replace(" ", "").rstrip(".,;") or name
    if "." in plain:
        return _WHOLE_FLOAT.sub(r"\1", plain)
    return plain


# Reading each row's target from a table. What a code means is either plain, or the user must state it.

_SPEAKS_OF_CENSORING = re.compile(
    r"cens(?!us)|cnsr|alive|living|survived|survivor|surviving|free|non?[\W_]?(event|death|relapse)", re.IGNORECASE
)
_MOST_EVENT_CODES = 12


class Targets(NamedTuple):
    """The targets of a table's rows, and what their codes were taken to mean."""

    values: list[Any]
    """One for each row. It is None where a cell is missing."""
    understood: str


def read_targets(table: Table, roles: Roles, task: Task) -> Targets:
    """Read each row's target. Raises ``InputError`` if a cell is none, or it is not plain what a code means."""
    _check_options(roles, task)
    columns = list(roles.target)
    table.require_decoded(columns)
    events = _event_codes(table, roles) if task.name == "survival" else {}
    is_list_of_labels = task.name == "multilabel" and len(columns) == 1
    # Where a format has null, a text such as "NA" or "?" may well be the right answer.
    keeps_texts = table.form.has_null and task.name in ("text", "custom")

    codes = dict.fromkeys(columns, roles.missing)
    if events:
        codes[columns[0]] = _missing_times(table, roles)

    def value_in(cell: Any, missing: Sequence[str]) -> Any:
        if isinstance(cell, str) and is_list_of_labels and not cell.strip():
            return []
        if isinstance(cell, str) and keeps_texts and cell not in missing:
            return cell
        value = value_of(cell, missing)
        if isinstance(value, str) and task.name == "text":
            return answers_saved_as_text(value)
        return value

    firsts, kinds = table.distinct(columns)
    cells = {name: [value_in(cell, codes[name]) for cell in firsts.values(name)] for name in columns}
    if events:
        cells[columns[1]] = [events.get(text_in(cell)) for cell in cells[columns[1]]]
    found = []
    for at, row in enumerate(zip(*cells.values(), strict=True)):
        try:
            found.append(None if None in row else task.parse_target(dict(zip(columns, row, strict=True))))
        except TargetError as error:
            raise firsts.fault_at(
                at, f"{error}. Mend the cell. If it stands for a missing value, add --missing CODE."
            ) from None
    if task.name in ("regression", "survival"):
        _check_thousands(firsts, columns[0])
    if task.name in ("classification", "regression", "survival"):
        _check_usual_codes(table, columns[0], cells[columns[0]], are_classes=task.name == "classification")
    if task.name == "classification":
        found = _one_spelling_for_flags(found)
    return Targets([found[kind] for kind in kinds.tolist()], _in_words(roles, task, events))


def _with_value_labels(table: Table, roles: Roles, task: Task) -> tuple[Table, Roles]:
    """Put the labels of a Stata, SPSS or SAS file in place of the codes of a class or an event.

    Every other column keeps its codes, so that a model gets the same from each file.
    """
    position = {"classification": 0, "survival": 1}.get(task.name)
    if position is None or len(roles.target) != position + 1 or roles.target[-1] not in table.value_labels:
        return table, roles
    column = roles.target[-1]
    labels = {code: label for code, label in table.value_labels[column].items() if text_in(code, roles.missing)}
    cells = pa.array([labels.get(cell, cell) for cell in table.texts(column)], pa.string())
    event = [labels.get(value, value) for value in roles.event]
    competing = [labels.get(value, value) for value in roles.competing]
    table = replace(table, notes=[*table.notes, f"Read the labels of {column} in {table.source}, and not its codes."])
    return table.with_texts(column, cells), replace(roles, event=event, competing=competing)


def _missing_times(table: Table, roles: Roles) -> list[str]:
    """A 9 that stands for an unknown event is no unknown time, if other times are longer."""
    if not roles.missing:
        return []
    time, event = roles.target
    of_events = set(map(meaning, table.names(event)))
    times = table.numbers(time)
    longest = times[np.isfinite(times) & ~np.isin(times, list(map(number_in, roles.missing)))].max(initial=0)
    return [code for code in roles.missing if not (meaning(code) in of_events and 0 <= number_in(code) <= longest)]


def _check_usual_codes(table: Table, column: str, values: Sequence[Any], *, are_classes: bool) -> None:
    """Refuse a number such as -99 or 999 that lies far from the column's other ``values``, which are distinct."""
    numbers = np.fromiter(map(number_in, values), float, len(values))
    others = numbers[np.isfinite(numbers) & ~np.isin(numbers, USUAL_CODES)]
    if len(others) < 2:
        return
    for code in np.intersect1d(numbers, USUAL_CODES):
        if code < 0:
            is_apart = others.min() >= 0
        else:
            is_apart = 2 * others.max() < code and not are_classes
        if is_apart and (code < 0 or np.count_nonzero(table.numbers(column) == code) > 1):
            raise InputError(
                f"{column} has the value {code:.0f} in {table.source}, far from its others, as a code for a missing "
                f"value would be. Add --missing={code:.0f}, and --drop-missing to leave those rows out."
            )


def _one_spelling_for_flags(classes: list[Any]) -> list[Any]:
    """Read Yes, YES and 1 as one class, if every class is such a word. The first spelling of each is kept."""
    flags = {name: flag_in(name) for name in classes if name is not None}
    if None in flags.values():
        return classes
    first = {flag: name for name, flag in reversed(flags.items())}
    return [name and first[flags[name]] for name in classes]


def _check_options(roles: Roles, task: Task) -> None:
    least, most = task.target_columns
    if len(roles.target) < least or len(roles.target) > (most or len(roles.target)):
        raise UsageError(
            f"--target names {count(len(roles.target), 'column')}, but the target of {task.name} is {task.target}."
        )
    if task.name != "survival" and (roles.event or roles.competing):
        raise UsageError("--event and --competing are for --task survival, with --target TIME,STATUS.")
    if roles.competing and not roles.event:
        raise UsageError("--competing needs --event too, to say which value is the event of interest.")
    both = [value for value in roles.event if meaning(value) in map(meaning, roles.competing)]
    if both:
        raise UsageError(f"{both[0]} cannot be both the event and a competing one.")


def _event_codes(table: Table, roles: Roles) -> dict[str, int]:
    """Say of each value in the event's column whether it is the event, a competing one, or censoring."""
    column = roles.target[1]
    cells = table.names(column, roles.missing)
    values = sorted(set(cells) - {""})
    if len(values) > _MOST_EVENT_CODES:
        raise InputError(
            f"{column} has {len(values):,} different values in {table.source}, so it does not say who had the event. "
            "--target takes the time's column, and then the event's."
        )
    if not roles.event:
        return _plain_event_codes(table, column, values)
    check_spelling(f"values of {column}", cells)
    codes = dict.fromkeys(values, CENSORED)
    for option, given, code in (("event", roles.event, EVENT), ("competing", roles.competing, COMPETING)):
        for value in given:
            meant = [each for each in values if _code(each) == _code(value)]
            if not meant:
                raise InputError(
                    f"--{option} {value} matches no row of {table.source}. {column} has {some(values, 12)}."
                )
            codes |= dict.fromkeys(meant, code)
    return codes


def _plain_event_codes(table: Table, column: str, values: Sequence[str]) -> dict[str, int]:
    flags = {value: flag_in(value) for value in values}
    if _SPEAKS_OF_CENSORING.search(column):
        doubt = "its name suggests that it marks those who had no event"
    elif None in flags.values():
        doubt = "only 0 and 1, or false and true, go without saying"
    else:
        return {value: EVENT if flag else CENSORED for value, flag in flags.items()}
    raise InputError(
        f"it is not plain which value of {column} is the event: it has {some(values, 12)} in {table.source}, and "
        f"{doubt}. Say which with --event VALUE. Any other then counts as censored, unless --competing or "
        "--missing names it."
    )


def _code(value: str) -> object:
    flag = flag_in(value)
    return meaning(value if flag is None else str(flag))


def _check_thousands(table: Table, column: str) -> None:
    doubtful = table.doubtful_number(column)
    if doubtful is not None:
        mark = as_text(table.values(column)[doubtful]).strip()[-4]
        raise table.fault_at(
            doubtful,
            f"{column} is written like 1{mark}234, which may be a fraction or over a thousand. Write the column with "
            "decimal points, and without separators of thousands.",
        )


def _in_words(roles: Roles, task: Task, events: Mapping[str, int]) -> str:
    columns = some(list(roles.target), 6)
    if task.name == "survival":
        time, column = roles.target
        told = []
        for code, words in ((EVENT, "the event"), (COMPETING, "a competing event"), (CENSORED, "censored")):
            values = [value for value, meant in events.items() if meant == code]
            if values:
                told.append(f"{' or '.join(values)} means {words}")
        return f"The time is in {time}. In {column}, {', and '.join(told)}."
    if task.name == "multilabel" and len(roles.target) == 1:
        return f"The labels are listed in {columns}, and an empty cell means none."
    what = {"classification": "class", "regression": "number to predict", "text": "answer"}.get(task.name, "target")
    return f"The {what} is in {columns}."
