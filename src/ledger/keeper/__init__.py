"""This account's store outside the project. Whatever needs a private key or a sealed byte happens in this package.

The keeper takes a request and gives back entries. Code outside it imports only these modules:

``keeper``        ``Keeper``: reading a ledger, appending to it, taking in sets and models, and looks
``requests``      what a caller hands over: ``NewSet`` and ``LookRequest``
``transactions``  ``Transaction``: a ledger that is held still, to check something and then append
``holdings``      ``Holdings``: what may be known of the stored sets and models
``overlap``       ``OverlapChecker``: what some samples share with those that the keeper remembers
``tables``        ``Tables``: the rows among those samples
``exchanging``    ``Exchange``: the offers, requests and receipts of a custodian or an author
``backups``       the whole keeper as one file
``remembered``    the sealed sets of all projects

The rest is private, which import-linter enforces. To follow a look, read ``looking``.
"""
