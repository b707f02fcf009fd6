"""What the words around a figure name: a metric, a model, a subgroup and so on.

The tables at the top are all the English that it knows. A figure among any other words agrees with nothing.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from ledger.manuscripts.documents import Figure
from ledger.manuscripts.plain import CITED
from ledger.manuscripts.settings import CUT_OFF, TIME, SettingWords, settings_in

METRICS = {
    "balanced_accuracy": r"balanced(?:[\s_-]+(?:accurac(?:y|ies)|agreement|acc))?|b(?:al\.?[\s_-]*)?acc(?:uracy)?"
    r"|(?:mean|macro|average)(?:[\s-]+(?:averaged|per[\s-]class|class))?[\s-]+recall",
    "baseline": r"majority(?:[\s-]+class)?(?:\s+baseline)?(?:\s+accuracy)?",
    "accuracy": r"accurac(?:y|ies)|acc|agreement",
    "sensitivity": r"sensitivit(?:y|ies)|sens",
    "specificity": r"specificit(?:y|ies)|spec",
    "ppv": r"positive\s+predictive\s+value",
    "npv": r"negative\s+predictive\s+value",
    "auprc": r"AUPR|PR[\s-]AUC|AUC[\s-]PR|average\s+precision|area\s+under\s+the\s+precision\W+recall\s+curve",
    "auroc": r"AUC[\s-]ROC|(?:ROC[\s-])?AUCs?|area\s+under\s+the\s+(?:ROC\s+|receiver[\w\s-]{1,30})?curve",
    "log_loss": r"logloss|cross[\s-]entropy",
    "brier": r"Brier",
    "kappa_quadratic": r"quadratic(?:ally)?[\s-]+(?:weighted\s+)?(?:kappa|κ)",
    "kappa": r"(?:Cohen['’]s\s+)?(?:kappa|κ)",
    "r2": r"R\^2",
    "rmse": r"root[\s-]mean[\s-]squared?\s+error",
    "mae": r"mean\s+absolute\s+error",
    "oe_ratio": r"O\s?[:/]\s?E(?:\s+ratio)?|observed[\s-]+to[\s-]+expected(?:\s+ratio)?",
    "uno_c": r"Uno['’]s\s+(?:C(?:[\s-](?:index|statistic))?|concordance(?:\s+index)?)",
    "c_index": r"(?:Harrell['’]s\s+)?(?:concordance(?:\s+index)?|C[\s-](?:index|statistic))|Harrell['’]s\s+C",
    "net_benefit_all": r"net\s+benefit\s+(?:of|for)\s+treat(?:ing)?[\s-]+(?:all|everyone)"
    r"|treat[\s-]all\s+net\s+benefit",
    "correct": r"correct(?:ly)?|right",
    "p": r"sign\s+test\W+(?:\w+\s+)?p",
    "a metric that no look has": r"p(?:[\s-]values?)?|top-[2-9]\W+accuracy",
}
"""Other words for a metric than its own name. Where two could match, the first wins."""

ALSO_CALLED = {
    "accuracy": {"correct"},
    "correct": {"accuracy"},
    "auroc": {"c_index"},
    "sensitivity_at": {"sensitivity"},
    "specificity_at": {"specificity"},
    "recall": {"sensitivity", "accuracy", "correct"},
    "sensitivity": {"recall"},
    "precision": {"ppv"},
    "ppv": {"precision"},
}
"""The other metrics whose words may stand for a metric. A class's accuracy, for one, is its recall."""

