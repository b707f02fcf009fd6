"""A sandbox proves itself before a look. Each one here is a `bwrap` of the test's own, with one fault."""

import os
import shutil

import pytest

from support import sandboxes

FAULTS = {
    "confines nothing": ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "read a file in the keeper"),
    "shares the network": ('shift; exec {real} --unshare-all --share-net "$@"', "reach a socket outside it"),
    "shows all read-write": (
        'for word; do shift; [ "$word" = --ro-bind ] && word=--bind; set -- "$@" "$word"; done; exec {real} "$@"',
        "write outside its own folder",
    ),
    "hides nothing": (
        'for word; do shift; case $word in */shown/hidden) word=/nothing;; esac; set -- "$@" "$word"; done; '
        'exec {real} "$@"',
        "read a hidden file",
    ),
    "runs nothing": ("exit 0", "could not run its probe"),
}


@pytest.mark.sample(2)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_sandbox_that_fails_its_probe_is_refused_and_spends_nothing(lab, tmp_path, needs, fault):
    needs(sandboxes.works("bubblewrap"), "bubblewrap does not work here")
    script, cause = FAULTS[fault]
    faulty = tmp_path / "bin/bwrap"
    faulty.parent.mkdir()
    faulty.write_text(f"#!/bin/sh\n{script.format(real=shutil.which('bwrap'))}\n")
    faulty.chmod(0o755)
    lab.sealed().freeze()

    env = {"PATH": f"{faulty.parent}{os.pathsep}{os.environ['PATH']}"}
    assert cause in lab.look(env=env, code="sandbox-failed-probe")["error"]
    assert "look" not in lab.kinds()
    assert lab.look()["checks"]["sandboxed"]
