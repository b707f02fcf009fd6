import base64
import json

import pytest

from ledger.log import entries, merkle


@pytest.fixture
def vectors(shared):
    return shared / "vectors"


@pytest.fixture
def leaves(vectors):
    published = json.loads((vectors / "merkle/roots.json").read_text())
    return [merkle.leaf_hash(bytes.fromhex(leaf)) for leaf in published["leaves_hex"]]


def by_the_definition(leaves):
    if len(leaves) == 1:
        return leaves[0]
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return merkle.node_hash(by_the_definition(leaves[:split]), by_the_definition(leaves[split:]))


def root_from_path(index, size, node, path):
    """RFC 9162, 2.1.3.2."""
    last = size - 1
    for sibling in map(base64.b64decode, path or []):
        if index & 1 or index == last:
            node = merkle.node_hash(sibling, node)
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            node = merkle.node_hash(node, sibling)
        index, last = index >> 1, last >> 1
    assert last == 0
    return node


def test_roots_are_the_published_ones(vectors, leaves):
    published = json.loads((vectors / "merkle/roots.json").read_text())["roots_hex_by_size"]
    assert [merkle.root(leaves[:size]).hex() for size in range(9)] == published


def test_a_growing_tree_has_the_root_of_the_recursive_definition():
    leaves, tree = [merkle.leaf_hash(bytes([n])) for n in range(70)], merkle.Tree()
    for size, leaf in enumerate(leaves, 1):
        tree.append(leaf)
        assert (tree.size, tree.root()) == (size, by_the_definition(leaves[:size]))


@pytest.mark.parametrize("number", range(5))
def test_published_inclusion_proofs_lead_to_our_roots(vectors, leaves, number):
    case = json.loads((vectors / f"merkle/inclusion/{number}.json").read_text())
    index, size = case["leafIdx"], case["treeSize"]
    assert leaves[index] == base64.b64decode(case["leafHash"])
    assert root_from_path(index, size, leaves[index], case["proof"]) == merkle.root(leaves[:size])
    assert merkle.root(leaves[:size]) == base64.b64decode(case["root"])


@pytest.mark.parametrize("number", range(5))
def test_both_roots_of_published_consistency_proofs_come_from_one_list_of_leaves(vectors, leaves, number):
    case = json.loads((vectors / f"merkle/consistency/{number}.json").read_text())
    for which in "12":
        assert merkle.root(leaves[: case["size" + which]]) == base64.b64decode(case["root" + which])


def test_a_real_logs_leaf_hashes_up_to_its_checkpoint(vectors):
    case = json.loads((vectors / "checkpoint/rekor-v2-staging.json").read_text())
    _, size, root = case["note"].splitlines()[:3]
    leaf = merkle.leaf_hash(base64.b64decode(case["leaf_base64"]))
    assert root_from_path(case["index"], int(size), leaf, case["proof"]) == base64.b64decode(root)


@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_canonical_json_is_the_published_one(vectors, name):
    value = json.loads((vectors / f"jcs/input/{name}.json").read_bytes())
    assert entries.canonical(value) == (vectors / f"jcs/output/{name}.json").read_bytes()
