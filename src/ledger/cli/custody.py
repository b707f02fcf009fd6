"""Commands for a set that someone else holds: first the author's, and then the custodian's."""

import logging
import shlex
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import ledger
from ledger._util.text import count, some, when
from ledger.errors import InputError, RefusedError, UsageError
from ledger.system import SYSTEM
from ledger.terminal import AsJson, Yes, commands, confirm, remark, say, say_blocks, say_json, show, show_result

if TYPE_CHECKING:
    from ledger.protocol.custody_payloads import OfferTerms
    from ledger.protocol.records import Lineup, Request


app = commands()
sites = commands("Name the custodians who hold your test sets.")
app.add_typer(sites, name="site")


@app.command()
def key(as_json: AsJson = False) -> None:
    """Print this ledger's public key, for a custodian or a reviewer.

    \b
    Example:
      ledger key
    """
    text = ledger.key(ledger.Project.find())
    show(as_json, {"key": text}, text)


@sites.command("add")
def add_site(
    name: Annotated[str, Argument(help="What your ledger and reports call the custodian.")],
    offer: Annotated[str, Argument(help="The file that their `ledger offer` wrote, or their service's address.")],
    as_json: AsJson = False,
) -> None:
    """Record a custodian's offer.

    \b
    Example:
      ledger site add hospital offer.zip
      ledger site add hospital https://ledger.hospital.example
    """
    from ledger.findings.summaries import site_summary
    from ledger.log.checkpoints import verifier_of

    add = ledger.add_service if "://" in offer else ledger.add_site
    project = ledger.Project.find()
    added = add(project, name, offer)
    site = added.record
    offers = [site]
    if "://" in offer:
        offers = list({each.set.name: each for each in project.study().sites if each.name == site.name}.values())
    lines = [line for each in offers for line in _what_is_offered(each)]
    lines.append(f"Check this key with the custodian: {verifier_of(bytes.fromhex(site.key))}")
    show(as_json, site_summary(site), *(" ".join(line.split()) for line in lines))
    remark(*added.notes)


def _what_is_offered(site: "ledger.Site") -> list[str]:
    data = site.set.data
    terms = site.offer.data.terms
    looks = count(site.offer.data.looks, "look")
    lines = [f"Added {site.set.name}: {count(data.samples, 'sample')}, {data.task}, {looks} so far."]
    if data.classes:
        lines.append(f"Classes: {some(data.classes, 20)}")
    if site.offer.data.inputs:
        lines.append(f"A model is given: {some(site.offer.data.inputs, 40)}")
    lines.append(
        f"A request may have {count(terms.freezes, 'freeze')}, and subgroups by {some(terms.by, 20) or 'no column'}."
        + (" It may also describe those columns, and adjust for them." if terms.by else "")
    )
    lines.append(f"Each run may take {count(terms.seconds, 'second')} and {terms.memory >> 20:,} MiB of memory.")
    return lines + _of_a_challenge(terms)


def _of_a_challenge(terms: "OfferTerms") -> list[str]:
    lines = []
    if terms.ranking:
        order = "lowest" if terms.ranking.lowest_first else "highest"
        lines.append(f"Entries are ranked by {terms.ranking.metric}, {order} first.")
    if terms.looks:
        lines.append(f"Each author may have {count(terms.looks, 'look')} at this set.")
    if terms.embargo:
        lines.append("No entry is scored until the offer is closed.")
    if terms.closes:
        lines.append(f"It closes at {when(terms.closes)} UTC.")
    return lines


