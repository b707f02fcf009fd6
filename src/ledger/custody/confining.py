"""``ledger confine``: custody with the set-up done, for a command such as a coding agent on the same account.

1. Check that the sandbox can hide the keeper and the sealed originals, and that the folder holds no sealed sample.
2. Start a ledger in the folder, add it as an author, and offer the set with that many looks.
3. Serve the offer on the loopback, add it there as the site ``host``, and run the command until it ends.

Whatever reads or writes the folder's ledger runs inside the sandbox, since an earlier run may have left anything there.
"""

import os
import site
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import ledger
from ledger import progress
from ledger._util.locations import FILE_NAME
from ledger._util.text import count, some
from ledger._util.types import as_list
from ledger.custody import agent_instructions, confined_data, custodian_offers
from ledger.custody.confined_data import OWN, OpenData
from ledger.custody.service import server
from ledger.errors import InputError, RefusedError, UsageError
from ledger.execution import confinement
from ledger.execution.confinement import Confinement, lies_in
from ledger.execution.sandbox import Sandbox
from ledger.log.checkpoints import Verifier
from ledger.log.database import migrations_folder
from ledger.protocol import custody_rules
from ledger.protocol.custody_payloads import AuthorAdded
from ledger.protocol.records import SampleSet
from ledger.protocol.study import Study
from ledger.workflow.project import Project

_FAILURES = 3


def confine(
    project: Project,
    folder: str | Path,
    command: Sequence[str],
    *,
    looks: int | None = None,
    set_name: str | None = None,
    allow: Sequence[str | Path] | str | Path = (),
) -> int:
    """Run a command in a folder as an author of its own, with this ledger as its custodian.

    The command has the network. It can read the system, the programs on PATH and the open sets, and nothing else of
    yours. Running it again in the same folder goes on with the same budget. Call this from the main thread.

    Args:
        project: The project that holds the sealed set.
        folder: Where the command works. It is made if need be, and its name is the author's.
        command: The program and its arguments.
        looks: How many looks it may have in all. By default, as many as the set's offer allows, or else one.
        set_name: The sealed set. It may be left out where there is only one to choose.
        allow: Further files and folders that it may read and write, such as an agent's settings.

    Returns:
        The command's exit status.

    Raises:
        RefusedError: If the sandbox cannot hide the keeper or the sealed samples. Nothing is recorded.
        InputError: If the folder's own ledger cannot be set up, its author was removed, or the set's offer has ended.
        UsageError: If it would change the looks of other authors.
    """
    if not command:
        raise UsageError("give the command to run after --, as in `ledger confine ../agent --looks 3 -- claude`.")
    study = project.bring_up_to_date()
    samples = study.set(set_name)
    if not samples.sealed:
        raise InputError(f"{samples.name!r} is {samples.state}. Seal a test set first, with `ledger seal`.")
    named = [Path(each).expanduser() for each in (folder, *as_list(allow))]
    writable = [Path(os.path.realpath(path)) for path in named]
    place = writable[0]
    name = custody_rules.party_name(place.name, "author")
    _check_links(named, writable)
    _check_not_removed(study, name)
    offered_looks = custodian_offers.looks_for_confined(study, samples, name, looks)

    search_path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    with confinement.path_without(writable):
        open_data = confined_data.open_data(project, study)
        confined = _confinement(project, study, command, named[1:], writable, search_path, open_data)
        withheld = [str(path) for path in open_data.hidden_outside(writable)]
        if withheld:
            progress.remark(
                f"The command cannot read {some(withheld)}, since that may hold more than open samples. If it needs "
                "a part of that, put a copy of the part in its folder."
            )
        _inside(confined, "init")
        key = Verifier.parse(_inside(confined, "key")).public_key.hex()
        _check_the_author(study, name, key)
        for remark in custodian_offers.offer_with_looks(project, samples, offered_looks):
            progress.remark(remark)
        with project.writing() as transaction:
            if key not in transaction.study.authors:
                transaction.append(AuthorAdded(name, key, 1, _FAILURES, confined=True))
            study = transaction.study
        agent_instructions.write(place, study.cited(SampleSet, samples.hash), open_data.shown, study.authors[key])
        status = _run_beside_the_service(project, samples, confined, command)
    study = project.bring_up_to_date()
    used = custody_rules.looks_used(study, study.authors[key], study.cited(SampleSet, samples.hash))
    progress.remark(f"{name} has had {used:,} of its {count(offered_looks, 'look')}. `ledger status` lists them.")
    return status


