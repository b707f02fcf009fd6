"""The audit trail: the timeline, analyses, plans, sets, models and notes, and how to check them."""

import shlex
from collections.abc import Iterator

from ledger._util.blocks import (
    Block,
    Facts,
    Folded,
    Heading,
    Line,
    Picture,
    Span,
    Table,
    Text,
    Verbatim,
    code,
    quiet,
    tag,
)
from ledger._util.text import count, some, when
from ledger.protocol import kinds, standings
from ledger.protocol.records import Freeze, SampleSet
from ledger.reports import limits, wording
from ledger.reports.content import Content, SetHistory

_FILES_SHOWN = 12
_ROUNDS_IN_FULL = 5
MEANINGS: dict[standings.Standing, str] = {
    "confirmatory": "The first result ever disclosed from these samples, which were sealed.",
    "pre-specified": "A later look, whose plan, model and set were all fixed before that first result.",
    "planned": "Open samples or a logged analysis, with the plan entered before any result from them.",
    "post hoc": "A model that was fixed in advance, scored under a plan or against targets that followed a result.",
    "adaptive": "The plan, model, set or analysis code followed a result from these samples. The round is development.",
    "exploratory": "No plan covers it, or a claim has no evidence.",
}


def timeline_section(content: Content) -> list[Block]:
    """Return the timeline, with a row for each entry that tells a reader something."""
    rows: list[list[Line]] = []
    for record in content.study.records:
        story = kinds.describe(content.study, record)
        if record.entry.kind != "commit":  # every result has one just before it
            event: list[str | Span] = [Span(story.subject, "strong"), " ", story.event]
            if story.tag:
                event += [" ", tag(story.tag, story.standing)]
            rows.append([str(record.seq), quiet(when(record.time)), event])
    owner = content.owner
    return [
        Heading(2, "Timeline"),
        Text(
            f"The order is signed. Times are UTC by the {owner}'s clock, except where an authority is named. "
            "The entry before each score, not listed, commits the model's calls before the targets are opened."
        ),
        Table(("Entry", f"{owner.capitalize()}'s clock", "Event"), rows, kind="timeline"),
    ]


def _file(name: str, sha256: str) -> list[str | Span]:
    return [f"{name} ", code(sha256[:12])]


def analyses_section(content: Content) -> Iterator[Block]:
    """Yield each logged analysis with its files and figures."""
    if content.analyses:
        yield Heading(2, "Logged analyses")
    for result in content.analyses:
        analysis = result.analysis
        told = result.to_json()
        heading: list[str | Span] = [f"Analysis {analysis.id} ", tag(result.standing)]
        if analysis.status != "done":
            heading += [" ", tag(analysis.status)]
        yield Heading(3, heading)
        facts: list[tuple[str, Line]] = [
            ("Command", code(shlex.join(told["command"]))),
            ("Plan", f"{told['plan']}, version {told['plan_version']}" if told["plan"] else "none"),
        ]
        if standings.code_followed_a_result(content.study, analysis):
            facts.append(("Changed", "Its code, arguments or settings followed a result from the same data"))
        if told["failure"]:
            facts.append(("Failed", f"{told['failure']} (exit status {told['exit_status'] or 'unknown'})"))
        for kind in ("inputs", "code", "outputs"):
            files = [_file(each["name"], each["sha256"]) for each in told[kind]]
            if files:
                facts.append((kind.capitalize(), wording.joined(files)))
        yield Facts(facts)
        if result.figures:
            yield Table(("Figure", "Value"), list(result.figures.items()), 1, kind="grid")


def plans_section(content: Content) -> Iterator[Block]:
    """Yield each version of each plan, with what an amendment changed."""
    if content.study.plans:
        yield Heading(2, "Plans and amendments")
    for plan in content.study.plans:
        terms = plan.terms
        title = f"{plan.name}, version {plan.version}"
        if terms.title != plan.name:
            title += f": {terms.title}"
        yield Heading(3, title)
        allows = f"{count(terms.looks, 'look')} at {terms.set or 'any set'}"
        for samples in content.study.sets:
            if samples.reserve and plan.covers(samples):
                rounds = count(samples.budget, "look") if samples.budget else "any number of looks"
                allows = f"{rounds} at {samples.name}, and one at {samples.reserve.name}"
        if terms.sandbox:
            allows += ", in the sandbox"
        facts: list[tuple[str, Line]] = [("Allows", allows), ("SHA-256", code(plan.data.document))]
        if terms.models:
            facts.append(("Models", ", ".join(each.name for each in terms.models)))
        if terms.invalid == "wrong":
            facts.append(("Unknown calls", "count as wrong"))
        scorer = plan.data.scorer
        if scorer:
            giving = f", giving {limits.listed(terms.figures)}"
            facts.append(("Scorer", [*_file(terms.scorer or "", scorer.digest), giving]))
        if plan.data.amends:
            known = content.known_when_amended(plan)
            if len(plan.data.disclosed) > len(known):
                known = ["earlier ones", *known]
            if content.follows_a_result_elsewhere(plan):
                known = ["those of another ledger", *known]
            facts.append(("Amended because", plan.data.reason or ""))
            facts.append(("Results known then", Span(", ".join(known), "strong") if known else "none"))
        yield Facts(facts)
        difference = content.difference(plan)
        if difference:
            yield Verbatim(difference, is_difference=True)
        elif plan.data.amends:
            yield Text("These versions cannot be compared line by line. The exported archive holds both.")
        text = content.plan_text(plan)
        if text:
            yield Folded("The plan as registered", [Verbatim(text.rstrip())])


