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

from ledger.base.types import Json
from ledger.base.wording import some
from ledger.data.images import is_image
from ledger.errors import InputError, LedgerError, UsageError
from ledger.execution import commands, credentials, python_choice
from ledger.findings.results import AnalysisResult
from ledger.keeper.overlap import ADD_AS_A_SET
from ledger.protocol import payloads, rules
from ledger.protocol.plans import Plan
from ledger.protocol.records import Analysis
from ledger.protocol.standings import Standing
from ledger.protocol.verdicts import figure_verdicts
from ledger.workflow import analysis_code, analysis_files, planning
from ledger.workflow.project import Project

FIGURES_BYTES = 1 << 20
MOST_FIGURES = 1000
FIGURES_VARIABLE = "LEDGER_FIGURES"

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
    inputs: Sequence[analysis_files.Input],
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
    credentials.refuse_secrets(words, _WITHOUT_THE_SECRET)
    calling_files, block = analysis_code.of_caller()
    code_files = analysis_code.reached_from(project.folder, words, [*map(Path, code), *calling_files])
    with project.writing() as writer:
        study = writer.study
    bound = study.plan(plan) if plan is not None else None
    if bound:
        rules.plan_is_as_registered(planning.changes(project, study, bound))
    names = analysis_files.Names(project, study)
    described, batch = analysis_files.read_inputs(project, study, names, inputs)
    public_command = names.command(words)
    data_files = {sample.path.resolve() for sample in batch.samples}
    code_files += [path for path in analysis_code.texts_named(code_files) if path.resolve() not in data_files]
    variables = analysis_code.variables_read(words, code_files)
    described_code = [*(analysis_files.described(names, path) for path in code_files), *block, *variables]
    before = analysis_files.stamps(project, words, code_files)
    with ExitStack() as stack:
        with project.keeper.adding_analysis(project.path, study.id) as writer:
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
                rows=writer.remember_rows(batch),
            )
            start = writer.append(begun, [batch.fingerprints.to_bytes()])
            stack.enter_context(writer.running(start))
            writer.carry_history(writer.study.cited(Analysis, start.hash))
        running = RunningAnalysis(AnalysisResult(writer.study, writer.study.cited(Analysis, start.hash)))
        try:
            yield running
            figures = {} if running.exit_status else _as_text(running.figures)
            paths = [Path(path) for path in running.outputs if not running.exit_status or Path(path).exists()]
            outputs = [analysis_files.described(names, path) for path in paths]
            after = analysis_files.stamps(project, words, code_files)
            written = sorted({names.path(path) for path, stamp in after.items() if stamp != before.get(path)})
        except BaseException as error:
            with suppress(LedgerError, OSError):
                failure = "interrupted" if isinstance(error, KeyboardInterrupt) else "fault"
                _end(project, running, payloads.AnalysisEnded(start.hash, failure, running.exit_status))
            if type(error) is InputError:
                raise InputError(f"{error} The analysis stays on record as {running.id}, with no figures.") from None
            raise
        fault = "command failed" if running.exit_status else None
        _end(
            project, running, payloads.AnalysisEnded(start.hash, fault, running.exit_status, figures, outputs, written)
        )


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
    credentials.refuse_secrets(command, _WITHOUT_THE_SECRET)  # before an error can quote it
    started = python_choice.meant(command)
    if not shutil.which(started[0]):
        if " " in command[0] and not Path(command[0]).exists():
            raise UsageError("give the command after -- with no quotes round it. For a shell, write sh -c 'COMMAND'.")
        raise InputError(f"{command[0]} is not a program on PATH. Install it, or put its interpreter before it.")
    code, data = analysis_files.named_by(project, command, [*outputs, *filter(None, [figures])])
    with (
        analysis(project, plan=plan, inputs=[*inputs, *data], command=command, code=code) as running,
        tempfile.TemporaryDirectory() as scratch,
    ):
        written = Path(figures or Path(scratch, "figures.json")).absolute()
        before = _stamp(written)
        # The command's own output goes to stderr, which leaves stdout to the result.
        running.exit_status = subprocess.run(
            commands.fill(started, {"figures": written}), stdout=2, env={**os.environ, FIGURES_VARIABLE: str(written)}
        ).returncode
        running.outputs = [*outputs]
        if not running.exit_status and _stamp(written) != before:
            running.figures = _read_figures(written)
        elif not running.exit_status and (figures or any("{figures}" in word for word in command)):
            raise InputError("the command did not write its figures. Have it write them as a JSON object of numbers.")
    return running.result


def _stamp(path: Path) -> tuple[int, int] | None:
    """A value that changes when the file is written, to tell new figures from those that an earlier run left."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None


def _end(project: Project, running: RunningAnalysis, ended: payloads.AnalysisEnded) -> None:
    with project.writing() as writer:
        writer.append(ended)
        running.result = AnalysisResult(writer.study, writer.study.cited(Analysis, ended.analysis))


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
