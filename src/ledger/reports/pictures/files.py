"""A report's pictures as files for a manuscript: each as SVG and as vector PDF, with their captions in one text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from ledger._util.blocks import Block, Chart, Curves, Folded, Heading, Panel, spans
from ledger._util.text import plain
from ledger.reports.pictures import drawing

_CAPTIONS = "captions.txt"
_LONGEST_NAME = 160
"""In bytes. File systems allow 255, and a file has a longer name while it is being written."""


def figure_files(blocks: Sequence[Block]) -> dict[str, bytes]:
    """Return the content of each file, by its name. A report with no picture has no file."""
    import vl_convert  # here, since it is large and only this needs it

    files = {}
    captions = []
    for name, picture in _named(blocks).items():
        svg = drawing.whole(picture).svg
        files[f"{name}.svg"] = svg.encode()
        files[f"{name}.pdf"] = vl_convert.svg_to_pdf(svg)
        captions.append(f"{name}\n{plain(caption_of(picture))}\n")
    if captions:
        files[_CAPTIONS] = "\n".join(captions).encode()
    return files


def caption_of(picture: Chart | Curves) -> str:
    """Return a picture's whole caption, with its title."""
    if isinstance(picture, Curves):
        return f"{picture.title}. {picture.caption}"
    return picture.caption


def _named(blocks: Sequence[Block]) -> dict[str, Chart | Curves]:
    """Name each picture after its heading and its subject, so that a later look changes no earlier name."""
    named: dict[str, Chart | Curves] = {}
    heading = ""
    for block in _unfolded(blocks):
        if isinstance(block, Heading):
            heading = " ".join(part for part in spans(block.line) if isinstance(part, str))
        elif isinstance(block, Chart | Curves):
            name = first = f"{_safe(heading)}-{_safe(block.name)}".strip("-")
            number = 1
            while name in named:
                number += 1
                name = f"{first}-{number}"
            named[name] = block
    return named


def _unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Panel | Folded):
            yield from _unfolded(block.blocks)
        else:
            yield block


def _safe(words: str) -> str:
    """Keep letters and digits, in the one form and case that every file system takes for the same name."""
    joined = "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", words.casefold()).lower()))
    return joined.encode()[: _LONGEST_NAME // 2].decode(errors="ignore")
