"""The things that entries describe: sets, plans, freezes, looks, analyses, and the requests of custody."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

import msgspec

from ledger._util.blocks import Text, as_html
from ledger._util.text import count, some
from ledger.errors import InputError
from ledger.log.checkpoints import verifier_of
from ledger.log.entries import Entry
from ledger.protocol import custody_payloads, payloads
from ledger.protocol.custody_payloads import Offer, Receipt, RequestHeader, outcome_of
from ledger.protocol.plans import Plan, PlannedModel
from ledger.scoring.result import Result
from ledger.scoring.scoreboard import Scoreboard
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.task import Task
from ledger.scoring.tasks import TASKS

P = TypeVar("P", bound=payloads.Payload)
P_co = TypeVar("P_co", bound=payloads.Payload, covariant=True)


@dataclass(eq=False, repr=False)
class Record(Generic[P_co]):
    """An entry with its data in typed form."""

    entry: Entry
    data: P_co

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._in_brief()}, entry {self.seq}>"

    def _in_brief(self) -> str:
        return self.entry.kind

    @property
    def hash(self) -> str:
        """The entry's hash, by which other entries cite it."""
        return self.entry.hash

    @property
    def seq(self) -> int:
        """The entry's place in the ledger, from 0."""
        return self.entry.seq

    @property
    def time(self) -> str:
        """When the entry was written, in UTC by the author's clock."""
        return self.entry.time


@dataclass(frozen=True)
class Custodian:
    """Who holds a set that this ledger knows only by an offer."""

    name: str
    key: str
    """Their ledger's public key, in hexadecimal."""
    aliases: Sequence[str]
    """The site's name and the custodian's name for the set. A plan may use either, unless a set here already did."""

    @property
    def printed_key(self) -> str:
        """Their key as ``ledger key`` prints it for them."""
        return str(verifier_of(bytes.fromhex(self.key)))


