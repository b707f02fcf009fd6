"""The keeper's part in a challenge: scoring the entries of an embargo, and comparing entries for a leaderboard.

Both work on calls that are already committed, so no model runs. The only scorer is the custodian's own.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ledger import progress
from ledger.execution import sandbox
from ledger.execution.caps import TIMED_OUT
from ledger.execution.environment import Environment
from ledger.execution.scorer import REASONS, ScorerError
from ledger.keeper import _ledgers, _look, _manifests, _scoring
from ledger.keeper._calls import calls_as_scored
from ledger.keeper._home import Home, Workspace
from ledger.keeper._scoring import PlanScorer, Roster
from ledger.protocol import payloads, rules
from ledger.protocol.records import Look
from ledger.protocol.study import Study
from ledger.scoring import compute, ranking
from ledger.scoring.metrics import Metric
from ledger.scoring.pairing import ModelEstimates


def score_embargoed(home: Home, path: Path, entry: str, for_scorer: Environment | None, gives_up: bool) -> None:
    """Score the look that began with ``entry``, once its offer is closed.

    A kill leaves it waiting, as it was. So does a scorer that runs out of time, as on a busy machine, unless this
    ``gives_up``.
    """
    with ExitStack() as stack:
        with _ledgers.writing(home, path) as transaction:
            study = transaction.study
            look = rules.may_end(study.cited(Look, entry))
            transaction.require_idle(look.set)
            workspace = stack.enter_context(home.workspace(study.id, look.set.hash))
        vault = home.vault(study.id)
        calls = {freeze.name: calls_as_scored(vault, study, look, freeze) for freeze in look.lineup.freezes}
        scorer = _scorer_of(home, path, study, look, workspace, for_scorer)
        if scorer:
            scorer.check_import()
        try:
            scored = _scoring.score(vault, workspace.deposit, look, calls, scorer)
        except ScorerError as error:
            if error.reason == REASONS[TIMED_OUT] and not gives_up:
                return
            with _ledgers.writing(home, path) as transaction:
                transaction.append(payloads.LookFailed(look.hash, error.reason))
            return
        with _ledgers.writing(home, path, workspace.deposit) as transaction:
            transaction.append(scored)


def compare_entries(
    home: Home,
    path: Path,
    study: Study,
    looks: Sequence[Look],
    metric: Metric,
    lowest_first: bool,
    for_scorer: Environment | None,
) -> list[ranking.Uncertainty]:
    """Return how sure the rank of each of some scored ``looks`` is. They are given best first, and are scored alike."""
    samples = looks[0].set
    vault = home.vault(study.id)
    roster = Roster.of(vault, samples)
    truth = roster.truth(looks[0].terms, _manifests.targets(vault, samples))
    with home.workspace(study.id) as workspace:

        @contextmanager
        def estimates(look: Look) -> Iterator[ModelEstimates]:
            seeds = look.lineup.models[look.lineup.primary]
            calls = {freeze.name: calls_as_scored(vault, study, look, freeze) for freeze in seeds}
            scorer = _scorer_of(home, path, study, look, workspace, for_scorer) if metric.spec.is_a_scorers else None
            with _scoring.runs_of(look, roster, truth, calls, scorer) as (scored, runs):
                yield compute.estimates_of(samples.task, look.scoring, scored, list(runs.values()), metric)

        entries = progress.track(map(estimates, looks), "Ranking", len(looks))
        return ranking.uncertainties(entries, metric, lowest_first=lowest_first)


def _scorer_of(
    home: Home, path: Path, study: Study, look: Look, workspace: Workspace, environment: Environment | None
) -> PlanScorer | None:
    if not (look.lineup.plan.data.scorer and environment and look.request):
        return None
    box = _look.sandbox_for(home, path, study, workspace, sandbox.choose(needed_by="A scorer"))
    terms = look.request.offer.data.terms
    return PlanScorer(look.lineup.plan, home.vault(study.id), workspace, environment, box, terms.seconds, terms.caps)
