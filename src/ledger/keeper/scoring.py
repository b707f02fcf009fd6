"""The keeper's part in scoring: reading a model's calls, storing them, and only then opening the targets."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import msgspec

from ledger.errors import InputError
from ledger.keeper import frozen_files, manifests, row_storage
from ledger.keeper.scorer_runs import PlanScorer
from ledger.keeper.vault import Deposit, Vault
from ledger.protocol import custody_rules, payloads, rules, upgrades
from ledger.protocol.plans import Plan
from ledger.protocol.records import Freeze, Lineup, Look, SampleSet
from ledger.protocol.study import Study
from ledger.tasks import scoring
from ledger.tasks.evaluation import FEWEST_GROUPS, SMALLEST_SHOWN
from ledger.tasks.output import ModelOutput, OutputError
from ledger.tasks.resampling import Units
from ledger.tasks.scoreboard import subgroup_named
from ledger.tasks.task import Calls, Expected

_ROUTE = re.compile(r"\w[\w .+/-]{0,31}")
_ROUTES_NAMED = 8


class Referee:
    """Reads and checks the calls of one freeze of a ``lineup`` on one set, as the set's task says."""

    def __init__(self, vault: Vault, study: Study, samples: SampleSet, lineup: Lineup, freeze: Freeze) -> None:
        self.freeze = freeze
        self._vault = vault
        self._samples = samples
        self._task = samples.task
        terms = lineup.terms_for(samples)
        needed = [each for name, seeds in lineup.models.items() if freeze in seeds for each in terms.tested_of(name)]
        self._expected = Expected(
            samples.scoring(terms),
            known=_known_classes(study, samples, lineup),
            declared=freeze.data.classes or (),
            needed=needed if samples.sealed and (terms.looks == 1 or terms.models) else (),
        )
        self._routes = set(freeze.data.routes)
        self._is_for_an_author = lineup.plan.request is not None

    @property
    def wants_masks(self) -> bool:
        """True if ``{output}`` is a folder for masks, and not a table."""
        return self._task.name == "segmentation"

    def check_ready(self) -> None:
        """Raise ``InputError`` if it can be seen before the model runs that the look would be wasted."""
        if self._samples.sealed:
            self._task.check_ready(self._expected)

    def check_earlier_calls(self, commit: payloads.CallsCommitted) -> None:
        """Raise ``InputError`` if the calls of an earlier look, which this one uses again, cannot serve its plan."""
        try:
            self._task.check_calls(upgrades.current_calls(self._vault.open_json(commit.calls)), self._expected)
        except OutputError as error:
            raise InputError(
                f"the freeze {self.freeze.name!r} has had its look, so its stored calls would be used again. Nothing "
                f"was spent, since {error}."
            ) from None

    def read(self, output: ModelOutput, is_secret: Callable[[str], bool]) -> Calls:
        """Read a model's output, without any route that ``is_secret``. Raises ``OutputError`` if it is faulty."""
        calls = self._task.read_calls(output, self._expected)
        if self._is_for_an_author:  # routes would be subgroups of the model's choosing, under names of its choosing
            calls.pop("route", None)
        if hidden := {route for route in set(calls.get("route", ())) if route and is_secret(route)}:
            calls["route"] = [None if route in hidden else route for route in calls["route"]]
        return calls

    def note_rehearsal(self, calls: Calls) -> None:
        """Remember the routes of a rehearsal, which the result may name."""
        self._routes.update(calls.get("route", ()))

    def commitment(self, deposit: Deposit, look: Look, calls: Calls, log: bytes) -> payloads.CallsCommitted:
        """Encrypt a model's calls and its log into ``deposit``, and return the entry's data that cites them."""
        return payloads.CallsCommitted(
            look=look.hash,
            freeze=self.freeze.hash,
            calls=deposit.encrypt_json(calls),
            called=deposit.encrypt_json(self._task.compared(calls)),
            log=deposit.encrypt([log]),
        )

    def with_safe_routes(self, calls: Calls) -> Calls:
        """Rule 8. A route keeps its name only if that existed before the look, and so cannot spell out a sample."""
        if not self._samples.sealed:
            return calls
        names = {}
        for rank, (route, _) in enumerate(Counter(filter(None, calls.get("route", ()))).most_common(), 1):
            plausible = rank <= _ROUTES_NAMED and _ROUTE.fullmatch(route)
            known = plausible and (route in self._routes or frozen_files.contain(self._vault, self.freeze, route))
            names[route] = route if known else f"(unnamed {rank})"
        return calls | {"route": [names.get(route) for route in calls["route"]]} if names else calls


def _known_classes(study: Study, samples: SampleSet, lineup: Lineup) -> list[str]:
    """The classes that a model may call beyond the set's own. An author and a custodian must agree on them."""
    if request := lineup.plan.request:
        return request.header.data.classes
    if samples.custodian:
        return custody_rules.classes_to_name(study, samples, lineup)
    return [name for each in study.sets if each is not samples and not each.sealed for name in each.classes]


