"""All that differs between operating systems. No other package asks which one it is running on.

``interface`` says what a system must do, above all to run a command and end every process of it. ``linux`` and
``macos`` share most of that in ``posix``, and ``windows`` stands alone. ``SYSTEM`` is the one that is running.
"""

import sys

from ledger.system.interface import RunningCommand, System

__all__ = ["SYSTEM", "RunningCommand"]

SYSTEM: System
if sys.platform == "win32":
    from ledger.system.windows import Windows

    SYSTEM = Windows()
elif sys.platform == "darwin":
    from ledger.system.macos import MacOS

    SYSTEM = MacOS()
else:
    from ledger.system.linux import Linux

    SYSTEM = Linux()