@dataclass(eq=False, repr=False)
class SampleSet(Record[payloads.SetAdded]):
    """An open or a sealed set, with what has happened to it."""

    release: Record[payloads.SetReleased] | None = None
    removal: Record[payloads.OriginalsRemoved] | None = None
    declarations: list[Record[payloads.LooksDeclared]] = field(default_factory=list)
    looks: list["Look"] = field(default_factory=list)
    custodian: Custodian | None = None
    """Who holds it, if this ledger does not."""
    awaited: list["Event"] = field(default_factory=list)
    """A look for each request to its custodian that has no receipt yet."""
    corrections: list[Record[payloads.SetCorrected]] = field(default_factory=list)
    """With any, ``data`` is what the latest says of the set."""
    as_added: payloads.SetAdded = field(init=False)
    """What its own entry says of it."""
    earlier_originals_kept: bool = False
    """True if readable files remained from before a correction."""
    rehearsal: Record[payloads.ModelRehearsed] | None = None
    """The first rehearsal that was scored on it."""
    inputs_given: list[Record[Any]] = field(default_factory=list)
    """The entries that gave out its inputs: exports, and offers that held them."""
    offers: list[Record[custody_payloads.SetOffered]] = field(default_factory=list)
    """This and ``closings`` are only in its custodian's ledger."""
    closings: list[Record[custody_payloads.OfferClosed]] = field(default_factory=list)
    offer_terms: custody_payloads.OfferTerms | None = None
    """Those of its latest offer, in a custodian's ledger and in an author's."""
    reserve: "SampleSet | None" = None
    """The set that was kept back from it for one last look. Rounds at a set that has one are not limited."""
    reserve_of: "SampleSet | None" = None
    """The set that it was kept back from, if it is a reserve. Both fields are only in the ledger that holds them."""

    def __post_init__(self) -> None:
        self.as_added = self.data

    def _in_brief(self) -> str:
        return f"{self.name!r}: {self.state}, {count(self.data.samples, 'sample')}, {self.data.task}"

    @property
    def name(self) -> str:
        return self.data.name

    @property
    def seal(self) -> payloads.SetSealed | None:
        """The terms on which it was sealed, or None for an open set."""
        if isinstance(self.data, payloads.SetSealed):
            return self.data
        return None

    @property
    def was_sealed(self) -> bool:
        """True for a set that is sealed, or was until its release."""
        return self.seal is not None

    @property
    def sealed(self) -> bool:
        """True for a set that is sealed now."""
        return self.was_sealed and self.release is None

    @property
    def other_half(self) -> "SampleSet | None":
        """Its reserve, or the set whose reserve it is."""
        return self.reserve or self.reserve_of

    @property
    def awaits_its_reserve(self) -> bool:
        """True if it was sealed with ``--reserve``, and the command has not got as far as the reserve."""
        return "reserve" in (self.data.split or {}) and not (self.other_half or self.custodian)

    @property
    def state(self) -> Literal["open", "sealed", "released"]:
        if self.sealed:
            return "sealed"
        return "released" if self.release else "open"

    @property
    def classes(self) -> list[str]:
        """The names of its classes, sorted."""
        return list(self.data.classes)

    @property
    def task(self) -> Task:
        """What kind of target its samples have."""
        return TASKS[self.data.task]

    @property
    def has_given_its_inputs(self) -> bool:
        """True if its inputs have been given out as they now are, since any correction."""
        corrected = self.corrections[-1].seq if self.corrections else 0
        return any(each.seq > corrected for each in self.inputs_given)

    def closing_after(self, entry: int) -> Record[custody_payloads.OfferClosed] | None:
        """Return the first closing of its offers that followed the entry with this number, if any has."""
        return next((closing for closing in self.closings if closing.seq > entry), None)

    @property
    def open_offer(self) -> Record[custody_payloads.SetOffered] | None:
        """Its latest offer, unless that has been closed."""
        if self.offers and not self.closing_after(self.offers[-1].seq):
            return self.offers[-1]
        return None

    @property
    def under_embargo(self) -> bool:
        """True, in its custodian's ledger, from an offer with an embargo until every entry has been scored."""
        if self.open_offer and self.open_offer.data.terms.embargo:
            return True
        return bool(self.closings) and any(look.status == "embargoed" for look in self.looks)

    def correct(self, correction: Record[payloads.SetCorrected]) -> None:
        """Make the set what ``correction`` says. Its name here stays, which for a custodian's set is not theirs."""
        if correction.data.from_files:
            self.earlier_originals_kept = self.originals_kept
            self.removal = None
        self.corrections.append(correction)
        self.data = msgspec.structs.replace(correction.data.corrected, name=self.name)

    def after(self, corrections: int) -> "SampleSet":
        """Return a copy that describes the set as it was after its first so many ``corrections``."""
        made = self.corrections[:corrections]
        data = self.as_added
        if made:
            data = msgspec.structs.replace(made[-1].data.corrected, name=self.name)
        return replace(self, data=data, corrections=made)

    @property
    def objects(self) -> set[str]:
        """The files in which the keeper holds it now."""
        cited = {name for each in (self, *self.corrections) for name in each.entry.objects}
        corrections = list(self.corrections)
        if self.other_half:  # whose correction can erase this set's copy of their original table
            corrections += self.other_half.corrections
        return cited.difference(*(each.data.erased for each in corrections))

    def stored_as(self, name: str) -> str:
        """Return the object that now holds what a look at this set stored under ``name``."""
        for correction in self.corrections:
            name = correction.data.replaced.get(name, name)
        return name

    def require_held_here(self) -> None:
        """Raise ``InputError`` if a custodian holds it, so that no command here could ever open it."""
        if self.custodian:
            raise InputError(f"{self.name!r} is held by its custodian, who gives no sample, call or log: only figures.")

    def is_called(self, name: str) -> bool:
        """Return True if a plan means this set by ``name``."""
        names = [self.name]
        if self.custodian:
            names += self.custodian.aliases
        return name.casefold() in map(str.casefold, names)

    def scoring(self, terms: Plan) -> ScoringSettings:
        """Return how this set is scored under a plan with these ``terms``."""
        data = self.data
        return ScoringSettings(
            samples=data.samples,
            classes=data.classes,
            groups=data.groups,
            ungrouped=data.ungrouped,
            scarce=data.scarce,
            by_readers=data.labelled_by != "truth",
            merge=terms.classes,
            intervals=terms.intervals,
            invalid_is_wrong=terms.invalid == "wrong",
            positive=terms.positive,
            guesses_positive=terms.guesses_positive,
            former_metrics=terms.former_metrics,
            mask_values=data.mask_values,
            unit=terms.unit,
            figures=terms.figures,
            tested=terms.tested,
            corrections=len(self.corrections),
            threshold=float(terms.threshold) if terms.threshold else None,
            has_several_models=len(terms.models) > 1,
            horizon=float(terms.horizon) if terms.horizon else None,
            time_unit=terms.time_unit,
            adjust=terms.adjust,
            shown=terms.shown,
        )

    @property
    def scores(self) -> dict[int, Result]:
        """The figures of each scored look, by its number. Rescorings are left out."""
        return {look.number: look.score for look in self.looks if look.result and not look.rescores}

    @property
    def budget(self) -> int | None:
        """The most scored looks that it was sealed with. ``rules.budget`` also heeds sets with the same samples."""
        return self.seal.budget if self.seal else None

    @property
    def earlier_use(self) -> payloads.EarlierUse | None:
        """The author's statement on whether its samples were used before, or None for an open set."""
        return self.seal.earlier_use if self.seal else None

    @property
    def group_shares(self) -> list[payloads.GroupShare]:
        """The earlier sealed sets, of any ledger, whose groups have some of the same names."""
        return self.seal.group_shares if self.seal else []

    def shared_groups(self, other: "SampleSet") -> int:
        """Return how many groups this set has in common with another sealed set, whichever was sealed first."""
        counts = [
            share.groups
            for later, earlier in ((self, other), (other, self))
            for share in later.group_shares
            if share.same and share.fingerprints == earlier.data.fingerprints
        ]
        return max(counts, default=0)

    @property
    def originals_kept(self) -> bool:
        """True if any of the readable files that it was made from remain."""
        return self.earlier_originals_kept or self.removal is None or self.removal.data.left > 0


