"""The figures in a manuscript (text, Markdown or LaTeX), each with its line and the words around it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from pathlib import Path

from ledger.errors import InputError
from ledger.manuscripts import latex, markdown, plain
from ledger.manuscripts.plain import CELL, FILLER, MARK, ROW, SPANNED, TABLE, Plain

_REACH = 200
"""How many characters on either side of a figure can be said to be beside it."""

_NUMBER = re.compile(
    r"""(?<![\w.,:#@·^])(?<![^\W\d]-)(?<![^\d%]/)
    (?P<sign>(?<![%)\]])[-−])?
    (?P<digits>[0-9]{1,3},[0-9]{1,2}(?=[ ]?%)|0,[0-9]{2,8}
      |(?:[0-9]{1,3}(?:[,\u202f\u2009][0-9]{3}){1,5}|[0-9]{1,18})(?:[.·][0-9]{1,18})?|\.[0-9]{1,18})
    (?:[eE](?P<exponent>[-−+]?[0-9]{1,3})|[ ]*[×x·][ ]*10\^?(?P<power>[-−⁻][0-9⁰¹²³⁴⁵⁶⁷⁸⁹]{1,3}))?
    (?!\w|/(?![0-9])|[.·:][0-9])
    (?P<percent>\s?(?:%|per\s?cent\b))?""",
    re.VERBOSE,
)
_POWERS = str.maketrans("−⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "--0123456789")
_NUMBERING = re.compile(
    r"(?:\b(?:looks?|rounds?|sections?|figures?|figs?|tables?|entry|rule|step|version|python|page|eq)\.?[\s-]+|§ ?)\Z",
    re.IGNORECASE,
)
_NOT_A_RESULT = re.compile(r"\s?(?:[µμnmc]m|px|m?s|min|h|[kMG]i?B|SD|times|×)(?!\w)")
_LEVEL = re.compile(r"[\s-]*(?:CIs?|confidence|credible|wilson|intervals?|bootstrap|\w+-level)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(
    r"(?<!\bvs)(?<!\bal)(?<!\b[Aa]cc)(?<!\bFig)(?<!\be\.g)(?<!\bi\.e)[.!?](?=\s+[^a-z\s])|\n(?= *(?:[-*+]|#+|\d+\.) )"
)
_CELL_GAP = re.compile(rf"\||\t|(?<=[^\s.]) {{2,}}(?=[^\s{MARK}])")
_CELL_EDGE = re.compile(r"\||\t")
_RULE = re.compile(rf"[\s{FILLER}|:+=─━-]*")


@dataclass
class Figure:
    """A number in a manuscript, with its line, its text as written, and its column's and row's headings in a table."""

    line: int
    written: str
    value: Decimal
    """With the digits that were written, so that its last place is known. A percentage is not divided by 100."""
    percent: bool
    before: str
    """The rest of its sentence or table cell, on either side."""
    after: str
    column: str = ""
    row: str = ""
    reference: str | None = None
    """What the author says that it is."""
    file: str | None = None

    @property
    def exponent(self) -> int:
        """The power of ten of its last digit."""
        return int(self.value.as_tuple().exponent)

    @property
    def digits(self) -> int:
        """How many significant digits were written."""
        return len(self.value.as_tuple().digits)

    @property
    def whole(self) -> bool:
        """True for a whole number that is not a percentage."""
        return not self.percent and self.exponent >= 0


class _StrayReference(InputError):
    def __init__(self, line: int) -> None:
        super().__init__("the reference follows no figure. Put it straight after one.")
        self.line = line


def read(path: str | Path) -> list[Figure]:
    """Return the figures of a text, Markdown or LaTeX file, and of any files that the LaTeX inputs.

    Raises:
        InputError: If it is empty, too large or not text, lacks an input, or has a reference that follows no figure.
    """
    path = Path(path)
    text = plain.source_of(path)
    if not text.strip():
        raise InputError(f"{path} is empty, so nothing was checked. Save the document again.")
    source = latex.LatexSource()
    if path.suffix.lower() in (".tex", ".ltx") or text.lstrip().startswith("\\documentclass"):
        source.add(path, text)

    def place(line: int) -> tuple[Path, int]:
        return source.places[line - 1] if source.places else (path, line)

    try:
        figures = figures_in(latex.printed("\n".join(source.lines)) if source.lines else markdown.printed(text))
    except _StrayReference as error:
        raise InputError("{}, line {}: {}".format(*place(error.line), error)) from None
    for figure in figures:
        file, figure.line = place(figure.line)
        figure.file = str(file)
    return figures


def figures_in(document: Plain) -> list[Figure]:
    """Return the figures of a document whose markup is already removed, in order."""
    waiting = iter(document.references)
    return [figure for passage in _passages(document.text) for figure in passage.figures(waiting)]


@dataclass(frozen=True)
class _Passage:
    """A paragraph, or one cell of a table."""

    line: int
    text: str
    column: str = ""
    row: str = ""

    def figures(self, references: Iterator[str]) -> list[Figure]:
        text = re.sub(f"[{FILLER}{ROW}{CELL}{SPANNED}]", " ", self.text)
        line_ends = [found.start() for found in re.finditer("\n", text)]
        stops = [0, *(found.end() for found in _SENTENCE_END.finditer(text)), len(text)]
        figures: list[Figure] = []
        passed_over: Figure | None = None
        for found in re.finditer(f"{MARK}|{_NUMBER.pattern}", text, re.VERBOSE):
            line = self.line + bisect_right(line_ends, found.start())
            if found[0] == MARK:
                figures += [passed_over] if passed_over else []
                if not figures or figures[-1].reference:
                    raise _StrayReference(line)
                figures[-1].reference, passed_over = next(references), None
                continue
            sentence = bisect_right(stops, found.start())
            before = text[max(stops[sentence - 1], found.start() - _REACH) : found.start()].replace(MARK, "")
            after = text[found.end() : min(stops[sentence], found.end() + _REACH)].replace(MARK, "")
            written, percent = " ".join(found[0].split()), bool(found["percent"])
            figure = Figure(line, written, _value(found), percent, before, after, self.column, self.row)
            passed_over = figure if _is_no_result(figure) else None
            figures += [] if passed_over else [figure]
        return figures


def _value(found: re.Match[str]) -> Decimal:
    digits = found["digits"].replace("·", ".")
    if re.fullmatch(r"0,\d+|\d+,\d{1,2}", digits):
        digits = digits.replace(",", ".")
    exponent = (found["exponent"] or found["power"] or "0").translate(_POWERS)
    return Decimal(f"{'-' if found['sign'] else ''}{re.sub('[^0-9.]', '', digits)}e{exponent}")


def _is_no_result(figure: Figure) -> bool:
    """The number of a look or a section, a length or a duration, or the level of an interval."""
    if figure.percent:
        return str(figure.value) in ("90", "95", "99") and bool(_LEVEL.match(figure.after))
    return bool(_NUMBERING.search(figure.before[-20:]) or _NOT_A_RESULT.match(figure.after))


def _passages(text: str) -> Iterator[_Passage]:
    line = 1
    for place, part in enumerate(text.split(TABLE)):
        yield from _cells(_divided(line, part)) if place % 2 else _paragraphs(line, part)
        line += part.count("\n")


def _paragraphs(first_line: int, text: str) -> Iterator[_Passage]:
    """Prose, and the tables that have a line for each row."""
    for blank, numbered in groupby(enumerate(text.split("\n"), first_line), key=lambda pair: not pair[1].strip()):
        if blank:
            continue
        lines = list(numbered)
        gap = _CELL_EDGE if any(_CELL_EDGE.search(line.strip()) for _, line in lines) else _CELL_GAP
        # A rule, or a line that held only a comment, divides neither a table nor a sentence.
        rows = {number: gap.split(line.strip(" ")) for number, line in lines if not _RULE.fullmatch(line)}
        for tabular, same in groupby(rows, key=lambda number: len(rows[number]) > 1):
            run = list(same)
            if tabular and len(run) > 1:
                yield from _cells([[_Passage(number, cell) for cell in rows[number]] for number in run])
            else:
                within = lines[run[0] - lines[0][0] : run[-1] - lines[0][0] + 1]
                yield _Passage(run[0], "\n".join(line for _, line in within))


def _divided(line: int, table: str) -> list[list[_Passage]]:
    rows: list[list[_Passage]] = []
    for row in table.split(ROW):
        rows.append([])
        for cell in row.split(CELL):
            rows[-1].append(_Passage(line, cell))
            line += cell.count("\n")
    return rows


def _cells(rows: Sequence[Sequence[_Passage]]) -> Iterator[_Passage]:
    header: list[str] = []
    in_header = True
    for row in rows:
        texts = [" ".join(cell.text.replace(FILLER, " ").split())[:_REACH] for cell in row]
        label = ""
        for index, (cell, text) in enumerate(zip(row, texts, strict=True)):
            yield _Passage(cell.line, cell.text, header[index] if len(header) == len(row) else "", label)
            if not label or not (_NUMBER.match(text) or text == SPANNED):
                label = f"{label} {text}".strip()[:_REACH]
        if in_header and len(row) > 1:
            # A first row with a figure of its own is no header: the table is a list of names and values.
            if not any(_NUMBER.fullmatch(text.replace(MARK, "").strip()) for text in texts):
                header = _headed(header if len(header) == len(row) else [""] * len(row), texts)
            in_header = SPANNED in texts  # a heading over several columns has theirs below it


def _headed(above: Sequence[str], texts: Sequence[str]) -> list[str]:
    header, heading = [], ""
    for upper, text in zip(above, texts, strict=True):
        heading = heading if text == SPANNED else text
        header.append(f"{upper} {heading}".strip()[-_REACH:])
    return header
