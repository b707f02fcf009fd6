"""Small Word documents, written as Word writes them."""

import zipfile
from xml.sax.saxutils import escape

MAIN = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def paragraph(*parts):
    return "<w:p>" + "".join(each if each.startswith("<w:") else run(each) for each in parts) + "</w:p>"


def inserted(text):
    return f'<w:ins w:id="1" w:author="A">{run(text)}</w:ins>'


def deleted(text):
    return f'<w:del w:id="2" w:author="A"><w:r><w:delText>{escape(text)}</w:delText></w:r></w:del>'


def mark(kind, number):
    """Where a footnote or a comment is attached."""
    return f'<w:r><w:{kind}Reference w:id="{number}"/></w:r>'


def table(*rows):
    """A cell is its text, or its text and its properties."""

    def cell(text, properties=""):
        return f"<w:tc><w:tcPr>{properties}</w:tcPr>{paragraph(text)}</w:tc>"

    cells = ("".join(cell(each) if isinstance(each, str) else cell(*each) for each in row) for row in rows)
    return "<w:tbl>" + "".join(f"<w:tr>{each}</w:tr>" for each in cells) + "</w:tbl>"


def save(path, *blocks, footnotes=(), comments=()):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", f"<w:document {MAIN}><w:body>{''.join(blocks)}</w:body></w:document>")
        for kind, texts in (("footnote", footnotes), ("comment", comments)):
            each = (f'<w:{kind} w:id="{n}">{paragraph(text)}</w:{kind}>' for n, text in enumerate(texts, 1))
            archive.writestr(f"word/{kind}s.xml", f"<w:{kind}s {MAIN}>{''.join(each)}</w:{kind}s>")
    return path
