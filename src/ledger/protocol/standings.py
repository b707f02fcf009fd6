"""A result's standing: how far it can be trusted, computed from the order of the entries (rule 11).

Everything turns on when a result from the same samples was first disclosed, in this ledger or any other. A look at a
sealed set that comes before that is confirmatory. A later look is pre-specified if its plan, models and set were all
fixed by then, and adaptive if one of them came afterwards. Scoring stored calls again is post hoc at best.
The entries of one embargo are all fixed before any is scored, so they share one standing.
"""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Literal, NamedTuple, get_args

from ledger.protocol import payloads, rescoring
from ledger.protocol.records import Analysis, Look, PlanVersion, SampleSet
from ledger.protocol.rules import scored_looks, source_of_calls
from ledger.protocol.study import Study, events_of

Standing = Literal["confirmatory", "pre-specified", "planned", "post hoc", "adaptive", "exploratory"]

STANDINGS: tuple[Standing, ...] = get_args(Standing)
"""Every standing, from the strongest to the weakest."""


def standing(study: Study, of: Look | Analysis) -> Standing:
    """Return the standing of a look or an analysis. A look with no result gets the one that a result would now."""
    if of.plan is None:
        return "exploratory"
    if isinstance(of, Analysis):
        return _of_analysis(study, of, of.plan)
    if of.rescores:
        return _of_rescoring(study, of, of.rescores)
    return _of_look(study, of)


def _of_look(study: Study, look: Look) -> Standing:
    first = first_disclosure(study, look)
    if first is not None and (_fixed_at(look) >= first or _scorer_fixed_at(look) >= max(first, 1)):
        return "adaptive"
    if look.sealed and look.data.earlier_use_counts and _was_stated_as_used(study, look):
        return "adaptive"
    here: Standing
    if first is not None and any(correction.seq >= first for correction in look.set_then.corrections):
        here = "post hoc"
    elif not look.sealed:
        here = "planned"
    elif first is None:
        here = "confirmatory"
    else:
        here = "pre-specified"
    return weakest([here, _by_receipt(look)])


def _of_analysis(study: Study, analysis: Analysis, plan: PlanVersion) -> Standing:
    first = first_disclosure(study, analysis)
    if first is not None and plan.seq >= first:
        return "adaptive"
    if code_followed_a_result(study, analysis):
        return "adaptive"
    return "planned"


def first_disclosure(study: Study, of: Look | Analysis) -> int | None:
    """Return how many entries the ledger had when any other result from the same samples was first disclosed.

    It is None if nothing was disclosed before this look's result, or before this analysis began.
    """
    own = {of.hash}
    if isinstance(of, Analysis):
        history = study.history(of)
        end = of.seq
    else:
        history = study.history(of.set)
        end = of.disclosed_at or study.entries[-1].seq
        if of.under_embargo:
            own.update(_of_the_same_embargo(study, of))
        if of.closing:
            end = of.closing.seq
        if not any(resumed.data.accepted or resumed.data.scorer for resumed in of.resumptions):
            # Resuming runs the same model again, so nothing that was read in the look's own log can have shaped it.
            own.update(step.hash for step in of.steps)
    moments = [event.disclosed_after for event in history if event.key not in own]
    return min((moment for moment in moments if moment is not None and moment <= end), default=None)


def _of_the_same_embargo(study: Study, look: Look) -> list[str]:
    """An author's other requests under an embargo, which count as results in their ledger although they gave none.

    The custodian's ledger needs no such list, since every result of an embargo follows its closing.
    """
    sent = [each for each in study.submissions if each.site.set is look.set and not each.rescores]
    return [each.hash for each in sent if each.site.offer.data.terms.embargo]


def others_came_first(study: Study, look: Look) -> bool:
    """True if another author had a result from a look's set before its request, and its own author had none.

    That makes it adaptive, since the ledger cannot tell whether its author heard of that result.
    """
    if look.receipt:
        return bool(look.receipt.answer.others_first)
    request = look.request
    if request is None or look.rescores:
        return False
    authors = {
        each.request.author
        for each in look.set.looks
        if each.request and each.result and each.result.seq < _fixed_at(look)
    }
    return bool(authors) and request.author not in authors


def _by_receipt(look: Look) -> Standing:
    """Only the custodian knows of other authors' results, and only the author of what was fixed before a request."""
    return (look.receipt and look.receipt.answer.standing) or STANDINGS[0]