@app.command()
def submit(
    site: Annotated[str | None, Argument(metavar="[SITE]", help="Needed where there is a choice.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write. Without it, the site's service is used.")
    ] = None,
    freeze: Annotated[str | None, Option(help="The frozen model. Needed where there is a choice.")] = None,
    plan: Annotated[str | None, Option(help="The plan whose models look, or a new plan for a freeze.")] = None,
    as_frozen: Annotated[
        bool, Option("--as-frozen", help="Send the frozen copy although the working files have moved on.")
    ] = False,
    send_rows: Annotated[
        bool | None,
        Option(
            "--send-rows/--no-send-rows",
            help="Send fingerprints of training rows and groups, for the overlap check. For a table, it asks.",
        ),
    ] = None,
    accept_overlap: Annotated[
        str | None, Option(metavar="REASON", help="Accept look-alike samples and shared groups. Reports show it.")
    ] = None,
    rehearse_on: Annotated[
        str | None, Option(metavar="SET", help="Your open set, if the offer's made-up examples do not suit the model.")
    ] = None,
    with_wheels: Annotated[
        bool, Option("--with-wheels", help="Send the model's packages too: private ones, or to a site with no network.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Rehearse on a custodian's examples, record a request for a look, and write it or send it.

    It lists what the request holds, and asks before it sends a table or other data. Without -o, it uploads the
    request, waits for the receipt, and prints the result. If it is cut off, run it again.

    \b
    Example:
      ledger submit hospital -o request.zip
    """
    from ledger.custody.author_requests import AgreementNeededError, DataWouldLeaveError

    project = ledger.Project.find()
    submitting = partial(
        ledger.submit,
        project,
        site,
        output,
        freeze=freeze,
        plan=plan,
        as_frozen=as_frozen,
        accept_overlap=accept_overlap,
        rehearse_on=rehearse_on,
        with_wheels=with_wheels,
        yes=yes,
    )
    send_data = yes
    made = None
    while made is None:
        try:
            made = submitting(send_rows=send_rows, send_data=send_data)
        except AgreementNeededError as question:
            try:
                confirm(f"{question} The request will hold them.", yes)
            except UsageError as error:
                raise UsageError(f"{error} To submit without them, add --no-send-rows.") from None
            send_rows = True
        except DataWouldLeaveError as question:
            confirm(str(question), yes)
            send_data = True
    deliver(project, made, output, as_json)


def deliver(
    project: "ledger.Project", made: "ledger.Recorded[ledger.Submission]", output: Path | None, as_json: bool
) -> None:
    """Send a request to its site's service and print the result, or say that it was written to ``output``."""
    from ledger.findings.summaries import submission_summary

    submission = made.record
    remark(*made.notes)
    if output is None:
        _show_receipt(as_json, ledger.send(project, submission))
        return
    show(
        as_json,
        submission_summary(submission) | {"file": str(output)},
        f"Wrote {output}: request {submission.id}, for {submission.site.set.name} by {submission.lineup.name}.",
        "Send it to the custodian, and give their receipt to `ledger receive`.",
    )


def _show_receipt(as_json: bool, result: "ledger.LookResult | None") -> None:
    if result:
        show_result(as_json, result)
    else:
        show(as_json, {"status": "embargoed"}, "The receipt is on record. It has no figure yet.")


@app.command()
def receive(receipt: Annotated[Path, Argument(help="The custodian's file.")], as_json: AsJson = False) -> None:
    """Check a custodian's receipt, record it, and print its result.

    \b
    Example:
      ledger receive receipt.zip
    """
    _show_receipt(as_json, ledger.receive(ledger.Project.find(), receipt))


# A custodian's commands: adding authors, offering a set, and accepting requests.

authors = commands("Add or remove the authors who may send you models.")
app.add_typer(authors, name="author")


@authors.command("add")
def add_author(
    name: Annotated[str, Argument(help="What your ledger and reports call them.")],
    key: Annotated[str, Argument(help="What `ledger key` prints in their project.")],
    looks: Annotated[int, Option(help="The most scored looks that they may ever have here.")] = 1,
    failures: Annotated[int, Option(help="The most requests of theirs that may fail, or overlap your set.")] = 3,
    rescorings: Annotated[int, Option(help="How often they may have their calls scored again, in all.")] = 2,
    as_json: AsJson = False,
) -> None:
    """Let an author send requests, or change their budget.

    \b
    Example:
      ledger author add north KEY --looks 1
    """
    from ledger.findings.summaries import author_summary

    project = ledger.Project.find()
    ledger.add_author(project, name, key, looks=looks, failures=failures, rescorings=rescorings)
    study = project.study()
    summary = author_summary(study, study.author(name))
    show(as_json, summary, f"{summary['name']} may have {count(looks, 'look')}, and has had {summary['looks_used']}.")


@authors.command("remove")
def remove_author(name: Annotated[str, Argument(help="The author's name.")], as_json: AsJson = False) -> None:
    """Stop accepting an author's requests. Their looks stay on record.

    \b
    Example:
      ledger author remove north
    """
    from ledger.findings.summaries import author_summary

    project = ledger.Project.find()
    ledger.remove_author(project, name)
    study = project.study()
    show(as_json, author_summary(study, study.author(name)), f"Removed {name}.")


@app.command()
def offer(
    output: Annotated[Path, Option("--output", "-o", help="The file to send to authors.")],
    name: Annotated[str | None, Argument(metavar="[SET]", help="Needed where there is a choice.")] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="Columns that a plan may describe, adjust for or divide into subgroups."),
    ] = None,
    looks: Annotated[
        int | None, Option(help="Each author's looks at this set, apart from their own budget. Makes it a challenge.")
    ] = None,
    embargo: Annotated[
        bool, Option("--embargo", help="Score no entry until `ledger close`, and then all at once.")
    ] = False,
    closes: Annotated[
        str | None, Option(metavar="TIME", help="Refuse requests after this time, such as '2031-03-01 17:00'.")
    ] = None,
    metric: Annotated[
        str | None, Option(help="What entries are ranked by. By default, your plan's first, or the task's.")
    ] = None,
    lowest_first: Annotated[
        bool, Option("--lowest-first", help="The metric is a scorer's figure whose lowest value is the best.")
    ] = False,
    freezes: Annotated[int | None, Option(help="The most freezes in one request: 8, or 1 in a challenge.")] = None,
    plan: Annotated[
        str | None, Option(help="Your plan whose scorer and terms are offered, where there is a choice.")
    ] = None,
    examples: Annotated[
        str | None, Option(metavar="SET", help="Send real samples of this open set as examples, not made-up ones.")
    ] = None,
    with_inputs: Annotated[
        bool, Option("--with-inputs", help="Give authors the inputs, to send calls. This cannot be taken back.")
    ] = False,
    timeout: Annotated[int, Option(metavar="SECONDS", help="How long each run of a model may take.")] = 3600,
    processes: Annotated[int, Option(help="The most processes and threads that it may have.")] = 2048,
    memory: Annotated[int, Option(metavar="MIB", help="The most memory that it may use.")] = 8192,
    disk: Annotated[int, Option(metavar="MIB", help="The most that it may write.")] = 16384,
    size: Annotated[int, Option(metavar="MIB", help="The largest request.")] = 4096,
    as_json: AsJson = False,
) -> None:
    """Write the signed terms on which authors may have a look at a sealed set.

    \b
    Example:
      ledger offer sealed -o offer.zip --by sex
      ledger offer final -o final.zip --looks 1 --embargo --metric auroc
    """
    from ledger.findings.summaries import offer_summary

    project = ledger.Project.find()
    made = ledger.offer(
        project,
        name,
        output,
        by=by or (),
        looks=looks,
        embargo=embargo,
        closes=closes,
        metric=metric,
        lowest_first=lowest_first,
        freezes=freezes,
        plan=plan,
        examples=examples,
        with_inputs=with_inputs,
        timeout=timeout,
        processes=processes,
        memory=memory,
        disk=disk,
        size=size,
    )
    samples = project.study().cited(ledger.SampleSet, made.record.data.set)
    holds = "It holds no sealed sample."
    if with_inputs:
        holds = "It holds the inputs of every sealed sample, and no target. Every later look will say so."
    remark(*made.notes)
    show(
        as_json,
        offer_summary(made.record.data, samples.data) | {"file": str(output)},
        f"Wrote {output}, which offers {samples.name}. {holds}",
        *_of_a_challenge(made.record.data.terms),
        f"Authors should check its key with you: {ledger.key(project)}",
    )


@app.command()
def accept(
    request: Annotated[str, Argument(help="The author's file, or a request on record such as north/1.")],
    output: Annotated[Path, Option("--output", "-o", help="The receipt to send back.")],
    python: Annotated[
        str | None, Option(metavar="PATH", help="The interpreter for models, or for building their environments.")
    ] = None,
    decline: Annotated[bool, Option("--decline", help="Refuse it, and run nothing.")] = False,
    yes: Annotated[
        bool, Option("--yes", help="Go ahead without asking. Without a terminal, an author's scorer needs it.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check an author's request, rehearse, take the look in a sandbox, and write the receipt.

    \b
    Example:
      ledger accept request.zip -o receipt.zip
    """
    from ledger.findings.summaries import request_summary
    from ledger.protocol.custody_payloads import answer_in_words
    from ledger.protocol.custody_rules import RULE

    def ask(found: "Request", lineup: "Lineup") -> bool:
        remark(*_what_it_asks(found, lineup))
        if SYSTEM.is_terminal(sys.stdin):
            confirm("a look cannot be taken back.", yes)
        return yes or SYSTEM.is_terminal(sys.stdin)

    project = ledger.Project.find()
    found = ledger.accept(project, request, output, decline=decline, python=python, ask=ask)
    sending = f"Send the receipt {output} to {found.author.name}."
    told = f"{answer_in_words(found.answers[-1].data)}.\nNo look was used. {sending}"
    if found.status == "refused" and not decline:
        raise RefusedError(RULE, f"the request {found.id} was {told}", code="request-refused")
    if found.status == "failed":
        raise InputError(f"the request {found.id} {told}")
    study = project.study()
    look = study.cited(ledger.Request, found.hash).look
    result = ledger.LookResult(study, look) if look and found.status == "scored" else None
    if as_json:
        say_json(request_summary(found) | {"file": str(output), "result": result.to_json() if result else None})
        return
    if result:
        say_blocks(result.blocks())
        say("", sending)
    elif found.status == "embargoed":
        then = f"After `ledger close {found.set.name}`, the same command writes a receipt with the result."
        say(f"The calls of {found.id} are entered, and not yet scored.", sending, then)
    else:
        say(f"Declined {found.id}.", sending)


def _what_it_asks(request: "Request", lineup: "Lineup") -> list[str]:
    """What would run, and what would be disclosed. Each text of the author's is kept to one line."""
    terms = lineup.plan.terms
    rescores = request.header.data.rescores
    asked = "a rescoring of a look" if rescores else "a look"
    lines = [f"Request {request.id} asks for {asked} at {request.set.name}, under the plan {terms.title[:100]!r}."]
    if rescores:
        lines.append(f"Its reason is {(request.header.data.reason or '')[:300]!r}.")
    running = [] if rescores else [freeze for freeze in lineup.freezes if freeze.data.runs]
    for freeze in lineup.freezes:
        if freeze.origin_of_calls:
            lines.append(f"It would score {request.bare(freeze.name)}: {freeze.origin_of_calls[:300]!r}.")
    if running or terms.scorer:
        lines.append("It would run, in a sandbox with no network:")
    else:
        lines.append("It would run nothing.")
    for freeze in running:
        files = freeze.data.snapshot.files
        size = f"{count(len(files), 'file')}, {count(sum(each.size for each in files.values()), 'byte')}"
        lines.append(f"  {request.bare(freeze.name)} ({size}): {shlex.join(freeze.data.command)[:300]!r}")
    whose = "the author's OWN scorer" if request.data.own_scorer else "your scorer"
    if terms.scorer:
        lines.append(f"  {whose}, {terms.scorer[:100]!r}, which sees the targets")
    lines.append(f"It would disclose, for {count(len(lineup.models), 'model')}:")
    lines.append(f"  the figures of {request.set.data.task}, with their intervals, counts and binned plots")
    if terms.horizon:
        lines.append(f"  those at the horizon, {request.set.scoring(terms).horizon_in_words}")
    if terms.threshold:
        lines.append(f"  those of calls that are positive from the threshold {terms.threshold} up")
    if terms.by:
        lines.append(f"  the same for each value of {some(terms.by, 12)} that ten people or more share")
    if terms.describe:
        lines.append(f"  the quartiles or counts of {some(terms.describe, 12)}, overall and by outcome")
    if terms.adjust:
        lines.append(f"  hazard ratios that are adjusted for {some(terms.adjust, 12)}")
    if terms.figures:
        lines.append(f"  whatever {whose} puts into the figures {some(terms.figures, 16)}")
    if request.data.own_scorer:
        lines.append(f"To read the scorer first: ledger extract {shlex.quote(request.id)} -o FOLDER")
    return lines


@app.command()
def close(
    name: Annotated[str | None, Argument(metavar="[SET]", help="Needed where several have been offered.")] = None,
    python: Annotated[
        str | None, Option(metavar="PATH", help="The interpreter for requests that have not been run yet.")
    ] = None,
    yes: Annotated[
        bool, Option("--yes", help="Close it early. Once it is closed: give up where the scorer runs out of time.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """End a set's offer, and score all the entries of its embargo at once.

    If it is cut off, run it again.

    \b
    Example:
      ledger close final
    """
    from ledger.custody.custodian_closing import ClosingEarlyError
    from ledger.findings.summaries import request_summary

    project = ledger.Project.find()
    try:
        requests = ledger.close(project, name, python=python, yes=yes)
    except ClosingEarlyError as question:
        confirm(str(question), yes)
        requests = ledger.close(project, name, python=python, yes=True)
    statuses = Counter(request.status for request in requests)
    told = ", ".join(f"{number:,} {status}" for status, number in statuses.items())
    lines = [f"The offer is closed. Requests: {told or 'none'}."]
    unscored = [request for request in requests if request.interim and request.status == "failed"]
    if unscored:
        lines.append(
            f"Your scorer failed on {some([request.id for request in unscored], 12)}, which the leaderboard shows with "
            "no rank. If the fault is the scorer's, mend it, run `ledger plan add` with --amend REASON, and make a new "
            f"offer with --looks {unscored[0].offer.data.terms.looks} in place of --embargo. Then have every author "
            "ask for a rescoring."
        )
    entered = [request.id for request in requests if request.interim]
    if entered:
        lines.append(
            "Authors who use your service get their results by submitting again. For any other, write the receipt "
            f"with `ledger accept {entered[0]} -o receipt.zip`, and so on."
        )
    if statuses["scored"]:
        lines.append(f"Next: ledger leaderboard {shlex.quote(requests[0].set.name)}")
    show(as_json, [request_summary(request) for request in requests], *lines)


@app.command()
def leaderboard(
    name: Annotated[str | None, Argument(metavar="[SET]", help="Needed where several have been offered.")] = None,
    metric: Annotated[str | None, Option(help="Rank by this, in place of the offer's metric.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Also write it as an HTML page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Rank the authors of an offered set, with intervals, paired tests and ranges of ranks.

    \b
    Example:
      ledger leaderboard final -o leaderboard.html
    """
    board = ledger.leaderboard(ledger.Project.find(), name, metric=metric, output=output)
    if as_json:
        say_json(board.to_json())
    else:
        say_blocks(board.blocks())
    if output:
        remark(f"Wrote {output}.")


@app.command()
def serve(
    name: Annotated[str | None, Argument(metavar="[SET]", help="Give out this set's offer alone.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8750,
    host: Annotated[str, Option(help="The address to listen on. Any but the loopback needs TLS.")] = "127.0.0.1",
    certificate: Annotated[Path | None, Option(metavar="FILE", help="The certificate for TLS, as PEM.")] = None,
    private_key: Annotated[Path | None, Option(metavar="FILE", help="The certificate's key, as PEM.")] = None,
    behind_proxy: Annotated[bool, Option("--behind-proxy", help="A proxy in front provides TLS.")] = False,
    publish: Annotated[bool, Option("--publish", help="Show anyone the leaderboards, and your report.")] = False,
    rate: Annotated[int, Option(min=1, max=10**6, help="The most uploads from one author in an hour.")] = 20,
    python: Annotated[
        str | None, Option(metavar="PATH", help="The interpreter for models, or for building their environments.")
    ] = None,
) -> None:
    """Give added authors your offers, take their requests and answer them, over HTTP.

    It prints its address, logs to stderr, and runs until Ctrl-C or SIGTERM.

    \b
    Example:
      ledger serve --port 8750
    """
    from ledger.custody.service import server

    project = ledger.Project.find()

    def ready(address: str) -> None:
        say(f"Serving at {address}")
        sys.stdout.flush()
        remark(f"Authors should check this key with you: {ledger.key(project)}")

    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler])
    logging.getLogger("ledger.service").setLevel(logging.INFO)
    server.serve(
        project,
        name,
        host=host,
        port=port,
        certificate=certificate,
        private_key=private_key,
        behind_proxy=behind_proxy,
        publish=publish,
        rate=rate,
        python=python,
        ready=ready,
    )


@app.command()
def confine(
    folder: Annotated[Path, Argument(help="Where the command works. Its name is the author's.")],
    command: Annotated[list[str], Argument(help="After --. It starts in that folder.")],
    looks: Annotated[int | None, Option(help="How many looks it may have in all: 1, or those of your offer.")] = None,
    name: Annotated[str | None, Option("--set", help="The sealed set. Needed where there is a choice.")] = None,
    allow: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A file or folder that it may also use. May be repeated.")
    ] = None,
) -> None:
    """Run a command, such as a coding agent, that can submit models to your sealed set and cannot read it.

    It becomes an author with a ledger of its own, and has the network. Its exit status is this command's.

    \b
    Example:
      ledger confine ../agent --looks 3 -- python search.py
    """
    raise Exit(ledger.confine(ledger.Project.find(), folder, command, looks=looks, set_name=name, allow=allow or ()))


@app.command()
def demo(
    folder: Annotated[Path, Argument(help="A new folder for the two projects.")] = Path("ledger-demo"),
    as_json: AsJson = False,
) -> None:
    """Play a custodian and an author on a table, printing each command. Both have keepers of their own.

    \b
    Example:
      ledger demo
    """
    from ledger.custody.demo import play_both_sides

    def tell(text: str) -> None:
        if not as_json:
            say(text)
            sys.stdout.flush()  # keeps its place among what the commands write to stderr

    report = play_both_sides(folder, tell)
    show(as_json, {"folder": str(folder.absolute()), "report": str(report)}, "", f"The author's report is {report}")
