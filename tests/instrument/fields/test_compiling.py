"""Kernels in other processes: cached, never stale, within bounds, and the same without vector instructions."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__

from instrument import fields
from support.drawing import tissue
from support.panel import awkward_tiles, differing

SPREAD = """
import numpy as np
from instrument.fields import statistics
mean, _ = statistics.spread(np.full((2, 2), 3, np.int32))
print(mean, len(statistics.spread.stats.cache_hits))
"""


def python(script, **environment):
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout.split()


@pytest.fixture
def install(tmp_path):
    """A copy of the package, in which nothing can be cached: a file is where __pycache__ would go, even for root."""
    package = tmp_path / "site" / "instrument"
    shutil.copytree(Path(fields.__file__).parent, package / "fields", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    (package / "fields" / "__pycache__").touch()
    return package


@pytest.mark.long
def test_a_read_only_install_caches_its_kernels_until_any_module_changes(install, tmp_path):
    place = {"PYTHONPATH": str(install.parent), "NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    place["HOME"] = str(tmp_path)
    assert python(SPREAD, **place) == ["3.0", "0"]
    assert python(SPREAD, **place) == ["3.0", "1"]
    with (install / "fields" / "planes.py").open("a") as other_module:
        other_module.write("# changed\n")
    assert python(SPREAD, **place) == ["3.0", "0"]


def test_with_nowhere_to_cache_the_kernels_still_run(install, tmp_path):
    (tmp_path / "file").touch()
    assert python(SPREAD, PYTHONPATH=str(install.parent), NUMBA_CACHE_DIR=str(tmp_path / "file" / "x")) == ["3.0", "0"]


@pytest.mark.long
def test_a_damaged_cache_is_compiled_again(tmp_path):
    python(SPREAD, NUMBA_CACHE_DIR=str(tmp_path))
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert python(SPREAD, NUMBA_CACHE_DIR=str(tmp_path)) == ["3.0", "0"]
    assert python(SPREAD, NUMBA_CACHE_DIR=str(tmp_path)) == ["3.0", "1"]


@pytest.mark.long
def test_a_copy_of_the_cache_spares_all_compiling_whatever_the_tile(tmp_path):
    fields.compute(tissue(150, 150), 0.4)
    shutil.copytree(fields.kernel_cache(), tmp_path / "copy")
    script = """
import sys
from numba.core import event
from instrument import fields
from support.panel import awkward_tiles
with event.install_recorder("numba:compile") as compiled:
    for _, rgb, mpp in awkward_tiles():
        fields.compute(rgb, mpp)
print(len(compiled.buffer), "numba.np.linalg" in sys.modules)
"""
    printed = python(script, NUMBA_CACHE_DIR=str(tmp_path / "copy"), PYTHONPATH=str(Path(__file__).parents[2]))
    assert printed == ["0", "False"], "nothing is compiled, and the compiler is not even loaded"


def test_other_numba_code_keeps_its_own_cache():
    script = "import instrument.fields, numba; print(repr(numba.config.CACHE_DIR))"
    assert python(script, NUMBA_CACHE_DIR="") == ["''"]


@pytest.mark.long
def test_without_vector_instructions_and_with_bounds_checked_the_rows_are_the_same(tmp_path):
    script = """
import numpy as np
from instrument import fields
from support.drawing import tissue
from support.panel import awkward_tiles
np.save("rows.npy", [fields.compute(rgb, mpp) for _, rgb, mpp in awkward_tiles()])
for side in range(64, 180, 5):  # every working size from 13 to 36 px
    fields.compute(tissue(side, 64), 0.1), fields.compute(tissue(64, side), 0.1)
"""
    python(
        script,
        PYTHONPATH=str(Path(__file__).parents[2]),
        NUMBA_CACHE_DIR=str(tmp_path),
        NUMBA_BOUNDSCHECK="1",
        NUMBA_CPU_NAME="generic",
        NUMBA_LOOP_VECTORIZE="0",
        NPY_DISABLE_CPU_FEATURES=" ".join(__cpu_dispatch__),
        GLIBC_TUNABLES="glibc.cpu.hwcaps=-AVX2,-FMA,-AVX512F",
    )
    for (name, rgb, mpp), row in zip(awkward_tiles(), np.load("rows.npy"), strict=True):
        assert not differing(row, fields.compute(rgb, mpp)), name


@pytest.mark.long
def test_a_full_cache_does_not_stop_the_kernels(tmp_path):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert python(no_room + SPREAD, NUMBA_CACHE_DIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1") == ["3.0", "0"]
    assert not list(tmp_path.rglob("*.nbc"))
