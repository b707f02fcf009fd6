"""Tiny wheels, and authors' environments that have them installed."""

import subprocess
import sys
import zipfile

from ledger.execution import building


def make(folder, name, version="1.0", files=None, requires=(), tag="py3-none-any"):
    """A wheel whose module `name` has its version in VERSION, unless `files` gives others."""
    info = f"{name}-{version}.dist-info"
    members = {f"{name}.py": f"VERSION = {version!r}\n"} | (files or {})
    members[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + "".join(
        f"Requires-Dist: {each}\n" for each in requires
    )
    members[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    members[f"{info}/RECORD"] = "".join(f"{member},,\n" for member in [*members, f"{info}/RECORD"])
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as archive:
        for member, text in members.items():
            archive.writestr(member, text)
    return folder / f"{name}-{version}-{tag}.whl"


def environment(folder, *install):
    """The interpreter of a new virtual environment, after `uv pip install` with these arguments."""
    uv = [building.uv_program(), "--quiet", "--no-cache"]
    subprocess.run([*uv, "venv", "--no-project", "--python", sys.executable, folder], check=True)
    if install:
        subprocess.run([*uv, "pip", "install", "--python", folder / "bin/python", *install], check=True)
    return folder / "bin/python"


def use_as_index(folder, monkeypatch):
    """From now on uv finds the wheels of `folder`, and asks no server."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = folder.with_name("uv-settings.toml")
    settings.write_text(f"no-index = true\nfind-links = [{str(folder)!r}]\ncompile-bytecode = true\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(settings))
    return folder