def _confinement(
    project: Project,
    study: Study,
    command: Sequence[str],
    allow: Sequence[Path],
    writable: Sequence[Path],
    search_path: str,
    open_data: OpenData,
) -> Confinement:
    """Build the sandbox, and refuse unless it hides all that it must. ``writable`` has the command's folder first."""
    folder = writable[0]
    allow = [path for path in allow if not Path(os.path.realpath(path)).is_relative_to(folder)]
    for path in allow:
        if not path.exists():
            raise InputError(f"--allow names {path}, which does not exist. Make it first.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the command to work in.")
    originals = project.keeper.sealed_originals()
    secret = {project.keeper.folder.resolve(): "the keeper"} | dict.fromkeys(originals, "a sealed set's originals")
    _check_writable(project, writable, secret)
    confinement.require_bubblewrap()
    programs = confinement.programs_for(command, folder, writable, project.folder)
    programs.append(migrations_folder())  # in a clone, it lies outside the package
    for path in programs:
        if lies_in(path.resolve(), list(secret)):
            raise _cannot_hide(f"the command needs {path}, which lies in the keeper or with sealed samples")
    for path in open_data.withheld:
        if lies_in(path, writable):
            raise _cannot_hide(f"it could read {path}, which holds more than open samples. Move that elsewhere")
    _check_for_copies(project, study, folder)

    hidden = [project.folder, project.keeper.scratch_place, *secret, *open_data.hidden_outside(writable)]
    box = Sandbox([*programs, *open_data.shown], hidden, network=True, writable=[path.absolute() for path in allow])
    own = folder / OWN
    variables = {
        "PATH": search_path,
        "LEDGER_HOME": str(own / "keeper"),
        "LEDGER_DB": str(folder / FILE_NAME),
        "XDG_CACHE_HOME": str(own / "cache"),
        "XDG_STATE_HOME": str(own / "state"),
    }
    folder.mkdir(parents=True, exist_ok=True)
    confined = Confinement(box, folder, variables)
    readable = confined.readable_among([project.path, *filter(None, map(_a_file_of, secret))])
    if readable:
        raise _cannot_hide(f"a trial inside the sandbox could read {some(readable)}")
    return confined


def _check_links(named: Sequence[Path], writable: Sequence[Path]) -> None:
    """With a link of its own, a command would choose what its next run can write."""
    for path in named:
        link = confinement.planted_link(path, writable)
        if link:
            raise _cannot_hide(
                f"{path} leads through the link {link}, which the command could have made. Name the real place"
            )


def _check_writable(project: Project, writable: Sequence[Path], secret: dict[Path, str]) -> None:
    """What the command can write must hold nothing secret, and no code that runs outside the sandbox."""
    kept = {
        project.folder: "this project",
        Path.home().resolve(): "your home folder, with your shell's start-up files",
        project.keeper.scratch_place: "the folder in which looks run",
    }
    python = (sys.prefix, sys.base_prefix, site.getusersitepackages())
    code = {Path(each).resolve(): "the Python that runs look-ledger" for each in python}
    code |= {each.resolve(): "look-ledger itself" for each in (Path(ledger.__file__).parent, migrations_folder())}
    for path in writable:
        for place, what in (secret | kept | code).items():
            if place.is_relative_to(path):
                raise _cannot_hide(f"{path} holds {what}. Name a folder that is the command's alone")
        for place, what in (secret | code).items():
            if path.is_relative_to(place):
                raise _cannot_hide(f"{path} lies in {what}. Name a folder elsewhere")
        if path == project.path.resolve():
            raise _cannot_hide(f"{path} is this project's ledger")
    for place, what in confinement.code_loaded_outside(project.folder):
        if confinement.can_change(place, writable):
            raise _cannot_hide(
                f"it could write {place.absolute()}, which is {what}, and so have its code run outside the sandbox. "
                "Change that setting, or name another folder"
            )


def _check_for_copies(project: Project, study: Study, folder: Path) -> None:
    if (folder / OWN).exists():  # it has been searched, and may since have got inputs that the offer gives
        return
    files = confined_data.files_in(folder)
    if files:
        found = confined_data.sealed_among(project, study, files, folder)
        found.accepted(None, f"Take them out of {folder}, where the command could read them.")


def _cannot_hide(cause: str) -> RefusedError:
    return RefusedError(7, f"the command cannot be confined: {cause}. Nothing was run.", code="cannot-hide")


def _a_file_of(place: Path) -> Path | None:
    return next(filter(Path.is_file, (place, *sorted(place.glob("*")), *place.glob("*/*"))), None)


def _inside(confined: Confinement, *arguments: str) -> str:
    """Run a command of the folder's own ledger, and return what it printed."""
    ran = confined.output_of([sys.executable, "-P", "-m", "ledger", *arguments])
    if ran.returncode:
        raise InputError(f"`ledger {arguments[0]}` failed in {confined.folder}: {ran.stderr.strip()[-1000:]}")
    return ran.stdout


def _check_not_removed(study: Study, name: str) -> None:
    for author in study.authors.values():
        if author.removed and author.name.casefold() == name.casefold():
            raise InputError(
                f"the author {author.name!r} was removed. To let it go on, run `ledger author add {author.name} "
                f"{author.data.key}`."
            )


def _check_the_author(study: Study, name: str, key: str) -> None:
    """A new ledger under an old name would otherwise be a way to a new budget."""
    for author in study.authors.values():
        if (author.name.casefold() == name.casefold()) != (author.data.key == key):
            raise InputError(
                f"either this folder's name or its ledger is that of the author {author.name!r}, but not both. Go on "
                "in that author's own folder, or begin in an empty one with another name."
            )


def _run_beside_the_service(project: Project, samples: SampleSet, confined: Confinement, command: Sequence[str]) -> int:
    """Looks run in this thread, and the command in another."""
    outcome: list[int | Exception] = []
    ended = threading.Event()

    def run(address: str) -> None:
        try:
            _inside(confined, "site", "add", agent_instructions.SITE, address)
            outcome.append(confined.run(command))
        except Exception as error:
            outcome.append(error)
        finally:
            ended.set()

    with ExitStack() as stack:

        def start(address: str) -> None:
            thread = threading.Thread(target=run, args=(address,), daemon=True)
            thread.start()
            stack.callback(thread.join, 10)
            stack.callback(confined.stop)

        server.serve(project, samples.name, port=0, rate=10**6, ready=start, until=ended)
    if not outcome:
        raise KeyboardInterrupt
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]
