"""NumPy, imported when it is first used. A task's module defines its metrics, which ``status`` reads without it."""

import importlib
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Array: TypeAlias = NDArray[Any]
else:

    class _LazyNumpy:
        def __getattr__(self, name: str) -> Any:
            value = getattr(importlib.import_module("numpy"), name)
            setattr(self, name, value)
            return value

    np = _LazyNumpy()
    Array = Any

__all__ = ["Array", "np"]