@dataclass(eq=False, repr=False)
class PlanVersion(Record[payloads.PlanRegistered]):
    """A plan as it was registered, or one of its amendments."""

    request: "Request | None" = None
    """The request that brought it, if it is an author's plan in a custodian's ledger."""

    def _in_brief(self) -> str:
        return f"{self.name!r}: version {self.version}, {count(len(self.terms.predictions), 'prediction')}"

    @property
    def name(self) -> str:
        """The plan's name, which all its versions share."""
        return self.data.name

    @property
    def version(self) -> int:
        """1 for the first text, and one more for each amendment."""
        return self.data.version

    @cached_property
    def terms(self) -> Plan:
        """What its front matter says."""
        return Plan.from_json(self.data.terms)

    def terms_for(self, samples: SampleSet) -> Plan:
        """Return the terms on which a look at ``samples`` is scored.

        A plan for another set, such as the sealed one while this is open, gives only what can carry over to any set.
        Columns that an open set lacks are passed over.
        """
        columns = samples.data.columns
        terms = self.terms.spelt_as(columns)
        is_covered = self.covers(samples)
        if not (is_covered and samples.was_sealed):
            terms = replace(
                terms,
                by=tuple(name for name in terms.by if name in columns),
                describe=tuple(name for name in terms.describe if name in columns),
                adjust=tuple(name for name in terms.adjust if name in columns),
            )
        if is_covered:
            return terms
        return replace(
            terms,
            predictions=(),
            primary=None,
            classes={},
            positive=terms.positive if terms.positive in samples.data.classes else None,
            unit=terms.unit if samples.data.one_target_per_group else "sample",
        )

    def covers(self, samples: SampleSet) -> bool:
        """Return True if the plan names the set ``samples`` or the set whose reserve that is, or names none."""
        if self.request:
            return samples.hash == self.request.set.hash
        if samples.reserve_of and self.covers(samples.reserve_of):
            return True
        return self.terms.set is None or samples.is_called(self.terms.set)

    def name_of_freeze(self, name: str) -> str:
        """Return this ledger's name for a freeze that the plan's ``models`` list."""
        if self.request:
            return self.request.qualified(name)
        return name