OURS, TEST, WHOLE_SET, SOME_SUBGROUP = "ours", "the test set", "the whole set", "some subgroup"
_OTHER_LEVEL = "otherlevel"
"""Stands for an interval's level where that is not 95%."""
_QUALIFIERS = {
    ("author", OURS): r"we|ours?|this\s+(?:work|study|paper)",
    ("author", "others"): rf"{re.escape(CITED)}|et\s+al|they|their|literature"
    r"|(?:earlier|previous|prior|published|other|related|original)\s+(?:work|stud(?:y|ies)|papers?|authors|models)",
    ("data", TEST): r"test(?:ing)?|sealed|held[\s-]out|external(?:\s+validation)?",
    (
        "data",
        "other",
    ): r"train(?:ing)?|dev(?:elopment)?|derivation|val|(?<!external\s)validation|cross-validat\w+|tuning"
    r"|folds?|ablations?|sensitivity\s+analys[ie]s|simulations?"
    r"|inter-?\s?(?:reader|observer|rater)|(?:one|each|worst|best)\s+(?:slide|group|patient|seed)",
    ("subgroup", WHOLE_SET): r"overall|pooled|(?:full|whole|entire)\s+(?:test\s+)?(?:set|cohort|data)",
    ("column", SOME_SUBGROUP): r"subgroup|hospital|site|cent(?:re|er)",
    ("method", "named"): r"Clopper\W+Pearson|exact(?!\W+(?:match|sign))|Wald|Agresti\W+Coull|Jeffreys|bootstrap\w*"
    rf"|credible|{_OTHER_LEVEL}",
    (
        "doubt",
        "a bound or a difference",
    ): r"than|by(?=\s*(?:about\s*)?;)|above|below|over|under|least|most|exceed\w*|differen\w+|bounds?"
    r"|at\s+(?:an?\s+\w+\s+of\s+)?;"  # as in "at a prevalence of 10%"
    r"|at\s+(?:\w+\s+){0,2}(?:sensitivity|specificity)"  # as in "at a high specificity"
    r"|limits?|range|IQR|S[DE]|threshold\s+of|target|goal|points?|or\s+(?:more|less|higher|lower|better)",
}
"""Words that say whose figure it is, of which data, or that it is no value of the metric at all."""

_ASIDES = re.compile(
    r"\A\W*(?:as\s+(?:shown|seen|expected|predicted)|despite|in\s+(?:summary|conclusion|addition|total))\b[^,\d]*\d*,"
    r"|\((?:see\s+)?(?:Table|Fig(?:ure|\.)?)\s*\w{0,4}\)",
    re.IGNORECASE,
)
"""Words that open a sentence or point to a table, and cannot change which figure is meant."""
_CONCLUSION = re.compile(
    r",\s+(?:which|so|although|though|(?:indicat|suggest|show|demonstrat|confirm|outperform|support|mak)ing)\b.*",
    re.IGNORECASE | re.DOTALL,
)
"""What a sentence goes on to make of a figure that it has given."""
_NARROWING = re.compile(
    r"\b(?:in|among|at|on|after|before|when|where|if|with|without|within|under|using|across|per|only|excluding|from"
    rf"|for(?!\s+(?:predicting|detecting|diagnosing|identifying)))\b|[(†‡*]|{re.escape(CITED)}",
    re.IGNORECASE,
)
"""What can follow a figure to say that it is of some other data, as in "0.95 among smokers"."""
_RESTRICTION = re.compile(r"\s*(?:In|Among|For)\s([^,]{1,60}),")
"""The opening of a sentence that may turn to some part of the data, as in "In women,"."""

NEUTRAL = frozenset(
    re.split(
        r"\s+",
        """a an by the this its it s of on in at for with and or all as to is are was were has had have which here also
        reach reaches reached achieve achieves achieved achieving attained obtained gave gives got yielded scored showed
        appears called classified model classifier frozen score coefficient set data cohort
        sample samples tile tiles image images patient patients case cases row rows n ci confidence interval wilson
        look confirmatory pre specified planned adaptive exploratory respectively
        achieves yields yielding produced produces demonstrated demonstrates shows showing delivered exhibited recorded
        reaching giving resulted resulting performed performs discriminated measured found observed evaluated applied
        stood came be been being that when well very good high excellent strong impressive independent unseen final
        proposed performance discrimination value result results dataset participants total however moreover notably
        furthermore finally indeed about approximately around""",
    )
)
"""Words that cannot change which figure is meant."""

Named = dict[str, set[str]]
"""What some words name, by aspect, as in ``{"metric": {"auroc"}, "model": {"full"}}``."""

