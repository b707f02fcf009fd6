"""Commands for the keeper, which outlives any project."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, prompt

import ledger
from ledger._util.text import count
from ledger.errors import UsageError
from ledger.system import SYSTEM
from ledger.terminal import AsJson, Yes, commands, confirm, remark, say, say_json, say_table, show

app = commands()
keeper_app = commands("List, back up or restore this account's keys and sealed sets.")
app.add_typer(keeper_app, name="keeper")

PassphraseFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="Holds the passphrase. Otherwise it is in LEDGER_PASSPHRASE, or asked for."),
]


@keeper_app.command("list")
def list_sets(as_json: AsJson = False) -> None:
    """List the sealed sets that the keeper remembers.

    \b
    Example:
      ledger keeper list
    """
    from ledger._util.locations import locate

    sets = ledger.remembered_sets()
    if as_json:
        say_json({"keeper": str(locate()), "sets": [asdict(each) for each in sets]})
        return
    say(f"The keeper at {locate()} remembers {'these sets.' if sets else 'no sealed set.'}")
    if sets:
        rows = [(s.id[:12], s.name, s.state, f"{s.samples:,}", s.looks, s.sealed_at, s.project or "gone") for s in sets]
        say_table(("Id", "Name", "State", "Samples", "Looks", "Sealed", "Project"), rows)
    if any(each.project is None for each in sets):
        remark("For a project that is gone, `ledger init --recover ID` writes its ledger again.")


@keeper_app.command()
def retire(
    which: Annotated[str, Argument(metavar="SET", help="Its name or id, from `ledger keeper list`.")],
    as_json: AsJson = False,
) -> None:
    """Stop guarding a sealed set whose project is gone.

    \b
    Example:
      ledger keeper retire 3f2a9c1b
    """
    retired = ledger.retire(which)
    show(as_json, asdict(retired), f"Retired {retired.name}. Its history stays, and follows it if it is sealed again.")


@keeper_app.command()
def clear(
    host: Annotated[str, Argument(help="The machine's name, from `ledger status`.")],
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Give up the work of a machine that has died.

    \b
    Example:
      ledger keeper clear node17
    """
    from ledger.keeper.backups import clear_host

    confirm(f"any look that is still running on {host} will be recorded as killed.", yes)
    left = [str(folder) for folder in clear_host(host)]
    remark(*(f"If {host} comes back, delete {folder} there: it may hold decrypted samples." for folder in left))
    show(as_json, {"host": host, "scratch_left": left}, f"Cleared {host}. Run `ledger status` to see what is next.")


@keeper_app.command()
def backup(
    file: Annotated[Path, Argument(help="A new file.")], passphrase_file: PassphraseFile = None, as_json: AsJson = False
) -> None:
    """Write the whole keeper to one file, under a passphrase.

    \b
    Example:
      ledger keeper backup ~/keeper-backup.zip
    """
    made = ledger.backup(file, _passphrase(passphrase_file, twice=True))
    if made.missing:
        remark(f"The keeper has lost {count(made.missing, 'file')}, so the backup lacks them. Restore an earlier one.")
    said = f"Wrote {count(made.ledgers, 'ledger')} and {count(made.files, 'stored file')} to {file}."
    show(as_json, {"path": str(file), **asdict(made)}, said)


@keeper_app.command()
def restore(
    file: Annotated[Path, Argument(help="From `ledger keeper backup`.")],
    passphrase_file: PassphraseFile = None,
    as_json: AsJson = False,
) -> None:
    """Add a backup to this account's keeper. Nothing is forgotten.

    \b
    Example:
      ledger keeper restore ~/keeper-backup.zip
    """
    done = ledger.restore(file, _passphrase(passphrase_file, twice=False))
    if done.set_aside:
        remark(f"The keeper's database was damaged and has been rebuilt. The old one is now {done.set_aside}.")
    if done.missing:
        remark(
            f"The keeper lacks {count(done.missing, 'file')} that came after this backup. A later one may have them."
        )
    added = count(done.entries_added, "entry", "entries")
    show(as_json, asdict(done), f"Restored {file}: {added} added. The keeper knows {count(done.ledgers, 'ledger')}.")


def _passphrase(file: Path | None, *, twice: bool) -> str:
    if file:
        data = file.read_bytes()
        try:
            return data.decode(json.detect_encoding(data)).strip("\r\n")
        except UnicodeError:
            raise UsageError(f"{file} is not UTF-8, so nobody could type its passphrase. Save it as UTF-8.") from None
    given = os.environ.get("LEDGER_PASSPHRASE")
    if given:
        return given
    if not SYSTEM.is_terminal(sys.stdin):
        raise UsageError("a backup needs its passphrase. Give --passphrase-file FILE, or set LEDGER_PASSPHRASE.")
    return str(prompt("Passphrase", hide_input=True, confirmation_prompt=twice, err=True))
