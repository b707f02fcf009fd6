"""Running a look's models on open samples, and scoring them as the look will.

The samples are drawn by a fixed seed, so that every class, some events and several groups are among them. The models
first run on eight, and then on as many more as fit in about a minute. The last run's calls are scored, and searched for
signs of a mistake.
"""

import random
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from ledger.execution.scorer import NoFigureError
from ledger.findings.rehearsals import Rehearsal
from ledger.images.masks import MaskValues
from ledger.keeper import _manifests
from ledger.keeper._layouts import ModelInputs, OpenInputs
from ledger.keeper._scoring import PlanScorer, Roster
from ledger.keeper._vault import Vault
from ledger.protocol.records import Lineup, SampleSet
from ledger.scoring import compute, mistakes
from ledger.scoring.scoreboard import Scoreboard
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.task import Calls
from ledger.scoring.tasks.classification.outcomes import merged_names, scored_classes

FIRST_SAMPLES = 8
MOST_SAMPLES = 200
SECONDS = 60
_OF_EACH_KIND = 20
"""A rare class, or events, are drawn this often if the open set has them."""
_GROUPS = 10
_SEED = 0

RunModels = Callable[[ModelInputs | None, Sequence[int]], Mapping[str, Calls]]
"""Given some samples and their positions in the open set, gives each freeze's calls under its name."""


@dataclass(frozen=True)
class Rehearser:
    """Rehearses a ``lineup`` for its look at the sealed set ``samples``."""

    vault: Vault
    samples: SampleSet
    lineup: Lineup
    run: RunModels
    scorer: PlanScorer | None

    def on(self, open_set: SampleSet, inputs: OpenInputs | None, among: Collection[int]) -> Rehearsal:
        """Get the calls for some samples ``among`` those of an open set, and score them if it has the same task.

        No ``inputs`` are needed if no model runs.
        """
        terms = self.lineup.terms_for(self.samples)
        settings = self.samples.scoring(terms)
        roster = Roster.of(self.vault, open_set, [name for name in terms.columns if name in open_set.data.columns])
        targets = _manifests.targets(self.vault, open_set)
        at_hand = [at for at in roster.order if at in among]
        usable = _scorable(open_set, self.samples, settings, targets, at_hand)
        candidates = usable or at_hand
        most = MOST_SAMPLES if usable else FIRST_SAMPLES
        kinds = [_kinds_of(open_set, targets[at]) for at in candidates]
        drawn = _draw(kinds, [roster.groups[at] for at in candidates])
        chosen = [candidates[at] for at in drawn[:most]]

        calls, pace = self._run_while_there_is_time(inputs, chosen)
        positions = sorted(chosen[: pace.samples])
        rehearsal = Rehearsal(
            self.samples, self.lineup, open_set, len(positions), pace.seconds_for(self.samples.data.samples)
        )
        truth = None
        if usable:
            truth = roster.only(positions).truth(terms, [targets[at] for at in positions])
            rehearsal = self._scored(rehearsal, truth, calls, settings)
            rehearsal = replace(rehearsal, enrichment=_enrichment(kinds, drawn[: pace.samples]))
        for model, seeds in self.lineup.models.items():
            for own in (calls[freeze.name] for freeze in seeds if freeze.name in calls):
                doubt = self._doubt_about(model, own, truth, settings)
                if doubt:
                    return replace(rehearsal, doubt=doubt, doubted=model)
        return rehearsal

    def _doubt_about(
        self, model: str, calls: Calls, truth: compute.Truth | None, settings: ScoringSettings
    ) -> str | None:
        is_primary = model == next(iter(self.lineup.models))
        odd = mistakes.in_calls(calls, settings) if is_primary else None
        if odd:
            return str(odd)
        if truth is None:
            return None
        judge = mistakes.against_targets if is_primary else mistakes.runs_backwards
        return judge(self.samples.task, truth.targets, calls, settings)

    def _run_while_there_is_time(
        self, inputs: OpenInputs | None, chosen: list[int]
    ) -> tuple[Mapping[str, Calls], "_Pace"]:
        """Each run has the samples of the one before, and more. Returns the last one's calls, in the set's order."""
        if inputs is None:
            return self.run(None, sorted(chosen)), _Pace(len(chosen), 0, 0)
        inputs = inputs.only(sorted(chosen))
        place = {position: at for at, position in enumerate(sorted(chosen))}
        began = time.monotonic()
        size = min(FIRST_SAMPLES, len(chosen))
        pace = None
        while True:
            started = time.monotonic()
            positions = sorted(chosen[:size])
            calls = self.run(inputs.only([place[position] for position in positions]), positions)
            pace = _Pace.after(pace, size, time.monotonic() - started)
            more = min(len(chosen), pace.samples_in(SECONDS - (time.monotonic() - began)))
            if size == len(chosen) or more < min(len(chosen), 1.5 * size):
                return calls, pace
            size = more

    def _scored(
        self, rehearsal: Rehearsal, truth: compute.Truth, calls: Mapping[str, Calls], settings: ScoringSettings
    ) -> Rehearsal:
        """Score the models that ran. One whose stored calls will serve again has none here."""
        task = self.samples.task
        open_set = rehearsal.open_set
        groups = {group for group in truth.groups if group}
        settings = replace(
            settings, samples=len(truth.targets), groups=len(groups) or None, ungrouped=truth.groups.count(None)
        )
        if not open_set.data.one_target_per_group:
            settings = replace(settings, unit="sample")
        scored = truth
        runs = {}
        with ExitStack() as scorers:
            for freeze, own in calls.items():
                if settings.unit == "group":
                    scored, own = compute.by_group(task, settings, truth, own)
                extra = None
                if self.scorer:
                    try:
                        extra = scorers.enter_context(self.scorer.rehearsing(self.samples, open_set, scored, own))
                    except NoFigureError as error:
                        rehearsal = replace(rehearsal, doubt=f"{error}. It may need samples that this open set lacks")
                runs[freeze] = compute.Run(own, extra)
            models = {
                name: [runs[freeze.name] for freeze in seeds]
                for name, seeds in self.lineup.models.items()
                if all(freeze.name in runs for freeze in seeds)
            }
            pairs = [pair for pair in self.lineup.terms_for(self.samples).pairs if models.keys() >= set(pair)]
            found = compute.compute_results(task, settings, scored, models, pairs)
        results = {name: task.result(evaluation, settings) for name, evaluation in found.items()}
        return replace(rehearsal, scoreboard=Scoreboard(results, pairs))