def _of_rescoring(study: Study, again: Look, look: Look) -> Standing:
    """A rescoring is post hoc, or has the standing of a look that gave its calls, if that is weaker."""
    sources = {source_of_calls(look.set, freeze, look) or look for freeze in again.lineup.freezes}
    return weakest(["post hoc", _by_receipt(again), *(standing(study, each) for each in {look, *sources})])


def _scorer_fixed_at(look: Look) -> int:
    """The place of the last entry that changed a look's scorer or its packages after it had run, or else 0."""
    if not look.scorer_disclosed or look.commit is None:
        return 0
    first = [each for each in look.attempts if each.seq < look.commit.seq][-1].data.accepted
    for resumed in reversed(look.resumptions):
        accepted = resumed.data.accepted
        other_versions = accepted and accepted.changes != (first.changes if first else [])
        if resumed.seq > look.commit.seq and (resumed.data.scorer or other_versions):
            return resumed.seq
    return 0


def _was_stated_as_used(study: Study, look: Look) -> bool:
    """True if some of a look's samples had been sealed with ``--earlier-use used`` before it began."""
    sets = [each for each in study.kin(look.set) if isinstance(each, SampleSet) and each.seq < look.seq]
    return any(each.earlier_use == "used" for each in [look.set, *sets])


def _fixed_at(look: Look) -> int:
    """The place of the last entry that fixed a look. A set made after a result could be picked to suit it, too."""
    if look.closing:  # so that no entry gains by coming early
        return look.closing.seq
    if look.request:  # its header binds its plan and freezes, which are entered only when its turn comes
        return look.request.seq
    return max(each.seq for each in (look.lineup.plan, look.set, *look.lineup.freezes))


class Place(NamedTuple):
    """A pre-specified look is the ``k``-th scored look at its samples, of ``n`` fixed before any result."""

    k: int
    n: int


def place(study: Study, look: Look) -> Place | None:
    """Return a pre-specified look's place among those fixed with it, or None for any other look."""
    first = first_disclosure(study, look)
    is_among_authors = look.request or look.receipt  # no ledger knows how many they fixed in all
    if first is None or look.result is None or is_among_authors or standing(study, look) != "pre-specified":
        return None
    scored = scored_looks(study.history(look.set))
    k = sum((event.disclosed_after or 0) <= (look.disclosed_at or 0) for event in scored)
    fixed = [freeze for freeze in study.freezes if freeze.seq < first and freeze.plan.covers(look.set)]
    if look.set.reserve:
        return Place(k, max(k, len({freeze.identity for freeze in fixed})))
    n = sum(
        min(allowed, len({freeze.identity for freeze in fixed if freeze.plan.name == name}))
        for name, allowed in {freeze.plan.name: freeze.plan.terms.looks for freeze in fixed}.items()
    )
    return Place(k, max(k, n))


def weakest(standings: Sequence[Standing]) -> Standing:
    """Return the weakest of some standings, or ``exploratory`` if there are none."""
    return max(standings, key=STANDINGS.index, default="exploratory")


def in_words(study: Study, of: Look | Analysis) -> str:
    """Return a standing as reports give it, such as ``pre-specified, 2 of 5``."""
    words: str = standing(study, of)
    if isinstance(of, Analysis):
        return words
    if words == "adaptive" and others_came_first(study, of):
        words += ", since another author had a result first"
    found = place(study, of)
    if found:
        words += f", {found.k} of {found.n}"
    if rescoring.has_another_target(of.set_then.data, of.set.data):
        words += ", but for a target that was later replaced"
    return words


# Analyses: whether two ran the same code, and whether they read the same data.
#
# An analysis's recipe is its command, code and settings, with each file known by its content. Renaming a file, or
# writing the output elsewhere, does not change it.

_PATH = re.compile(r"""[^\s'"(),;|&<>=]+""")


def code_followed_a_result(study: Study, analysis: Analysis) -> bool:
    """True if an analysis's code, arguments or settings were first recorded after a result from the same data."""
    if not analysis.data.code_counts:
        return False
    if gave_other_figures(study, analysis):
        return True
    recorded = first_run(study, analysis)
    earlier = (each for each in study.analyses if each.seq < recorded.seq)
    if any(on_same_data(study, analysis, each) for each in earlier):
        return True
    sets = [samples for samples in study.sets if study.shared(analysis, samples)]
    moments = [event.disclosed_after for samples in sets for event in events_of(samples)]
    moments += [event.disclosed_after for event in study.carried.get(analysis.hash, {}).values()]
    return any(moment is not None and moment <= recorded.seq for moment in moments)


