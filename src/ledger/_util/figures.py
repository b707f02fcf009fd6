"""Figures as people read them, rounded once from the exact value, with halves going away from zero.

Rounding twice is how 92.148% becomes 92.15% and then 92.2%.
"""

import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from typing import Any

Number = Fraction | int | float

DIGITS_STORED = 5


def exact(value: Number) -> Fraction:
    """Return a number as a fraction. A float stands for the decimal that it prints as: 0.1235 is 247/2000."""
    if isinstance(value, float):
        return Fraction(str(value))
    return Fraction(value)


def decimal(value: Number, places: int) -> str:
    """Write a number with ``places`` decimal places: ``decimal(Fraction(2, 3), 3)`` is ``0.667``."""
    number = exact(value)
    units = int(abs(number) * 10**places + Fraction(1, 2))
    whole, rest = divmod(units, 10**places)
    sign = "-" if number < 0 and units else ""
    if places:
        return f"{sign}{whole}.{rest:0{places}}"
    return f"{sign}{whole}"


def percent(value: Number, places: int = 1) -> str:
    """Write a share as a percentage with ``places`` decimal places, such as ``94.3%``."""
    return decimal(exact(value) * 100, places) + "%"


def significant(value: Number, digits: int) -> Decimal:
    """Round a number to ``digits`` significant digits."""
    number = exact(value)
    context = Context(prec=digits, rounding=ROUND_HALF_UP, Emin=-(10**9))
    return context.divide(Decimal(number.numerator), Decimal(number.denominator))


def stored(value: Number) -> str:
    """Return a figure as an entry stores it: five significant digits, since more could spell out labels.

    Tables show three decimals. Where five digits would lie halfway between two such, a sixth says which is nearer.
    """
    rounded = significant(value, DIGITS_STORED)
    if Fraction(rounded) * 1000 % 1 == Fraction(1, 2):
        finer = significant(value, DIGITS_STORED + 1)
        if finer != rounded:
            return f"{finer:f}"
    return f"{rounded:f}"


def p_value(value: Number) -> str:
    """Write a p-value to two significant digits, such as ``0.031`` or ``3.7e-9``."""
    rounded = significant(value, 2)
    if 0 < rounded < Decimal("0.001"):
        return f"{rounded:.1e}"
    return f"{rounded:f}"


# An exact figure that can be formatted like a float, which a plain fraction cannot before Python 3.12.

_FIXED_POINT = re.compile(r".*?(?:\.(?P<places>\d+))?(?P<kind>[fF%])")


class Exact(Fraction):
    """A fraction that takes a float's formats, as in ``f"{accuracy:.1%}"``, and whose ``repr`` is a float's.

    A half is rounded away from zero, as reports round it. ``str`` gives the fraction itself.
    """

    __slots__ = ()

    def __format__(self, spec: str, /) -> str:
        if not spec:
            return str(self)
        fixed = _FIXED_POINT.fullmatch(spec)
        if fixed:
            places = int(fixed["places"] or 6) + (2 if fixed["kind"] == "%" else 0)
            return format(float(decimal(self, places)), spec)
        return format(float(self), spec)

    def __repr__(self) -> str:
        return repr(float(self))


def _staying_exact(operation: Callable[..., Any]) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        result = operation(*operands)
        if isinstance(result, Fraction):
            return Exact(result)
        return result

    return method


# So that `100 * accuracy` and `ours - theirs` can be formatted too.
for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "rtruediv", "pow", "neg", "abs", "round"):
    setattr(Exact, f"__{_name}__", _staying_exact(getattr(Fraction, f"__{_name}__")))
