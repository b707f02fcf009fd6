"""An author's environment on a custodian's machine: what is built, what is refused, and that nothing of it runs."""

import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from ledger.custody import author_packages, custodian_environments
from ledger.custody.custodian_environments import Rebuilder, RebuildError
from ledger.errors import InputError
from ledger.execution import environment, imports, process, sandbox
from ledger.execution.caps import Caps
from ledger.system import SYSTEM
from support import sandboxes
from support import wheels as tiny

PYTHON = {"name": "cpython", "version": platform.python_version()}
SAY = ["…/python", "-c", "import tiny; print(tiny.VERSION)"]


@pytest.fixture
def index(tmp_path, monkeypatch):
    return tiny.use_as_index(tmp_path / "index", monkeypatch)


@pytest.fixture
def custodian(tmp_path, index, needs, monkeypatch):
    monkeypatch.setattr(os, "sync", lambda: None)
    needs(any(map(sandboxes.works, sandboxes.KINDS)), "no sandbox works here")
    for name in ("project", "keeper"):
        (tmp_path / name).mkdir()
    return Rebuilder(tmp_path / "project", tmp_path / "keeper")


def recorded(**packages):
    return {"interpreter": PYTHON, "packages": packages, "editable": {}}


def printed(found, tmp_path, **variables):
    """What a command prints in a sandbox. It starts in tmp_path/run."""
    scratch = tmp_path / "run"
    scratch.mkdir(exist_ok=True)
    box = sandbox.Sandbox(found.readable, [tmp_path / "project", tmp_path / "keeper"], sandbox.choose())
    env = found.variables | variables
    process.run(found.argv, scratch=scratch, cwd=scratch, env=env, log=tmp_path / "log", timeout=120, sandbox=box)
    return (tmp_path / "log").read_text().strip()


def test_custodians_interpreter_is_used_if_it_has_what_the_model_needs(custodian):
    has = {"numpy": importlib.metadata.version("numpy")}
    found = custodian.environment(recorded(**has, jupyter="1.0"), SAY, needed=["numpy"])
    assert found.public == {"interpreter": PYTHON, "packages": has, "source": "custodian"}
    assert found.argv == (sys.executable, *SAY[1:])
    assert not any(custodian.keeper.iterdir())


def test_custodians_editable_code_is_not_shown(custodian, tmp_path):
    python = tiny.environment(tmp_path / "theirs")
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout/tiny.py").write_text("VERSION = 'private'")
    (next(tmp_path.glob("theirs/lib/*/site-packages")) / "tiny.pth").write_text(str(tmp_path / "checkout"))
    found = replace(custodian, python=python).environment(recorded(), SAY)
    assert found.program == python
    assert "No module named 'tiny'" in printed(found, tmp_path)


def test_environment_is_built_once_for_all_who_ask_at_once_and_kept(custodian, index, tmp_path):
    wheel = tiny.make(index, "tiny", "1.0")
    tiny.make(index, "tiny", "2.0")
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: custodian.environment(recorded(tiny="1.0"), SAY), range(2))
    wheel.unlink()
    assert first == second == custodian.environment(recorded(tiny="1.0"), SAY)
    assert (printed(first, tmp_path), first.public["source"]) == ("1.0", "index")


@pytest.mark.long
def test_what_a_killed_build_left_is_never_used(custodian, index, tmp_path):
    tiny.make(index, "tiny")
    custodian.environment(recorded(tiny="1.0"), SAY)
    next(custodian.keeper.rglob("whole")).unlink()
    next(custodian.keeper.rglob("tiny.py")).unlink()
    assert printed(custodian.environment(recorded(tiny="1.0"), SAY), tmp_path) == "1.0"


@pytest.mark.sample(1)
@pytest.mark.parametrize("source", ["index", *sandboxes.KINDS])
def test_nothing_of_a_wheel_runs_while_it_is_built(custodian, index, tmp_path, monkeypatch, needs, source):
    if source != "index":
        needs(sandboxes.works(source), f"{source} does not work here")
        monkeypatch.setattr(sandbox, "choose", lambda: source)
    tiny.make(index, "tiny", files={"tiny.pth": "import os; open('pth ran', 'w').close()\n"})
    found = custodian.environment(recorded(tiny="1.0"), SAY, wheels=None if source == "index" else index)
    assert not list(tmp_path.rglob("pth ran"))
    assert list(custodian.keeper.rglob("tiny.*.pyc"))
    assert printed(found, tmp_path) == "1.0"
    assert list(tmp_path.rglob("pth ran")) == [tmp_path / "run/pth ran"]


