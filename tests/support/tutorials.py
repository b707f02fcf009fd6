"""Runs a section of the manual as its reader would: saves each file that it shows, and types each command."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def section(page, heading):
    """The text under a heading, up to the next one of its level or a higher one."""
    text = (DOCS / page).read_text(encoding="utf-8")
    found = re.search(rf"^(#+) {re.escape(heading)}\n", text, re.M)
    return re.split(rf"^#{{2,{len(found[1])}}} ", text[found.end() :], flags=re.M)[0]


def follow(page, heading, installed, *, leave_out=None):
    """Returns the folder that the reader ends in, and what each command printed."""
    folder, printed = Path.cwd(), {}
    for info, body in re.findall(r"^```(.*?)\n(.*?)^```$", section(page, heading), re.S | re.M):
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