def first_run(study: Study, analysis: Analysis) -> Analysis:
    """Return the analysis that put this one's recipe on record, which may be this one itself."""
    earlier = (each for each in study.analyses if each.seq < analysis.seq)
    return next((each for each in earlier if _repeats(study, analysis, each)), analysis)


def on_same_data(study: Study, analysis: Analysis, earlier: Analysis) -> bool:
    """True if the result of ``earlier`` may have come from the data that ``analysis`` reads.

    Images are known by their fingerprints. A table changes its fingerprint whenever it is saved, so it is also known by
    its name, by being the other's output, and by giving the same figures for the same plan.
    """
    if study.shared(analysis, earlier):
        return True
    if earlier not in study.kin(analysis):
        return False
    if not (_data(analysis) and _data(earlier)):  # data that a command does not name could be any
        return True
    same_plan = analysis.plan and earlier.plan and analysis.plan.name == earlier.plan.name
    same_figures = _figures(analysis) & _figures(earlier)
    return bool(_data(analysis) & (_data(earlier) | _written(earlier)) or (same_plan and same_figures))


def gave_other_figures(study: Study, analysis: Analysis) -> bool:
    """True if an earlier run on the very same inputs gave another value for one of this analysis's figures.

    Whatever changed, such as a seed or a setting that is not on record, the user now has two values to choose from.
    """
    figures = analysis.outcome.data.figures if analysis.outcome else {}
    return any(
        figures.get(name, value) != value
        for each in study.analyses
        if each.seq < analysis.seq and each.outcome and _is_rerun(analysis, each)
        for name, value in each.outcome.data.figures.items()
    )


def _is_rerun(analysis: Analysis, earlier: Analysis) -> bool:
    written = _written(analysis) | _written(earlier)  # a first run's output is there for the second to find
    return _recipe(analysis, written, any_data=False) == _recipe(earlier, written, any_data=False)


def _repeats(study: Study, analysis: Analysis, earlier: Analysis) -> bool:
    if _is_rerun(analysis, earlier):
        return True
    written = _written(analysis) | _written(earlier)
    # Other data may take the place of the first. But where an input stays, what changed beside it may be a setting,
    # and an input that keeps its name was edited.
    inputs_overlap = study.shared(analysis, earlier) or (_data(analysis) & _data(earlier)) - written
    return not inputs_overlap and _recipe(analysis, written, any_data=True) == _recipe(earlier, written, any_data=True)


def _recipe(analysis: Analysis, written: set[str], *, any_data: bool) -> tuple[list[str], set[str]]:
    """The command's words with each file's name replaced by its content, and the contents of all its files."""
    inputs = [(file.name, "data" if any_data else file.sha256) for file in analysis.data.inputs]
    code = [(file.name, file.sha256) for file in analysis.data.code]
    read = [(name, content) for name, content in (*inputs, *code) if name not in written]
    by_name = dict(read) | dict.fromkeys(sorted(written), "output")
    by_last_part = {PurePosixPath(name).name: content for name, content in by_name.items()}

    def content_of(text: str) -> str | None:
        return by_name.get(text) or by_last_part.get(PurePosixPath(text).name)

    def replaced(word: str) -> str:
        return by_name.get(word) or _PATH.sub(lambda found: content_of(found[0]) or found[0], word)

    return [replaced(word) for word in analysis.data.command], {content for _, content in read}


def _data(analysis: Analysis) -> set[str]:
    """The names of its inputs, without settings files and its own outputs."""
    return _names(analysis.data.inputs) - _names(analysis.data.code) - _written(analysis)


def _written(analysis: Analysis) -> set[str]:
    if analysis.outcome:
        return {*analysis.outcome.data.written, *_names(analysis.outcome.data.outputs)}
    return set()


def _figures(analysis: Analysis) -> set[str]:
    if analysis.outcome:
        return set(analysis.outcome.data.figures)
    return set()


def _names(files: list[payloads.NamedDigest]) -> set[str]:
    return {file.name for file in files}