@pytest.mark.long
def test_one_authors_wheels_never_serve_another(custodian, index, tmp_path):
    for author in ("north", "south"):
        tiny.make(tmp_path / author, "tiny", files={"tiny.py": f"VERSION = {author!r}"})
        found = custodian.environment(recorded(tiny="1.0"), SAY, wheels=tmp_path / author)
        assert printed(found, tmp_path) == author
    tiny.make(index, "tiny")
    assert printed(custodian.environment(recorded(tiny="1.0"), SAY), tmp_path) == "1.0"


def test_a_local_build_is_not_taken_for_its_version_whatever_uv_is_set_to_do(custodian, index, tmp_path, monkeypatch):
    tiny.make(index, "tiny", "1.0")
    tiny.make(index, "tiny", "1.0+cpu")
    (tmp_path / "overrides.txt").write_text("tiny==1.0+cpu")
    settings = {"UV_COMPILE_BYTECODE": "1", "UV_REQUIRE_HASHES": "1", "UV_OVERRIDE": str(tmp_path / "overrides.txt")}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with Path(os.environ["UV_CONFIG_FILE"]).open("a") as file:
        file.write("[pip]\nrequire-hashes = true\n")
    assert printed(custodian.environment(recorded(tiny="1.0"), SAY), tmp_path) == "1.0"


@pytest.mark.sample(1)
@pytest.mark.parametrize("cause", ["fork", "two packages with one module"])
def test_an_indexs_code_never_stands_in_for_the_authors(custodian, index, tmp_path, cause):
    tiny.make(index, "tiny")
    theirs = {"tiny.py": "VERSION = 'theirs'"}
    if cause == "fork":
        python = tiny.environment(tmp_path / "home", tiny.make(tmp_path / "fork", "tiny", files=theirs))
    else:
        tiny.make(index, "rival", files=theirs)
        python = tiny.environment(tmp_path / "home", "tiny")
        tiny.install(python, "rival")
    found = environment.record([str(python)], tmp_path / "project")
    has_the_indexs = replace(custodian, python=tiny.environment(tmp_path / "custodians", "tiny"))
    with pytest.raises(RebuildError, match=r"its code of tiny differs from the author's.*--with-wheels"):
        has_the_indexs.environment(found.public, SAY, needed=["tiny"])
    (tmp_path / "sent").mkdir()
    author_packages.collect_wheels(found, {"tiny": "1.0"}, SYSTEM.wheel_platform(), tmp_path / "sent")
    rebuilt = has_the_indexs.environment(found.public, SAY, needed=["tiny"], wheels=tmp_path / "sent")
    assert printed(rebuilt, tmp_path) == "theirs"


@pytest.mark.long
@pytest.mark.parametrize("source", ["index", "wheels"])
def test_what_only_the_custodians_platform_requires_is_installed_or_named(custodian, index, tmp_path, source):
    requires = ['driver[fast]>=2; sys_platform == "linux"', 'unwanted; sys_platform == "win32"']
    files = {"tiny.py": "import driver, library\nVERSION = library.VERSION"}
    files["tiny.pth"] = "import os; open('pth ran', 'w').close()\n"
    wheel = tiny.make(index, "tiny", files=files, requires=requires)
    sent = None
    if source == "wheels":
        sent = tmp_path / "sent"
        sent.mkdir()
        shutil.copy(wheel, sent)
    with pytest.raises(RebuildError, match=r"also need driver\[fast\]>=2,"):
        custodian.environment(recorded(tiny="1.0"), SAY, wheels=sent)

    tiny.make(index, "driver", "2.0", requires=['library; extra == "fast"'])
    tiny.make(index, "library", "3.0")
    if sent:
        found = environment.record([str(tiny.environment(tmp_path / "home", "--no-deps", "tiny"))], custodian.project)
        author_packages.collect_wheels(found, {"tiny": "1.0"}, SYSTEM.wheel_platform(), sent)
    built = custodian.environment(recorded(tiny="1.0"), SAY, wheels=sent)
    assert built.public["packages"] == {"tiny": "1.0", "driver": "2.0", "library": "3.0"}
    assert not list(custodian.keeper.rglob("pth ran"))
    assert printed(built, tmp_path) == "3.0"


