"""The keeper's part in scoring: opening the targets, running a plan's scorer, and disclosing only summaries.

The keeper notes each division of a set into parts that got figures. A later result can then withhold a subgroup that
differs from an earlier one by only a few people. Nothing that a scorer writes is stored, and once it has seen sealed
targets, nothing that it writes is shown.
"""

import math
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from ledger import progress
from ledger._util.text import count, some
from ledger.errors import InputError
from ledger.execution.caps import Caps
from ledger.execution.environment import Environment, with_access
from ledger.execution.sandbox import Sandbox
from ledger.execution.scorer import DEFAULT_SECONDS, NoFigureError, RunningScorer, ScorerError, running
from ledger.images import masks
from ledger.keeper import _layouts, _manifests, _nearby
from ledger.keeper._home import Workspace
from ledger.keeper._vault import Deposit, Vault
from ledger.protocol import payloads, rules, upgrades
from ledger.protocol.plans import Plan
from ledger.protocol.records import Lineup, Look, PlanVersion, SampleSet
from ledger.samples.listing import spelt_alike
from ledger.scoring import compute, mistakes
from ledger.scoring.compute import FEWEST_DRAWS, ScorerFigures, Truth, scorer_arguments
from ledger.scoring.disclosure import (
    FEWEST_PEOPLE,
    MOST_SUBGROUPS,
    Disclosure,
    Division,
    band_order,
    banded,
    holds_measurements,
    needs_bands,
    numbered_people,
)
from ledger.scoring.intervals import Units
from ledger.scoring.scoreboard import subgroup_named
from ledger.scoring.stored import FEWEST_GROUPS, StoredResult
from ledger.scoring.task import Calls, UnsuitablePlanError
from ledger.scoring.tasks.classification.outcomes import scored_classes
from ledger.scoring.tasks.classification.task import Classification
from ledger.tables.table import number_in

_SECONDS_AT_A_REHEARSAL = 4
"""For the resamplings of a rehearsal, whose intervals only a dry run shows."""


class RehearsalError(InputError):
    """A model or a scorer failed on samples that are not sealed. The message may quote all that it printed."""


def score(
    vault: Vault, deposit: Deposit, look: Look, calls: Mapping[str, Calls], scorer: "PlanScorer | None"
) -> payloads.LookScored:
    """Open the targets, and return all that the look discloses.

    ``calls`` has those of each freeze, by its name. They must all be on record first. The parts of the set that
    get figures are noted in ``deposit``.
    """
    samples = look.set
    roster = Roster.of(vault, samples, list(look.terms.columns))
    truth = roster.truth(look.terms, _manifests.targets(vault, samples))
    disclosure = roster.disclosure(look.terms, disclosed(vault, samples))
    _nearby.tell(disclosure, vault, samples, look.lineup, calls, partial(_divisions_of, vault, samples))
    compared: Iterable[tuple[int, Calls]] = ()
    if not (look.scoring.unit == "group" or look.request):  # an author learns of no other's calls
        compared = _earlier(vault, look)
    earlier = ((number, roster.in_order(theirs)) for number, theirs in compared)
    with runs_of(look, roster, truth, calls, scorer) as (scored, runs):
        models = {name: [runs[freeze.name] for freeze in seeds] for name, seeds in look.lineup.models.items()}
        found = compute.compute_results(
            samples.task, look.scoring, scored, models, look.terms.pairs, earlier, disclosure, look.terms.describe
        )
    primary = msgspec.structs.asdict(found.pop(next(iter(models))))
    divisions = store_divisions(deposit, disclosure.allowed)
    return payloads.LookScored(look=look.hash, once=rules.once_key(look), others=found, divisions=divisions, **primary)


@contextmanager
def runs_of(
    look: Look, roster: "Roster", truth: Truth, calls: Mapping[str, Calls], scorer: "PlanScorer | None"
) -> Iterator[tuple[Truth, dict[str, compute.Run]]]:
    """Yield the targets and each freeze's calls as a look scores them. Its scorer runs until the block ends."""
    scored = truth
    runs = {}
    with ExitStack() as scorers:
        for freeze, unsorted in calls.items():
            own = roster.in_order(unsorted)
            if look.scoring.unit == "group":
                scored, own = compute.by_group(look.set.task, look.scoring, truth, own)
            extra = scorers.enter_context(scorer.figures(look.set, scored, own)) if scorer else None
            runs[freeze] = compute.Run(own, extra)
        yield scored, runs


