"""This account's store outside the project. Whatever needs a private key or a sealed byte is in this package.

``home``       where it is, and what its folders hold
``locks``      file locks, and how far they reach
``holders``    who holds a workspace, and whether their work has ended
``keys``       one ledger's signing and encryption keys
``memory``     its own copy of what it signed
``vault``      encrypted and frozen files, by content hash
``encryption`` streams in the age format
``archives``   a set of samples as one stream
``interface``  ``Keeper``, which is all that the rest of the ledger uses

Nothing is imported here, so that the instrument can read ``home`` without loading a database.
"""