def test_all_that_is_lacking_is_named_at_once(custodian, index, tmp_path):
    tiny.make(index, "tiny")
    tiny.make(index, "torch")
    (index / "source-1.0.tar.gz").write_bytes(b"")
    record = recorded(tiny="1.0", torch="1.0+cpu", source="1.0", mine="0.1") | {"editable": {"mine": {}}}
    with pytest.raises(RebuildError) as refusal:
        custodian.environment(record | {"program": {}}, ["no-such-program"], runner=("instrument", "0" * 64))
    said = str(refusal.value)
    for lacking in ("torch==1.0+cpu", "source==1.0", "mine' is an editable", "no-such-program", "runner 'instrument'"):
        assert lacking in said
    assert "tiny" not in said
    assert str(tmp_path) not in said
    assert not list(custodian.keeper.rglob("env"))


@pytest.mark.sample(4)
@pytest.mark.parametrize(
    "packages",
    [
        {"--no-binary": "1"},
        {"./tiny": "1.0"},
        {"tiny @ file:///tiny": "1"},
        {"tiny[extra]": "1.0"},
        {"tiny": "1.0 --no-binary"},
        {"tiny": "1.0\n"},
        {"tiny": "1.*"},
        {"tiny": "1.tar.gz"},
        {"tiny": 1},
    ],
)
def test_package_is_only_ever_a_plain_name_and_version(custodian, monkeypatch, packages):
    monkeypatch.setattr(custodian_environments, "built", None)
    with pytest.raises(RebuildError, match=r"no plain name and version|its record is not one"):
        custodian.environment(recorded(**packages), SAY)


def test_another_minor_version_of_python_is_named_and_another_patch_is_used(custodian):
    with pytest.raises(RebuildError, match=r"no cpython 3\.99 .*--python"):
        custodian.environment({"interpreter": PYTHON | {"version": "3.99.0"}})
    patch = PYTHON["version"].rpartition(".")[0] + ".99"
    assert custodian.environment({"interpreter": PYTHON | {"version": patch}}).public["interpreter"] == PYTHON


def test_wheels_that_unpack_beyond_the_cap_are_refused(custodian, tmp_path):
    tiny.make(tmp_path / "sent", "tiny", files={f"{n}.txt": "x" * (1 << 20) for n in range(4)})
    with pytest.raises(RebuildError, match="cap on disk"):
        replace(custodian, caps=Caps(disk=2 << 20)).environment(recorded(tiny="1.0"), wheels=tmp_path / "sent")


def test_other_program_is_the_custodians_own_and_its_version_is_asked_in_a_sandbox(custodian, tmp_path, monkeypatch):
    for folder in ("tools", "private"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "Rscript").write_text(f"#!/bin/sh\ntouch {tmp_path}/project/ran\necho {folder} 4.3.1\n")
        (tmp_path / folder / "Rscript").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'tools'}:{os.environ['PATH']}")
    found = custodian.environment({}, [str(tmp_path / "private/Rscript"), "model.R"])
    assert found.argv == (str(tmp_path / "tools/Rscript"), "model.R")
    assert found.public["program"]["version"] == "tools 4.3.1"
    assert not any("private" in path.parts for path in found.readable)
    assert not (tmp_path / "project/ran").exists()


@pytest.mark.long
@pytest.mark.parametrize(
    "command", [["./predict.py"], ["env", "A=1", "python3", "predict.py"], ["sh", "run.sh"], ["say"]]
)
def test_each_way_to_start_python_reaches_the_built_one(custodian, index, tmp_path, command):
    script = {"tiny-1.0.data/scripts/say": f"#!python\n{SAY[-1]}"}
    tiny.make(index, "tiny", files=script)
    (tmp_path / "run").mkdir()
    (tmp_path / "run/predict.py").write_text(f"#!/home/author/venv/bin/python\n{SAY[-1]}")
    (tmp_path / "run/run.sh").write_text("python predict.py")
    files = {path.name: path for path in (tmp_path / "run").iterdir()}
    assert printed(custodian.environment(recorded(tiny="1.0"), command, files), tmp_path) == "1.0"


def test_built_environment_gets_the_custodians_own_look_ledger(custodian, index, tmp_path):
    tiny.make(index, "tiny")
    code = "import importlib.util as u, os; print(os.path.realpath(u.find_spec('ledger').origin))"
    found = custodian.environment(recorded(tiny="1.0", **{"look-ledger": "9.9"}), ["{python}", "-c", code])
    assert printed(found, tmp_path) == str(Path(custodian_environments.__file__).resolve().parents[1] / "__init__.py")


def at_home(python, code, tmp_path):
    """The author's environment for a script, what it prints there, and the packages that it needs."""
    (tmp_path / "run").mkdir(exist_ok=True)
    (tmp_path / "run/predict.py").write_text(code)
    found = environment.record([str(python), "predict.py"], tmp_path / "project")
    trace = printed(found, tmp_path, **imports.TRACE).encode()
    needed = author_packages.packages_used(found, found.public, {"predict.py": tmp_path / "run/predict.py"}, trace)
    return found, printed(found, tmp_path), needed