_ANY = r"[-−]?\d*[.·,]?\d+(?:\s?%)?"
_DECIMAL = re.compile(r"(?<![\w.])(?:\d*[.·]\d+x?(?:e-?\d+)?(?:\s?%)?|\d+\s?%)")
_NUMBER = re.compile(rf"(?<![\w.]){_ANY}(?:,\d{{3}})*x?")
_JOINT = re.compile(
    r"(?:, *)?\b(?:and|or|but|while|whereas|to|vs|versus|against|compared\s+(?:with|to))\b|[,;(/→]", re.I
)
_LEVEL = re.compile(r"\d\d(?:\.\d)?\s?%(?=\s*(?:CI|confidence|interval|Wilson))", re.I)
_CI = r"\b(?:CIs?|intervals?)\b"
_OPENS = rf"(?:[(\[]|(?:[,;(\[]\s*)?(?:confidence\s+)?(?:interval\s+\[)?{_CI}[\s:,=)\]]*(?:of|was|from)?)\s*"
_TO = r"\s*(?:[–,-]|to)\s*"
_INTERVAL = re.compile(rf"{_OPENS}(?P<low>{_ANY}){_TO}(?P<high>{_ANY})\s*[)\]]?", re.I)
_OUT_OF = re.compile(r"\s*(?:/|(?:out\s+)?of(?:\s+the)?)\s*(\d+(?:[,\u202f\u2009]\d{3})*)")
_IS_TOTAL = re.compile(r"\d\s*(?:/|(?:out )?of(?: the)?)\s*\Z")
_COUNTS = {"correct", "gained", "lost", "changed"}
_STATEMENT = re.compile(r"(?:\b[\w-]+\s+)?\b[\w-]{2,}\s*(?:\b(?:was|is|of)|[=:])\s*\Z")
_LOOK = re.compile(r"\b(?:look[\s-]+(?:[^\s:]+:)?|(?<=[^\W\d]):)(\d+)\b", re.I)
_AT_MOST = re.compile(r"(?:<=?|≤|\b(?:below|under|at\s+most|(?:less|fewer|lower)\s+than))\s*\Z", re.I)
_AT_LEAST = re.compile(
    r"(?:(?<![-=])>=?|≥|\b(?:above|over|at\s+least|(?:more|greater|higher)\s+than|exceed(?:s|ed|ing)?))\s*\Z", re.I
)


@dataclass(frozen=True)
class Phrase:
    """What a figure's words say that it is."""

    own: Named
    """What its own clause names, with its row and column."""
    named: Named
    """The same, with each aspect that these leave open taken from the rest of the sentence."""
    stated: Named
    """What it is beyond doubt called: ``own`` if all those words are known, or else the name in "accuracy was"."""
    end: Literal["low", "high"] | None
    """Which end of an interval it is written as."""
    is_plain: bool
    """True if every word that could qualify it is known."""
    is_beside: bool
    """True unless unknown words come between it and the metric's name, as in "accuracy 9% and humidity 8%"."""
    is_count: bool = False
    is_result: bool = True
    """False for most whole numbers, which are years, sizes and the like."""
    is_attributed: bool = False
    """True if known words before it name a model and a metric, and the rest of its sentence narrows nothing."""


