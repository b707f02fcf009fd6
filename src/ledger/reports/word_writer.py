"""Blocks as a Word document, with real headings, tables and captions, from which a manuscript can be put together."""

import io
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import docx
import vl_convert
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Emu, Mm, Pt, RGBColor
from docx.table import Table as WordTable
from docx.text.paragraph import Paragraph
from PIL import Image

from ledger._util.blocks import (
    Block,
    Bullets,
    Chart,
    Curves,
    Facts,
    Folded,
    Heading,
    Line,
    Picture,
    Span,
    Table,
    Text,
    Verbatim,
    flattened,
    spans,
    text_in,
    with_bracketed_tags,
)
from ledger._util.text import plain
from ledger.reports.pictures import drawing
from ledger.reports.pictures.files import caption_of

_PAGE = (Mm(210), Mm(297))
_MARGIN = Mm(20)
_TEXT_WIDTH = _PAGE[0] - 2 * _MARGIN
_TALLEST_IMAGE = Mm(200)
_UNIT = Pt(2 / 3)
"""The size of a drawing's unit, so that its text has 8 points."""
_PIXELS_A_UNIT = 3
"""Just over 300 pixels an inch."""
_MINUS = re.compile(r"(?:(?<![^\s(])|(?<=\.\de))-(?=\d)")
_P_VALUE = re.compile(r"\bp ([=<]) ")
_ATTACHED_IMAGES = ("PNG", "JPEG", "GIF", "WEBP")
_INK = RGBColor(0x1C, 0x24, 0x30)
_GREY = RGBColor(0x5A, 0x65, 0x73)
_CHARACTERS_ACROSS = 105
"""How many fit across a table in its usual size of text."""
_ROWS_KEPT_TOGETHER = 15

# Rules above and below the table and under its headings, as journals set them.
_TABLE_STYLE = f"""
<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="ReportTable">
  <w:name w:val="Report Table"/>
  <w:basedOn w:val="TableNormal"/>
  <w:tblPr>
    <w:tblBorders>
      <w:top w:val="single" w:sz="8" w:color="{_INK}"/>
      <w:bottom w:val="single" w:sz="8" w:color="{_INK}"/>
      <w:insideH w:val="single" w:sz="2" w:color="D0D5DB"/>
    </w:tblBorders>
    <w:tblCellMar><w:left w:w="60" w:type="dxa"/><w:right w:w="60" w:type="dxa"/></w:tblCellMar>
  </w:tblPr>
  <w:tblStylePr w:type="firstRow">
    <w:tcPr><w:tcBorders><w:bottom w:val="single" w:sz="6" w:color="{_INK}"/></w:tcBorders></w:tcPr>
  </w:tblStylePr>
</w:style>
"""


def render(blocks: Sequence[Block]) -> bytes:
    """Return the blocks as a ``.docx`` file. What the HTML report folds away is printed."""
    writer = _Writer()
    writer.write(blocks)
    file = io.BytesIO()
    writer.document.save(file)
    return file.getvalue()


def _blank_document() -> Document:
    document = docx.Document()
    properties = document.core_properties
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime.now(UTC)
    for mode in document.settings.element.xpath("//w:compatSetting[@w:name='compatibilityMode']"):
        mode.set(qn("w:val"), "15")
    section = document.sections[0]
    section.page_width, section.page_height = _PAGE
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = _MARGIN
    footer = section.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    _add_field(footer, "PAGE", "1")

    styles = document.styles
    styles.element.append(parse_xml(_TABLE_STYLE))
    styles["Normal"].font.name = "Calibri"
    styles["Normal"].font.size = Pt(10.5)
    styles["Normal"].paragraph_format.space_after = Pt(6)
    styles["Normal"].paragraph_format.line_spacing = 1.05
    for name, size in (("Title", 20), ("Heading 1", 15), ("Heading 2", 12), ("Caption", 9)):
        styles[name].font.size = Pt(size)
        styles[name].font.color.rgb = _INK
    styles["Heading 2"].paragraph_format.space_after = Pt(4)
    styles["Caption"].paragraph_format.space_after = Pt(12)
    styles["Caption"].font.bold = False
    styles["Caption"].paragraph_format.keep_together = True
    for name, size in (("Table Text", 9), ("Small Table Text", 7), ("Source Text", 8)):
        style = styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.base_style = styles["Normal"]
        style.font.size = Pt(size)
        style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(2)
    styles["Source Text"].font.name = "Courier New"
    return document


