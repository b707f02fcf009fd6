"""Commands that read the ledger: status, log and show."""

import json
from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Option

import ledger
from ledger import terminal
from ledger._util.text import count, some
from ledger.errors import UsageError
from ledger.terminal import AsJson, Yes, commands, confirm, say, say_blocks, say_json, say_table

app = commands()

_MOST_ROWS = 20


@app.command()
def status(as_json: AsJson = False) -> None:
    """Say where the study stands, and what to type next.

    \b
    Example:
      ledger status
    """
    from ledger.findings.summaries import set_summary

    found = ledger.status(ledger.Project.find())
    if as_json:
        say_json(found.to_json())
        return
    study = found.study
    say(f"Ledger {study.id}: {count(len(study.entries), 'entry', 'entries')}")
    sets = [set_summary(study, samples) for samples in study.all_sets[-_MOST_ROWS:]]
    rows = [(s["name"], s["state"], f"{s['samples']:,}", s["groups"] or "none", s["looks"]) for s in sets]
    _section(("Set", "State", "Samples", "Groups", "Looks"), rows, len(study.all_sets))
    plans = study.current_plans()
    rows = [(p.name, p.version, p.terms.set or "any", p.terms.looks, p.terms.title) for p in plans[-_MOST_ROWS:]]
    _section(("Plan", "Version", "Set", "Looks allowed", "Title"), rows, len(plans))
    frozen = [(f.name, f.plan.name, f.identity[:12]) for f in study.freezes[-_MOST_ROWS:]]
    _section(("Freeze", "Plan", "Identity"), frozen, len(study.freezes))
    _custody_sections(study)
    rows = [
        (each.look.id, each.look.lineup.name, each.look.status, each.standing_in_words, _in_brief(each))
        for each in found.looks[-_MOST_ROWS:]
    ]
    _section(("Look", "Model", "Status", "Standing", "Result"), rows, len(study.looks))
    if found.remarks:
        say("", *found.remarks)
    say("", found.why, f"Next: {found.next_step}")


def _custody_sections(study: "ledger.Study") -> None:
    from ledger.findings.summaries import author_summary, budgets_in_words

    authors = [author_summary(study, author) for author in study.authors.values()]
    rows = [
        (
            each["name"] + (" (removed)" if each["removed"] else ""),
            budgets_in_words(each, "looks"),
            budgets_in_words(each, "failures"),
        )
        for each in authors[-_MOST_ROWS:]
    ]
    _section(("Author", "Looks", "Failures"), rows, len(authors))
    rows = [(each.id, each.set.name, each.status) for each in study.requests]
    rows += [(each.id, each.site.set.name, each.status) for each in study.submissions]
    _section(("Request", "Set", "Status"), rows[-_MOST_ROWS:], len(rows))


def _in_brief(result: "ledger.LookResult") -> str:
    """Return a look's headline figure, as in ``AUROC 0.86126``, followed by that of each other model."""
    from ledger.scoring import presenter

    if result.score is None:
        return ""
    shown = [presenter.unrounded(model, result.score.headline) for model in result.models.values()]
    return f"{presenter.name_of(result.score)} {some(shown, 6)}"


def _section(header: tuple[str, ...], rows: Sequence[Sequence[object]], total: int) -> None:
    if rows:
        say("")
        say_table(header, rows)
    if total > len(rows):
        say(f"and {total - len(rows):,} earlier: see `ledger log`")


@app.command()
def log(as_json: AsJson = False) -> None:
    """List every entry, oldest first.

    \b
    Example:
      ledger log
    """
    from ledger.protocol import kinds

    study = ledger.Project.find().bring_up_to_date()
    if as_json:
        say_json([entry.to_json() for entry in study.entries])
        return
    width = len(str(len(study.entries) - 1))
    for record in study.records:
        entry = record.entry
        line = kinds.describe(study, record)
        say(f"{entry.seq:>{width}}  {entry.hash[:12]}  {entry.time}  {entry.kind:<11}  {line}")


@app.command()
def show(
    which: Annotated[str, Argument(metavar="ID", help="An entry's number or hash, a name, or a look as SET:NUMBER.")],
    read_log: Annotated[
        bool,
        Option(
            "--log", help="Print what a look's model printed. For a sealed set this counts as a result, and asks first."
        ),
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Show one entry in full.

    \b
    Example:
      ledger show sealed:0
      ledger show v1
    """
    from ledger.protocol import kinds, rules

    project = ledger.Project.find()
    study = project.bring_up_to_date()
    entry = ledger.find_entry(study, which)
    record = study.records[entry.seq]
    looks = (each for each in study.looks if entry in (part.entry for part in (each, *each.steps)))
    look = next((ledger.LookResult(study, each) for each in looks), None)
    analyses = (each for each in study.analyses if record in (each, each.outcome))
    analysis = next((ledger.AnalysisResult(study, each) for each in analyses), None)
    if read_log:
        if look is None:
            raise UsageError("only a look has a log. Name one as SET:NUMBER, as in `ledger show sealed:0 --log`.")
        rules.may_read_log(look.look)
        if rules.log_discloses(look.look) and look.look.log:
            confirm(
                f"the log of look {look.look.id} can hold sealed samples, so reading it counts as a result: no model "
                "frozen afterwards can be confirmatory.",
                yes,
            )
        text = ledger.read_log(project, look.look.id)
        terminal.show(as_json, {"id": look.look.id, "log": text}, text.rstrip("\n"))
    elif as_json:
        result = look or analysis
        say_json({**entry.to_json(), "result": result.to_json() if result else None})
    else:
        say(
            f"Entry {entry.seq}, {entry.kind}: {kinds.describe(study, record)}",
            f"{entry.time}  {entry.hash}",
            "",
        )
        if look:
            say_blocks(look.blocks("subgroups"))
        elif analysis:
            say_blocks(analysis.blocks())
        else:
            say(json.dumps(record.data.to_json(), indent=2, sort_keys=True, ensure_ascii=False))
