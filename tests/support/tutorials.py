"""Runs a page of the manual as its reader would: saves each file that it shows, and types each command."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def follow(page, installed, *, leave_out=None):
    """Returns the folder that the reader ends in, and what each command printed."""
    folder, printed = Path.cwd(), {}
    for info, body in re.findall(r"^```(.*?)\n(.*?)^```$", (DOCS / page).read_text(), re.S | re.M):
        if "file=" in info:
            (folder / info.partition("file=")[2]).write_text(body)
        for command in re.findall(r"^\$ ((?:.*\\\n)*.*)", body, re.M) if info == "console" else ():
            if leave_out and leave_out in command:
                continue
            expected = re.search(r"# .*exit code (\d)", command)
            done = installed("bash", "-c", command, cwd=folder, code=int(expected[1]) if expected else 0)
            printed.setdefault(command, done.stdout)
            if moved := re.search(r"cd (\S+)$", command):
                folder /= moved[1]
    return folder, printed
