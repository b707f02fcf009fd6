"""The figures in a manuscript (text, Markdown or LaTeX), each with its line and the words around it."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from typing import Literal

from ledger.errors import InputError
from ledger.front_matter import text_of

MAX_BYTES = 8 * 2**20
_REACH = 200
"""How many characters on either side of a figure can be said to be beside it."""

Syntax = Literal["text", "latex"]

_NUMBER = re.compile(
    r"""(?<![\w.,/:#@·])(?<![^\W\d]-)
    (?P<sign>(?<![%)\]])[-−])?
    (?P<digits>[0-9]{1,3},[0-9]{1,2}(?=[ ]?%)|0,[0-9]{2,8}
      |(?:[0-9]{1,3}(?:[,\u202f\u2009][0-9]{3}){1,5}|[0-9]{1,18})(?:[.·][0-9]{1,18})?|\.[0-9]{1,18})
    (?:[eE](?P<exponent>[-−+]?[0-9]{1,3})|[ ]*[×x·][ ]*10\^?(?P<power>[-−⁻][0-9⁰¹²³⁴⁵⁶⁷⁸⁹]{1,3}))?
    (?![\w/]|[.·:][0-9])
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
_MARKER = re.compile(r"<!--\s*ledger:(.{1,600}?)-->|\{ledger:(.{1,600}?)\}", re.DOTALL)
_MARK = "\ue000"  # stands where a marker was; its references are kept in order
_SENTENCE_END = re.compile(r"(?<!\bvs)(?<!\bal)(?<!\be\.g)(?<!\bi\.e)[.!?](?=\s+[^a-z\s])|\n(?= *(?:[-*+#]|\d+\.) )")
_CELL_GAP = re.compile(r"\||\t|(?<=[^\s.]) {2,}(?=[^\s\ue000])")
_CELL_EDGE = re.compile(r"\||\t")
_RULE = re.compile(r"[\s\u200b|:+=─━-]*")


@dataclass
class Figure:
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


def read(path: str | Path) -> list[Figure]:
    path = Path(path)
    with path.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB. Check it in parts.")
    text = text_of(data)
    if text is None or text.startswith("{\\rtf"):
        raise InputError(f"{path} is not text, Markdown or LaTeX. Save it as plain text, and check that.")
    if not text.strip():
        raise InputError(f"{path} is empty, so nothing was checked. Save the document again.")
    latex = path.suffix.lower() in (".tex", ".ltx") or text.lstrip().startswith("\\documentclass")
    try:
        return figures_in(text, "latex" if latex else "text")
    except InputError as error:
        raise InputError(f"{path}, {error}") from None


def figures_in(text: str, syntax: Syntax = "text") -> list[Figure]:
    references: list[str] = []

    def mark(found: re.Match[str]) -> str:
        references.append(" ".join((found[1] or found[2]).split()))
        return _MARK + "\n" * found[0].count("\n")

    text = text.replace(_MARK, " ").replace("\xa0", " ")
    if syntax == "latex":
        text = _without_latex(_MARKER.sub(mark, _with_plain_markers(text)))
    else:
        text = _without_markdown(_MARKER.sub(mark, _without_examples(text)))
    waiting = iter(references)
    return [figure for passage in _passages(text) for figure in passage.figures(waiting)]


def _line_ends_and_marks(found: re.Match[str]) -> str:
    return " " + re.sub(f"[^\n{_MARK}]", "", found[0])


def _without_examples(text: str) -> str:
    """A marker inside Markdown code shows how to write one, and marks nothing."""
    code = re.compile(r"^ *```.*?(?:^ *```|\Z)|`[^`\n]{1,600}`", re.DOTALL | re.MULTILINE)
    return code.sub(lambda block: _MARKER.sub(_line_ends_and_marks, block[0]), text)


def _without_markdown(text: str) -> str:
    hidden = r"<!--.*?(?:-->|\Z)|\]\([^\s()]{1,2000}\)|https?://[^\s|]+"
    text = re.sub(hidden, _line_ends_and_marks, text, flags=re.DOTALL)
    text = re.sub(r"&nbsp;|&#160;|\\\|", " ", text)
    return re.sub(r"</?[a-zA-Z][^<>\n\ue000]{0,300}>|[*`$]|(?<!\w)_+|_+(?!\w)|\\(?=\W)", "", text)


def _with_plain_markers(text: str) -> str:
    """LaTeX without its comments, and with ``\\ledger{REFERENCE}{FIGURE}`` turned into the marker of plain text."""

    def comment(found: re.Match[str]) -> str:
        marker = re.fullmatch(r"% *ledger:(.+)", found[0])
        # A space of no width keeps a line that held only a comment from ending the paragraph.
        return f"<!--ledger:{marker[1]}-->" if marker else "\u200b" if found[0][0] == "%" else found[0]

    def macro(found: re.Match[str]) -> str:
        return found[2] + "<!--ledger:" + found[1].replace("\\", "") + "-->"

    text = re.sub(r"\\.|%.*", comment, text)
    return re.sub(r"\\ledger\{([^{}]{1,600})\}\{((?:[^{}]|\{[^{}]{0,60}\}){1,200})\}", macro, text)


