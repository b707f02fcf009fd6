"""Checking the ``report.json`` of an archive that another version of look-ledger exported.

Versions word their reports differently, so the bytes cannot be compared. The JSON is compared field by field with what
this version writes from the same entries. Sentences that the software wrote are left out.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from ledger.protocol import upgrades
from ledger.reports.content import Content
from ledger.reports.formats import FORMATS

_PROSE = re.compile(
    r"\.(methods|promise|not_checked|outlook|undefined|typed_figures)$"
    r"|\.(verdicts|tests|conditions)\[\d+\]\.reason$"
    r"|\.ranks\[\d+\]\.text$"
)
"""The fields that the software words. Which figures of a claim count as typed is each version's own judgement too."""
_ESSENTIAL = {"claims", "sets", "looks", "analyses", "predictions", "standing", "verdict", "verdicts", "accuracy"}
"""Every version has written these fields, so none may be left out."""
_CUT_SHORT = (".versus", ".after_results")
"""The report of a long study gives only the end of these lists."""
_SMALLEST_DIFFERENCE = 1e-12
_DECIMAL = re.compile(r"(\d+\.\d+)")


class JsonCheck:
    """Compares another version's JSON report with the verified entries in ``content``.

    Attributes:
        fault: The first difference, in words that can follow the file's name, or None if there is none.
        not_compared: The names of its fields that this version no longer writes, or computes by another method.
    """

    def __init__(self, content: Content, theirs: bytes) -> None:
        self.not_compared: set[str] = set()
        self._may_be_first_release = upgrades.is_from_first_release(content.study.entries[-1].format)
        self.fault: str | None
        try:
            said = json.loads(theirs)
        except ValueError:
            self.fault = "it is not JSON"
        else:
            ours = FORMATS["json"](Content(content.study, content.root, content.blob, whole=True))
            self.fault = next(self._differences("", said, json.loads(ours)), None)

    def _differences(self, path: str, said: Any, given: Any) -> Iterator[str]:
        if said == given or _PROSE.search(path):
            return
        if path.endswith(".group_ci") and self._may_be_first_release:  # version 0.1.0 found it by another method
            self.not_compared.add("group_ci")
        elif isinstance(said, dict) and isinstance(given, dict):
            yield from self._in_fields(path, said, given)
        elif isinstance(said, list) and isinstance(given, list):
            if path.endswith(_CUT_SHORT) and said:
                given = given[-len(said) :]
            if len(said) != len(given):
                yield f"{path} has {len(said):,} items where the entries give {len(given):,}"
            for at, (item, right) in enumerate(zip(said, given, strict=False)):
                yield from self._differences(f"{path}[{at}]", item, right)
        elif not _is_same_value(path, said, given):
            yield f"{path} is {said!r:.80} where the entries give {given!r:.80}"

    def _in_fields(self, path: str, said: dict[str, Any], given: dict[str, Any]) -> Iterator[str]:
        if not path.endswith(".terms"):  # an offer's own `looks` came with format 3
            for name in sorted((given.keys() - said.keys()) & _ESSENTIAL):
                yield f"it lacks {path}.{name}"
        for name, value in said.items():
            if name in given or name in _ESSENTIAL:
                yield from self._differences(f"{path}.{name}", value, given.get(name))
            elif ".confusion." in path:  # a large confusion matrix leaves out its noughts
                yield from self._differences(f"{path}.{name}", value, 0)
            elif value is not None:
                self.not_compared.add(name[:40])


def _is_same_value(path: str, said: Any, given: Any) -> bool:
    if isinstance(said, float) and isinstance(given, float):
        return abs(said - given) < _SMALLEST_DIFFERENCE
    if isinstance(said, str) and isinstance(given, str) and path.startswith(".claims") and path.endswith(".text"):
        return _is_same_claim(said, given)
    return False


def _is_same_claim(said: str, given: str) -> bool:
    """True if the words are the same, and each figure is ours or ours with more decimals."""
    theirs = _DECIMAL.split(said)
    ours = _DECIMAL.split(given)
    if theirs[::2] != ours[::2]:
        return False
    for their_figure, our_figure in zip(theirs[1::2], ours[1::2], strict=True):
        places = len(our_figure.partition(".")[2])
        if len(their_figure) < len(our_figure):
            return False
        if abs(Decimal(their_figure) - Decimal(our_figure)) > Decimal(5).scaleb(-places - 1):
            return False
    return True
