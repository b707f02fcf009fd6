"""What the English around a figure says: which metric it is, of which look, and whether it is a result at all."""

import operator
import re
from collections.abc import Callable, Iterable
from fractions import Fraction

from ledger.manuscripts.documents import Figure
from ledger.manuscripts.plain import CITED

WORDS = {
    "balanced_accuracy": r"balanced(?:[\s_-]+(?:accurac(?:y|ies)|agreement|acc))?|b(?:al\.?[\s_-]*)?acc(?:uracy)?"
    r"|(?:mean|macro|average)(?:[\s-]+(?:averaged|per[\s-]class|class))?[\s-]+recall",
    "baseline": r"majority(?:[\s-]+class)?(?:\s+baseline)?(?:\s+accuracy)?|baseline",
    "accuracy": r"accurac(?:y|ies)|acc|agreement",
    "recall": r"recalls?|sensitivit(?:y|ies)",
    "precision": r"precisions?|PPV|positive\s+predictive\s+value",
    "auroc": r"AUROC|(?:ROC[\s-])?AUC|area\s+under\s+the\s+(?:[\w-]+\s+){0,3}curve",
    "log_loss": r"log[\s_-]?loss|cross[\s-]entropy",
    "p": r"p(?:[\s-]value)?(?=\s*(?:[=≈<≤~]|of\b|was\b|\Z))",
    "correct": r"correct(?:ly)?",
    "gained": r"gained",
    "lost": r"lost",
    "changed": r"changed",
}
"""The words that name each family of metrics. Where two could match, the first wins."""

INTERVAL, SPECIFICITY, FOREIGN = "an interval", "a specificity", "a metric that no look has"
_OTHER_WORDS = {
    SPECIFICITY: r"specificit(?:y|ies)",
    FOREIGN: r"F-?1|F-(?:score|measure)|Dice|IoU|kappa|κ|MCC|NPV|AUPRC?|PR[\s-]AUC|average\s+precision|Brier|top-[2-9]",
}

_RESULT = re.compile(r"\d[.·,]\d|\d\s?%(?!\s*(?:CI|confidence|interval))")
_LEADS_UP = re.compile(r"[^\w;]*+(?:\w[\w:-]*+[^\w;]*+){0,6}\Z")
_FOLLOWS = re.compile(
    r"\s*(?:[(\[][^()\[\]]*[)\]]\s*|(?:of\s+|/\s*)[\d,]+\s+)?(?:(?!(?:and|or|with|but|while)\b)[a-z-]+\s+){0,2}\Z"
)
_CONTINUES = re.compile(r"(?:[(,/→]|->|\b(?:to|from|as|and|or|vs\.?|versus|with|against))\s*\Z", re.IGNORECASE)
_OUT_OF = re.compile(r"\s*(?:/|(?:out\s+)?of(?:\s+the)?)\s*(\d[\d,]{0,12})(?<!,)")

_CI = r"\b(?:CIs?|intervals?)\b"
_OPENS_INTERVAL = rf"(?:[(\[]|{_CI}[\s:,=)\]]*(?:of|was|from)?)\s*"
_TO = r"\s*(?:[–,-]|to)\s*"
_LOW_END = re.compile(rf"{_OPENS_INTERVAL}\Z", re.IGNORECASE)
_HIGH_END = re.compile(rf"{_OPENS_INTERVAL}[\d.·]+%?{_TO}\Z", re.IGNORECASE)
_OF_AN_INTERVAL = re.compile(rf"{_CI}|\b(?:lower|upper|low|high)\b", re.IGNORECASE)

_LOOK = re.compile(r"\blook[\s-]+(?:[^\s:]+:)?(\d+)\b", re.IGNORECASE)
_AT_LOOK = re.compile(rf"(?:\A\W*|\b(?:at|in|for)\s+){_LOOK.pattern}", re.IGNORECASE)

_AT_MOST = re.compile(r"(?:<=?|≤|\b(?:below|under|at\s+most|(?:less|fewer|lower)\s+than))\s*\Z", re.IGNORECASE)
_AT_LEAST = re.compile(
    r"(?:(?<![-=])>=?|≥|\b(?:above|over|at\s+least|(?:more|greater|higher)\s+than|exceed(?:s|ed|ing)?))\s*\Z",
    re.IGNORECASE,
)
_NO_VALUE_BEFORE = re.compile(
    r"(?:±|\b(?:than|by)|\bthreshold\s+of|\b(?:target|goal)\b[a-z\s]{0,20})\s*\Z", re.IGNORECASE
)
_NO_VALUE_AFTER = re.compile(r"\s+or\s+(?:more|less|higher|lower|better|above|below)\b")
_OTHERS = re.compile(
    rf"\bet\s+al\.?,?\s*(?:{re.escape(CITED)}|\(\d{{4}}\w?\))?\s*(?:report|reach|achiev|obtain|attain|found|show)"
    r"|\b(?:earlier|previous|prior|published|other)\s+(?:work|stud(?:y|ies)|papers?|authors)\b",
    re.IGNORECASE,
)
_OURS = re.compile(r"\b(?:we|ours?|here|this\s+(?:work|study|paper))\b", re.IGNORECASE)
_OTHER_DATA = re.compile(
    r"\b(?:train(?:ing)?|development|cross-validat\w+|inter-?\s?(?:reader|observer|rater))[\s-]+(?:set\s+)?"
    r"(?:balanced|acc|agreement|AU|recall|log)(?:(?!test|sealed|held)[^\d;])*\Z",
    re.IGNORECASE,
)
_OF_CALLS = re.compile(r"\b(?:tile|sample|image|patch|case|call|prediction)(?:e?s)?\b", re.IGNORECASE)