@dataclass(eq=False, repr=False)
class Freeze(Record[payloads.ModelFrozen]):
    """One version of a model, with the version of the plan that it is bound to."""

    plan: PlanVersion

    def _in_brief(self) -> str:
        return f"{self.name!r}: {count(len(self.data.snapshot.files), 'file')}, plan {self.plan.name!r}"

    @property
    def name(self) -> str:
        return self.data.name

    @property
    def identity(self) -> str:
        """The model by its content: the same whatever the freeze or its files are called."""
        return self.data.identity

    @property
    def origin_of_calls(self) -> str | None:
        """Where its calls come from if no model runs, as in ``score from the column s100b``."""
        if self.data.calls:
            return f"calls from the file {self.data.calls}"
        columns = [f"{call} from the column {column}" for call, column in self.data.columns.items()]
        return some(columns, 6) if columns else None


@dataclass(frozen=True)
class Lineup:
    """The models that look together, and the plan that they look under."""

    plan: PlanVersion
    models: Mapping[str, Sequence[Freeze]]
    """The seeds of each model, with the primary model first. A lone freeze is a model of its own name."""
    is_planned: bool = False
    """True if they are the plan's ``models``."""

    @classmethod
    def of_freeze(cls, freeze: Freeze, plan: PlanVersion | None = None) -> "Lineup":
        """Return the lineup of one freeze, under its own plan unless another is given."""
        return cls(plan or freeze.plan, {freeze.name: [freeze]})

    @property
    def primary(self) -> str:
        """The name of its primary model, whose figures are a look's ``score``."""
        return next(iter(self.models))

    @property
    def freezes(self) -> list[Freeze]:
        """Every freeze, once each, in the order in which they run."""
        return list(dict.fromkeys(freeze for seeds in self.models.values() for freeze in seeds))

    @property
    def name(self) -> str:
        """Its models in a few words, as in ``full (3 seeds), base``."""
        names = []
        for name, seeds in self.models.items():
            names.append(f"{name} ({len(seeds)} seeds)" if len(seeds) > 1 else name)
        return some(names, 6)

    @property
    def has_code(self) -> bool:
        """False if there is nothing to run: all its calls are columns or files, and its plan has no scorer."""
        return bool(self.plan.data.scorer) or any(freeze.data.runs for freeze in self.freezes)

    @property
    def has_own_code(self) -> bool:
        """True if a command or a scorer of the user's runs. A runner's code is not the user's."""
        return bool(self.plan.data.scorer) or any(each.data.runs and not each.data.runner for each in self.freezes)

    @property
    def option(self) -> str:
        """The option of ``ledger look`` that names it."""
        if self.is_planned:
            return shlex.join(["--plan", self.plan.name])
        return shlex.join(["--freeze", self.freezes[0].name])

    def terms_for(self, samples: SampleSet) -> Plan:
        """Return the terms of its look at ``samples``. One freeze alone tests no prediction about ``models``."""
        terms = self.plan.terms_for(samples)
        if terms.models and not self.is_planned:
            return replace(terms, models=(), primary=None, predictions=())
        if self.is_planned and not terms.models:  # a rescoring keeps its look's models, unless its plan lists others
            models = (PlannedModel(name, tuple(each.name for each in seeds)) for name, seeds in self.models.items())
            return replace(terms, models=tuple(models))
        return terms