@dataclass(frozen=True)
class _Pace:
    """How long the models take, from their latest run on so many ``samples``."""

    samples: int
    seconds: float
    seconds_a_sample: float

    @classmethod
    def after(cls, earlier: "_Pace | None", samples: int, seconds: float) -> "_Pace":
        """One run cannot tell starting up from working, so all its time is put down to the samples."""
        if earlier is None:
            return cls(samples, seconds, seconds / samples)
        return cls(samples, seconds, max((seconds - earlier.seconds) / (samples - earlier.samples), 1e-6))

    def seconds_for(self, samples: int) -> float:
        return max(self.seconds + self.seconds_a_sample * (samples - self.samples), 0)

    def samples_in(self, seconds: float) -> int:
        return self.samples + int((seconds - self.seconds) / self.seconds_a_sample)


def _scorable(
    open_set: SampleSet, sealed: SampleSet, settings: ScoringSettings, targets: Sequence[Any], positions: list[int]
) -> list[int]:
    """Those of an open set's ``positions`` whose targets a look at the sealed set could meet."""
    if open_set.data.task != sealed.data.task:
        return []
    if sealed.data.task == "classification":
        merged = merged_names(settings.merge)
        classes = set(scored_classes(settings))
        return [at for at in positions if merged.get(targets[at], targets[at]) in classes]
    if sealed.data.task == "segmentation":
        theirs = MaskValues.of_set(open_set.data.mask_values, open_set.classes)
        if theirs.names == settings.mask_meaning.names:
            return positions
        return []
    if open_set.classes == sealed.classes:
        return positions
    return []


def _kinds_of(samples: SampleSet, target: Any) -> Sequence[Hashable]:
    """What a rehearsal must not lack: a sample's class, its labels, or whether it had an event."""
    if samples.data.task == "segmentation":  # reading every mask would take longer than the rehearsal
        return []
    found = mistakes.outcomes_in(samples.task, target, ScoringSettings(samples.data.samples, samples.classes))
    if found or samples.data.task != "survival":
        return found
    return ["no event"]


def _draw(kinds: Sequence[Sequence[Hashable]], groups: Sequence[str | None]) -> list[int]:
    """Shuffle some samples, and bring forward the first of each kind, then the second, and so on, and a few groups."""
    shuffled = list(range(len(kinds)))
    random.Random(_SEED).shuffle(shuffled)
    wanted = min(_OF_EACH_KIND, MOST_SAMPLES // 2 // max(len({kind for own in kinds for kind in own}), 1)) or 1
    seen: Counter[Hashable] = Counter()
    seen_groups: set[str] = set()
    turns = {}
    for at in shuffled:
        turn = min((seen[kind] for kind in kinds[at]), default=wanted)
        group = groups[at]
        if group and group not in seen_groups and len(seen_groups) < _GROUPS:
            seen_groups.add(group)
            turn = min(turn, wanted - 1)
        if turn < wanted:
            turns[at] = turn
            seen.update(kinds[at])
    return sorted(shuffled, key=lambda at: turns.get(at, wanted))


def _enrichment(kinds: Sequence[Sequence[Hashable]], drawn: Sequence[int]) -> float:
    """How many times as common the open set's rarest kind is among the ``drawn`` samples, or 1 if it is no more so."""
    in_all = Counter(kind for own in kinds for kind in own)
    if not in_all:
        return 1.0
    rarest, number = in_all.most_common()[-1]
    share_drawn = sum(rarest in kinds[at] for at in drawn) / len(drawn)
    return max(share_drawn * len(kinds) / number, 1.0)
