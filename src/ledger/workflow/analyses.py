"""Logged analyses: any computation that is not a look, recorded with its plan, inputs, outputs and figures.

``analysis`` hashes the inputs and the code, refuses sealed samples among them, and records that the work has
begun. When the block ends, a second entry records its figures and outputs, or its failure.
``run_analysis`` does the same around a command. Paths are recorded without the names of samples.
"""

import ast
import glob
import inspect
import json
import linecache
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import CodeType, FrameType

from ledger._util.files import chunks_of, reachable_files, sha256_hex, sha256_of_chunks, stored_path
from ledger._util.text import some
from ledger._util.types import Json
from ledger.errors import InputError, LedgerError, UsageError
from ledger.execution import environment, imports, secrets
from ledger.execution.command import argument, fill, public
from ledger.findings.results import AnalysisResult
from ledger.fingerprints.of_files import scan
from ledger.fingerprints.of_rows import is_named_as_table, prints_of_file
from ledger.images.pixels import is_image
from ledger.keeper import ADD_AS_A_SET, Batch, Tables
from ledger.log.entries import canonical
from ledger.protocol import payloads, rules
from ledger.protocol.payloads import NamedDigest
from ledger.protocol.plans import Plan
from ledger.protocol.records import Analysis, SampleSet
from ledger.protocol.standings import Standing
from ledger.protocol.study import Study
from ledger.protocol.verdicts import figure_verdicts
from ledger.samples.sample import Collection, Sample
from ledger.workflow import open_sets, plans
from ledger.workflow.project import Project

_MOST_TABLES = 100
Input = str | Path | Collection

_PART = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s'"(),;|&<>=]+)""")

_FIGURES_BYTES = 1 << 20
_MOST_FIGURES = 1000
_FIGURES_VARIABLE = "LEDGER_FIGURES"

_WITHOUT_THE_SECRET = "Export it as an environment variable, and have the script read it."


@dataclass
class RunningAnalysis:
    """An analysis whose ``with`` block is running. What the block puts here is recorded when it ends.

    Attributes:
        result: The analysis as the ledger has it so far.
        figures: Its numbers, by name.
        outputs: The files and folders that it wrote.
        exit_status: Its command's exit status, if it ran one. Any but 0 records it as failed.
    """

    result: AnalysisResult
    figures: dict[str, object] = field(default_factory=dict)
    outputs: list[str | Path] = field(default_factory=list)
    exit_status: int | None = None

    @property
    def id(self) -> str:
        """Its name in commands and reports, such as ``A1``."""
        return self.result.analysis.id

    @property
    def standing(self) -> Standing:
        """How far its result can be trusted, such as ``planned`` or ``adaptive``."""
        return self.result.standing

    @property
    def verdicts(self) -> list[Json]:
        """The verdict on each of its plan's predictions, once the block has ended."""
        return self.result.verdicts

    def expected_verdicts(self, plan: Plan) -> list[Json]:
        """Return the verdicts that ``figures``, as they now stand, will give on the predictions of ``plan``."""
        predictions = [prediction for prediction in plan.predictions if prediction.of_analysis]
        return figure_verdicts(predictions, _as_text(self.figures))


