"""The report of a ledger, in five formats. The same ledger always gives the same bytes.

A report is made in three steps:

1. ``content`` gathers what it says from a verified ledger. ``limits`` and ``methods`` put some of that into sentences.
2. ``outline`` arranges it as blocks (``_util/blocks.py``), with sections from ``abstract``, ``statements``,
   ``results``, ``custody``, ``tripod`` and ``audit``, and pictures from ``charts``. Each figure is worded by
   ``scoring/presenter.py``, and ``wording`` has the plain phrases that several sections share.
3. A writer turns the blocks into Markdown, HTML or LaTeX.

The JSON and CSV reports are written straight from the content. ``formats`` lists all five.
"""