@dataclass(eq=False, repr=False)
class Look(Record[payloads.LookBegun]):
    """One look at one set, or one rescoring of a look, with everything that followed its beginning."""

    set: SampleSet
    lineup: Lineup
    steps: list[Record[Any]] = field(default_factory=list)
    """Its resumptions, commits, result, failures and readings of its log, in order."""
    receipt: Receipt | None = None
    """The custodian's word, if one took it. Its ``entry`` is then the request's, and its steps the receipt's."""
    corrections: int = 0
    """How many corrections its set had had when it began."""
    rescores: "Look | None" = None
    """The look whose calls it scores again, if it is a rescoring."""
    rescorings: list["Look"] = field(default_factory=list)
    under_embargo: bool = False
    """True if it was entered under an embargo, whether or not that has ended."""

    @cached_property
    def set_then(self) -> SampleSet:
        """Its set's task, classes and size as they were when it began."""
        return self.set.after(self.corrections)

    @property
    def request(self) -> "Request | None":
        """The author's request that it was taken for, in a custodian's ledger."""
        return self.lineup.plan.request

    @property
    def closing(self) -> Record[custody_payloads.OfferClosed] | None:
        """The entry that ended its embargo, in a custodian's ledger. It may come before a waiting request is run."""
        if self.under_embargo and self.request:
            return self.set.closing_after(self.request.seq)
        return None

    def _in_brief(self) -> str:
        return f"{self.id} by {self.lineup.name}: {self.status}"

    def add_step(self, step: Record[P]) -> Record[P]:
        self.steps.append(step)
        return step

    def steps_of(self, payload: type[P]) -> list[Record[P]]:
        """Return its steps whose data is a ``payload``, in order."""
        return [step for step in self.steps if isinstance(step.data, payload)]

    @property
    def number(self) -> int:
        """How many looks at the same samples came before it, in any ledger."""
        return self.data.number

    @property
    def id(self) -> str:
        """Its name in commands and reports, such as ``sealed:0``, or ``sealed:0.1`` for a rescoring of that."""
        return f"{self.set.name}:{self.label}"

    @property
    def label(self) -> str:
        """Its ``id`` without the set's name."""
        if self.rescores:
            return f"{self.number}.{self.data.rescoring}"
        return str(self.number)

    @property
    def sealed(self) -> bool:
        """True if the set was still sealed when this look gave its score, or is now."""
        release = self.set.release
        return self.set.was_sealed and (release is None or (self.result or self).seq < release.seq)

    @property
    def freeze(self) -> Freeze:
        """Its one freeze, or the first of its primary model."""
        return self.lineup.freezes[0]

    @property
    def plan(self) -> PlanVersion | None:
        """The plan that it was taken under if that covers the set, and otherwise None."""
        if not self.lineup.plan.covers(self.set):
            return None
        return self.lineup.plan

    def commit_of(self, freeze: Freeze) -> Record[payloads.CallsCommitted] | None:
        """Return the entry that stored the calls of one of its freezes, if that got so far."""
        commits = self.steps_of(payloads.CallsCommitted)
        return next((each for each in commits if (each.data.freeze or self.data.freeze) == freeze.hash), None)

    @property
    def commit(self) -> Record[payloads.CallsCommitted] | None:
        """The entry that stored the last of its calls, once every freeze has given them."""
        commits = self.steps_of(payloads.CallsCommitted)
        if len(commits) == len(self.lineup.freezes):
            return commits[-1]
        return None

    @property
    def has_calls(self) -> bool:
        """True if every freeze has given its calls, so that they can be scored."""
        return self.commit is not None or bool(self.receipt and self.receipt.answer.failure == "scorer")

    @property
    def first_result(self) -> "Look | None":
        """Itself if it has a score. If it failed before that, the first of its rescorings that has one."""
        return next((each for each in (self, *self.rescorings) if each.result), None)

    @property
    def result(self) -> Record[payloads.LookScored] | None:
        """The entry that disclosed its score, if it has one."""
        return next(iter(self.steps_of(payloads.LookScored)), None)

    @property
    def disclosed_at(self) -> int | None:
        """The place of the entry from which its result may have been known, if it has one.

        An author can read a receipt without entering it, so for a custodian's look that is the request's own entry.
        """
        if self.result is None:
            return None
        return self.seq if self.receipt else self.result.seq

    @property
    def logs(self) -> list[str]:
        """The keeper's objects with what the model printed in each run, apart from any that a correction erased."""
        erased = {name for each in self.set.corrections for name in each.data.erased}
        runs = (step.data for step in self.steps)
        kept = (run.log for run in runs if isinstance(run, payloads.CallsCommitted | payloads.LookFailed))
        return [name for name in kept if name and name not in erased]

    @property
    def log(self) -> str | None:
        """The one of ``logs`` from its latest run, if any was kept."""
        return next(reversed(self.logs), None)

    @cached_property
    def terms(self) -> Plan:
        """The terms that it is scored on."""
        return self.lineup.terms_for(self.set_then)

    @cached_property
    def scoring(self) -> ScoringSettings:
        return self.set_then.scoring(self.terms)

    @cached_property
    def scoreboard(self) -> Scoreboard:
        """The figures of all its models. Only a look with a ``result`` has any."""
        if self.result is None:
            raise InputError(f"look {self.id} has no score: it is {self.status}.")
        return self.scoreboard_of(self.result.data)

    def scoreboard_of(self, data: payloads.LookScored) -> Scoreboard:
        """Return the figures that it would have if ``data`` were its result."""
        primary, *others = self.lineup.models
        stored = {primary: data, **{name: data.others[name] for name in others}}
        results = {name: self.set_then.task.result(evaluation, self.scoring) for name, evaluation in stored.items()}
        return Scoreboard(results, self.terms.pairs)

    @property
    def score(self) -> Result:
        """The figures of its one model, or of its primary model."""
        return next(iter(self.scoreboard.results.values()))

    @property
    def scorer_disclosed(self) -> bool:
        """True if a scorer has been run on its sealed targets without giving a result.

        Whether it fails, and how soon, can tell its author something of them. So that counts as a disclosure (rule 5).
        """
        commit = self.commit
        if commit is None or not self.lineup.plan.data.scorer or not self.set.was_sealed:
            return False
        if self.under_embargo:  # its scorer does not run until the offer is closed
            return bool(self.steps_of(payloads.LookEmbargoed)) and self.status == "failed"
        failures = [step.data.reason for step in self.steps_of(payloads.LookFailed) if step.seq > commit.seq]
        return self.status == "unfinished" or any(reason != payloads.DOUBTFUL_CALLS for reason in failures)

    @property
    def resumptions(self) -> list[Record[payloads.LookResumed]]:
        """Each attempt after its first."""
        return self.steps_of(payloads.LookResumed)

    @property
    def attempts(self) -> list[Record[payloads.Attempt]]:
        """Its beginning, and each resumption."""
        return [self, *self.resumptions]

    @property
    def status(self) -> Literal["scored", "failed", "embargoed", "unfinished"]:
        """How its latest attempt stands."""
        if self.result:
            return "scored"
        if len(self.steps_of(payloads.LookFailed)) == len(self.attempts):
            return "failed"
        if self.steps_of(payloads.LookEmbargoed):
            return "embargoed"
        return "unfinished"