@contextmanager
def analysis(
    project: Project,
    *,
    plan: str | None,
    inputs: Sequence[Input],
    command: Sequence[str],
    code: Sequence[str | Path] = (),
) -> Iterator[RunningAnalysis]:
    """Record the work of a ``with`` block as a logged analysis.

    The block, the file that holds it and the modules of yours that it imports are recorded as its code. If they or the
    command are new after a result from the same data, the analysis is adaptive.

    Args:
        project: The project.
        plan: The name of the plan that covers it. With None it is exploratory.
        inputs: The data that it reads: paths, patterns, collections or open sets' names.
        command: Words that say what is run, with every option that can change a figure.
        code: Other files or folders that decide its figures, such as a model.

    Yields:
        The running analysis, whose ``figures`` and ``outputs`` the block fills in.

    Raises:
        RefusedError: If the plan's file has changed, an input is sealed, or the command holds a secret.
        InputError: If a file is missing, or a figure is not a number.
    """
    words = [str(word) for word in command]
    secrets.refuse_secrets(words, _WITHOUT_THE_SECRET)
    calling_files, block = _calling_code()
    code_files = _code_reached(project.folder, words, [*map(Path, code), *calling_files])
    with project.writing() as writer:
        study = writer.study
    bound = study.plan(plan) if plan is not None else None
    if bound:
        rules.plan_is_as_registered(plans.changes(project, study, bound))
    names = _PublicNames(project, study)
    described, batch = _read_inputs(project, study, names, inputs)
    public_command = names.command(words)
    data_files = {sample.path.resolve() for sample in batch.samples}
    code_files += [path for path in _texts_named(code_files) if path.resolve() not in data_files]
    variables = _variables_read(words, code_files)
    described_code = [*(_describe(names, path) for path in code_files), *block, *variables]
    before = _write_times(project, words, code_files)
    with ExitStack() as stack:
        with project.staging(study) as staging:
            writer = staging.begin()
            checker = project.keeper.overlap_checker(writer.study)
            checker.before_using(batch).accepted(None, ADD_AS_A_SET)
            begun = payloads.AnalysisBegun(
                plan=bound.hash if bound else None,
                command=public_command,
                inputs=described,
                code=described_code,
                code_counts=True,
                fingerprints=batch.fingerprints.digest,
                distinct=len(batch.fingerprints),
                images=sum(is_image(sample.name) for sample in batch.samples),
                shares=checker.shares(batch),
                rows=writer.store_rows(batch),
            )
            start = writer.append(begun, [batch.fingerprints.to_bytes()])
            stack.enter_context(writer.running(start))
            writer.carry_history(writer.study.cited(Analysis, start.hash))
        running = RunningAnalysis(AnalysisResult(writer.study, writer.study.cited(Analysis, start.hash)))
        try:
            yield running
            figures = {} if running.exit_status else _as_text(running.figures)
            paths = [Path(path) for path in running.outputs if not running.exit_status or Path(path).exists()]
            outputs = [_describe(names, path) for path in paths]
            after = _write_times(project, words, code_files)
            written = sorted({names.path(path) for path, stamp in after.items() if stamp != before.get(path)})
        except BaseException as error:
            with suppress(LedgerError, OSError):
                failure = "interrupted" if isinstance(error, KeyboardInterrupt) else "fault"
                _end(project, running, payloads.AnalysisEnded(start.hash, failure, running.exit_status))
            if type(error) is InputError:
                raise InputError(f"{error} The analysis stays on record as {running.id}, with no figures.") from None
            raise
        fault = "command failed" if running.exit_status else None
        ended = payloads.AnalysisEnded(start.hash, fault, running.exit_status, figures, outputs, written)
        _end(project, running, ended)


def run_analysis(
    project: Project,
    command: Sequence[str],
    *,
    plan: str | None = None,
    inputs: Sequence[str | Path] = (),
    outputs: Sequence[str | Path] = (),
    figures: str | Path | None = None,
) -> AnalysisResult:
    """Run a command in the current folder, and record it as a logged analysis.

    Args:
        project: The project.
        command: The program and its arguments. ``{figures}`` stands for a file to which it writes a JSON object of
            numbers.
        plan: The name of the plan that covers it. With None it is exploratory.
        inputs: Data that the command reads without naming it: paths, patterns or open sets' names.
        outputs: The files and folders that it writes.
        figures: Where it writes its figures, if not to ``{figures}``.

    Returns:
        The result. A command that fails is recorded too, with its exit status and no figures.

    Raises:
        UsageError: If the command is empty, or is one quoted string.
        RefusedError: If the plan's file has changed, an input is sealed, or the command holds a secret.
        InputError: If the program or a file is missing, or the figures cannot be read.
    """
    if not command:
        raise UsageError("give the command after --, as in `ledger run --plan P -- python analyse.py {figures}`.")
    secrets.refuse_secrets(command, _WITHOUT_THE_SECRET)  # before an error can quote it
    started = environment.with_callers_python(command)
    program = shutil.which(started[0])  # Windows would search the ledger's own Python's folder before PATH
    if not program:
        if " " in command[0] and not Path(command[0]).exists():
            raise UsageError("give the command after -- with no quotes round it. For a shell, write sh -c 'COMMAND'.")
        raise InputError(f"{command[0]} is not a program on PATH. Install it, or put its interpreter before it.")
    code, data = _code_and_data(project, command, [*outputs, *filter(None, [figures])])
    with (
        analysis(project, plan=plan, inputs=[*inputs, *data], command=command, code=code) as running,
        tempfile.TemporaryDirectory() as scratch,
    ):
        written = Path(figures or Path(scratch, "figures.json")).absolute()
        before = _stamp(written)
        # The command's own output goes to stderr, which leaves stdout to the result.
        running.exit_status = subprocess.run(
            fill([program, *started[1:]], {"figures": written}),
            stdout=2,
            env={**os.environ, _FIGURES_VARIABLE: str(written)},
        ).returncode
        running.outputs = [*outputs]
        if not running.exit_status and _stamp(written) != before:
            running.figures = _read_figures(written)
        elif not running.exit_status and (figures or any("{figures}" in word for word in command)):
            raise InputError("the command did not write its figures. Have it write them as a JSON object of numbers.")
    return running.result


