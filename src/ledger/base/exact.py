"""An exact figure that can be formatted like a float, which a plain fraction cannot before Python 3.12."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from ledger.base import figures

_FIXED_POINT = re.compile(r".*?(?:\.(?P<places>\d+))?(?P<kind>[fF%])")


class Exact(Fraction):
    """A fraction that takes a float's formats, as in ``f"{accuracy:.1%}"``, and whose ``repr`` is a float's.

    A half is rounded away from zero, as reports round it (rule 13). ``str`` gives the fraction itself.
    """

    __slots__ = ()

    def __format__(self, spec: str, /) -> str:
        if not spec:
            return str(self)
        if fixed := _FIXED_POINT.fullmatch(spec):
            places = int(fixed["places"] or 6) + (2 if fixed["kind"] == "%" else 0)
            return format(float(figures.decimal(self, places)), spec)
        return format(float(self), spec)

    def __repr__(self) -> str:
        return repr(float(self))


def _staying_exact(operation: Callable[..., Any]) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        result = operation(*operands)
        return Exact(result) if isinstance(result, Fraction) else result

    return method


# So that `100 * accuracy` and `ours - theirs` can be formatted too.
for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "rtruediv", "pow", "neg", "abs", "round"):
    setattr(Exact, f"__{_name}__", _staying_exact(getattr(Fraction, f"__{_name}__")))