@dataclass(eq=False, repr=False)
class Analysis(Record[payloads.AnalysisBegun]):
    """A logged analysis, with its plan and its end."""

    id: str
    """Its name in commands and reports, such as ``A1``."""
    plan: PlanVersion | None
    outcome: Record[payloads.AnalysisEnded] | None = None

    def _in_brief(self) -> str:
        return f"{self.id}: {self.status}"

    @property
    def status(self) -> Literal["done", "failed", "unfinished"]:
        if not self.outcome:
            return "unfinished"
        return "failed" if self.outcome.data.failure else "done"


@dataclass(eq=False)
class Author:
    """Someone whose requests a custodian accepts, with their latest budget."""

    data: custody_payloads.AuthorAdded
    removed: bool = False

    @property
    def name(self) -> str:
        """The custodian's name for them."""
        return self.data.name


@dataclass(eq=False, repr=False)
class Request(Record[custody_payloads.RequestReceived]):
    """An author's request in a custodian's ledger, with all that has come of it.

    Its plan and freezes are kept here, and not with the custodian's own, so that no other command can run them.
    """

    id: str
    """Its name in commands and reports: the author's name and a number, such as ``north/1``."""
    author: Author
    header: RequestHeader
    offer: Record[custody_payloads.SetOffered]
    set: SampleSet
    plan: PlanVersion | None = None
    freezes: list[Freeze] = field(default_factory=list)
    look: Look | None = None
    interim: Record[custody_payloads.RequestAnswered] | None = None
    """The answer with no figure that it got under an embargo."""
    answer: Record[custody_payloads.RequestAnswered] | None = None

    @property
    def status(self) -> str:
        """One of ``waiting``, ``embargoed``, ``scored``, ``refused`` and ``failed``."""
        latest = self.answer or self.interim
        if latest:
            return outcome_of(latest.data)
        return "waiting"

    @property
    def answers(self) -> list[Record[custody_payloads.RequestAnswered]]:
        """Its ``interim`` and its ``answer``, as far as it has them."""
        return [each for each in (self.interim, self.answer) if each]

    def qualified(self, name: str) -> str:
        """Return the custodian's name for its plan or one of its freezes, such as ``north/1/v1``."""
        return f"{self.id}/{name}"

    def bare(self, name: str) -> str:
        """Return the author's own name for its plan or one of its freezes."""
        return name.removeprefix(self.qualified(""))

    def _in_brief(self) -> str:
        return f"{self.id}: {self.status}"


