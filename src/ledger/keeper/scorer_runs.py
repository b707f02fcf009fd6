"""A plan's scorer at a look: rehearsed beforehand, and run once the calls are committed (rule 7).

Nothing that it writes is stored. Once it has seen sealed targets, nothing that it writes is shown either.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ledger import progress
from ledger.base import masks
from ledger.execution import scorers
from ledger.execution.caps import Caps
from ledger.execution.environment import Environment
from ledger.execution.sandbox import Sandbox
from ledger.execution.scorers import RunningScorer, ScorerError
from ledger.keeper import frozen_files
from ledger.keeper.inputs import RehearsalError
from ledger.keeper.store import Workspace
from ledger.keeper.vault import Vault
from ledger.protocol.records import Look, PlanVersion, SampleSet
from ledger.tasks import scorer_figures
from ledger.tasks.classification.task import Classification
from ledger.tasks.scorer_figures import ScorerFigures
from ledger.tasks.task import Calls


@dataclass(frozen=True)
class PlanScorer:
    """The frozen scorer of one version of a plan, with all that is needed to run it."""

    plan: PlanVersion
    vault: Vault
    workspace: Workspace
    environment: Environment
    model_sandbox: Sandbox | None
    """The scorer's own sandbox is of the same kind, and hides the same folders."""
    timeout: float | None
    caps: Caps | None = None

    def rehearse(
        self, samples: SampleSet | None = None, targets: Sequence[Any] = (), calls: Calls | None = None
    ) -> None:
        """Rule 6: score a model's ``calls`` on the first few ``targets`` of an open set. Without them, only import.

        Raises:
            RehearsalError: If the scorer fails. The message gives all that it said.
        """
        try:
            if samples and targets and calls:
                with self.figures(samples, targets[: len(next(iter(calls.values())))], calls):
                    return
            with self._running():
                return
        except ScorerError as error:
            where = f" on a few samples of {samples.name!r}" if samples else ""
            raise RehearsalError(
                f"the scorer's rehearsal{where} failed, so nothing was spent: {error.in_full()}\n"
                "Mend the scorer, and run `ledger plan add` with --amend REASON. Then freeze the model again, unless "
                "you are resuming a look whose calls are committed."
            ) from None

    @contextmanager
    def figures(self, samples: SampleSet, targets: Sequence[Any], calls: Calls) -> Iterator[ScorerFigures]:
        """Score some of a set's ``targets`` and their ``calls``, and keep the scorer running for the intervals.

        Raises:
            ScorerError: If it fails, here or in the block.
        """
        terms = self.plan.terms_for(samples)
        lists = scorer_figures.values(samples.task, samples.scoring(terms), targets, calls)
        with self._running() as (scorer, box), progress.waiting(f"Scoring with {terms.scorer}"):
            if samples.task.name == "segmentation":
                lists = (_written(targets, box / "targets"), _written(calls["mask"], box / "calls"))
            found = scorer.score(*lists, terms.figures, columns=isinstance(samples.task, Classification))
            yield ScorerFigures(found, scorer.score_parts)
        if scorer.printed and samples.sealed:
            progress.remark("The scorer printed something. It has seen the targets, so its text was discarded.")
        elif scorer.printed:
            lines = [f"  | {line[:300]}" for line in scorer.printed.splitlines()[-15:] if line.isprintable()]
            progress.remark(f"The scorer printed this on {samples.name!r}. At a sealed set it is discarded.", *lines)

    @contextmanager
    def _running(self) -> Iterator[tuple[RunningScorer, Path]]:
        """The imported scorer, and the one folder that it can use."""
        frozen = self.plan.data.scorer
        assert frozen and self.plan.terms.scorer
        sandbox = replace(self.model_sandbox, readable=self.environment.readable) if self.model_sandbox else None
        with self.workspace.scratch() as scratch:
            box = scratch / "run"
            frozen_files.write_snapshot(self.vault, frozen.snapshot, box / "scorer")
            with scorers.running(
                self.plan.terms.scorer, box, self.environment, sandbox, self.timeout, self.caps
            ) as scorer:
                yield scorer, box


def _written(packed: Sequence[Any], folder: Path) -> list[str]:
    """Write masks into ``folder`` under numbers, and return their paths."""
    return [str(masks.write(mask, folder / str(at))) for at, mask in enumerate(packed)]


def failure_in_words(look: Look, error: ScorerError) -> str:
    """Return the message for a look whose scorer failed. It has none of the scorer's text if the set is sealed."""
    resume = f"`ledger look {look.set.name} --resume`"
    if not look.set.sealed:
        return (
            f"look {look.id} failed: {error.in_full()}\nMend the scorer, run `ledger plan add` with --amend REASON, "
            f"and then {resume}."
        )
    return (
        f"look {look.id} failed: {error}.\nIt has seen the targets, so none of its text was kept, and reports show "
        f"this failure. The model's calls stand, and no allowance was used. {resume} scores them again. To mend the "
        "scorer first, edit it and run `ledger plan add` with --amend REASON; the look will then be adaptive."
    )
