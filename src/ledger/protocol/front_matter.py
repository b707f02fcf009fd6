"""The YAML between the two ``---`` lines that open a plan. Every value stays text, so ``NO`` and ``01`` survive."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from ledger.errors import InputError

if TYPE_CHECKING:
    import yaml

MAX_CHARACTERS = 65_536
_MAX_DEPTH = 8

_OPENING = re.compile(r"\s*-{3,}[^\S\n]*(?:\n|\Z)")
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[^\S\n]*$", re.MULTILINE)
_KEY = r"(?:title|set|looks|predictions|classes|sandbox|settings) ?:"
_STRAY = re.compile(
    rf"^[ \t]*---[ \t]*\n(?:[ \t]*(?:#.*)?\n){{0,20}}[ \t]*{_KEY}"
    r"|^[ \t]*(?:- +)?when:[ \t]*(?:\n[ \t]*-[ \t]*)?[\[\"'“ ]*[a-z_.]+(?:\[.{0,200}\])? *[<>=≥≤]"
    r"|^(?:looks: *\d+|sandbox: *(?:true|yes|required)|classes: *\{.*)[ \t]*$"
    rf"|\A\s*{_KEY}.*\n(?:.+\n){{0,20}}---[ \t]*$",
    re.MULTILINE,
)


def read(text: str) -> dict[str, Any]:
    """Return a document's front matter as nested dicts, lists and strings. It is empty if there is none.

    Raises:
        InputError: If it cannot be read, or if lines that belong in it stand outside it.
    """
    opening = _OPENING.match(text)
    if not opening:
        _refuse_stray_settings(text, 0)
        return {}
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise InputError("the front matter is never closed. End it with a line that holds only ---.")
    block = text[opening.end() : closing.start()]
    if len(block) > MAX_CHARACTERS:
        raise InputError(f"the front matter is over {MAX_CHARACTERS:,} characters long. Move the prose below it.")
    if "\ufffd" in block:
        raise InputError("the front matter is not UTF-8. Save the file as UTF-8.")
    # The blank lines make YAML's line numbers those of the file.
    matter = _load("\n" * text.count("\n", 0, opening.end()) + normalize("NFC", block).replace("\xa0", " ")) or {}
    if not isinstance(matter, dict):
        raise InputError("the front matter must be lines of the form 'key: value', with a space after the colon.")
    if not any(value for key, value in matter.items() if key.lower() == "predictions"):
        _refuse_stray_settings(text, closing.end())
    return matter


def _refuse_stray_settings(text: str, start: int) -> None:
    """Settings outside the front matter would be taken for prose, and their predictions never tested."""
    if stray := _STRAY.search(text, start):
        line = text.count("\n", 0, stray.start()) + 1
        raise InputError(
            f"line {line} looks like front matter, but is not in it. Front matter must come first in the file, "
            "between two lines that hold only ---."
        )


def _load(block: str) -> Any:
    import yaml

    try:
        events = yaml.parse(block, Loader=yaml.BaseLoader)
        documents = [_value(next(events), events, 0) for e in events if isinstance(e, yaml.DocumentStartEvent)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"line {line} of the front matter cannot be read: {error.problem}. Indent with spaces, not tabs, and put "
            "straight quotes round each condition and any text that holds a colon or a bracket."
        ) from None
    except yaml.YAMLError:
        raise InputError("the front matter holds a control character. Remove it.") from None
    if len(documents) > 1:
        raise InputError("the front matter holds a line that starts with ---. Close it with --- alone on a line.")
    return documents[0] if documents else None


def _value(event: "yaml.Event", events: "Iterator[yaml.Event]", depth: int) -> Any:
    """Built from the parser's events, so that an alias or deep nesting is refused before anything expands."""
    import yaml

    line = event.start_mark.line + 1 if event.start_mark else 1
    if isinstance(event, yaml.AliasEvent) or getattr(event, "anchor", None) or getattr(event, "tag", None):
        raise InputError(f"line {line} uses a YAML alias, anchor or tag (*, & or !). Write the value out, in quotes.")
    if isinstance(event, yaml.ScalarEvent):
        if re.search("[\ud800-\udfff\0]", event.value):
            raise InputError(f"line {line} holds an escape that is no character. Type the character itself.")
        return event.value
    if depth == _MAX_DEPTH:
        raise InputError(f"line {line} is nested more than {_MAX_DEPTH} deep. Flatten it.")
    items: list[Any] = []
    mapping: dict[str, Any] = {}
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        item = _value(inner, events, depth + 1)
        line = inner.start_mark.line + 1 if inner.start_mark else line
        if isinstance(event, yaml.SequenceStartEvent):
            items.append(item)
        elif not isinstance(item, str):
            raise InputError(f"line {line} has a key that is not text. Put quotes round it.")
        elif item in mapping:
            raise InputError(f"line {line} gives {item!r} a second time. Keep one.")
        else:
            mapping[item] = _value(next(events), events, depth + 1)
    return items if isinstance(event, yaml.SequenceStartEvent) else mapping