def records_section(content: Content) -> Iterator[Block]:
    """Yield a table of the sets, and each frozen model's command and files."""
    if content.sets:
        yield Heading(2, "Sets and models")
        rows = [
            [each.samples.name, each.samples.state, _set_remarks(each), f"{each.tally['total']:,}"]
            for each in content.sets
        ]
        yield Table(("Set", "State", "Holds", "Looks"), rows, 3)
    of_rounds = _only_in_rounds(content)
    for freeze in content.study.freezes:
        if freeze not in of_rounds:
            yield Heading(3, f"{'Model' if freeze.data.runs else 'Calls'} {freeze.name}")
            yield Facts(list(_freeze_facts(content, freeze)))
    if of_rounds:
        yield Heading(3, "Models of the rounds")
        yield Text("The JSON report has each one's command, files and environment.")
        models: list[list[Line]] = [
            [each.name, when(each.time), each.plan.name, code(each.identity[:12])] for each in of_rounds
        ]
        yield Table(("Model", "Frozen", "Plan", "Identity"), models, kind="grid")


def _only_in_rounds(content: Content) -> list[Freeze]:
    """Return the freezes that took rounds and no other look at a test set, if there are too many to detail."""
    looks = [result.look for history in content.test_sets for result in history.results]
    in_rounds = {freeze for look in looks if look.set.reserve for freeze in look.lineup.freezes}
    elsewhere = {freeze for look in looks if not look.set.reserve for freeze in look.lineup.freezes}
    found = [freeze for freeze in content.study.freezes if freeze in in_rounds and freeze not in elsewhere]
    return found if len(found) > _ROUNDS_IN_FULL else []


def _set_remarks(history: SetHistory) -> str:
    data = history.samples.data
    remarks = [history.size_in_words]
    if history.samples.custodian:
        remarks.append(f"held by {history.samples.custodian.name}")
    if data.mpp:
        remarks.append(f"{data.mpp} µm per pixel")
    if data.labelled_by in limits.READERS:
        remarks.append(f"labelled by {limits.READERS[data.labelled_by]}")
    if data.dropped:
        remarks.append(f"{count(data.dropped, 'overlapping sample')} dropped")
    if data.without_target:
        remarks.append(f"{count(data.without_target, 'row')} with no target left out")
    return "; ".join(remarks)


def _freeze_facts(content: Content, freeze: Freeze) -> Iterator[tuple[str, Line]]:
    data = freeze.data
    yield "Frozen", f"{when(freeze.time)}, under plan {freeze.plan.name}, version {freeze.plan.version}"
    if freeze.origin_of_calls:
        yield "Not run", freeze.origin_of_calls
    else:
        yield "Command", code(shlex.join(data.command))
    files = sorted(data.snapshot.files.items())
    shown = [_file(name, file.sha256) for name, file in files[:_FILES_SHOWN]]
    if len(files) > _FILES_SHOWN:
        shown.append([f"and {len(files) - _FILES_SHOWN:,} more, listed in the JSON report"])
    if shown:
        yield "Files", wording.joined(shown)
    if data.training:
        training = count(data.distinct, "distinct sample")
        sets = [content.study.cited(SampleSet, key).name for key in data.training.sets]
        if sets:
            training += f" ({some(sets, 12)})"
        yield "Trained on", training
    else:
        yield "Trained on", "not stated"
    if data.network:
        yield "Network", "allowed, so a hosted model that it calls is not frozen"
    if data.secrets:
        yield "Secrets", f"{', '.join(data.secrets)}: passed to the command, and not recorded"
    if not any(freeze in result.look.lineup.freezes for result in content.looks):
        yield "Looks", "none"


def notes_section(content: Content) -> Iterator[Block]:
    """Yield the author's notes with their attachments."""
    if content.notes:
        yield Heading(2, "Notes")
    for note in content.notes:
        data = note.data
        yield Heading(3, [f"{note.id} {data.title}".strip(), quiet(f" {when(note.time)}")])
        yield from (Text(paragraph.strip()) for paragraph in data.text.split("\n\n") if paragraph.strip())
        for attached in data.attachments:
            yield Picture(attached.name, content.blob(attached.sha256))
            table = attached.table
            if table:
                caption = "" if table.whole else "The first rows and columns"
                yield Table(table.cells[0], table.cells[1:], caption=caption, kind="grid")
            about = f"Attached: {attached.name}, {count(attached.size, 'byte')}, "
            yield Text([quiet(about), code(attached.sha256[:12])])


def checking_section(content: Content) -> Iterator[Block]:
    """Yield how a reviewer verifies the ledger, and what each standing means."""
    yield Heading(2, "How to check this")
    yield Text(
        [
            "This report is only a view of the ledger. Ask for the archive that ",
            code("ledger export"),
            " writes, run ",
            code("ledger verify ARCHIVE"),
            " or the short script inside it, and compare the root below. A checkpoint that you received earlier, "
            "given with ",
            code("--checkpoint"),
            ", shows that nothing before it was rewritten or cut off.",
        ]
    )
    entries = f"{len(content.study.entries):,}"
    key = content.study.public_key.hex()
    yield Facts(
        [
            ("Ledger", code(content.study.id[:16])),
            ("Entries", entries),
            ("Root", code(content.root)),
            ("Public key", code(key)),
        ]
    )
    yield Text(
        "Standing is computed, never chosen. A claim has the weakest standing of its evidence. From the strongest:"
    )
    used = {standings.standing(content.study, look) for look in content.study.looks}
    listed = [each for each in standings.STANDINGS if each != "post hoc" or each in used]
    yield Table(("Standing", "Meaning"), [[tag(each), MEANINGS[each]] for each in listed])
