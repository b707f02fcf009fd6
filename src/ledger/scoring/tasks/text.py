"""The task in which each sample has a right answer in words, or several that are accepted."""

from __future__ import annotations

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, NamedTuple

from ledger._util.types import Array, np
from ledger.scoring import estimators
from ledger.scoring.calls import ModelOutput, OutputError
from ledger.scoring.estimators import Proportion, Statistic
from ledger.scoring.metrics import SAMPLES, UNIT, MetricList, MetricSpec
from ledger.scoring.result import Result
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.task import Calls, Expected, Outcomes, TargetError, Task
from ledger.tables.table import structure_in


def _usual(result: Result) -> list[MetricSpec]:
    return [exact_match, f1]


METRICS = MetricList(usual=_usual)

_SQUAD_KEY = re.compile(r"""["']answer_start["']\s*:""")


@dataclass(frozen=True)
class AnswerScores(Outcomes):
    """How each sample's call compares with the closest of its accepted answers."""

    equal: Array
    overlap: Array
    squad_equal: Array
    squad_overlap: Array


@METRICS.add("exact_match", "exact match", UNIT, shown_as="percent")
def exact_match(scores: AnswerScores) -> Proportion:
    """The share of calls that equal an accepted answer, apart from case, spaces, punctuation of any script and English
    articles (after Rajpurkar et al., EMNLP 2016).

    Numbers are compared as numbers, so 29.0 is 29 and -5 is not 5. An empty call matches only an empty answer.
    """
    return Proportion(scores.equal)


@METRICS.add("f1", "F1", UNIT)
def f1(scores: AnswerScores) -> Statistic:
    """The mean F1 of the words and numbers that a call shares with its closest accepted answer (Rajpurkar et al.,
    2016).

    In a script without spaces, such as Chinese, each character counts as a word.
    """
    return estimators.mean(scores.overlap)


@METRICS.add("squad_exact_match", "SQuAD exact match", UNIT, shown_as="percent")
def squad_exact_match(scores: AnswerScores) -> Proportion:
    """Exact match as SQuAD's script gives it (Rajpurkar et al., EMNLP 2016), which drops even a number's sign."""
    return Proportion(scores.squad_equal)


@METRICS.add("squad_f1", "SQuAD F1", UNIT)
def squad_f1(scores: AnswerScores) -> Statistic:
    """F1 as SQuAD's script gives it (Rajpurkar et al., 2016)."""
    return estimators.mean(scores.squad_overlap)


def overlaps(targets: Sequence[Sequence[str]], calls: Sequence[str]) -> Array:
    """Return the F1 that each call, in a column, would have for each target, in a row."""
    return np.array([[mark(call, accepted).overlap for call in calls] for accepted in targets])


def answers_saved_as_text(cell: Any) -> Any:
    """Return the accepted answers that a CSV file's cell lists. Other cells, such as ``[1, 2]``, stay as they are."""
    found = structure_in(cell)
    if isinstance(found, str) and _SQUAD_KEY.search(found):  # a damaged mapping is refused, and is no answer in itself
        return {}
    accepted = _accepted_in(found)
    if all(isinstance(each, str) for each in accepted):
        return accepted
    return cell


def _accepted_in(cell: Any) -> list[Any]:
    """Return the answers in a cell: one, a list, or either under ``text`` in a mapping, as SQuAD has them."""
    if isinstance(cell, dict) and "text" in cell:
        return _accepted_in(cell["text"])
    if not isinstance(cell, list):
        return [cell]
    return [each.get("text") if isinstance(each, dict) else each for each in cell]


