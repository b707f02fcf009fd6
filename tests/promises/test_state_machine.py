"""Random commands, played against the product and against a plain model of the thirteen rules.

The model imports nothing of the product. It knows samples as numbers, and a model as the samples that it gets wrong.
"""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import ledger
from ledger.guard import Guard

POOLS = [frozenset({0, 1, 2}), frozenset({2, 3, 4}), frozenset({5, 6, 7})]
MISTAKES = [frozenset(), frozenset({0, 5}), frozenset({2, 3, 6, 7}), frozenset({4})]
THRESHOLDS = ["0.6666666666666666", "0.66666666666666667"]  # one float, but on either side of 2/3
MODEL = """\
BEGIN {
    if (ENVIRON["OMP_FAILS"]) exit 1
    print "file,label" > ARGV[2]
    while ((("grep -r . " ARGV[1]) | getline) > 0) {
        split($0, part, ":")
        print part[1] "," (index("%s", part[3]) ? "nonsense" part[3] : part[2]) > ARGV[2]
    }
}
"""


@dataclass
class Set:
    name: str
    samples: frozenset
    state: str
    made: int
    budget: int | None = None


@dataclass
class Plan:
    name: str
    looks: int
    threshold: str
    made: int


@dataclass
class Freeze:
    name: str
    mistakes: frozenset
    plan: Plan
    made: int
    edited: bool = False


@dataclass
class Look:
    set: Set
    freeze: Freeze
    number: int
    sealed: bool
    scored: int | None = None
    facts: tuple = ("failed",)


@dataclass
class Rules:
    """Each method returns the rule and the code of the refusal, or else does the thing."""

    sets: list = field(default_factory=list)
    plans: dict = field(default_factory=dict)
    freezes: list = field(default_factory=list)
    looks: list = field(default_factory=list)
    releases: list = field(default_factory=list)
    clock: count = field(default_factory=count)

    def add(self, new):
        opposed = "open" if new.state == "sealed" else "sealed"
        if any(each.state == opposed and each.samples & new.samples for each in self.sets):
            return 9, "overlap"
        self.sets.append(new)
        return None

    def look(self, at, freeze, fails, resumed):
        kin = [look for look in self.looks if look.set.samples & at.samples]
        spent = [look for look in kin if look.sealed and look.scored is not None]
        budgets = [each.budget for each in self.sets if each.budget and each.samples & at.samples]
        if at.state == "sealed":
            if any(look.freeze.mistakes == freeze.mistakes and at.samples <= look.set.samples for look in spent):
                return 4, "model-has-looked"
            if sum(look.freeze.plan.name == freeze.plan.name for look in spent) >= freeze.plan.looks:
                return 4, "plan-looks-used"
            if any(len(spent) >= budget for budget in budgets):
                return 4, "set-budget-used"
        if freeze.edited or self.plans[freeze.plan.name] is not freeze.plan:
            return 3, "freeze-changed"
        if fails and at.state == "sealed" and any(each.state == "open" for each in self.sets):
            return "rehearsal"
        look = resumed or Look(at, freeze, len(kin), at.state == "sealed")
        if not resumed:
            self.looks.append(look)
        if fails:
            return "failed"
        disclosures = [each.scored for each in kin if each.scored is not None]
        disclosures += [when for released, when in self.releases if released.samples & at.samples]
        look.sealed, look.scored = at.state == "sealed", next(self.clock)
        if disclosures and max(freeze.made, at.made) > min(disclosures):
            standing = "adaptive"
        else:
            standing = "planned" if not look.sealed else "pre-specified" if disclosures else "confirmatory"
        correct = len(at.samples - freeze.mistakes)
        held = Fraction(correct, 3) >= Fraction(freeze.plan.threshold)
        look.facts = ("scored", standing, correct, "supported" if held else "not supported")
        return None


