"""Text as people save and type it."""

import json
import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass


def text_of(data: bytes) -> str | None:
    """A document's text with Unix line ends, or None if it is not text. Bytes that are not UTF-8 become U+FFFD."""
    text = data.decode(json.detect_encoding(data), "replace")
    if ("\0" in text and not text.lstrip().startswith("---")) or text.startswith("%PDF"):
        return None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