def evaluate(vault: Vault, look: Look, calls: Mapping[str, Calls], scorer: PlanScorer | None) -> payloads.LookScored:
    """Open the targets, and return all that the look discloses.

    ``calls`` has those of each freeze, by its name. They must all be on record first (rule 7).
    """
    samples = look.set
    order, truth = _truth(vault, samples, look.terms, manifests.targets(vault, samples))
    by_group = look.scoring.unit == "group"
    compared = () if by_group or look.request else _earlier(vault, samples)  # an author learns of no other's calls
    earlier = ((number, _in_order(theirs, order)) for number, theirs in compared)
    scored = truth
    runs = {}
    with ExitStack() as scorers:
        for freeze, unsorted in calls.items():
            own = _in_order(unsorted, order)
            if by_group:
                scored, own = scoring.by_group(samples.task, look.scoring, truth, own)
            extra = scorers.enter_context(scorer.figures(samples, scored.targets, own)) if scorer else None
            runs[freeze] = scoring.Run(own, extra)
        models = {name: [runs[freeze.name] for freeze in seeds] for name, seeds in look.lineup.models.items()}
        found = scoring.evaluate(samples.task, look.scoring, scored, models, look.terms.pairs, earlier)
    primary = msgspec.structs.asdict(found.pop(next(iter(models))))
    return payloads.LookScored(look=look.hash, once=rules.once_key(look), others=found, **primary)


def check_subgroups(vault: Vault, samples: SampleSet, lineup: Lineup) -> None:
    """Raise ``InputError`` if a look at a sealed set would not give the subgroups that its plan asks for.

    No target is used, so this cannot tell whether a subgroup holds every class.
    """
    terms = lineup.terms_for(samples)
    about = [(each, each.subgroup) for each in terms.of_looks if each.subgroup]
    columns = () if lineup.plan.request else terms.by  # an author's plan may go to sites of any size
    if not (samples.sealed and (about or columns)):
        return
    _, truth = _truth(vault, samples, terms, [None] * samples.data.samples)
    if terms.unit == "group":
        truth, _ = scoring.by_group(samples.task, samples.scoring(terms), truth, {})
    shown = {by: {name: at for name, at in parts if name} for by, parts in scoring.subgroups_of(truth.columns)}
    for prediction, (by, name) in about:
        refusal = f"prediction {prediction.id} could not be tested, so nothing was spent:"
        spelt = subgroup_named(name, list(shown.get(by, {})))
        if spelt is None:
            raise InputError(
                f"{refusal} the look would give no subgroup {by}={name}. Either no {SMALLEST_SHOWN} {terms.unit}s of "
                f"{samples.name!r} have that value, or it would be pooled with rarer ones. Amend the plan."
            )
        units = Units([truth.groups[at] for at in shown[by][spelt].tolist()])
        if units.shared and units.count < FEWEST_GROUPS and any(each.metric.needs_interval for each in prediction.when):
            raise InputError(
                f"{refusal} the subgroup {by}={name} has under {FEWEST_GROUPS} groups, so it has no interval. Amend "
                "the plan to test the figure itself."
            )
    for by in (each for each in columns if each not in shown):
        if any(scoring.subgroups_of({by: truth.columns[by]})):
            cause = f"with those of an earlier column, they would single out under {SMALLEST_SHOWN} {terms.unit}s"
        else:
            cause = f"none of its values sets {SMALLEST_SHOWN} {terms.unit}s apart from {SMALLEST_SHOWN} others"
        raise InputError(
            f"the look would give no subgroups by {by!r}, so nothing was spent: {cause} (rule 8). Amend the plan."
        )


def _truth(vault: Vault, samples: SampleSet, terms: Plan, targets: Sequence[Any]) -> tuple[list[int], scoring.Truth]:
    """The rows' positions in the order of their names, and what is known of them in that order.

    Intervals must not depend on the keeper's shuffle.
    """
    rows = manifests.rows(vault, samples)
    order = sorted(range(len(rows)), key=lambda at: rows[at].file)
    groups = [rows[at].group or None for at in order]
    columns = (row_storage if samples.data.layout == "rows" else manifests).columns(vault, samples, terms.by)
    return order, scoring.Truth([targets[at] for at in order], groups, _in_order(columns, order))


def _in_order(columns: Mapping[str, Sequence[Any]], order: Sequence[int]) -> Calls:
    return {name: [cells[at] for at in order] for name, cells in columns.items()}


def _earlier(vault: Vault, samples: SampleSet) -> Iterator[tuple[int, Calls]]:
    """What each scored look's primary model called. A keeper that was restored from an older backup may lack some."""
    scored = [each for each in samples.looks if each.result and each.terms.unit == "sample"]
    for each in sorted(scored, key=lambda each: (each.result or each).seq):
        commit = each.commit_of(each.freeze)
        if commit and each.score.evaluation.counts and vault.holds(commit.data.called):
            yield each.number, upgrades.current_calls(vault.open_json(commit.data.called))


def stored_calls(vault: Vault, look: Look, freeze: Freeze) -> Calls:
    """Return the calls of one of a look's freezes, in the order of its set's rows."""
    commit = look.commit_of(freeze)
    if commit is None:
        raise InputError(f"look {look.id} made no calls. `ledger status` lists the looks that did.")
    return upgrades.current_calls(vault.open_json(commit.data.calls))