def _end(project: Project, running: RunningAnalysis, ended: payloads.AnalysisEnded) -> None:
    with project.writing() as writer:
        writer.append(ended)
        running.result = AnalysisResult(writer.study, writer.study.cited(Analysis, ended.analysis))


def _read_figures(path: Path) -> dict[str, object]:
    if path.stat().st_size > _FIGURES_BYTES:
        raise InputError(f"the figures are larger than {_FIGURES_BYTES:,} bytes. Put tables in an --output file.")
    try:
        return dict(json.loads(path.read_bytes(), parse_float=Decimal).items())
    except (ValueError, AttributeError, RecursionError):
        raise InputError('the figures are not a JSON object. Write them as in {"auc": 0.83}.') from None


def _as_text(figures: Mapping[str, object]) -> dict[str, str]:
    """Text keeps each figure exact: a decimal, or else ``1/3``. One that is null or NaN is left undefined."""
    if len(figures) > _MOST_FIGURES:
        raise InputError(f"an analysis may record {_MOST_FIGURES:,} figures. Put tables in an output file.")
    written = {}
    wrong = []
    for name, value in figures.items():
        if isinstance(value, Fraction):
            decimal = Decimal(value.numerator) / value.denominator
            written[name] = str(decimal if decimal == value else value)
            continue
        try:
            number = Decimal("NaN" if value is None else str(value))
        except ArithmeticError:
            wrong.append(name)
            continue
        if number.is_finite() and (abs(number.adjusted()) > 300 or len(str(number)) > 100):
            wrong.append(name)
        elif number.is_finite():
            written[name] = str(number)
    if wrong:
        raise InputError(f"these figures are not plain numbers: {some(wrong)}. Give each name one number.")
    return written


def _stamp(path: Path) -> tuple[int, int] | None:
    """A value that changes when the file is written, to tell new figures from those that an earlier run left."""
    if not path.is_file():
        return None
    return (path.stat().st_ino, path.stat().st_mtime_ns)


class _PublicNames:
    """Gives paths as the public ledger may show them, without the names of samples, which may be patients'."""

    def __init__(self, project: Project, study: Study) -> None:
        self._project = project
        self._holdings = project.keeper.holdings(study)
        self._origins = {each: self._holdings.origin(each) for each in self._holdings.sets()}

    def path(self, path: Path) -> str:
        """Return a path relative to the project, or as ``SET/…`` if it names a sample or a sample's folder."""
        return self._hidden(str(path)) or public([stored_path(self._project.folder, path)])[0]

    def command(self, words: Sequence[str]) -> list[str]:
        """Return a command's words, with each path in them hidden or shortened as ``path`` does."""

        def hidden(word: str) -> str | None:
            value = argument(word)
            name = self._hidden(value)
            return word.removesuffix(value) + name if name else None

        def shown(word: str) -> str:
            return hidden(word) or _PART.sub(lambda part: hidden("".join(part.groups(""))) or part[0], word)

        return public([shown(word).replace(f"{self._project.folder}/", "") for word in words])

    def _hidden(self, text: str) -> str | None:
        """A pattern that finds a sample, such as ``P017_*.tif``, says as much as its name."""
        text = os.path.expanduser(text)  # noqa: PTH111
        paths = []
        if _exists(text):
            paths = [Path(text)]
        elif _may_be_a_path(text):
            paths = _matching(text)
        return next(filter(None, map(self._in_a_set, paths)), None)

    def _in_a_set(self, path: Path) -> str | None:
        path = path.resolve()
        for samples, origin in self._origins.items():
            folder = self._project.folder / origin.folder
            if folder in path.parents and self._is_private(samples, path.relative_to(folder)):
                return f"{samples.name}/…"
        return None

    def _is_private(self, samples: SampleSet, name: Path) -> bool:
        return name not in map(Path, samples.classes) and self._holdings.has_name(samples, name)