class _Writer:
    """Adds blocks to a document, and numbers its figures."""

    def __init__(self) -> None:
        self.document = _blank_document()
        self._figures = 0

    def write(self, blocks: Iterable[Block]) -> None:
        for block in flattened(blocks):
            match block:
                case Heading(1, line):
                    self._paragraph(with_bracketed_tags(line), "Title")
                    self.document.core_properties.title = plain(text_in(line))[:255]
                case Heading(level, line):
                    self._paragraph(with_bracketed_tags(line), f"Heading {level - 1}")
                case Text(line):
                    self._paragraph(line)
                case Bullets(items):
                    for item in items:
                        self._paragraph(item, "List Bullet")
                case Facts():
                    self._facts(block)
                case Table():
                    self._table(block)
                case Verbatim(text):
                    self.document.add_paragraph(plain(text), "Source Text")
                case Folded(summary, inside):
                    self._paragraph(Span(summary, "strong")).paragraph_format.keep_with_next = True
                    self.write(inside)
                case Chart() | Curves():
                    self._figure(block)
                case Picture():
                    self._attached(block)

    def _paragraph(self, line: Line, style: str | None = None) -> Paragraph:
        paragraph = self.document.add_paragraph(style=style)
        _add_line(paragraph, line)
        return paragraph

    def _facts(self, facts: Facts) -> None:
        if facts.items:
            rows = [[Span(name, "quiet"), line] for name, line in facts.items]
            self._grid(Table(["", ""], rows), rows, [22, _CHARACTERS_ACROSS - 22])

    def _table(self, table: Table) -> None:
        if table.caption:
            caption = self._paragraph(table.caption, "Caption").paragraph_format
            caption.keep_with_next = True
            caption.space_after = Pt(3)
        rows: list[Sequence[Line]] = [[Span(name, "strong") for name in table.header], *table.rows]
        grid = self._grid(table, rows, _column_widths(table))
        grid.style = "Report Table"
        grid.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))

    def _grid(self, table: Table, rows: Sequence[Sequence[Line]], widths: Sequence[int]) -> WordTable:
        """Add the ``rows`` of a table, in columns that are this many characters wide."""
        grid: WordTable = self.document.add_table(0, len(widths))
        grid.autofit = False
        is_wide = sum(widths) > _CHARACTERS_ACROSS
        style = self.document.styles["Small Table Text" if is_wide else "Table Text"].style_id
        for column, width in zip(grid.columns, widths, strict=True):
            column.width = Emu(_TEXT_WIDTH * width // max(sum(widths), _CHARACTERS_ACROSS))
        for place, lines in enumerate(rows):
            row = grid.add_row()  # type: ignore[no-untyped-call]
            row._tr.get_or_add_trPr().append(OxmlElement("w:cantSplit"))
            for column, (cell, line) in enumerate(zip(row.cells, lines, strict=False)):
                paragraph = cell.paragraphs[0]
                paragraph._p.style = style  # setting it by name searches every style, for each cell
                if place == 0 or place + 1 < len(rows) <= _ROWS_KEPT_TOGETHER:
                    paragraph.paragraph_format.keep_with_next = True
                if table.is_figure(column):
                    paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
                _add_line(paragraph, line)
        # Word joins two tables that have no paragraph between them.
        self._paragraph("", "Small Table Text")
        return grid

    def _figure(self, picture: Chart | Curves) -> None:
        """A figure stays on one page with its caption. One that is taller than a page is continued on the next."""
        rows = drawing.rows(picture)
        unit = min(_UNIT, _TEXT_WIDTH // max(row.width for row in rows))
        self._figures += 1
        for place, page in enumerate(_pages(rows, _TALLEST_IMAGE // unit)):
            for row in page:
                image = vl_convert.svg_to_png(row.svg, scale=_PIXELS_A_UNIT)
                paragraph = self._image(image, row.width * unit, row.height * unit, row.in_words)
                paragraph.paragraph_format.keep_with_next = True
            caption = self._paragraph(Span("Figure ", "strong"), "Caption")
            repeat = r" \c" if place else ""
            _add_field(caption, rf"SEQ Figure{repeat} \* ARABIC", str(self._figures), bold=True)
            _add_line(caption, [Span(", continued. " if place else ". ", "strong"), caption_of(picture)])

    def _attached(self, picture: Picture) -> None:
        """A file that is no readable image is left out. The line that follows it names it all the same."""
        file = io.BytesIO()
        try:
            with Image.open(io.BytesIO(picture.content), formats=_ATTACHED_IMAGES) as image:
                image.convert("RGBA").save(file, "PNG")
                width, height = image.size
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return
        unit = min(_UNIT, _TEXT_WIDTH // width)
        self._image(file.getvalue(), width * unit, height * unit, picture.name)

    def _image(self, png: bytes, width: int, height: int, in_words: str) -> Paragraph:
        if height > _TALLEST_IMAGE:
            width, height = width * _TALLEST_IMAGE // height, _TALLEST_IMAGE
        paragraph = self.document.add_paragraph()
        shape = paragraph.add_run().add_picture(io.BytesIO(png), Emu(width), Emu(height))
        shape._inline.docPr.set("descr", plain(in_words))
        return paragraph


def _pages(rows: Sequence[drawing.Drawing], tallest: int) -> list[list[drawing.Drawing]]:
    """Divide the rows of a figure among as few pages as hold them."""
    pages: list[list[drawing.Drawing]] = []
    for row in rows:
        if not pages or sum(each.height for each in pages[-1]) + row.height > tallest:
            pages.append([])
        pages[-1].append(row)
    return pages


def _unbroken(text: str) -> str:
    """A line may end after a hyphen, but not after a true minus sign. Nor should it end within "p < 0.001"."""
    text = _MINUS.sub("\N{MINUS SIGN}", plain(text))
    return _P_VALUE.sub("p\N{NO-BREAK SPACE}\\1\N{NO-BREAK SPACE}", text)


def _column_widths(table: Table) -> list[int]:
    """Give each column room for its longest word in bold, and share out what is left among those with longer lines."""
    least = []
    most = []
    for column, name in enumerate(table.header):
        lines = [line for row in table.rows if column < len(row) for line in text_in(row[column]).split("\n")]
        words = [word for line in (name, *lines) for word in line.split()]
        least.append(min(max(map(len, words), default=0), 24) * 5 // 4 + 3)
        most.append(max(least[-1], *(min(len(line), 80) + 3 for line in (name, *lines))))
    spare = max(_CHARACTERS_ACROSS - sum(least), 0)
    widths = list(least)
    for place, column in enumerate(sorted(range(len(least)), key=lambda each: most[each] - least[each])):
        added = min(most[column] - least[column], spare // (len(least) - place))
        widths[column] += added
        spare -= added
    return widths


def _add_line(paragraph: Paragraph, line: Line) -> None:
    for part in spans(line):
        if isinstance(part, str):
            paragraph.add_run(_unbroken(part))
            continue
        text = plain(part.text) if part.style == "code" else _unbroken(part.text)
        font = paragraph.add_run(text).font
        match part.style:
            case "strong" | "large" | "tag" | "right":
                font.bold = True
            case "quiet":
                font.color.rgb = _GREY
            case "struck":
                font.strike = True
            case "code":
                font.name = "Courier New"
                font.size = Pt(8)


def _add_field(paragraph: Paragraph, instruction: str, shown: str, *, bold: bool = False) -> None:
    """Add a number that Word keeps up to date, such as a figure's or a page's."""
    run = paragraph.add_run(shown)
    run.bold = bold
    field = OxmlElement("w:fldSimple", {qn("w:instr"): instruction})
    paragraph._p.append(field)
    field.append(run._r)