def versions(found, names):
    return {name: found.public["packages"][name] for name in names}


@pytest.mark.long
def test_author_sends_wheels_of_what_the_model_uses_and_no_more(custodian, tmp_path):
    private = tmp_path / "private"
    tiny.make(private, "tiny", "1.0+cpu", requires=["required[more]", "unused; extra == 'plots'"])
    tiny.make(private, "required", requires=["extra_one; extra == 'more'"])
    for name in ("extra_one", "pickled", "lazy", "unused"):
        tiny.make(private, name)
    python = tiny.environment(tmp_path / "home", *private.iterdir())
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout/mine.py").write_text("")
    (next(tmp_path.glob("home/lib/*/site-packages")) / "mine.pth").write_text(str(tmp_path / "checkout"))
    code = "import tiny\nprint(tiny.VERSION, __import__('pick' + 'led').VERSION)\ndef later():\n    import os, lazy\n"

    found, said, needed = at_home(python, code, tmp_path)
    assert needed == ["extra-one", "lazy", "pickled", "required", "tiny"]
    for name in ("sent", "again"):
        (tmp_path / name).mkdir()
        author_packages.collect_wheels(found, versions(found, needed), SYSTEM.wheel_platform(), tmp_path / name)
    assert custodian_environments._wheels_digest(tmp_path / "sent") == custodian_environments._wheels_digest(
        tmp_path / "again"
    )
    rebuilt = custodian.environment(found.public, found.argv, needed=needed, wheels=tmp_path / "sent")
    assert printed(rebuilt, tmp_path) == said == "1.0+cpu 1.0"

    assert at_home(python, "__import__('mi' + 'ne')", tmp_path)[2] == ["mine.pth"]


def test_wheel_that_would_not_run_there_is_fetched_for_the_custodians_platform(index, tmp_path):
    here = platform.machine()
    there = "aarch64" if here == "x86_64" else "x86_64"
    wheel = tiny.make(tmp_path / "private", "tiny", tag=f"py3-none-manylinux2014_{here}")
    own = environment.record([str(tiny.environment(tmp_path / "own", wheel))], tmp_path)
    with pytest.raises(InputError, match="your own build of tiny would not run"):
        author_packages.collect_wheels(own, {"tiny": "1.0"}, f"{there}-manylinux_2_28", tmp_path)
    found = environment.record([str(tiny.environment(tmp_path / "home", "-f", wheel.parent, "tiny"))], tmp_path)
    with pytest.raises(InputError, match=rf"no installed tiny==1\.0 would run on {there}"):
        author_packages.collect_wheels(found, {"tiny": "1.0"}, f"{there}-manylinux_2_28", tmp_path)
    fitting = tiny.make(index, "tiny", tag=f"py3-none-manylinux2014_{there}")
    assert author_packages.collect_wheels(found, {"tiny": "1.0"}, f"{there}-manylinux_2_28", tmp_path) == [
        tmp_path / fitting.name
    ]


FIT = """import joblib, sklearn.datasets as d, sklearn.ensemble as e
joblib.dump(e.RandomForestClassifier(9, random_state=0).fit(*d.make_classification(random_state=0)), 'model', 3)"""
CALL = """import joblib, numpy, sys
calls = joblib.load('model').predict_proba(numpy.random.default_rng(0).normal(size=(40, 20)))
print(sys.modules['sklearn'].__version__, calls.tolist())"""


@pytest.mark.long
def test_model_of_another_scikit_learn_gives_the_calls_that_it_gave_at_home(custodian, tmp_path, monkeypatch, needs):
    monkeypatch.delenv("UV_CONFIG_FILE")
    assert importlib.metadata.version("scikit-learn") != "1.6.1"
    try:
        python = tiny.environment(tmp_path / "home", "scikit-learn==1.6.1")
    except subprocess.CalledProcessError:
        needs(False, "no package index has scikit-learn 1.6.1")
    at_home(python, FIT, tmp_path)
    found, calls, needed = at_home(python, CALL, tmp_path)
    assert calls.startswith("1.6.1 [[")
    (tmp_path / "sent").mkdir()
    author_packages.collect_wheels(found, versions(found, needed), SYSTEM.wheel_platform(), tmp_path / "sent")
    for sent in (None, tmp_path / "sent"):
        assert printed(custodian.environment(found.public, found.argv, needed=needed, wheels=sent), tmp_path) == calls
