"""The ``AGENTS.md`` that tells a confined command what to predict, and how to submit it."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ledger._util import durable
from ledger._util.text import count, some
from ledger.errors import InputError
from ledger.protocol import challenges
from ledger.protocol.records import Author, SampleSet

SITE = "host"
"""What the confined author's ledger calls its custodian."""

_BEGIN = "<!-- ledger confine: begin -->"
_END = "<!-- ledger confine: end -->"
_TEXT = """\
## The test set

You cannot read the test set. Another ledger scores your model on it, and you have {looks} in all. Only the first result
is an independent test, so choose your model on your own data. Every attempt is reported.

{facts}

```sh
ledger status --json    # says what to run next; other commands take --json too
ledger plan new plan    # then write your predictions in plans/plan.md
ledger plan add plans/plan.md
ledger freeze model.py --run 'python model.py {{inputs}} {{output}}'    # name every file that the model needs
ledger submit {held}    # rehearses here, and then uses one look
```

The model runs with its frozen files alone, and no network. Exit status 3 is a refusal: read it, and do not retry.
A request that fails on the test set uses no look, but after {failures} you can send no more."""
_CALLS = {
    "classification": "`p_CLASS` for each class's probability, or `label`",
    "multilabel": "`p_LABEL` for each label's probability",
    "regression": "`value`",
    "survival": "`risk`, or `p_event` for the risk by the plan's horizon",
    "text": "`text`",
}


def write(folder: Path, samples: SampleSet, open_data: Sequence[Path], author: Author) -> None:
    """Write or renew the instructions for an offered set, and keep whatever else the file says."""
    path = folder / "AGENTS.md"
    if path.is_symlink() or (path.exists() and not path.is_file()):  # the command may have made it so
        raise InputError(f"{path} must be a plain file. Remove it.")
    ours = _TEXT.format(
        looks=count(samples.offers[-1].data.terms.looks or 1, "look"),
        failures=count(author.data.failures, "failure"),
        facts="\n".join(f"- {' '.join(fact.split())}" for fact in _facts(samples, open_data)),
        held=shlex.quote(f"{SITE}/{samples.name}"),
    )
    text = path.read_text("utf-8", "surrogateescape") if path.exists() else ""
    before, _, rest = text.partition(_BEGIN)
    parts = [before.strip(), f"{_BEGIN}\n{ours}\n{_END}", rest.partition(_END)[2].strip()]
    durable.write(path, ("\n\n".join(filter(None, parts)) + "\n").encode("utf-8", "surrogateescape"))


def _facts(samples: SampleSet, open_data: Sequence[Path]) -> Iterator[str]:
    data = samples.data
    offer = samples.offers[-1].data
    terms = offer.terms
    target = f" of `{some(data.target)}`" if data.target else ""
    yield f"The task is {data.task}{target}, on {count(data.samples, 'sample')}."
    if data.classes:
        yield f"The classes are {some(data.classes, 30)}."
    if terms.ranking:
        better = "lower" if terms.ranking.lowest_first else "higher"
        yield f"The metric is {terms.ranking.metric}, and {better} is better."
        yield from (f"Your plan needs `{line}`." for line in challenges.plan_lines(terms.ranking))
    if terms.scorer:
        figures = ", ".join(terms.scorer.figures)
        yield f"Your plan needs `scorer: sites/{SITE}/{terms.scorer.scorer}` and `figures: [{figures}]`."
    if offer.inputs:
        yield f"`{{inputs}}` is a table with the columns {some(offer.inputs, 60)}."
    else:
        yield "`{inputs}` is a folder of samples under random names."
    if data.task == "segmentation":
        yield "`{output}` is a folder, for one mask named after each sample."
    else:
        naming = next(iter(offer.inputs), "file")
        calls = _CALLS.get(data.task, "`call`")
        yield f"`{{output}}` is a CSV file with a row for each sample. Its columns are `{naming}`, and {calls}."
    if open_data:
        yield f"You may read the open data: {some([f'`{path}`' for path in open_data], 12)}."