class Vocabulary:
    """Reads the words around figures.

    Args:
        names: The study's own names, each with its aspect and meaning, as in ``{"va": ("subgroup", "va")}``.
        sizes: The sizes of its sets and subgroups. Any other whole number, such as an age, is an unknown word.
        settings: The cut-offs and times of its figures, by aspect.
    """

    def __init__(self, names: Mapping[str, tuple[str, str]], sizes: Collection[int], settings: Named) -> None:
        self._settings = settings
        self._setting_words = SettingWords(with_times=bool(settings[TIME]))
        self._sizes = {str(each) for each in sizes}
        self._patterns = [
            (re.compile(rf"(?<!\w)(?:{words})(?!\w)", re.I), ("metric", name)) for name, words in METRICS.items()
        ]
        self._patterns += [
            (re.compile(rf"(?<!\w)(?:{words})(?!\w)", re.I), each) for each, words in _QUALIFIERS.items()
        ]
        self._names = {_spaced(name): meaning for name, meaning in names.items()}
        spelt = [r"[\s_=-]+".join(map(re.escape, name.split())) for name in sorted(self._names, key=len, reverse=True)]
        self._own_names = re.compile(rf"(?<!\w)(?:{'|'.join(spelt) or '(?!)'})(?!\w|[.,]\d)", re.I)

    def read(self, figure: Figure) -> Phrase:
        """Return what the words of a figure's sentence, row and column say that it is."""
        sentence = figure.before + figure.written + figure.after
        for aspect, meaning, found in settings_in(sentence, with_times=self._setting_words.with_times):
            if found.start() <= len(figure.before) < found.end():
                # In "at 61.5% specificity" it may be a result after all, unless the study has that very setting.
                is_result = not figure.whole and meaning not in self._settings[aspect]
                return Phrase({}, {}, {}, None, is_plain=False, is_beside=False, is_result=is_result)
        texts = (figure.before, figure.after, figure.row, figure.column)
        before, after, row, column = map(self._setting_words.put_into, texts)
        figure = replace(figure, before=before, after=after, row=row, column=column)
        before, after, end = _without_intervals(figure)
        before = _ASIDES.sub(" ", before)
        after = _CONCLUSION.sub("", _ASIDES.sub(" ", after))
        total = _OUT_OF.match(after) if figure.whole else None
        after_total = after[total.end() :] if total else after
        lead, tail, rest = _clauses(before, after_total, figure.whole)
        headings = _without_level(f"{figure.row} ; {figure.column}")
        out_of = total[1] if total else ""
        own, clause_is_plain = self._scan(f"{headings} ; {lead} ; {out_of} {tail}")
        around, around_is_plain = self._scan(rest)
        is_share = figure.percent and re.match(r"\s+of\s", after) and "correct" not in own.get("metric", ())
        if relation(figure) or is_share or before.rstrip().endswith("±"):
            own["doubt"] = {"a bound, a spread or a share"}
        named = {aspect: said for aspect, said in (around | own).items() if end or aspect != "method"}
        is_plain = clause_is_plain and around_is_plain and "metric" in named
        statement = _STATEMENT.search(lead[-60:])
        stated: Named = {}
        if clause_is_plain:
            stated = own
        elif statement:
            stated = self._scan(statement[0])[0]
        if not figure.whole:
            near, near_is_plain = self._scan(f"{headings} ; {_JOINT.split(lead)[-1]} ; {_JOINT.split(tail)[0]}")
            is_beside = "metric" in near or near_is_plain
            opening, opening_is_plain = self._scan(f"{headings} ; {before}")
            is_attributed = opening_is_plain and {"model", "metric"} <= opening.keys() and not _NARROWING.search(after)
            return Phrase(own, named, stated, end, is_plain, is_beside, is_attributed=is_attributed)
        if total and re.sub(r"\D", "", total[1]) in self._sizes:  # it may be the score of a whole set
            named.setdefault("metric", {"correct"})
            return Phrase(own, named, stated, end, is_plain, clause_is_plain or "metric" in own, is_count=True)
        is_count = bool(own.get("metric", set()) & _COUNTS)
        is_value = "metric" in own and bool(statement or not before.strip()) and str(figure.value) not in self._sizes
        is_result = (is_count or is_value) and not _IS_TOTAL.search(before)
        return Phrase(own, named, stated, end, is_plain, clause_is_plain, is_count, is_result)

    def is_about_others(self, figure: Figure, named: Named) -> bool:
        """Return True if a figure's ``context`` speaks of other people's work or of other data.

        The nearest words that say whose, or of which data, decide. Those of its own sentence, ``named``, come first.
        """
        said = [named]
        for text in figure.context:
            found, _ = self._scan(text.replace(CITED, ""))  # a citation is as often for a method
            opening = _RESTRICTION.match(text)
            if re.search(r"\bsubgroups?\b", text, re.I) or (opening and not self._scan(opening[1])[1]):
                found.setdefault("data", {"other"})
            said.append(found)
        authors: list[set[str] | None] = []
        for aspects in said:
            if "model" in aspects or "look" in aspects:
                authors.append({OURS})
            else:
                authors.append(aspects.get("author"))
        data = [each.get("data") for each in said]
        return next(filter(None, authors), None) == {"others"} or next(filter(None, data), None) == {"other"}

    def settings_before(self, figure: Figure) -> Named:
        """Return the nearest cut-off and time in a figure's ``context``, as in the caption "Results at 3 years"."""
        nearest: Named = {}
        for text in figure.context:
            found, _ = self._scan(self._setting_words.put_into(text))
            nearest = {aspect: found[aspect] for aspect in (CUT_OFF, TIME) if aspect in found} | nearest
        return nearest

    def _scan(self, text: str) -> tuple[Named, bool]:
        """What ``text`` names, and whether all its other words are neutral. The longest name wins, then the study's."""
        found = [
            (each, self._names.get(_spaced(each[0]), ("doubt", "unclear"))) for each in self._own_names.finditer(text)
        ]
        found += self._setting_words.found_in(text)
        found += [(each, ("look", each[1])) for each in _LOOK.finditer(text)]
        found += [(each, meaning) for pattern, meaning in self._patterns for each in pattern.finditer(text)]
        named: Named = defaultdict(set)
        rest = ""
        reached = 0
        for words, (aspect, meaning) in sorted(found, key=lambda pair: (pair[0].start(), -pair[0].end())):
            if words.start() >= reached:
                named[aspect].add(meaning)
                rest += text[reached : words.start()] + " "
                reached = words.end()
        rest = re.sub(r"(?<=\d)[,\u202f\u2009](?=\d{3})", "", rest + text[reached:])
        left = re.findall(r"\w+|[<>≤≥≠±Δ?†‡]", rest.casefold())
        return dict(named), all(word in NEUTRAL or word in self._sizes for word in left)