def _code_and_data(
    project: Project, command: Sequence[str], produced: Sequence[str | Path]
) -> tuple[list[Path], list[Path]]:
    """Return the code and the data that a command names, apart from the files that it is said to have ``produced``."""
    written = {Path(path).resolve() for path in produced}
    named = dict.fromkeys(path for word in command[1:] for path in _paths_in(word) if path.resolve() not in written)
    suffixes = _SCRIPTS | _SETTINGS
    code = [
        path for path in (*map(Path, command[:1]), *named) if path.suffix.lower() in suffixes and _exists(str(path))
    ]
    data = [path for path in named if path not in code or path.suffix.lower() == ".json"]  # JSON can be either
    return code, [path for path in data if not project.folder.is_relative_to(path.resolve())]


def _write_times(project: Project, command: Sequence[str], code: Sequence[Path]) -> dict[Path, list[int]]:
    """Return when each file or folder that an analysis names was last written, scripts apart.

    What differs afterwards is the analysis's own output, and so no change to its code or data when it is run again.
    """
    named_code, data = _code_and_data(project, command, ())
    reached = _code_reached(project.folder, command, [*code, *named_code])
    paths = [*data, *reached, *_texts_named(reached)]
    return {
        path.resolve(): [file.stat().st_mtime_ns for file in _files(path).values()]
        for path in paths
        if path.exists() and path.suffix.lower() not in _SCRIPTS
    }


def _paths_in(word: str) -> Iterator[Path]:
    """The word itself, or else the paths and patterns inside it, as in ``sh -c 'count ../tiles/*.tif > n.txt'``."""
    value = argument(word)
    if _exists(value):
        yield Path(value)
        return
    for found in _PART.findall(value):
        part = os.path.expanduser(argument("".join(found)))  # noqa: PTH111
        if _may_be_a_path(part) and Path(part).parent.name != "bin" and (_exists(part) or _matching(part)):
            yield Path(part)


def _may_be_a_path(text: str) -> bool:
    """Not the ``data`` or the ``/*`` of a program's text."""
    return bool(re.search(r"[/.]", text) and re.search(r"\w", text))


def _exists(name: str) -> bool:
    return os.path.isfile(name) or os.path.isdir(name)  # noqa: PTH112, PTH113 - any text may be asked about


def _matching(pattern: str) -> list[Path]:
    return [Path(name) for name in sorted(glob.glob(pattern, recursive=True)) if _exists(name)]  # noqa: PTH207


def _read_inputs(
    project: Project, study: Study, names: _PublicNames, inputs: Sequence[Input]
) -> tuple[list[NamedDigest], Batch]:
    """Hash and fingerprint an analysis's inputs. If two of them are one folder, the first says which files count.

    Returns:
        A description of each input for the ledger, and all their samples, to check against the sealed sets.

    Raises:
        InputError: If an input is no file, folder or set.
        RefusedError: If an input is a sealed set.
    """
    located: dict[Path, dict[str, Path]] = {}
    for given in inputs:
        path, files = _locate(project, study, given)
        located.setdefault(path.resolve(), files)
    samples = [Sample(name, file, None, None) for files in located.values() for name, file in files.items()]
    scanned = scan([sample.path for sample in samples], damaged_too=True)
    digests = (each.sha256 for each in scanned)
    summaries = [_summary(names, path, [next(digests) for _ in files]) for path, files in located.items()]
    return summaries, Batch([each.fingerprint for each in scanned], samples, tables=_tables(study, samples))


def _tables(study: Study, samples: Sequence[Sample]) -> Tables:
    """Fingerprint the rows of the largest tables. Where there are more, each is likely to be one sample."""
    named = sorted((each for each in samples if is_named_as_table(each.name)), key=lambda s: -s.path.stat().st_size)
    files = {}
    for sample in named[:_MOST_TABLES]:
        prints = prints_of_file(sample.path)
        if prints:
            files[str(sample.path) if sample.name in files else sample.name] = prints
    return Tables(files=files)


def _describe(names: _PublicNames, path: Path) -> NamedDigest:
    """Return a file's or a folder's public name, number of files and digest. It must exist."""
    return _summary(names, path, [sha256_of_chunks(chunks_of(file)) for file in _files(path).values()])


