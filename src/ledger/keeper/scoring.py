"""The keeper's part in scoring: reading a model's calls, storing them, and only then opening the targets."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

from ledger.errors import InputError
from ledger.keeper import frozen_files, manifests, row_storage
from ledger.keeper.scorer_runs import PlanScorer
from ledger.keeper.vault import Deposit, Vault
from ledger.protocol import payloads, upgrades
from ledger.protocol.records import Freeze, Look, SampleSet
from ledger.protocol.study import Study
from ledger.tasks import scoring
from ledger.tasks.evaluation import Evaluation
from ledger.tasks.output import ModelOutput
from ledger.tasks.task import Calls, Expected

_ROUTE = re.compile(r"\w[\w .+/-]{0,31}")
_ROUTES_NAMED = 8


class Referee:
    """Reads, checks and scores the calls of one freeze on one set, as the set's task says."""

    def __init__(self, vault: Vault, study: Study, samples: SampleSet, freeze: Freeze) -> None:
        self._vault = vault
        self._samples = samples
        self._freeze = freeze
        self._task = samples.task
        self._terms = freeze.plan.terms_for(samples)
        self._expected = Expected(
            samples.scoring(self._terms),
            known=[name for each in study.sets if each is not samples and not each.sealed for name in each.classes],
            declared=freeze.data.classes or (),
            needed=self._terms.tested if samples.sealed and self._terms.looks == 1 else (),
        )
        self._routes = set(freeze.data.routes)

    @property
    def wants_masks(self) -> bool:
        """True if ``{output}`` is a folder for masks, and not a table."""
        return self._task.name == "segmentation"

    def check_ready(self) -> None:
        """Raise ``InputError`` if it can be seen before the model runs that the look would be wasted."""
        if self._samples.sealed:
            self._task.check_ready(self._expected)

    def read(self, output: ModelOutput, is_secret: Callable[[str], bool]) -> Calls:
        """Read a model's output, without any route that ``is_secret``. Raises ``OutputError`` if it is faulty."""
        calls = self._task.read_calls(output, self._expected)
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
            calls=deposit.encrypt_json(calls),
            called=deposit.encrypt_json(self._task.compared(calls)),
            log=deposit.encrypt([log]),
        )

    def evaluate(self, look: Look, calls: Calls, scorer: PlanScorer | None) -> Evaluation:
        """Open the targets, and return all that the look discloses. The calls must be on record first (rule 7)."""
        order, groups = self._by_name()

        def in_order(cells: Sequence[Any]) -> list[Any]:
            return [cells[at] for at in order]

        def sorted_calls(calls: Calls) -> Calls:
            return {name: in_order(cells) for name, cells in calls.items()}

        stored = row_storage if self._samples.data.layout == "rows" else manifests
        columns = stored.columns(self._vault, self._samples, self._terms.by)
        targets = in_order(manifests.targets(self._vault, self._samples))
        truth = scoring.Truth(targets, groups, sorted_calls(columns))
        calls = sorted_calls(self._with_safe_routes(calls) if self._samples.sealed else calls)
        settings = self._expected.scoring
        earlier = ((number, sorted_calls(theirs)) for number, theirs in self._earlier_calls(look))
        by_group = settings.unit == "group"
        if by_group:
            truth, calls = scoring.by_group(self._task, settings, truth, calls)
        with scorer.figures(self._samples, truth.targets, calls) if scorer else nullcontext() as extra:
            return scoring.evaluate(self._task, settings, truth, calls, () if by_group else earlier, extra)

    def _by_name(self) -> tuple[list[int], list[str | None]]:
        """The rows' positions and groups in the order of their names. Intervals must not depend on the keeper's
        shuffle."""
        rows = manifests.rows(self._vault, self._samples)
        order = sorted(range(len(rows)), key=lambda at: rows[at].file)
        return order, [rows[at].group or None for at in order]

    def _earlier_calls(self, look: Look) -> Iterator[tuple[int, Calls]]:
        """What each scored look called. A keeper that was restored from an older backup may lack some."""
        scored = [each for each in look.set.looks if each.result and each.terms.unit == "sample"]
        for each in sorted(scored, key=lambda each: (each.result or each).seq):
            if each.commit and self._vault.holds(each.commit.data.called):
                yield each.number, upgrades.current_calls(self._vault.open_json(each.commit.data.called))

    def _with_safe_routes(self, calls: Calls) -> Calls:
        """Rule 8. A route keeps its name only if that existed before the look, and so cannot spell out a sample."""
        names = {}
        for rank, (route, _) in enumerate(Counter(filter(None, calls.get("route", ()))).most_common(), 1):
            plausible = rank <= _ROUTES_NAMED and _ROUTE.fullmatch(route)
            known = plausible and (route in self._routes or frozen_files.contain(self._vault, self._freeze, route))
            names[route] = route if known else f"(unnamed {rank})"
        return calls | {"route": [names.get(route) for route in calls["route"]]} if names else calls


def stored_calls(vault: Vault, look: Look) -> Calls:
    """Return a look's calls, in the order of its set's rows."""
    if look.commit is None:
        raise InputError(f"look {look.id} made no calls. `ledger status` lists the looks that did.")
    return upgrades.current_calls(vault.open_json(look.commit.data.calls))
