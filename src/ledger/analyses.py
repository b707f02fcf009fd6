"""Logged analyses: any computation that is not a look, recorded with its plan, inputs, outputs and figures."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

from ledger import commands, history, manifests, planning, rules
from ledger.entries import Json, canonical, digest
from ledger.errors import InputError, LedgerError, UsageError, some
from ledger.fingerprints import scan
from ledger.folders import list_files
from ledger.images import is_image
from ledger.keeper.archives import digest_of
from ledger.keeper.vault import chunks_of
from ledger.overlap import ADD_AS_A_SET, Batch, Survey
from ledger.project import Project
from ledger.records import Analysis, SampleSet
from ledger.results import AnalysisResult
from ledger.rules import Standing
from ledger.samples import Sample
from ledger.study import Study

FIGURES_BYTES = 1 << 20
MOST_FIGURES = 1000
FIGURES_VARIABLE = "LEDGER_FIGURES"
_SCRIPTS = {".py", ".r", ".rmd", ".qmd", ".jl", ".m", ".sh", ".ipynb", ".do", ".sas", ".js", ".groovy"}


@dataclass
class RunningAnalysis:
    """Fill in ``figures`` and ``outputs``; they are recorded when the block ends."""

    result: AnalysisResult
    figures: dict[str, object] = field(default_factory=dict)
    outputs: list[str | Path] = field(default_factory=list)
    exit_status: int | None = None

    @property
    def id(self) -> str:
        return self.result.analysis.id

    @property
    def standing(self) -> Standing:
        return self.result.standing

    @property
    def verdicts(self) -> list[Json]:
        return self.result.verdicts


@contextmanager
def analysis(
    project: Project,
    *,
    plan: str | None,
    inputs: Sequence[str | Path],
    command: Sequence[str],
    code: Sequence[str | Path] = (),
) -> Iterator[RunningAnalysis]:
    """Record the work of a ``with`` block. ``inputs`` are its data: files, folders or the names of open sets."""
    with project.writing() as writer:
        study = writer.study
    bound = study.plan(plan) if plan is not None else None
    if bound:
        rules.plan_is_as_registered(planning.changes(project, study, bound))
    described, batch = _read_inputs(project, study, inputs)
    data = {
        "plan": bound.hash if bound else None,
        "command": commands.public([str(word).replace(f"{project.folder}/", "") for word in command]),
        "inputs": described,
        "code": [_described(project, Path(path)) for path in code],
        "fingerprints": batch.fingerprints.digest,
        "distinct": len(batch.fingerprints),
        "images": sum(is_image(sample.name) for sample in batch.samples),
    }
    with ExitStack() as stack:
        with project.writing() as writer:
            survey = Survey(project.keeper, writer.study)
            survey.before_using(batch).accepted(None, ADD_AS_A_SET)
            data["shares"] = survey.shares(batch.fingerprints)
            start = writer.append("analysis", data, [batch.fingerprints.to_bytes()])
            stack.enter_context(project.keeper.workspace(study.id, start.hash))  # shows that it is still running
            history.carry(writer, writer.study.cited(Analysis, start.hash))
        running = RunningAnalysis(AnalysisResult(writer.study, writer.study.cited(Analysis, start.hash)))
        try:
            yield running
            figures = {} if running.exit_status else _as_text(running.figures)
            paths = [Path(path) for path in running.outputs if not running.exit_status or Path(path).exists()]
            outputs = [_described(project, path) for path in paths]
        except BaseException as error:
            with suppress(LedgerError, OSError):
                _end(project, running, "interrupted" if isinstance(error, KeyboardInterrupt) else "fault", {}, [])
            raise
        _end(project, running, "command failed" if running.exit_status else None, figures, outputs)


def run_analysis(
    project: Project,
    command: Sequence[str],
    *,
    plan: str | None = None,
    inputs: Sequence[str | Path] = (),
    outputs: Sequence[str | Path] = (),
    figures: str | Path | None = None,
) -> AnalysisResult:
    """Run a command here as a logged analysis. It writes its figures as JSON to ``{figures}``, or to ``figures``."""
    if not command:
        raise UsageError("give the command after --, as in `ledger run --plan P -- python analyse.py {figures}`.")
    if not shutil.which(command[0]):
        raise InputError(f"{command[0]} is not a program on PATH. Install it, or put its interpreter before it.")
    produced = {Path(path).resolve() for path in (*outputs, *filter(None, [figures]))}
    mentioned = [path for path in map(_existing, command[1:]) if path and path.resolve() not in produced]
    code = [path for path in (_existing(command[0]), *mentioned) if path and path.suffix.lower() in _SCRIPTS]
    data = [path for path in mentioned if path not in code and not project.folder.is_relative_to(path.resolve())]
    with (
        analysis(project, plan=plan, inputs=[*inputs, *data], command=command, code=code) as running,
        tempfile.TemporaryDirectory() as scratch,
    ):
        written = Path(figures or Path(scratch, "figures.json")).absolute()
        before = _stamp(written)
        # The command's own output goes to stderr, which leaves stdout to the result.
        running.exit_status = subprocess.run(
            commands.fill(command, {"figures": written}), stdout=2, env={**os.environ, FIGURES_VARIABLE: str(written)}
        ).returncode
        running.outputs = [*outputs]
        if not running.exit_status and _stamp(written) != before:
            running.figures = _read_figures(written)
        elif not running.exit_status and (figures or any("{figures}" in word for word in command)):
            raise InputError("the command did not write its figures. Have it write them as a JSON object of numbers.")
    return running.result


def _existing(word: str) -> Path | None:
    value = commands.argument(word)
    return Path(value) if os.path.isfile(value) or os.path.isdir(value) else None  # noqa: PTH112, PTH113


def _stamp(path: Path) -> tuple[int, int] | None:
    """Figures left by an earlier run are not this one's."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None


