"""The public page of a challenge: each set's leaderboard, its task, and how to take part."""

from collections.abc import Iterator, Sequence

from ledger._util.blocks import Block, Chart, Facts, Heading, Line, Panel, Text, Verbatim, code
from ledger._util.text import count, some
from ledger.findings.leaderboards import Leaderboard
from ledger.log.checkpoints import verifier_of
from ledger.protocol import challenges
from ledger.protocol.plans import Plan
from ledger.reports import charts, html_writer

_MOST_DRAWN = 20


def render(boards: Sequence[Leaderboard], *, is_served: bool) -> str:
    """Return the page of one custodian's ``boards``. ``is_served`` is True if their service shows it."""
    plan = _plan_of(boards)
    masthead: list[Block] = [Heading(1, plan.title or "Leaderboard")]
    about = [(name, text) for name, text in (("Predicted", plan.outcome), ("In whom", plan.population)) if text]
    if about:
        masthead.append(Facts(about))
    blocks: list[Block] = [Panel("masthead", masthead)]
    # A set that was scored at once gives the final result, so it comes first.
    for board in sorted(boards, key=lambda board: not (board.ranked and board.ranked[0].look.under_embargo)):
        blocks += _section(board)
    blocks += _taking_part(boards, is_served)
    blocks += _checking(boards[0], is_served)
    return html_writer.render(blocks)


def _plan_of(boards: Sequence[Leaderboard]) -> Plan:
    """The custodian's own plan for these sets gives the page its title."""
    plans = [plan for plan in boards[0].study.current_plans() if any(plan.covers(each.set) for each in boards)]
    titled = [plan.terms for plan in plans if plan.terms.title != plan.name]
    return titled[-1] if titled else Plan()


def _section(board: Leaderboard) -> Iterator[Block]:
    yield Heading(2, f"Leaderboard of “{board.set.name}”")
    yield from board.blocks()
    drawn = board.ranked[:_MOST_DRAWN]
    if len(drawn) > 1:
        estimates = [charts.estimate(row.look.score, board.metric, row.author, "", with_interval=True) for row in drawn]
        whose = "each entry" if drawn == board.ranked else f"the first {len(drawn)} entries"
        caption = f"The {board.measure} of {whose}, with its own 95% interval. A paired test can tell more apart."
        yield Chart(caption, estimates, board.metric.spec.shown_as == "percent")
    yield Heading(3, "The task")
    yield Facts(list(_task(board)))


def _task(board: Leaderboard) -> Iterator[tuple[str, Line]]:
    data = board.set.data
    offer = challenges.ranked_offer(board.set)
    yield "Task", f"{data.task}, of {some(data.target)}" if data.target else data.task
    if data.classes:
        yield "Classes", some(data.classes, 20)
    if offer.inputs:
        yield "Inputs", some(offer.inputs, 40)
    if offer.terms.looks:
        yield "Each author has", count(offer.terms.looks, "attempt")
    lines = challenges.plan_lines(offer.terms.ranking) if offer.terms.ranking else []
    if lines:
        yield "A plan needs", code("; ".join(lines))


def _taking_part(boards: Sequence[Leaderboard], is_served: bool) -> Iterator[Block]:
    still_open = [board.set for board in boards if board.is_open]
    if not still_open:
        return
    yield Heading(2, "How to take part")
    yield Text(
        [
            "Install look-ledger. In an empty folder, run ",
            code("ledger init"),
            ", and send the organiser what ",
            code("ledger key"),
            " prints. Once they have added you, run:",
        ]
    )
    source = "ADDRESS    # of this page" if is_served else "OFFER    # the file that the organiser sends you"
    samples = still_open[0]
    submit = f"ledger submit challenge/{samples.name}"
    if not is_served:
        submit += " -o request.zip    # send it, and give the receipt to `ledger receive`"
    commands = [
        f"ledger site add challenge {source}",
        "ledger plan new entry    # fill it in",
        "ledger plan add plans/entry.md",
        "ledger freeze model.py --run 'python model.py {inputs} {output}'",
        submit,
    ]
    yield Verbatim("\n".join(commands))
    if samples.offer_terms and samples.offer_terms.with_inputs:
        inputs = "inputs.csv" if samples.data.layout == "rows" else "inputs"
        calls = "masks" if samples.data.task == "segmentation" else "calls.csv"
        yield Text("Or make your calls yourself, and send those. In place of the freeze above, run:")
        commands = [
            f"ledger export inputs challenge/{samples.name} -o {inputs}",
            f"ledger freeze --calls {calls}    # a call for each id",
        ]
        yield Verbatim("\n".join(commands))


def _checking(board: Leaderboard, is_served: bool) -> Iterator[Block]:
    yield Heading(2, "How to check this")
    yield Text(
        [
            "Each row's author holds a signed receipt with its figure, and their own report gives the same hash. The "
            "organiser's key is ",
            code(str(verifier_of(board.study.public_key))),
        ]
    )
    if is_served:
        yield Text(["The organiser's full report, with every request, is at ", code("/report"), " of this address."])