def outcome(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except ledger.RefusedError as refusal:
        return refusal.rule, refusal.code
    except ledger.InputError as error:
        if "exit status 1" not in str(error):
            raise
        return "rehearsal" if "rehearsal" in str(error) else "failed"
    return None


def pick(items, index):
    return items[-1 - index % len(items)]


indices = st.integers(0, 3)


class Protocol(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root, self.rules, self.rows = Path(tempfile.mkdtemp(dir=".")).resolve(), Rules(), []
        os.environ["LEDGER_HOME"] = str(self.root / "keeper")
        self.project = ledger.init(self.root / "project")
        self.older = self.project.path.read_bytes()

    def teardown(self):
        try:
            ledger.verify(self.project)
        finally:
            shutil.rmtree(self.root)

    @initialize(looks=st.integers(1, 3), budget=st.sampled_from([None, 2]), threshold=st.sampled_from(THRESHOLDS))
    def begin(self, looks, budget, threshold):
        self.add_set(POOLS[0], "sealed", budget)
        self.add_plan("p", looks, threshold, None)
        for mistakes in MISTAKES[:2]:
            self.freeze(mistakes, 0)

    @rule(samples=st.sampled_from(POOLS), state=st.sampled_from(["sealed", "open"]), budget=st.sampled_from([None, 1]))
    def add_set(self, samples, state, budget):
        made = next(self.rules.clock)
        new = Set(f"s{made}", samples, state, made, budget if state == "sealed" else None)
        for number in samples:
            path = self.root / new.name / "AB"[number % 2] / f"case{number}.dat"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{path.parent.name}:{number}\n")
        if state == "sealed":
            found = outcome(ledger.seal, self.project, self.root / new.name, new.name, budget=budget)
        else:
            found = outcome(ledger.add_data, self.project, new.name, self.root / new.name)
        assert found == self.rules.add(new)

    @rule(
        name=st.sampled_from("pqr"),
        looks=st.integers(1, 3),
        threshold=st.sampled_from(THRESHOLDS),
        reason=st.sampled_from([None, "Second thoughts"]),
    )
    def add_plan(self, name, looks, threshold, reason):
        plan, path = Plan(name, looks, threshold, next(self.rules.clock)), self.project.folder / f"plans/{name}.md"
        earlier = path.exists() and path.read_text()
        path.write_text(
            f"---\nlooks: {looks}\ninvalid: wrong\n"
            f"predictions: [{{id: P, when: accuracy >= {threshold}}}]\n---\n{plan.made}"
        )
        found = outcome(ledger.add_plan, self.project, path, amend=reason if earlier else None)
        assert found == ((2, "plan-differs") if earlier and not reason else None)
        if found:
            path.write_text(earlier)
        else:
            self.rules.plans[name] = plan

    @rule(mistakes=st.sampled_from(MISTAKES), which=indices)
    def freeze(self, mistakes, which):
        made = next(self.rules.clock)
        new = Freeze(f"v{made}", mistakes, pick(list(self.rules.plans.values()), which), made)
        self.write_model(new)
        run = f"awk -f {new.name}.awk {{inputs}} {{output}}"
        ledger.freeze(self.project, self.project.folder / f"{new.name}.awk", name=new.name, plan=new.plan.name, run=run)
        self.rules.freezes.append(new)

    def write_model(self, freeze):
        text = MODEL % sorted(freeze.mistakes) + "\n" * freeze.edited
        (self.project.folder / f"{freeze.name}.awk").write_text(text)

    @rule(which=indices)
    def edit_a_frozen_file_or_put_it_back(self, which):
        freeze = pick(self.rules.freezes, which)
        freeze.edited = not freeze.edited
        self.write_model(freeze)

    @rule(at=indices, which=indices, fails=st.sampled_from([False, False, True]))
    def look(self, at, which, fails):
        self.attempt(pick(self.rules.sets, at), pick(self.rules.freezes, which), fails, None)

    @rule(at=indices)
    def look_with_every_freeze(self, at):
        for freeze in self.rules.freezes[-3:]:
            self.attempt(pick(self.rules.sets, at), freeze, False, None)

    @precondition(lambda self: any(look.scored is None for look in self.rules.looks))
    @rule(fails=st.booleans())
    def resume(self, fails):
        failed = [look for look in self.rules.looks if look.scored is None][-1]
        self.attempt(failed.set, failed.freeze, fails, failed)

    def attempt(self, at, freeze, fails, resumed):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OMP_FAILS", "yes" if fails else "")
            found = outcome(ledger.look, self.project, at.name, freeze=freeze.name, resume=bool(resumed), sandbox=False)
        assert found == self.rules.look(at, freeze, fails, resumed)

    @precondition(lambda self: any(each.state == "sealed" for each in self.rules.sets))
    @rule(which=indices)
    def release(self, which):
        chosen = pick([each for each in self.rules.sets if each.state == "sealed"], which)
        ledger.release(self.project, chosen.name)
        chosen.state = "released"
        self.rules.releases.append((chosen, next(self.rules.clock)))

    @precondition(lambda self: any(look.scored is not None for look in self.rules.looks))
    @rule(which=indices)
    def read_single_predictions(self, which):
        look = pick([look for look in self.rules.looks if look.scored is not None], which)
        found = outcome(ledger.predictions_of, self.project, f"{look.set.name}:{look.number}")
        assert found == ((8, "set-sealed") if look.set.state == "sealed" else None)

    @rule()
    def go_back_to_an_older_database_and_recover(self):
        if self.project.path.read_bytes() != self.older:
            self.project.path.write_bytes(self.older)
            with pytest.raises(ledger.VerificationError, match="ledger recover"):
                ledger.status(self.project)
            ledger.recover(self.project)
        self.older = self.project.path.read_bytes()

    @invariant()
    def every_look_is_reported_as_the_rules_have_it(self):
        def facts(look):
            if look["status"] != "scored":
                return (look["status"],)
            return (look["status"], look["standing"], look["correct"], look["verdicts"][0]["verdict"])

        listed = ledger.status(self.project).to_json()["looks"]
        expected = [(look.set.name, look.number, look.facts) for look in self.rules.looks]
        assert [(look["set"], look["look"], facts(look)) for look in listed] == expected

    @invariant()
    def entries_are_only_appended_and_show_no_sample(self):
        with closing(sqlite3.connect(self.project.path)) as database:
            rows = [body for (body,) in database.execute("SELECT body FROM entries ORDER BY seq")]
        assert rows[: len(self.rows)] == self.rows
        assert not any(b"nonsense" in body or b"case" in body for body in rows)
        self.rows = rows

    @invariant()
    def exactly_the_sealed_samples_are_guarded(self):
        sealed = {number for each in self.rules.sets if each.state == "sealed" for number in each.samples}
        assert len(Guard.current().sealed or ()) == len(sealed)


def test_random_commands_obey_the_thirteen_rules(pytestconfig):
    examples = 50 if pytestconfig.getoption("--long") else 6
    chosen = settings(
        max_examples=examples, stateful_step_count=20, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
    )
    run_state_machine_as_test(Protocol, settings=chosen)