class Vocabulary:
    """Finds the words that name metrics. A *family* is the metrics that one word names, such as every recall.

    Args:
        own: The names that analyses gave to their figures. Each is a family too.
    """

    def __init__(self, own: Iterable[str]) -> None:
        names = sorted(own, key=lambda name: (-len(name), name))
        words = {name: r"[\s_-]+".join(map(re.escape, re.split(r"[\s_-]+", name))) for name in names}
        words |= WORDS | _OTHER_WORDS
        self._families = list(words)
        self._words = re.compile(rf"\b(?:{'|'.join(f'({each})' for each in words.values())})\b", re.IGNORECASE)

    def _family(self, word: re.Match[str]) -> str:
        return self._families[(word.lastindex or 1) - 1]

    def _named_in(self, text: str) -> list[str]:
        return [self._family(word) for word in self._words.finditer(text)]

    def nearby(self, figure: Figure) -> list[str]:
        """Return the families that the figure's sentence names."""
        return self._named_in(f"{figure.before} | {figure.after}")

    def beside(self, figure: Figure) -> list[str]:
        """The families that lead up to a figure or directly follow it, or else head its column or row."""
        heading = self._named_in(figure.column) or self._named_in(figure.row)
        if _ends_an_interval(figure):
            named = self._named_in(figure.before)[-1:] or heading[:1] or self._named_in(figure.after)[:1]
            return [INTERVAL if named == ["accuracy"] else FOREIGN] if named else []
        leading = [
            self._family(word)
            for word in self._words.finditer(figure.before)
            if _LEADS_UP.match(gap := figure.before[word.end() :]) and not _RESULT.search(gap)
        ]
        following = self._words.search(figure.after)
        # In "accuracy 94.3% balanced 92.1%", the second word belongs to the figure after it.
        is_taken = leading and following and re.match(r"[\s:=]*\d", figure.after[following.end() :])
        if following and not is_taken and _FOLLOWS.match(figure.after[: following.start()]):
            return [self._family(following)]
        return leading or heading

    def doubt(self, figure: Figure) -> str | None:
        """Return why a figure beside a metric's name may not be this study's value of it, or None."""
        if relation(figure) or _NO_VALUE_BEFORE.search(figure.before[-40:]) or _NO_VALUE_AFTER.match(figure.after):
            return "a bound or a difference"
        since_ours = _OURS.split(figure.before)[-1]
        if _OTHERS.search(since_ours) or CITED in figure.row or "et al" in figure.row:
            return "someone else's"
        nearby = self.nearby(figure)
        is_share = figure.percent and re.match(r"\s+of\s", figure.after) and "correct" not in nearby
        is_lone_digit = figure.whole and figure.digits == 1 and len(set(nearby)) == 1
        if is_share or (is_lone_digit and not _OF_CALLS.search(f"{figure.before} {figure.after}")):
            return "about something else"
        return None


def _ends_an_interval(figure: Figure) -> bool:
    close = (f"({figure.before}" if re.search(_CI, figure.column) else figure.before)[-40:]
    return bool(_HIGH_END.search(close) or (_LOW_END.search(close) and re.match(rf"{_TO}\d", figure.after)))


def carries_on(figure: Figure) -> bool:
    """Return True if a metric named earlier can apply to the figure, unlike "accuracy 94% and prevalence 9%"."""
    return not _RESULT.search(figure.before) or bool(_CONTINUES.search(figure.before[-20:]))


def may_end_an_interval(figure: Figure) -> bool:
    """Return True if the figure is written as an interval's end, or follows a word such as "CI"."""
    return _ends_an_interval(figure) or bool(_OF_AN_INTERVAL.search(f"{figure.column} {figure.before[-60:]}"))


def relation(figure: Figure) -> Callable[[Fraction, Fraction], bool] | None:
    """For a bound such as "p < 0.001", return the test ``(true value, figure)`` that must hold. Otherwise None."""
    close = figure.before[-20:]
    return operator.le if _AT_MOST.search(close) else operator.ge if _AT_LEAST.search(close) else None


def out_of(figure: Figure) -> int | None:
    """Return the total that follows a count, such as the 5,380 of "5,073/5,380", or None."""
    found = _OUT_OF.match(figure.after)
    return int(found[1].replace(",", "")) if found else None


def is_of_other_data(figure: Figure) -> bool:
    """Return True if the figure is said to be a training, cross-validated or inter-reader score."""
    return bool(_OTHER_DATA.search(figure.before) or _OTHER_DATA.search(figure.column))


def looks_named(figure: Figure) -> set[int]:
    """Return the numbers of the looks that the figure's headings name, or else that its sentence names."""
    return set(
        map(int, _LOOK.findall(f"{figure.row} {figure.column}") or _LOOK.findall(f"{figure.before} {figure.after}"))
    )


def look_meant(figure: Figure) -> int | None:
    """Return the number of the one look that the figure is plainly given to, or None."""
    if len(looks := looks_named(figure)) != 1:
        return None
    leading = _AT_LOOK.search(figure.before)
    led_to = leading and not re.search(r"[\d;]|\b(?:and|but)\b", figure.before[leading.end() :])
    in_prose = led_to or re.match(r"\s+(?:at|in|for)\s+look\b", figure.after)
    return looks.pop() if in_prose or _LOOK.search(f"{figure.row} {figure.column}") else None