def _end(project: Project, running: RunningAnalysis, failure: str | None, figures: Json, outputs: list[Json]) -> None:
    key = running.result.analysis.hash
    data = {"analysis": key, "failure": failure, "exit_status": running.exit_status}
    with project.writing() as writer:
        writer.append("outcome", {**data, "figures": figures, "outputs": outputs})
        running.result = AnalysisResult(writer.study, writer.study.cited(Analysis, key))


def _read_inputs(project: Project, study: Study, inputs: Sequence[str | Path]) -> tuple[list[Json], Batch]:
    described, samples, prints = [], [], []
    for path in dict.fromkeys(_locate(project, study, each).resolve() for each in inputs):
        files = _files(path)
        scanned = scan(list(files.values()))
        samples += [Sample(name, file, None, None) for name, file in files.items()]
        prints += [each.fingerprint for each in scanned]
        described.append(_summary(project, path, [each.sha256 for each in scanned]))
    return described, Batch(prints, samples)


def _locate(project: Project, study: Study, given: str | Path) -> Path:
    if Path(given).exists():
        return Path(given)
    if samples := study.named(SampleSet, str(given)):
        rules.may_open(samples)
        return project.folder / manifests.origin(project.keeper.vault(study.id), samples).folder
    raise InputError(f"the input {given} is no file, folder or set. Check its name.")


def _files(path: Path) -> dict[str, Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist, so it cannot be recorded. Check the path.")
    return {name: path / name for name in list_files(path).files} if path.is_dir() else {path.name: path}


def _described(project: Project, path: Path) -> Json:
    return _summary(project, path, [digest_of(chunks_of(file)) for file in _files(path).values()])


def _summary(project: Project, path: Path, digests: list[str]) -> Json:
    """A folder is known by the digests of its files, whose names may be samples' names."""
    return {
        "name": commands.public([manifests.located(project.folder, path)])[0],
        "files": len(digests),
        "sha256": digest(canonical(sorted(digests))) if path.is_dir() else digests[0],
    }


def _read_figures(path: Path) -> dict[str, object]:
    if path.stat().st_size > FIGURES_BYTES:
        raise InputError(f"the figures are larger than {FIGURES_BYTES:,} bytes. Put tables in an --output file.")
    try:
        return dict(json.loads(path.read_bytes(), parse_float=Decimal).items())
    except (ValueError, AttributeError, RecursionError):
        raise InputError('the figures are not a JSON object. Write them as in {"auc": 0.83}.') from None


def _as_text(figures: Mapping[str, object]) -> dict[str, str]:
    """Text keeps each figure exact: a decimal, or else ``1/3``. One that is null or NaN is left undefined."""
    if len(figures) > MOST_FIGURES:
        raise InputError(f"an analysis may record {MOST_FIGURES:,} figures. Put tables in an output file.")
    written, wrong = {}, []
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
