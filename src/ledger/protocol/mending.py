"""The rules for a scorer that gave no result, and for the mended scorer that takes its place. No I/O.

A scorer sees the targets, so whether it fails, and how soon, can tell its author something about them. So its run
counts as a disclosure even without a result, although it uses no allowance (rules 5 and 11).
"""

from ledger.errors import RefusedError
from ledger.protocol.records import Look, PlanVersion
from ledger.protocol.study import Study


def mended_plan(study: Study, look: Look) -> PlanVersion | None:
    """Return the amendment whose scorer a resumption of ``look`` must use, or None to use that of its own plan.

    It is the plan's latest version, if that followed the look's calls and changed the scorer and none of the text.
    """
    bound = look.lineup.plan
    latest = study.named(PlanVersion, bound.name) or bound
    followed_the_calls = look.commit is not None and latest.seq > look.commit.seq
    only_the_scorer = (latest.data.text, latest.terms) == (bound.data.text, bound.terms)
    return latest if followed_the_calls and only_the_scorer and latest.data.scorer != bound.data.scorer else None


def may_resume_with(study: Study, look: Look, amendment: str | None) -> None:
    """Refuse a resumption unless ``amendment`` is the hash of its ``mended_plan``, or None where it has none."""
    mended = mended_plan(study, look)
    if amendment != (mended.hash if mended else None):
        raise RefusedError(
            2,
            "a look is resumed with the scorer of its plan's latest version only if that version changed nothing else, "
            "and followed the look's calls. Run the command again.",
        )


def scorer_fixed(look: Look) -> int:
    """Return the place of the last entry that changed a look's scorer or its packages after it had run, or else 0."""
    if not look.scorer_disclosed or look.commit is None:
        return 0
    first = [each for each in look.attempts if each.seq < look.commit.seq][-1].data.accepted
    for resumed in reversed(look.resumptions):
        accepted = resumed.data.accepted
        other_versions = accepted and accepted.changes != (first.changes if first else [])
        if resumed.seq > look.commit.seq and (resumed.data.scorer or other_versions):
            return resumed.seq
    return 0
