"""Markdown, or text with no markup, as it would be printed."""

import re
from collections.abc import Mapping

from ledger.manuscripts.plain import CELL, CITED, MARK, MARKER, ROW, TABLE, Plain, blanked, macro, marked, spanning

_CODE = re.compile(r"^ *```.*?(?:^ *```|\Z)|`[^`\n]{1,600}`", re.DOTALL | re.MULTILINE)
_IGNORED_BLOCK = re.compile(r"^<!-- *ledger: *ignore *-->\s*?^ *```.*?(?:^ *```|\Z)", re.DOTALL | re.MULTILINE)
_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|\]\([^\s()]{1,2000}\)(?:\{[^{}\n]{1,200}\})?|https?://[^\s|<]+|\b10\.\d{4,9}/[^\s|<]+",
    re.DOTALL,
)
_QUOTE_OR_SECTION_NUMBER = re.compile(r"^ {0,3}(?:> ?)+|(?<=#) \d{1,2}(?:\.\d{1,2})+\.?(?= +[A-Z])", re.MULTILINE)
_CITATION = re.compile(r"\[(?:-?@[^\[\]\n]{1,300}|\^?\d{1,3}(?:[,–-] ?\d{1,3}){0,20})\]")
_WIDE_CELL = re.compile(r"""<t[dh]\b[^<>\n]{0,200}colspan=["']?(\d{1,2})[^<>\n]{0,200}>(.{0,600}?)(?=</t[dh]>)""")
_VARIABLE = re.compile(r"\{\{< *(?:var|meta) +ledger\.(\S{1,580}?) *>\}\}|\$\{? *ledger\.([^\s${}]{1,580}) *[$}]")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_TAG = re.compile(rf"<(/?[a-zA-Z]\w*)[^<>\n{MARK}]{{0,300}}>")
_TAGS = {"table": TABLE, "/table": TABLE, "/tr": ROW, "/td": CELL, "/th": CELL, "/caption": ROW, "sup": "^", "br": " "}
_SPELLED = {"&nbsp;": " ", "&#160;": " ", "&lt;": "<", "&gt;": ">", "&ndash;": "–", "\\|": " ", "--": "–"}
_SPELLED |= {"\\times": "×", "\\cdot": "·", "\\pm": "±", "\\,": "\u202f", "{,}": ","}
_SPELLING = re.compile(r"&(?:nbsp|#160|lt|gt|ndash);|\\(?:[|,]|times|cdot|pm)|\{,\}|(?<=[\d%])--(?=\d)")


def printed(source: str, variables: Mapping[str, str] | None = None) -> Plain:
    """Return Markdown source as plain text with the same lines. ``variables`` has what the ledger's variables print."""

    def figure(used: re.Match[str]) -> str:
        name = used[1] or used[2]
        return macro(name, (variables or {}).get(name))

    source = _IGNORED_BLOCK.sub(blanked, source)
    # A variable is filled in even inside code, but not inside a comment.
    source = _COMMENT.sub(lambda comment: _VARIABLE.sub("", comment[0]), source)
    source = _VARIABLE.sub(figure, source)
    # A marker inside code shows how to write one, and marks nothing.
    plain = marked(_CODE.sub(lambda code: MARKER.sub(blanked, code[0]), source))
    text = _HIDDEN.sub(blanked, plain.text)
    text = _CITATION.sub(CITED, _QUOTE_OR_SECTION_NUMBER.sub("", text))
    text = _WIDE_CELL.sub(lambda found: found[2] + spanning(found[1]), text)
    text = _TAG.sub(lambda found: _TAGS.get(found[1].lower(), ""), text)
    text = _SPELLING.sub(lambda found: _SPELLED[found[0]], text)
    return Plain(re.sub(r"[*`${}]|(?<!\w)_+|_+(?!\w)|\\(?=\W)", "", text), plain.references)
