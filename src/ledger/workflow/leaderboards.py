"""A custodian's comparisons of authors: the leaderboard of a set, and two entries side by side."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ledger._util import durable
from ledger._util.text import some
from ledger.errors import InputError, UsageError
from ledger.execution.environment import Environment
from ledger.findings import leaderboards
from ledger.findings.leaderboards import EntryComparison, Leaderboard
from ledger.protocol.records import Look, PlanVersion, SampleSet
from ledger.protocol.study import Study
from ledger.reports import leaderboard_page
from ledger.scoring.metrics import Metric, Undefined
from ledger.scoring.ranking import Uncertainty
from ledger.scoring.scoreboard import difference_of
from ledger.workflow import destinations
from ledger.workflow.plans import scorer_environment_now
from ledger.workflow.project import Project


def leaderboard(
    project: Project, set_name: str | None = None, *, metric: str | None = None, output: str | Path | None = None
) -> Leaderboard:
    """Rank the authors of an offered set, and say how sure each rank is. It uses no look, and records nothing.

    Args:
        project: The custodian's project.
        set_name: The set. It may be None where only one has been offered.
        metric: What to rank by, in place of the offer's metric.
        output: A file for the leaderboard as an HTML page.

    Returns:
        A row for each author. Under an embargo they have no rank and no figure.

    Raises:
        InputError: If the set has not been offered, or the metric cannot rank its entries.
    """
    study = project.bring_up_to_date()
    samples = offered_set(study, set_name)
    path = destinations.checked(project, study, output) if output else None
    board = with_uncertainty(project, leaderboards.leaderboard_of(study, samples, metric))
    if path:
        durable.write(path, leaderboard_page.render([board], is_served=False).encode())
    return board


def with_uncertainty(project: Project, board: Leaderboard) -> Leaderboard:
    """Return a leaderboard with each row's range of ranks and paired tests."""
    if not board.ranked:
        return board
    found = _compared(project, board.study, [row.look for row in board.ranked], board.metric, board.lowest_first)
    rows = [replace(row, uncertainty=each) for row, each in zip(board.ranked, found, strict=True)]
    return replace(board, rows=[*rows, *board.rows[len(rows) :]])


def compare_entries(project: Project, study: Study, first: Look, second: Look) -> EntryComparison:
    """Compare two scored looks at an offered set in its offer's metric. At least one is an author's."""
    metric, lowest_first = leaderboards.ranking_of(first.set)
    for look in (first, second):
        lacking = look.score.value(metric)
        if isinstance(lacking, Undefined):
            raise InputError(
                f"the entries of this set are compared by {metric}, and {look.id} has none: {lacking.reason}."
            )
        if look.corrections < len(look.set.corrections):
            raise InputError(f"the set has been corrected since look {look.id}. Its author can ask for a rescoring.")
        if metric.spec.is_a_scorers and (look.request is None or look.request.data.own_scorer):
            raise InputError(f"look {look.id} was not scored by the offer's scorer, so it cannot be compared.")
    meanings = [leaderboards.meaning_of(look, metric) for look in (first, second)]
    differing = [f"`{key}`" for key in meanings[0] if meanings[0][key] != meanings[1][key]]
    if differing:
        raise InputError(f"their plans differ in {some(differing)}, so their figures do not mean the same.")
    stored = _compared(project, study, [second, first], metric, lowest_first)[1].against_first
    assert stored
    return EntryComparison(first, second, difference_of(metric, stored, 1, first.score, second.score))


def offered_set(study: Study, name: str | None) -> SampleSet:
    """Return the set that a custodian named, or the only one that they have offered."""
    offered = [samples for samples in study.sets if samples.offers]
    if name is None and len(offered) > 1:
        raise UsageError(f"say which set: there are {some([samples.name for samples in offered], 12)}.")
    samples = offered[0] if name is None and offered else study.set(name)
    if not samples.offers:
        raise InputError(f"{samples.name!r} has not been offered to authors. Do that with `ledger offer`.")
    return samples


def offered_scorer(project: Project, study: Study, look: Look) -> Environment | None:
    """Return what the scorer of the offer under which an author had a ``look`` would run in, if it has one."""
    scorer = look.request.offer.data.terms.scorer if look.request else None
    if scorer is None:
        return None
    return scorer_environment_now(project, study.cited(PlanVersion, scorer.plan))[0]


def _compared(
    project: Project, study: Study, looks: Sequence[Look], metric: Metric, lowest_first: bool
) -> list[Uncertainty]:
    for_scorer = offered_scorer(project, study, looks[0]) if metric.spec.is_a_scorers else None
    return project.keeper.exchange(project.path, study).compare_entries(looks, metric, lowest_first, for_scorer)