def _spaced(name: str) -> str:
    return " ".join(re.split(r"(?<=.)[\s_=-]+", name.lower())).strip()


def _clauses(before: str, after: str, is_whole: bool) -> tuple[str, str, str]:
    """A figure's own words before it and after it, and the rest of its sentence that may hold for it too."""
    after = after.replace(CITED, " cited ")  # a citation after a figure does not say that it is another's
    after = re.sub(r"\A\s*\([\d,\s]+(?:/|of)[\d,\s]+\)", "", after)  # as in "94.3% (5,073/5,380)"
    after = after[: next((each.start() for each in _joints(after) if each[0] == ";" and "(" not in before), None)]
    others = _NUMBER if is_whole else _DECIMAL
    *earlier, lead = others.split(before)
    tail, *later = others.split(after)
    # Words between two figures belong to both, unless a comma or a word such as "and" parts them.
    joints = _joints(lead)
    if earlier and joints:
        earlier.append(lead[: joints[0].start()])
        lead = lead[joints[0].end() :]
    joints = _joints(tail)
    if later and joints:
        tail = tail[: joints[-1].start()]
    return lead, tail, " ; ".join([*earlier[:1], *(_JOINT.sub(";", each) for each in earlier[1:]), *later[-1:]])


def _joints(gap: str) -> list[re.Match[str]]:
    """What parts two figures' words. Brackets that close again, as in "0.86 (full) and 0.74", part nothing."""
    return list(_JOINT.finditer(re.sub(r"\([^()]*\)", lambda each: " " * len(each[0]), gap)))


def _without_level(text: str) -> str:
    return _LEVEL.sub(lambda level: "" if re.fullmatch(r"95\s?%", level[0]) else f"{_OTHER_LEVEL} ", text)


def _without_intervals(figure: Figure) -> tuple[str, str, Literal["low", "high"] | None]:
    """The words before and after a figure. An interval's end gets those of the figure whose interval it is."""
    before = _without_level(figure.before)
    after = _without_level(figure.after)
    if re.search(_CI, figure.column) and re.fullmatch(rf"\s*{_ANY}{_TO}{_ANY}\s*", f"{before}0{after}"):
        before = f"({before}"
    end: Literal["low", "high"] | None = None
    sentence = f"{before}0{after}"
    for interval in _INTERVAL.finditer(sentence):
        if len(before) in (interval.start("low"), interval.start("high")):
            end = "low" if len(before) == interval.start("low") else "high"
            before = sentence[: interval.start()]
            after = sentence[interval.end() :]
            estimates = list(_DECIMAL.finditer(before))
            if estimates:
                after = before[estimates[-1].end() :] + after
                before = before[: estimates[-1].start()]
            break
    return _INTERVAL.sub(" ", before), _INTERVAL.sub(" ", after), end


def relation(figure: Figure) -> Callable[[Fraction, Fraction], bool] | None:
    """For a bound such as "p < 0.001", return the test ``(true value, figure)`` that must hold. Otherwise None."""
    close = figure.before[-20:]
    if _AT_MOST.search(close):
        return operator.le
    return operator.ge if _AT_LEAST.search(close) else None