def _is_text(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


METRICS.append(SAMPLES)


class TextAnswers(Task):
    """A target is a list of accepted answers, and a call is one answer."""

    name = "text"
    metrics = METRICS
    target = "a string, a list of accepted ones, or SQuAD's `answers`"
    output = "`text`"

    def parse_target(self, cells: Mapping[str, Any]) -> list[str]:
        """An empty list means that the question has no answer."""
        (cell,) = cells.values()
        accepted = _accepted_in(cell)
        if not all(map(_is_text, accepted)):
            raise TargetError(f"{next(iter(cells))} is neither text, a list of texts, nor a mapping with `text`")
        return [str(answer) for answer in accepted] or [""]

    def read_calls(self, output: ModelOutput, expected: Expected) -> Calls:
        table = output.table()
        cells = table.cells(table.needed("text"))
        if not all(map(_is_text, cells)):
            raise OutputError("the model's column text has a cell that is not text. For no answer, write an empty text")
        return {"text": [str(cell) for cell in cells]}

    def outcomes(self, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> AnswerScores:
        pairs = list(zip(calls["text"], targets, strict=True))
        squad = [mark_as_squad(call, accepted) for call, accepted in pairs]
        own = squad if scoring.former_metrics else [mark(call, accepted) for call, accepted in pairs]
        return AnswerScores(
            equal=np.array([mark.equal for mark in own]),
            overlap=np.array([mark.overlap for mark in own]),
            squad_equal=np.array([mark.equal for mark in squad]),
            squad_overlap=np.array([mark.overlap for mark in squad]),
        )


# Marking one answer in words against the accepted ones: as a person would, and as SQuAD's script does.

Token = str | Decimal

_NUMBER = re.compile(
    r"""
    (?: (?P<sign>−\ ? | (?<![\w)%+])\+) (?P<currency>[$€£¥₹]?) )?
    (?: (?P<as_written>\d+(?:\.\d+){2,} | \d+(?:/\d+)+(?!\.?\d))    # 1.2.3, 3/4 or 120/80
      | (?P<number>(?: \d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)? | \d+(?:\.\d+)? | (?<![\w.])\.\d+ )(?:e[-+]?\d{1,3}\b)?)
    )
    """,
    re.VERBOSE,
)
_FRACTION = re.compile(r"-?\d{1,15}/[1-9]\d{0,14}")
_RAISED = re.compile("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_IN_ASCII = str.maketrans("−–‐‒⁄’ʼ٫٬×", "----/''.,*")
_EMPHASIS = re.compile(r"(?<![a-z\d)*])(\*{1,3})(?! )([^*]+)(?<! )\1(?![a-z\d(])|^\* ")  # Markdown's, and its bullet
_ARTICLE = re.compile(r"(?<![\w'.-])(?:an|the) (?=[\"'“‘($€£]*\w)")
_A_AS_AN_ARTICLE = re.compile(
    r"""
    (^\W* | ,\ | \b(?:and|or|of|in|on|at|as|to|by|for|from|with|is|was)\ )    # not "vitamin A deficiency"
    a\ (?=["'“‘($€£]* (?:(?:\d[\d.,]*%?|\w)[ -])?                             # "a 5% rise" and "a T cell"
          (?!(?:and|or|to|is)\b) [^\W\d]{2})                                  # not "A C" or "A and C"
    """,
    re.VERBOSE,
)
_WITHIN_A_WORD = re.compile(r"(?<=[^\W\d])['.](?=[^\W\d])")
_HYPHEN = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")
_DASH_AFTER_A_LETTER = re.compile(r"([^\W\d])-(?=(\w))")
_SUBTRACTION = re.compile(
    r"""
      (?<![^\W\d]|') ([a-zα-ω]) \ ?-\ ? (?=\d*[a-zα-ω](?![^\W\d]))    # a-b
    | (?<![^\W\d]|') ([nxyzπ]) \ ?-\ ? (?=\d)                         # x-1, but not B-52
    | (\d) \ ?-\ ? (?=\d*[nxyzπ](?![^\W\d]))                          # 1-x, but not 3-D
    """,
    re.VERBOSE,
)
_DASH = re.compile(
    r"""
    (?P<is_punctuation>
        -{2,}
      | (?<=[\w%°]) (?:-|\ -\ ) (?=[$€£¥₹"'“]?\w)      # COVID-19 and 1990 - 1995
      | (?<=\w[."'”)]) - (?=[^\W\d]{2})                # U.S.-based
      | (?<!\S) -\ (?=["'“]?[^\W\d]{2})                # a bullet
      | (?<=[^\W\d]{3}) - (?=,?\ (?:and|or|to)\ )      # pre- and post-war
    ) | -
    """,
    re.VERBOSE,
)
_AS_SYMBOLS = (
    (re.compile(r"\*"), "\N{ASTERISK OPERATOR}"),
    (re.compile(r"(?<=[^\W\d])#"), "\N{MUSIC SHARP SIGN}"),
    (re.compile(r"(?<=\d) ?: ?(?=\d)"), "\N{RATIO}"),
    (re.compile(r"(?<=\w)'(?='*\()"), "\N{MODIFIER LETTER PRIME}"),
    (re.compile(r"(?<=\d) / (?=\d)"), "/"),
    (re.compile(r"(?<=[^\W\d]{3}) ?/ ?(?=[^\W\d]{3})|/$"), " "),  # HIV/AIDS. Any other slash divides
)
_WITHOUT_SPACES = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")

_SQUAD_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SQUAD_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


class Mark(NamedTuple):
    """How a call compares with the closest of the accepted answers."""

    equal: bool
    overlap: float
    """The F1 of their words."""


def mark(call: str, accepted: Sequence[str]) -> Mark:
    """Compare a call with the accepted answers as a person would."""
    best = 0.0
    for answer in accepted:
        for hyphen in (" ", ""):  # "well-known" is "well known", and "e-mail" is "email"
            ours = _tokens(call, hyphen)
            theirs = _tokens(answer, hyphen)
            if not (any(map(_is_currency, ours)) and any(map(_is_currency, theirs))):  # $18 is 18, but not €18
                ours = _without_currency(ours)
                theirs = _without_currency(theirs)
            if ours == theirs or _is_fraction_of(ours, theirs) or _is_fraction_of(theirs, ours):
                return Mark(True, 1.0)
            best = max(best, _overlap(ours, theirs))
    return Mark(False, best)


def mark_as_squad(call: str, accepted: Sequence[str]) -> Mark:
    """Compare a call with the accepted answers as the script of SQuAD 2.0 does."""
    ours = _squad_words(call)
    theirs = [words for words in map(_squad_words, accepted) if words] or [[]]
    return Mark(ours in theirs, max(_overlap(ours, words) for words in theirs))


def _squad_words(text: str) -> list[str]:
    return _SQUAD_ARTICLE.sub(" ", text.lower().translate(_SQUAD_PUNCTUATION)).split()


def _overlap(call: Sequence[Token], answer: Sequence[Token]) -> float:
    if not call or not answer:
        return float(not call and not answer)
    if set(call).isdisjoint(answer):
        return 0.0
    return 2 * (Counter(call) & Counter(answer)).total() / (len(call) + len(answer))


@lru_cache(maxsize=4096)
def _tokens(text: str, hyphen: str) -> tuple[Token, ...]:
    """The words, numbers and symbols of a text. A text of nothing but punctuation is one token."""
    text = _RAISED.sub(r"^\g<0>", text)  # or normalising would make 10² into 102
    text = _VULGAR_FRACTION.sub(r" \g<0>", text)
    text = unicodedata.normalize("NFKC", text).casefold().translate(_IN_ASCII)
    text = _EMPHASIS.sub(r"\2", " ".join(text.split()))
    text = _A_AS_AN_ARTICLE.sub(r"\1", _ARTICLE.sub("", _WITHIN_A_WORD.sub("", text)))
    text = _HYPHEN.sub(hyphen, _with_symbols(text))
    tokens: list[Token] = []
    end = 0
    for found in _NUMBER.finditer(text):
        tokens += _words(text[end : found.start()] + (found["currency"] or ""))
        sign = "-" if (found["sign"] or "").startswith("−") else ""
        if found["number"]:
            tokens.append(Decimal(sign + found["number"].replace(",", "")))
        else:
            tokens.append(sign + found["as_written"])
        end = found.end()
    tokens += _words(text[end:])
    return tuple(tokens or text.split())


def _with_symbols(text: str) -> str:
    """Write the punctuation that changes an answer, such as a minus, as symbols. Unlike punctuation, those count."""
    text = _DASH_AFTER_A_LETTER.sub(_sign_without_a_space, text)
    text = _SUBTRACTION.sub(r"\1\2\3−", text)
    text = _DASH.sub(lambda found: found["is_punctuation"] or "−", text)
    for pattern, symbol in _AS_SYMBOLS:
        text = pattern.sub(symbol, text)
    return text


def _sign_without_a_space(found: re.Match[str]) -> str:
    """Chinese has no space to tell the minus of 是-5 from a hyphen, so the change of script must."""
    before, after = found.groups()
    if _has_no_spaces(before) and not _has_no_spaces(after):
        return f"{before}−"
    return found[0]


def _has_no_spaces(character: str) -> bool:
    return unicodedata.name(character, "").startswith(_WITHOUT_SPACES)


def _words(text: str) -> list[str]:
    return "".join(map(_spaced, text)).split()


@cache
def _spaced(character: str) -> str:
    """A character as it counts: as nothing, as a space, as a word of its own, or as itself."""
    category = unicodedata.category(character)
    if category == "Cf":
        return ""
    if character == "/":
        return " / "
    if category.startswith("P") or character in "`°":
        return " "
    if category.startswith("S") or _has_no_spaces(character):
        return f" {character} "
    return character


def _is_currency(token: Token) -> bool:
    return isinstance(token, str) and unicodedata.category(token[0]) == "Sc"


def _without_currency(tokens: tuple[Token, ...]) -> tuple[Token, ...]:
    return tuple(token for token in tokens if not _is_currency(token)) or tokens


def _is_fraction_of(first: Sequence[Token], second: Sequence[Token]) -> bool:
    """True for 3/4 and 0.75. Two fractions must be written alike, since 120/80 is not 90/60."""
    match first, second:
        case [str() as fraction], [Decimal() as number] if _FRACTION.fullmatch(fraction):
            return Fraction(fraction) == Fraction(number)
    return False