def _earlier(vault: Vault, look: Look) -> Iterator[tuple[int, Calls]]:
    """What the primary model of each earlier look called. A keeper from an older backup may lack some."""
    samples = look.set
    own = (look.rescores or look).result
    scored = [(each.result.seq, each) for each in samples.looks if each.result and not each.rescores]
    for place, each in sorted(scored, key=lambda pair: pair[0]):
        commit = each.commit_of(each.freeze)
        if commit and (own is None or place < own.seq) and each.terms.unit == "sample" and each.score.data.counts:
            name = samples.stored_as(commit.data.called)
            if vault.holds(name):
                yield each.number, upgrades.current_calls(vault.open_json(name))


@dataclass(frozen=True)
class Roster:
    """A set's samples without their targets. They are scored in the order of their names, so that intervals repeat."""

    order: list[int]
    """Their positions in the keeper, in that order."""
    groups: list[str | None]
    """This and ``columns`` are in the keeper's order."""
    columns: dict[str, list[str]]

    @classmethod
    def of(cls, vault: Vault, samples: SampleSet, columns: Sequence[str] = ()) -> Self:
        """Read a set's names and groups, and some of its ``columns``."""
        order, groups = _manifests.order_and_groups(vault, samples)
        cells = _layouts.of(vault, samples).columns(columns) if columns else {}
        return cls(
            order.tolist(), [group or None for group in groups], {name: spelt_alike(cells[name]) for name in cells}
        )

    def only(self, positions: Sequence[int]) -> Self:
        """Return the roster of the samples at ``positions``, which are scored in that order."""
        columns = {name: [cells[at] for at in positions] for name, cells in self.columns.items()}
        return type(self)(list(range(len(positions))), [self.groups[at] for at in positions], columns)

    def in_order(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
        """Put some columns, such as a model's calls, from the keeper's order into that of the names."""
        return {name: [cells[at] for at in self.order] for name, cells in columns.items()}

    def truth(self, terms: Plan, targets: Sequence[Any]) -> compute.Truth:
        """Return the ``targets`` with their groups, and with their subgroups under a plan's ``terms``."""
        cells = self.in_order(self.columns)
        columns = {name: cells[name] for name in terms.by if name in cells}
        described = {name: cells[name] for name in (*terms.describe, *terms.adjust) if name in cells}
        for name, limits in (terms.bands or {}).items():
            if name in columns:
                columns[name] = banded(columns[name], limits)
        return compute.Truth(
            [targets[at] for at in self.order], [self.groups[at] for at in self.order], columns, described
        )

    def disclosure(self, terms: Plan, earlier: Sequence[Division]) -> Disclosure:
        """Return what decides on the parts of a result under ``terms``, after the ``earlier`` divisions."""
        scored_as = np.argsort(self.order)
        if terms.unit == "group":
            scored_as = numbered_people([self.groups[at] for at in self.order])[scored_as]
        return Disclosure(self.groups, earlier, scored_as)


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

    def check_import(self) -> None:
        """Raise ``RehearsalError`` unless the scorer can be imported. The message gives all that it said."""
        with _at_a_rehearsal(""), self._running():
            return

    @contextmanager
    def rehearsing(self, samples: SampleSet, on: SampleSet, truth: Truth, calls: Calls) -> Iterator[ScorerFigures]:
        """Do as ``figures`` does, with some of the open set ``on``, for a look at ``samples``.

        Raises:
            NoFigureError: If the scorer gives no number for so few samples.
            RehearsalError: If it fails in any other way, or would not score the sealed set in the time allowed.
        """
        where = f" on {count(len(truth.targets), 'sample')} of {on.name!r}"
        with _at_a_rehearsal(where), self.figures(samples, truth, calls, rehearsed_on=on) as figures:
            yield figures

    @contextmanager
    def figures(
        self, samples: SampleSet, truth: Truth, calls: Calls, rehearsed_on: SampleSet | None = None
    ) -> Iterator[ScorerFigures]:
        """Score the ``calls`` on a set, and keep the scorer running for the intervals.

        Raises:
            ScorerError: If it fails, here or in the block.
        """
        terms = self.plan.terms_for(samples)
        lists = scorer_arguments(samples.task, samples.scoring(terms), truth.targets, calls)
        with self._running() as (scorer, box), progress.waiting(f"Scoring with {terms.scorer}"):
            if samples.task.name == "segmentation":
                lists = _written(truth.targets, calls["mask"], box)
            found = scorer.score(*lists, terms.figures, columns=isinstance(samples.task, Classification))
            if rehearsed_on:
                self._check_time(scorer, lists, samples, [name for name in found if not isinstance(found[name], list)])
                scorer.seconds_left = min(scorer.seconds_left, _SECONDS_AT_A_REHEARSAL)
            # Each column's subgroups together take about as long as the whole set. Half the time is kept to spare.
            affordable = scorer.seconds_left / 2 / (1 + len(truth.columns)) / max(scorer.call_seconds, 1e-9)
            if terms.network:  # a judge would be asked, and paid, for every sample of every resampling
                affordable = 0
            yield ScorerFigures(found, scorer.score_parts, len(truth.targets), affordable)
        samples = rehearsed_on or samples
        if scorer.printed and samples.sealed:
            progress.remark("The scorer printed something. It has seen the targets, so its text was discarded.")
        elif scorer.printed:
            lines = [f"  | {line[:300]}" for line in scorer.printed.splitlines()[-15:] if line.isprintable()]
            progress.remark(f"The scorer printed this on {samples.name!r}. At a sealed set it is discarded.", *lines)

    def _check_time(
        self, scorer: RunningScorer, lists: tuple[list[Any], list[Any]], samples: SampleSet, resampled: Collection[str]
    ) -> None:
        """Refuse a look whose scorer would pass the time limit, or be too slow for an interval that the plan tests."""
        terms = self.plan.terms_for(samples)
        tested = [metric for metric in terms.tested if metric.needs_interval and metric.name in resampled]
        if tested and terms.network:
            raise RehearsalError(
                f"a scorer with `network` is not resampled, so it cannot give {tested[0]}. Nothing was spent. Have it "
                f"return a list for {tested[0].name}, with one number for each sample."
            )
        # How many times the scorer must run within a limit, with half of the time to spare for an interval.
        runs = 2 * FEWEST_DRAWS * (1 + len(terms.by)) if tested else 1
        limit = self.timeout or (DEFAULT_SECONDS if tested else math.inf)
        size = len(lists[0])
        if size < 2 or runs * scorer.call_seconds * max(samples.data.samples / size, 1) < limit:
            return
        started = time.monotonic()
        scorer.score_parts(terms.figures, [list(range(size // 2))])
        seconds_a_sample = max(scorer.call_seconds - (time.monotonic() - started), 0) / (size - size // 2)
        needed = runs * (scorer.call_seconds + seconds_a_sample * (samples.data.samples - size))
        if needed > limit:
            what = f"to give {tested[0]}" if tested else f"on {samples.name!r}"
            raise RehearsalError(
                f"the scorer would take about {needed:,.0f} seconds {what}, and the time limit is {limit:g}. Nothing "
                "was spent. Raise --timeout, or make the scorer faster."
            )

    @contextmanager
    def _running(self) -> Iterator[tuple[RunningScorer, Path]]:
        """The imported scorer, and the one folder that it can use."""
        frozen = self.plan.data.scorer
        assert frozen and self.plan.terms.scorer
        terms = self.plan.terms
        environment = self.environment
        has_network = False
        if not self.plan.request:  # an author's scorer gets neither, whatever its plan says
            environment = with_access(environment, terms.network, terms.secrets)
            has_network = terms.network
        sandbox = None
        if self.model_sandbox:
            sandbox = replace(self.model_sandbox, readable=environment.readable, network=has_network)
        with self.workspace.scratch() as scratch:
            box = scratch / "run"
            self.vault.write_snapshot(frozen.snapshot, box / "scorer")
            with running(self.plan.terms.scorer, box, environment, sandbox, self.timeout, self.caps) as scorer:
                yield scorer, box


@contextmanager
def _at_a_rehearsal(where: str) -> Iterator[None]:
    """No sealed target has been opened, so a failure can be shown with all that the scorer said."""
    try:
        yield
    except NoFigureError:
        raise
    except ScorerError as error:
        raise RehearsalError(
            f"the scorer's rehearsal{where} failed, so nothing was spent: {error.in_full()}\n"
            "Mend the scorer, and run `ledger plan add` with --amend REASON. Then freeze the model again, unless its "
            "calls are already committed."
        ) from None


def _written(targets: Sequence[Any], calls: Sequence[Any], box: Path) -> tuple[list[Any], list[Any]]:
    """Write the true masks and the called ones under numbers, turned as they are for Dice. Returns their paths."""
    paths: dict[str, list[str]] = {"targets": [], "calls": []}
    for at, (target, call) in enumerate(zip(targets, calls, strict=True)):
        for folder, mask in zip(paths, masks.turned_pair(target, call), strict=True):
            paths[folder].append(str(masks.write(mask, box / folder / str(at))))
    return paths["targets"], paths["calls"]


def scorer_failure(look: Look, error: ScorerError) -> str:
    """Return the message for a look whose scorer failed. It has none of the scorer's text if the set is sealed."""
    again = f"`ledger rescore {(look.rescores or look).id} --reason REASON`"
    mend = f"To mend the scorer, edit it, run `ledger plan add` with --amend REASON, and then {again}."
    if not look.set.sealed:
        return f"look {look.id} failed: {error.in_full()}\n{mend}"
    unchanged = again if look.rescores else f"`ledger look {look.set.name} --resume`"
    return (
        f"look {look.id} failed: {error}.\nIt has seen the targets, so none of its text was kept, and reports show "
        f"this failure. The model's calls stand, and no allowance was used. {unchanged} tries the same scorer again. "
        f"{mend} That result will be post hoc."
    )


class _StoredDivision(msgspec.Struct):
    parts: bytes
    corrected: list[int]
    dropped: dict[int, int]


def store_divisions(deposit: Deposit, divisions: Sequence[Division]) -> str | None:
    """Encrypt some divisions of a set, if there are any, and return the object's name."""
    stored = [
        _StoredDivision(each.parts.astype(np.uint8).tobytes(), list(each.corrected), dict(each.dropped))
        for each in divisions
    ]
    if not stored:
        return None
    return deposit.encrypt([msgspec.msgpack.encode(stored)])


def disclosed(vault: Vault, samples: SampleSet) -> list[Division]:
    """Return every division of a set that a result has disclosed, once each."""
    found = _before_the_last_correction(vault, samples)
    for look in samples.looks:
        if look.result and look.corrections == len(samples.corrections):
            found += _divisions_of(vault, samples, look)
    unique = {(each.parts.tobytes(), tuple(each.corrected), tuple(each.dropped.items())): each for each in found}
    return list(unique.values())


def _before_the_last_correction(vault: Vault, samples: SampleSet) -> list[Division]:
    name = samples.corrections[-1].data.divisions if samples.corrections else None
    return _opened(vault, name) if name else []


def _divisions_of(vault: Vault, samples: SampleSet, look: Look) -> list[Division]:
    """The divisions that one result disclosed. A correction puts those of all earlier results together."""
    assert look.result
    if look.corrections < len(samples.corrections):
        return _before_the_last_correction(vault, samples)
    name = look.result.data.divisions
    if name and vault.holds(name):
        return _opened(vault, name)
    return list(_named_in(vault, samples, look.result.data, look.terms))


def _opened(vault: Vault, name: str) -> list[Division]:
    stored = msgspec.msgpack.decode(vault.open_bytes(name), type=list[_StoredDivision])
    return [Division(np.frombuffer(each.parts, np.uint8).astype(int), each.corrected, each.dropped) for each in stored]


def _named_in(vault: Vault, samples: SampleSet, result: StoredResult, terms: Plan) -> Iterator[Division]:
    """Find a result's subgroups by their names, where the keeper has no record of its divisions."""
    columns = list(dict.fromkeys(each.by for each in result.subgroups))
    if not columns:
        return
    roster = Roster.of(vault, samples, columns)
    for by, cells in roster.truth(terms, roster.order).columns.items():
        names = [each.name for each in result.subgroups if each.by == by]
        numbers = {name: number for number, name in enumerate(names, 1)}
        yield Division(np.array([numbers.get(cell, 0) for cell in cells])[np.argsort(roster.order)])


def check_subgroups(
    vault: Vault,
    samples: SampleSet,
    terms: Plan,
    *,
    every_column: bool = True,
    known: tuple[Lineup, Mapping[str, Calls]] | None = None,
) -> None:
    """Raise ``InputError`` if a look at a set would not give the subgroups that a plan's ``terms`` need.

    It cannot tell whether a subgroup holds every class. Unless ``every_column``, a column of ``by`` may give no
    subgroups, so long as no prediction is about one of them. ``known`` is a look's lineup with the calls that it will
    reuse, from which earlier thresholds and horizons are allowed for too.
    """
    if not terms.by:
        return
    roster = Roster.of(vault, samples, terms.by)
    _check_bands(roster, terms)
    truth = roster.truth(terms, roster.order)
    if terms.unit == "group":
        truth, _ = compute.by_group(samples.task, samples.scoring(terms), truth, {})
    if every_column:
        _check_each_gives_some(roster, truth, terms)
    disclosure = roster.disclosure(terms, disclosed(vault, samples))
    if known:
        _nearby.tell(disclosure, vault, samples, *known, partial(_divisions_of, vault, samples))
    shown = {by: {name: at for name, at in disclosure.subgroups(cells) if name} for by, cells in truth.columns.items()}
    for prediction in terms.of_looks:
        if prediction.subgroup is None:
            continue
        by, name = prediction.subgroup
        refusal = f"prediction {prediction.id} could not be tested, so nothing was spent:"
        spelt = subgroup_named(name, list(shown[by]))
        if spelt is None:
            mend = "Amend the plan."
            if disclosure.other_thresholds or disclosure.other_horizons:
                mend = "Keep the threshold and horizon of the earlier result, or amend the prediction."
            raise UnsuitablePlanError(
                f"{refusal} the look would give no subgroup {by}={name}. Either under {FEWEST_PEOPLE} people of "
                f"{samples.name!r} have that value, or it differs by fewer than that from other figures of this set. "
                + mend
            )
        is_largest = spelt == max(sorted(shown[by], key=band_order), key=lambda each: len(shown[by][each]))
        if is_largest and any(each.metric.is_gap for each in prediction.when):
            raise InputError(
                f"{refusal} {by}={name} is the largest subgroup, with which a gap compares the others. Name one of "
                "those in `where`."
            )
        units = Units([truth.groups[at] for at in shown[by][spelt].tolist()])
        if units.shared and units.count < FEWEST_GROUPS and any(each.metric.needs_interval for each in prediction.when):
            raise InputError(
                f"{refusal} the subgroup {by}={name} has under {FEWEST_GROUPS} groups, so it has no interval. Amend "
                "the plan to test the figure itself."
            )


def check_targets(vault: Vault, samples: SampleSet, terms: Plan) -> None:
    """Raise ``UnsuitablePlanError`` if a set's targets do not suit a plan's horizon, or are too few for its intervals.

    No model's call is involved, and no count is told.
    """
    task = samples.task
    scoring = samples.scoring(terms)
    tested = []
    has_two_classes = isinstance(task, Classification) and len(scored_classes(scoring)) == 2
    if terms.intervals == "group" and (has_two_classes or task.name == "survival"):
        tested = [metric for metric in terms.tested if metric.needs_interval]
    if not (tested or terms.horizon or terms.time_unit):
        return
    truth = Roster.of(vault, samples, terms.adjust).truth(terms, _manifests.targets(vault, samples))
    if terms.unit == "group":
        truth, _ = compute.by_group(task, scoring, truth, {})
    versions = task.versions_to_check(truth.targets, truth.groups)
    for targets in versions:
        task.check_targets(targets, truth.groups, scoring)
    if not tested:
        return
    for targets in versions if terms.horizon else [truth.targets]:
        lacking = mistakes.needs_more(task, scoring, targets, truth.groups, truth.described, tested)
        if lacking:
            metric, fewest = lacking
            raise UnsuitablePlanError(
                f"the plan tests {metric}, but that interval needs {fewest} people with each outcome that it rests on, "
                f"and {samples.name!r} has too few. Test {metric.itself} itself. Nothing was spent."
            )


def check_columns(vault: Vault, samples: SampleSet, terms: Plan) -> None:
    """Raise ``UnsuitablePlanError`` if a column of a plan's ``describe`` or ``adjust`` would give untrue figures."""
    names = terms.adjust
    if terms.unit == "group":
        names += terms.describe
    if not names:
        return
    roster = Roster.of(vault, samples, names)
    people = numbered_people(roster.groups)
    if terms.unit == "group":
        for name, cells in roster.columns.items():
            if len(set(zip(people.tolist(), cells, strict=True))) > people.max() + 1:
                raise UnsuitablePlanError(
                    f"under `unit: group`, a group must have one value of {name!r}, but it varies within groups. Take "
                    "it out of `describe` and `adjust`. Nothing was spent."
                )
    complete = [at for at in range(len(people)) if all(roster.columns[name][at] for name in terms.adjust)]
    if terms.adjust and len(set(people[complete].tolist())) < FEWEST_PEOPLE:
        raise UnsuitablePlanError(
            f"the plan cannot adjust for {some(terms.adjust, 12)}, since under {FEWEST_PEOPLE} people have a value for "
            "each. Nothing was spent."
        )
    for name in terms.adjust:
        cells = roster.columns[name]
        values = set(cells) - {""}
        are_numbers = all(math.isfinite(number_in(value)) for value in values)
        if len({cells[at] for at in complete}) < 2:
            fault = "it does not vary among those who have a value in each column of `adjust`"
        elif not are_numbers and holds_measurements(cells):
            fault = "it holds both numbers and text. If the text means a missing value, correct the set with --missing"
        elif not are_numbers and len(values) > MOST_SUBGROUPS:
            fault = f"it has over {MOST_SUBGROUPS} categories"
        else:
            continue
        raise UnsuitablePlanError(f"the plan cannot adjust for {name!r}, since {fault}. Nothing was spent.")


def _check_bands(roster: Roster, terms: Plan) -> None:
    if terms.bands is None:
        return
    for by in terms.by:
        cells = roster.columns[by]
        if by in terms.bands and not any(banded(cells, terms.bands[by])):
            raise InputError(f"the plan gives bands for {by!r}, which holds no numbers. Write it as in by: [{by}].")
        if by not in terms.bands and needs_bands(cells):
            raise InputError(
                f"the column {by!r} holds many different numbers, so its subgroups need bands. Give their limits in "
                f"the plan, as in by: [{{{by}: [50, 65]}}]. Nothing was spent."
            )


def _check_each_gives_some(roster: Roster, truth: compute.Truth, terms: Plan) -> None:
    """Refuse a column that would give no subgroups even at a first look, since that is a mistake in the plan."""
    together = roster.disclosure(terms, ())
    for by, cells in truth.columns.items():
        if together.subgroups(cells):
            continue
        if roster.disclosure(terms, ()).subgroups(cells):
            cause = f"with those of an earlier column, they would single out under {FEWEST_PEOPLE} people"
        else:
            cause = f"none of its values sets {FEWEST_PEOPLE} people apart from {FEWEST_PEOPLE} others"
            cause += ", where each group is one person" if any(roster.groups) else ""
        raise InputError(f"the look would give no subgroups by {by!r}, so nothing was spent: {cause}. Amend the plan.")
