"""A real file system of 4 MB, filled until only a few pages are free."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from support.driver import Driver
from support.lab import Lab
from support.steps import STEPS, reach

QUICK = ("seal and remove", "look")
PAGE = os.sysconf("SC_PAGE_SIZE")


@pytest.fixture(scope="module")
def small_disk(tmp_path_factory, needs):
    """A driver that sees a small disk, and that disk's name there and here."""
    folder = tmp_path_factory.mktemp("small")
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m small "$0" && exec "$@"', str(folder)]
    works = shutil.which("unshare") and subprocess.run([*mount, "true"], capture_output=True).returncode == 0
    needs(works, "no file system can be mounted here")
    with Driver(mount) as driver:
        driver.start("--help", cwd=folder, env={}).wait()
        yield driver, folder, Path(f"/proc/{driver.process.pid}/root{folder}")


class OnSmallDisk(Lab):
    """The test reaches the disk through /proc, and the commands under its own name."""

    def start(self, *args, env=None, **faults):
        def inside(value):
            return str(value).replace(f"/proc/{self.driver.process.pid}/root", "")

        faults = {name: inside(value) for name, value in faults.items()}
        env = {name: inside(value) for name, value in self.env.items()}
        return self.driver.start(*map(inside, args), cwd=inside(self.project), env=env, **faults)

    def sql(self, statement, *values):
        # SQLite would resolve the link in /proc, and look on the wrong side of it.
        copy = Lab(Path("copy").absolute(), self.driver)
        shutil.copy(self.db, copy.db)
        return copy.sql(statement, *values)


def fill(disk, pages_left):
    with (disk / "filler").open("wb", buffering=0) as filler:
        with suppress(OSError):
            while True:
                filler.write(bytes(1 << 20))
        filler.truncate(filler.tell() - pages_left * PAGE)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.long) for name in STEPS]
)
def test_full_disk_gives_a_clear_error_and_records_nothing_by_half(small_disk, pytestconfig, name):
    driver, _, disk = small_disk
    lab = OnSmallDisk(disk / "lab", driver)
    try:
        step = reach(lab, name, padding=6000)
        lab.save()
        for pages_left in range(0, 200, 2 if pytestconfig.getoption("--long") else 29):
            print(f"{pages_left} pages left")
            lab.rewind()
            fill(disk, pages_left)
            result = step.start().wait(None)
            if result.code:
                assert result.code == 1 and "space" in result.stderr and not result.stdout, result.stderr
            if lab.db.exists() and name != "migration":
                lab("verify")  # reading needs no room
            (disk / "filler").unlink()
            assert step.check_whole() == (result.code == 0) or name == "migration" or "is sealed" in result.stderr
            step.finish()
            if result.code == 0:
                break
        assert result.code == 0 and pages_left > 0
    finally:
        (disk / "filler").unlink(missing_ok=True)
        for folder in disk.iterdir():
            shutil.rmtree(folder)


@pytest.mark.sample(1)
@pytest.mark.parametrize("full", ["project", "keeper", "scratch"])
def test_full_disk_names_the_place_that_is_full(small_disk, tmp_path, full):
    driver, inside, disk = small_disk
    lab = OnSmallDisk(tmp_path / "lab", driver)
    places = {"project": lab.project, "keeper": lab.keeper, "scratch": lab.scratch} | {full: disk / full}
    lab.project = places["project"]
    lab.project.mkdir(exist_ok=True)
    lab.env = {"LEDGER_HOME": str(places["keeper"]), "LEDGER_SCRATCH": str(places["scratch"])}
    named = {
        "project": f"{inside}/project/ledger.db cannot be written",
        "keeper": f"for the keeper: {inside}/keeper. ",
        "scratch": f"for the scratch folder (LEDGER_SCRATCH names another): {inside}/scratch. ",
    }
    try:
        lab.sealed().freeze()
        fill(disk, 0)
        assert named[full] in lab("look", code=1).stderr
    finally:
        (disk / "filler").unlink(missing_ok=True)
        shutil.rmtree(disk / full, ignore_errors=True)