def _locate(project: Project, study: Study, given: Input) -> tuple[Path, dict[str, Path]]:
    if isinstance(given, Collection):
        return given.folder, {sample.name: sample.path for sample in given.samples}
    if Path(given).exists():
        return Path(given), _files(Path(given))
    samples = study.named(SampleSet, str(given))
    if samples:
        rules.may_open(samples)
        holdings = project.keeper.holdings(study)
        origin = holdings.origin(samples)
        folder = project.folder / origin.folder
        if not origin.label_file or origin.table:
            return folder, _files(folder)
        names = [row.file for row in holdings.rows(samples)]
        names += [sample.name for sample in open_sets.newcomers(project.folder, holdings, samples) or ()]
        return folder, {name: folder / name for name in names}
    found = _matching(str(given))
    if found:
        return Path(given), {str(file): file for path in found for file in _files(path).values()}
    raise InputError(f"the input {given} is no file, folder or set. Check its name.")


def _files(path: Path) -> dict[str, Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist, so it cannot be recorded. Check the path.")
    if path.is_dir():
        return {name: path / name for name in reachable_files(path)}
    return {path.name: path}


def _summary(names: _PublicNames, path: Path, digests: list[str]) -> NamedDigest:
    """A folder is known by the digests of its files, whose names may be samples' names."""
    sha256 = digests[0] if path.is_file() else sha256_hex(canonical(sorted(digests)))
    return NamedDigest(names.path(path), len(digests), sha256)


# Finding the code of a logged analysis: its scripts, the user's modules that they import, and its settings files.
#
# The search reads text and runs nothing, so it misses a file whose name is put together while the analysis runs.

_SCRIPTS = {".py", ".r", ".rmd", ".qmd", ".jl", ".m", ".sh", ".ipynb", ".do", ".sas", ".js", ".groovy", ".pl", ".sql"}
_SETTINGS = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".json"}

_SMALL_TEXTS = {".txt", ".csv", ".tsv", ".dat", ".xml", ".json5", ".jsonl", ".params", ".properties", ".config"}
_SMALL_BYTES = 1 << 16
_VARIABLE = re.compile(r"""(?i:\benviron(?:\.get)?|getenv|\benv)[(\[{]\s*["']?(\w+)|(?:\$\{?|\benv\.)([A-Z]\w*)""")
_OF_THE_SESSION = re.compile(r"\w*PATH|HOME|PWD|USER|HOSTNAME|TMPDIR|CUDA_VISIBLE_DEVICES|(?:LEDGER|SLURM|PBS)_\w+")
_READ_BY_DEFAULT = {"make": "Makefile", "snakemake": "Snakefile"}
_NAME = re.compile(r"[\w./-]+")
_QUOTED = re.compile(r"""["']([\w./ -]{1,200})["']""")


