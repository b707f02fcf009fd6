"""The Merkle tree of RFC 9162, section 2.1, with SHA-256.

Whoever checks a ledger holds all its entries, so a root is checked by computing it again, and no proofs are needed.
"""

import hashlib
from collections.abc import Iterable


def leaf_hash(data: bytes) -> bytes:
    """Return the hash of a leaf that holds ``data``."""
    return hashlib.sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    """Return the hash of an inner node, from those of its two children."""
    return hashlib.sha256(b"\x01" + left + right).digest()


class Tree:
    """A growing tree, kept as the roots of its complete subtrees: one for each bit that is set in ``size``."""

    def __init__(self, leaf_hashes: Iterable[bytes] = ()) -> None:
        self.size = 0
        self.peaks: list[bytes] = []
        for leaf in leaf_hashes:
            self.append(leaf)

    def append(self, leaf_hash: bytes) -> None:
        """Add a leaf, given by its hash."""
        node = leaf_hash
        carries = self.size
        while carries & 1:
            node = node_hash(self.peaks.pop(), node)
            carries >>= 1
        self.peaks.append(node)
        self.size += 1

    def root(self) -> bytes:
        """Return the root hash of the leaves so far."""
        if not self.peaks:
            return hashlib.sha256().digest()
        node = self.peaks[-1]
        for peak in reversed(self.peaks[:-1]):
            node = node_hash(peak, node)
        return node


def root(leaf_hashes: Iterable[bytes]) -> bytes:
    """Return the root hash of the tree that has these leaves."""
    return Tree(leaf_hashes).root()
