"""All that the keeper knows of classes: what a model may call, which calls could never be right, and the counts."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ledger.base.text import may_be_one_name, respellings
from ledger.base.types import Json
from ledger.base.wording import some
from ledger.errors import InputError
from ledger.keeper import frozen_files, manifests
from ledger.keeper.vault import Deposit, Vault
from ledger.protocol import payloads
from ledger.protocol.records import Freeze, Look, SampleSet
from ledger.protocol.study import Study
from ledger.tasks.classification.output import Expected, OutputError, read_calls
from ledger.tasks.classification.tallies import MAX_ROUTES, Call, merged_names, tally

__all__ = ["Call", "OutputError", "Scorer", "stored_calls"]

_ROUTE = re.compile(r"\w[\w .+/-]{0,31}")


class Scorer:
    """Reads, checks and counts the calls of one freeze on one set."""

    def __init__(self, vault: Vault, study: Study, samples: SampleSet, freeze: Freeze) -> None:
        self._vault = vault
        self._samples = samples
        self._freeze = freeze
        self._expected = _expected(study, samples, freeze)
        self._routes = set(freeze.data.routes)

    def check_ready(self) -> None:
        """Raise ``InputError`` if the names of the classes show that the look would be wasted."""
        _check_names_agree(self._expected, self._samples)
        if classes := self._freeze.data.classes:
            _check_could_be_right(self._expected, self._samples, classes)

    def read(
        self, output: Path, names: Sequence[str], may_quote: Callable[[str], bool], is_secret: Callable[[str], bool]
    ) -> list[Call]:
        """Read a model's output.

        Args:
            output: The file that the model wrote.
            names: The samples' names in ``{inputs}``, in the order wanted.
            may_quote: Says whether an error's message may repeat some text of the file.
            is_secret: Says whether some text holds the value of a ``--secret``. Such a route is dropped.

        Raises:
            OutputError: If the file does not give each sample one usable call.
        """
        calls = read_calls(output, names, self._expected, may_quote)
        hidden = {call.route for call in calls if call.route and is_secret(call.route)}
        return [replace(call, route=None) if call.route in hidden else call for call in calls]

    def check_rehearsal(self, calls: Sequence[Call], rehearsed_on: SampleSet) -> None:
        """Raise ``InputError`` if a rehearsal's calls could never be right. Its routes may be named in the result."""
        self._routes |= {call.route for call in calls if call.route}
        # A few samples need not draw every class, so a model that knows the open set's is credited with them all.
        if called := {call.label for call in calls if call.label}:
            _check_could_be_right(self._expected, self._samples, {*called, *rehearsed_on.classes})

    def commitment(self, deposit: Deposit, look: Look, calls: Sequence[Call], log: bytes) -> payloads.CallsCommitted:
        """Encrypt a model's calls and its log into ``deposit``, and return the entry's data that cites them."""
        return payloads.CallsCommitted(
            look=look.hash,
            calls=deposit.encrypt_json([[call.label, call.route, call.probabilities] for call in calls]),
            called=deposit.encrypt_json([[call.label] for call in calls]),
            log=deposit.encrypt([log]),
        )

    def counts(self, look: Look, calls: Sequence[Call]) -> Json:
        """Open the labels, and return all that the look discloses. The calls must be on record first (rule 7)."""
        return tally(
            manifests.targets(self._vault, self._samples),
            self._with_safe_routes(calls) if self._samples.sealed else calls,
            [row.group or None for row in manifests.rows(self._vault, self._samples)],
            known=self._expected.known,
            merge=_merge(self._samples, self._freeze),
            earlier=self._earlier_labels(look),
        )

    def _earlier_labels(self, look: Look) -> Iterator[tuple[int, list[str]]]:
        """What each scored look called. A keeper that was restored from an older backup may lack some."""
        scored = [each for each in look.set.looks if each.result]
        for each in sorted(scored, key=lambda each: (each.result or each).seq):
            if each.commit and self._vault.holds(each.commit.data.called):
                yield each.number, [fields[0] for fields in self._vault.open_json(each.commit.data.called)]

    def _with_safe_routes(self, calls: Sequence[Call]) -> list[Call]:
        """Rule 8. A route keeps its name only if that existed before the look, and so cannot spell out a sample."""
        used = Counter(call.route for call in calls if call.route)
        names = {}
        for rank, (route, _) in enumerate(used.most_common(), 1):
            plausible = rank <= MAX_ROUTES and _ROUTE.fullmatch(route)
            known = plausible and (route in self._routes or frozen_files.contain(self._vault, self._freeze, route))
            names[route] = route if known else f"(unnamed {rank})"
        return [Call(call.label, names.get(call.route or ""), call.probabilities) for call in calls]


def stored_calls(vault: Vault, look: Look) -> list[Call]:
    """Return a look's calls, in the order of its set's rows."""
    commit = look.commit
    if commit is None:
        raise InputError(f"look {look.id} made no predictions. `ledger status` lists the looks that did.")
    return [Call(*fields) for fields in vault.open_json(commit.data.calls)]


def _merge(samples: SampleSet, freeze: Freeze) -> dict[str, tuple[str, ...]]:
    return dict(freeze.plan.terms.classes) if freeze.plan.covers(samples) else {}


def _expected(study: Study, samples: SampleSet, freeze: Freeze) -> Expected:
    terms = freeze.plan.terms
    merged = merged_names(_merge(samples, freeze))
    ours = {*samples.classes, *merged}
    # Where another set or the runner spells one of this set's classes differently, this set's spelling stands.
    declared = set(respellings(freeze.data.classes or (), ours).values())
    others = [name for each in study.sets if each is not samples and not each.sealed for name in each.classes]
    elsewhere = set(respellings(others, ours).values())
    learnt = declared or elsewhere or ours
    tested = {each.metric.name for prediction in terms.predictions for each in prediction.when}
    only_look = samples.sealed and terms.looks == 1
    return Expected(
        labelled=samples.classes,
        known=frozenset(ours | declared | elsewhere),
        unlearnt=ours - learnt,
        merged=merged,
        invalid_is_wrong=terms.invalid == "wrong",
        needs_probabilities=sorted(tested & {"auroc", "log_loss"}) if only_look else [],
    )


def _check_could_be_right(expected: Expected, samples: SampleSet, calls: Collection[str]) -> None:
    """A model that answers 0 and 1 for TUM and STR would spend its look on a score of nought."""
    if expected.scored(expected.labelled).isdisjoint(expected.scored(respellings(calls, expected.known).values())):
        raise InputError(
            f"the model calls samples {some([repr(name[:40]) for name in sorted(calls)], 12)}, but the classes are "
            f"{some(samples.classes, 12)}. Nothing was spent. Have it write the classes' names, or match the "
            "two under `classes:` in the plan, and freeze again."
        )


def _check_names_agree(expected: Expected, samples: SampleSet) -> None:
    """A model that learnt `TUM` would score nought on `TUMOR`, though each is a class of some set."""
    if expected.invalid_is_wrong or not samples.sealed:
        return
    absent = sorted({*expected.known} - {*expected.labelled, *expected.merged})
    for name in sorted({*expected.labelled} & {*expected.unlearnt} - {*expected.merged}):
        if twin := next((other for other in absent if may_be_one_name(name, other)), None):
            raise InputError(
                f"the set {samples.name!r} has the class {name!r}, where the model's classes have {twin!r}. "
                "Nothing was spent. If they are one class, merge them under `classes:` in the plan; if not, "
                "write `invalid: wrong` there. Then freeze again."
            )