def _without_latex(text: str) -> str:
    no_prose = (
        r"\A.*?\\begin\{document\}"
        r"|\\(?:cite\w*|\w*ref|label|url|includegraphics|[hv]space|setlength|cmidrule|cline|begin|end|resizebox)\*?"
        r"(?:\[[^\]]{0,200}\]|\([lr]+\)){0,2}\{[^{}]{0,300}\}(?:\{(?:[^{}\n]|\{[^{}\n]{0,60}\}){0,200}\})?"
        r"|[0-9.]{1,8} ?(?:\\(?:text|line|column)width|(?:pt|em|ex|cm|in)\b)"
    )
    text = re.sub(r"\\(?:(?:top|mid|bottom)rule|hline|addlinespace|(?=cmidrule|cline))", r"= \g<0>", text)
    text = re.sub(no_prose, _line_ends_and_marks, text, flags=re.DOTALL)
    text = re.sub(r"\\multicolumn\{([0-9]{1,2})\}\{[^{}]{0,60}\}", lambda found: "&" * (int(found[1]) - 1), text)
    spelled = {"\\%": "%", "\\percent": "%", "\\times": "×", "\\approx": "≈", "\\geq": "≥", "\\leq": "≤", "\\_": "_"}
    spelled |= {"\\ge": "≥", "\\le": "≤", "\\pm": "±", "&": "|", "~": " ", "\\ ": " ", "\\\\": " ", "--": "–"}
    text = re.sub(r"(?<=\d)\\,(?=\d{3})", ",", text.replace("\t", " "))
    return re.sub(r"\\[a-zA-Z]+|\\.|--|[&~${}]", lambda found: spelled.get(found[0], ""), text)


@dataclass(frozen=True)
class _Passage:
    """A paragraph, or one cell of a table."""

    line: int
    text: str
    column: str = ""
    row: str = ""

    def figures(self, references: Iterator[str]) -> list[Figure]:
        text = self.text
        line_ends = [found.start() for found in re.finditer("\n", text)]
        stops = [0, *(found.end() for found in _SENTENCE_END.finditer(text)), len(text)]
        figures: list[Figure] = []
        passed_over: Figure | None = None
        for found in re.finditer(f"{_MARK}|{_NUMBER.pattern}", text, re.VERBOSE):
            line = self.line + bisect_right(line_ends, found.start())
            if found[0] == _MARK:
                figures += [passed_over] if passed_over else []
                if not figures or figures[-1].reference:
                    raise InputError(f"line {line}: the reference follows no figure. Put it straight after one.")
                figures[-1].reference, passed_over = next(references), None
                continue
            sentence = bisect_right(stops, found.start())
            before = text[max(stops[sentence - 1], found.start() - _REACH) : found.start()].replace(_MARK, "")
            after = text[found.end() : min(stops[sentence], found.end() + _REACH)].replace(_MARK, "")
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
    for blank, numbered in groupby(enumerate(text.split("\n"), 1), key=lambda pair: not pair[1].strip()):
        if blank:
            continue
        lines = list(numbered)
        gap = _CELL_EDGE if any(_CELL_EDGE.search(line.strip()) for _, line in lines) else _CELL_GAP
        # A rule, or a line that held only a comment, divides neither a table nor a sentence.
        rows = {number: gap.split(line.strip(" ")) for number, line in lines if not _RULE.fullmatch(line)}
        for tabular, same in groupby(rows, key=lambda number: len(rows[number]) > 1):
            run = list(same)
            if tabular and len(run) > 1:
                yield from _cells([(number, rows[number]) for number in run])
            else:
                within = lines[run[0] - lines[0][0] : run[-1] - lines[0][0] + 1]
                yield _Passage(run[0], "\n".join(line for _, line in within))


def _cells(rows: list[tuple[int, list[str]]]) -> Iterator[_Passage]:
    # A first row with a figure of its own is no header: the table is a list of names and values.
    has_header = not any(_NUMBER.fullmatch(cell.strip()) for cell in rows[0][1])
    for place, (number, cells) in enumerate(rows):
        header = rows[0][1] if place and has_header else []
        label = next((cell for cell in cells if cell.strip()), "")
        for index, cell in enumerate(cells):
            column = header[index] if len(header) == len(cells) else ""
            yield _Passage(number, cell, column.strip()[:_REACH], "" if cell is label else label.strip()[:_REACH])
