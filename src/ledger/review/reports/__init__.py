"""What leaves the laboratory. The same ledger always gives the same bytes.

``content`` gathers everything that a report says from a verified ledger; ``limits`` and ``methods`` put some of it
into words. ``outline`` arranges it as ``blocks``, with sections from ``summary``, ``timeline`` and ``outcomes``.
``markdown``, ``html`` and ``latex`` turn blocks into text, ``sheet`` is the CSV, and ``formats`` lists them all.
``intervals`` words a look's interval for all of them, and ``agreement`` checks a report that another version wrote.
"""