R = TypeVar("R", bound=Record[Any])


@dataclass(frozen=True)
class Recorded(Generic[R]):
    """What a call added to the ledger, and what the user should know about it."""

    record: R
    notes: list[str]
    understood: Sequence[str] = ()
    """For a set: what its data was taken to mean, in plain words."""

    def __repr__(self) -> str:
        return f"<Recorded {repr(self.record)[1:-1]}; {count(len(self.notes), 'note')}>"

    def _repr_html_(self) -> str:
        return as_html(map(Text, [repr(self.record)[1:-1], *self.notes, *self.understood]))


@dataclass(frozen=True)
class Event:
    """Something that happened to some of a set's samples, in this ledger or another."""

    what: payloads.EventKind
    key: str
    """The hash of the entry that began it."""
    disclosed_after: int | None
    """How many of this ledger's entries came before it disclosed anything. None if it has disclosed nothing."""
    looks: int = 0
    sealed: bool = False
    """Whether it was a look at sealed samples."""
    freeze: str | None = None
    plan: str | None = None
    """The plan's name, for a look in this ledger."""
    whole: bool = True
    """Whether it touched every sample of the set in question."""
    budget: int | None = None
    """The total budget of the set that it was a look at."""
    others: Sequence[str] = ()
    """The identities of a look's other freezes, where it ran several."""
    embargoed: bool = False
    """True for a look whose calls wait to be scored. It has disclosed nothing, but it is spent."""


@dataclass(eq=False, repr=False)
class Site(Record[custody_payloads.SiteAdded]):
    """One offer of a custodian, as the author added it."""

    offer: Offer
    set: SampleSet
    """The offered set, named as in ``hospital/sealed``. Later offers of the same set share this record."""

    @property
    def name(self) -> str:
        """The author's name for the custodian."""
        return self.data.name

    @property
    def key(self) -> str:
        """The custodian's public key, in hexadecimal."""
        return self.data.offer.key


@dataclass(eq=False, repr=False)
class Submission(Record[custody_payloads.RequestSubmitted]):
    """A request that the author has made, with its receipt once that has come."""

    id: str
    """Its name in commands and reports, such as ``R1``."""
    site: Site
    lineup: Lineup
    rescores: Look | None = None
    """The look whose calls it asks to have scored again, if it is for a rescoring."""
    interim: Receipt | None = None
    """The receipt with no figure that it got under an embargo."""
    receipt: Receipt | None = None
    look: Look | None = None
    """The look that the receipt tells of, if the custodian began one."""

    @property
    def status(self) -> str:
        """One of ``no receipt``, ``embargoed``, ``scored``, ``refused`` and ``failed``."""
        latest = self.receipt or self.interim
        if latest:
            return outcome_of(latest.answer)
        return "no receipt"
