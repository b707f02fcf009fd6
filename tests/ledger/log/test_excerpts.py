"""Inclusion paths, against the recursive definition of RFC 9162, section 2.1.3.1."""

import pytest

from ledger.log import merkle

LEAVES = [merkle.leaf_hash(bytes([at])) for at in range(21)]


def defined_path(position, leaves):
    if len(leaves) == 1:
        return []
    half = 1 << (len(leaves) - 1).bit_length() - 1
    if position < half:
        return [*defined_path(position, leaves[:half]), merkle.root(leaves[half:])]
    return [*defined_path(position - half, leaves[half:]), merkle.root(leaves[:half])]


def test_every_path_is_the_rfcs_and_gives_the_root_now_and_the_root_then():
    for size in range(1, len(LEAVES) + 1):
        for position, path in merkle.inclusion_paths(LEAVES[:size], range(size)).items():
            assert path == defined_path(position, LEAVES[:size])
            roots = (merkle.root(LEAVES[:size]), merkle.root(LEAVES[: position + 1]))
            assert merkle.roots_from_path(position, size, LEAVES[position], path) == roots


@pytest.mark.parametrize(("position", "size", "cut"), [(5, 5, 3), (-1, 5, 3), (1, 5, 2), (4, 5, 3)])
def test_a_path_that_does_not_fit_its_place_is_refused(position, size, cut):
    with pytest.raises(ValueError, match=r"path|zip"):
        merkle.roots_from_path(position, size, LEAVES[0], LEAVES[:cut])
