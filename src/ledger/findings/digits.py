"""Comparing the digits of a written figure with an exact value of the ledger."""

import re
from fractions import Fraction

from ledger.base import figures
from ledger.findings.catalogue import StudyFigure
from ledger.manuscripts.documents import Figure
from ledger.tasks.metrics import PLACES_SHOWN

_IN_POINTS = re.compile(r"\s*(?:(?:percentage[\s-])?points?\b|pp\b|(?:[–-]|to)\s*[-−]?[\d.]+\s?%)")


def scale_of(known: StudyFigure, figure: Figure) -> int:
    """Return 100 if ``figure`` gives the value as a percentage, even with no % sign, and otherwise 1."""
    if known.metric.spec.bounds[1] != 1 or abs(known.value) > 1 or figure.macro:
        return 100 if figure.percent and abs(known.value) <= 1 else 1
    is_headed = "%" in re.sub(r"95\s?%", "", f"{figure.column} {figure.row}")
    in_points = known.metric.end != "diff.p" and (is_headed or _IN_POINTS.match(figure.after))
    return 100 if figure.percent or abs(figure.value) > 1 or in_points else 1


def units_off(known: StudyFigure, figure: Figure) -> Fraction:
    """Return how far ``figure`` is from the value, in units of its last digit, or of the last that the look kept."""
    scale = scale_of(known, figure)
    unit = Fraction(10) ** figure.exponent
    if known.result and known.result.scoring.intervals == "sample" and known.metric.name in ("auroc", "log_loss"):
        unit = max(unit, Fraction(scale, 10**PLACES_SHOWN))
    elif known.result and known.value and known.metric.spec.shown_as == "decimal":
        unit = max(unit, scale * Fraction(10) ** (figures.significant(known.value, 5).adjusted() - 4))
    return abs(known.value * scale - Fraction(figure.value)) / unit


def rounds(known: StudyFigure, figure: Figure) -> bool:
    """True if ``figure`` is a correct rounding of the value."""
    return units_off(known, figure) <= Fraction(1, 2)


def is_one_off(known: StudyFigure, figure: Figure) -> bool:
    """True if ``figure`` misses the value by one unit in its last digit."""
    return Fraction(1, 2) < units_off(known, figure) <= Fraction(3, 2) and not _vanishes(known, figure)


def _vanishes(known: StudyFigure, figure: Figure) -> bool:
    """True for a p value that would round to nought at the digits of ``figure``, which nobody writes."""
    is_p = known.metric.name == "p" or known.metric.end == "diff.p"
    return is_p and known.value < Fraction(10) ** figure.exponent / 2


def written_like(known: StudyFigure, figure: Figure) -> str:
    """Return the value in the notation of ``figure``, with as many digits."""
    value = known.value * scale_of(known, figure)
    if re.search("[eE×x^⁻]", figure.written.partition("per")[0]):
        return f"{figures.significant(value, figure.digits):e}"
    if known.metric.kind == "count":
        return f"{int(value):,}"
    if _vanishes(known, figure):
        return figures.p_value(value)
    return figures.decimal(value, -figure.exponent) + ("%" if figure.percent else "")
