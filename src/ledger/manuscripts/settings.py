"""Phrases that say at which cut-off or time a figure holds, such as "at 90% specificity" or "5-year".

The number in such a phrase is no result, and its metric is not the figure's. So each phrase is made into one
word before the sentence is read. A setting has one spelling, in a manuscript and in the ledger alike.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

CUT_OFF, TIME = "cut-off", "time"
"""The two aspects that a setting can have."""

_SMALL = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SHARE = r"(?:(?:at\s+least|≥|>=)\s*)?(?P<number>\d*[.·]?\d+)(?P<percent>\s?(?:%|per\s?cent\b))?"
_AT = r"(?:\b(?:at|for)\s+|@\s*)(?:(?:an?|the)\s+)?(?:(?:fixed|target|pre-?specified)\s+)?"
_RATE = r"(?P<kind>sens(?:itivity)?|spec(?:ificity)?)\b"
_USING = r"\b(?:at|for|with|using)\s+(?:(?:an?|the)\s+)?(?:pre-?specified\s+)?"
_THRESHOLD = r"(?:(?:risk|probability|decision)\s+)?(?:threshold(?:\s+probability)?|cut[\s-]?(?:off|point))\b"
_COUNT = rf"(?P<number>\d+(?:,\d{{3}})*(?:\.\d+)?|{'|'.join(_SMALL)})"
_UNIT = r"(?P<kind>year|month|week|day|hour)s?\b"
_BY = r"\b(?:at|by|within|up\s+to)\s+"
_CUT_OFFS = [
    rf"{_AT}{_SHARE}\s*{_RATE}",
    rf"{_AT}{_RATE}\s+(?:of\s+|=\s*)?{_SHARE}",
    rf"(?<=(?P<metric>sensitivity|specificity))_at\[{_SHARE}\]",
    rf"{_USING}{_SHARE}\s+{_THRESHOLD}",
    rf"{_USING}{_THRESHOLD}\s+(?:of\s+|=\s*)?{_SHARE}",
    rf"(?:(?<=benefit)|(?<=treating\sall))\s+at\s+{_SHARE}(?![\d.]*[\s-]*(?:year|month|week|day|hour))",
]
_TIMES = [
    rf"{_BY}(?:(?:an?|the)\s+(?:horizon\s+of\s+)?)?{_COUNT}[\s-]{_UNIT}(?:\s+horizon)?(?![\s-]+(?:old|of\s+age))",
    rf"(?<![\w.]){_COUNT}[-‐‑]{_UNIT}(?!-old)",
    rf"{_BY}(?P<kind>time)\s+{_COUNT}",
]


class Setting(NamedTuple):
    """One such phrase in a text."""

    aspect: str
    meaning: str
    found: re.Match[str]


def at_share(metric: str, share: float) -> str:
    """Spell a fixed sensitivity or specificity, as in ``90% specificity``."""
    return f"{100 * share:.10g}% {metric}"


def at_threshold(threshold: float) -> str:
    """Spell a threshold."""
    return f"a threshold of {threshold:.10g}"


def at_time(time: float, unit: str | None) -> str:
    """Spell a time, as in ``5 years``."""
    if unit is None or unit == "time":
        return f"time {time:.10g}"
    return f"{time:.10g} {unit.lower().removesuffix('s')}s"


def at_horizon(horizon: float, unit: str | None) -> set[str]:
    """Return each way to say a horizon. Five years are 60 months, or from 1,825 to 1,827 days."""
    names = {at_time(horizon, unit)}
    unit = (unit or "").lower().removesuffix("s")
    years = {"year": horizon, "month": horizon / 12}.get(unit)
    if unit == "day" and 0 <= horizon % 365 < horizon // 365 / 4 + 1:
        years = horizon // 365
    if years:
        names |= {at_time(years, "year"), at_time(12 * years, "month")}
    return names


def kind_of(meaning: str) -> str:
    """Return a setting without its number, so that two thresholds are of one kind."""
    return re.sub(r"[\d.]+", "", meaning)


def settings_in(text: str, *, with_times: bool) -> Iterator[Setting]:
    """Yield the settings that a text names, in order. Without a horizon, "30-day" is only part of an outcome's name."""
    patterns = [(CUT_OFF, each) for each in _CUT_OFFS]
    if with_times:
        patterns += [(TIME, each) for each in _TIMES]
    matches = [(aspect, found) for aspect, pattern in patterns for found in re.finditer(pattern, text, re.I)]
    reached = 0
    for aspect, found in sorted(matches, key=lambda pair: (pair[1].start(), -pair[1].end())):
        if found.start() >= reached:
            yield Setting(aspect, _time(found) if aspect == TIME else _cut_off(found), found)
            reached = found.end()


def _cut_off(found: re.Match[str]) -> str:
    number = float(found["number"].replace("·", "."))
    kind = found.groupdict().get("kind")
    if "metric" in found.groupdict():  # as in sensitivity_at[0.9], where the other one is fixed
        kind = "specificity" if found["metric"].lower() == "sensitivity" else "sensitivity"
    if found["percent"] or (kind and number > 1):
        number /= 100
    if kind is None:
        return at_threshold(number)
    return at_share("specificity" if kind.lower().startswith("spec") else "sensitivity", number)


def _time(found: re.Match[str]) -> str:
    written = found["number"].casefold()
    number = _SMALL.index(written) + 1 if written in _SMALL else float(written.replace(",", ""))
    return at_time(number, found["kind"].lower())


class SettingWords:
    """Makes each setting into one made-up word, and remembers what it stands for."""

    def __init__(self, *, with_times: bool) -> None:
        self.with_times = with_times
        self._words: dict[tuple[str, str], str] = {}

    def put_into(self, text: str) -> str:
        """Return ``text`` with a word in place of each setting."""
        for aspect, meaning, found in reversed(list(settings_in(text, with_times=self.with_times))):
            word = self._words.setdefault((aspect, meaning), f"setting_{len(self._words)}_")
            text = f"{text[: found.start()]} {word} {text[found.end() :]}"
        return text

    def found_in(self, text: str) -> list[tuple[re.Match[str], tuple[str, str]]]:
        """Return each of those words in a text, with its aspect and its meaning."""
        meanings = {word: meaning for meaning, word in self._words.items()}
        return [(each, meanings[each[0]]) for each in re.finditer(r"setting_\d+_", text) if each[0] in meanings]
