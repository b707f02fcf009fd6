"""What to tell a second person who has a copy of a project. A ledger has one writer, so they submit to it."""

HOW_TO_SUBMIT = (
    "A co-author submits to the ledger that holds the set: its owner runs `ledger author add` and `ledger offer`, and "
    "the co-author runs `ledger site add` and `ledger submit` in a project of their own (`ledger init` in another "
    "folder)."
)
WITHOUT_KEYS = (
    f"so the ledger can be verified and reported here, but not added to. {HOW_TO_SUBMIT} If you began this ledger "
    "yourself, check that LEDGER_HOME names your own keeper, or restore your backup with `ledger keeper restore`."
)
"""The end of a sentence which says that a keeper lacks a ledger's keys."""