def _code_reached(project: Path, command: Sequence[str], named: Sequence[Path]) -> list[Path]:
    """Return the files in ``named``, then the code and settings that they or the command lead to.

    The command may hold code itself, as ``python -c`` does.
    """
    found = {path.resolve(): path for path in (*named, *_programs(project, command))}
    folders = [Path(), project, project / "src", *map(Path, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    folders += [path.parent for path in found]
    unread = [(" ".join(command), Path()), *((_text(path), path.parent) for path in found)]
    while unread:
        text, home = unread.pop()
        folders += _folders_named(text, home)
        places = list(dict.fromkeys([home, *folders]))
        modules = imports.files_of(imports.named_in(text, generous=True), home, places, mains=True)
        for path in (*_files_named(text, places), *modules):
            if path.resolve() not in found and not _is_installed(path):
                found[path.resolve()] = path
                unread.append((_text(path), path.resolve().parent))
    return list(found.values())


def _texts_named(code: Sequence[Path]) -> list[Path]:
    """Return the small text files whose names are quoted in ``code``, since any of them may hold a setting."""
    named = [base / name for path in code for name in _QUOTED.findall(_text(path)) for base in (Path(), path.parent)]
    texts = {path.resolve(): path for path in named if path.suffix.lower() in _SMALL_TEXTS and _is_file(path)}
    small = [path for path in texts.values() if path.stat().st_size <= _SMALL_BYTES]
    return [path for path in small if not secrets.is_key_file(path.name)]


def _variables_read(command: Sequence[str], code: Sequence[Path]) -> list[NamedDigest]:
    """Return a digest of each environment variable that a command or its code reads, unless it holds a secret."""
    text = "\n".join([*command, *map(_text, code)])
    names = {"".join(found) for found in _VARIABLE.findall(text)} & os.environ.keys()
    return [
        NamedDigest(name=f"${name}", files=1, sha256=sha256_hex(os.fsencode(f"{name}={os.environ[name]}")))
        for name in sorted(names)
        if not (_OF_THE_SESSION.fullmatch(name) or secrets.holds_secret(name, os.environ[name]))
    ]


def _calling_code() -> tuple[list[Path], list[NamedDigest]]:
    """Describe the user's Python code that is entering an ``analysis`` block.

    Returns:
        The user's files on the call stack, and a record of the block itself and the script's arguments, since one file
        can hold several blocks and a notebook has no file. Both are empty if an installed library is the caller.
    """
    frames = list(_frames())
    if _is_installed(Path(frames[0].f_code.co_filename)):
        return [], []
    names = dict.fromkeys(frame.f_code.co_filename for frame in frames)
    files = [Path(name) for name in names if _is_file(Path(name)) and not _is_installed(Path(name))]
    is_a_script = getattr(sys.modules["__main__"], "__file__", "") in map(str, files)
    block = canonical([_block(frames[0]), ascii(sys.argv[1:]) if is_a_script else ""])
    return files, [NamedDigest("the Python block", files=1, sha256=sha256_hex(block))]


def _frames() -> Iterator[FrameType]:
    """The call stack, from the frame that asked for the analysis outwards."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "contextlib"):
        frame = frame.f_back
    while frame:
        yield frame
        frame = frame.f_back


def _block(frame: FrameType) -> str:
    """The ``with`` statement that a frame is at, and the compiled functions of its module or notebook that it names."""
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    try:
        statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.With)]
    except SyntaxError:
        statements = []
    around = [node for node in statements if node.lineno <= frame.f_lineno <= (node.end_lineno or 0)]
    named = [frame.f_globals.get(name) for name in frame.f_code.co_names]
    functions = [each for each in named if inspect.isfunction(each) and each.__globals__ is frame.f_globals]
    block = ast.dump(around[-1]) if around else _compiled(frame.f_code)
    return ascii([block, *(_compiled(function.__code__) for function in functions)])


def _compiled(value: object) -> str:
    """Compiled code as text that is the same in every process, wherever the code was typed."""
    if isinstance(value, CodeType):
        return ascii([value.co_code, value.co_names, *map(_compiled, value.co_consts)])
    return ascii(sorted(map(ascii, value)) if isinstance(value, frozenset) else value)


def _programs(project: Path, command: Sequence[str]) -> Iterator[Path]:
    """The project's own programs that a command starts, whatever their extension."""
    for word in _NAME.findall(" ".join(command)):
        path = Path(_READ_BY_DEFAULT.get(word, word))
        is_a_program = "/" in word and not path.suffix and os.access(path, os.X_OK)
        if (is_a_program or word in _READ_BY_DEFAULT) and _is_file(path) and path.resolve().is_relative_to(project):
            yield path


def _text(path: Path) -> str:
    """JSON is not searched, since it is as often a long list of samples."""
    if not path.is_file() or path.suffix.lower() not in {*_SCRIPTS, *_SETTINGS, ""} - {".json"}:
        return ""
    return imports.without_comments(path.read_text("utf-8", "replace"))


def _folders_named(text: str, home: Path) -> list[Path]:
    """A script may look for modules or settings in a folder that it names, as in ``sys.path.append("lib")``."""
    names = [*_QUOTED.findall(text), *re.findall(r"(?:\bcd\s+|PYTHONPATH=)([\w./-]+)", text)]
    paths = [base / name for name in dict.fromkeys(names) for base in (home, Path())]
    return [path for path in paths if os.path.isdir(path)]  # noqa: PTH112 - any text may be asked about


def _files_named(text: str, places: Sequence[Path]) -> Iterator[Path]:
    for name in dict.fromkeys([*_QUOTED.findall(text), *_NAME.findall(text)]):
        if Path(name).suffix.lower() in _SCRIPTS | _SETTINGS:
            yield from filter(_is_file, (place / name for place in places))


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - any text may be asked about


def _is_installed(path: Path) -> bool:
    """True for the files of Python, of a virtual environment and of this package, none of which the user writes."""
    libraries = [sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"), site.getusersitepackages()]
    libraries += [*site.getsitepackages(), str(Path(__file__).parents[2])]
    real = path.resolve()
    in_a_library = any(real.is_relative_to(Path(folder).resolve()) for folder in libraries)
    return in_a_library or "site-packages" in real.parts
