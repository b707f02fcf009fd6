"""Reading a plan's file: its YAML front matter, the value of each key, and whether those values fit together.

To add a key, give ``plans.Plan`` a field, and ``_PLAN_KEYS`` the function that reads it.
"""

import difflib
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from ledger._util.text import some, text_of
from ledger.errors import InputError
from ledger.protocol.plans import Condition, Plan, PlannedModel, Prediction, valid_name
from ledger.scoring import disclosure
from ledger.scoring.disclosure import MOST_SUBGROUPS
from ledger.scoring.tasks import METRICS, YIELDING, parse_metric, require_known
from ledger.tables.table import number_in

if TYPE_CHECKING:
    import yaml

MAX_BYTES = 16 * 2**20
MOST_FIGURES = 16
MOST_FREEZES = 100
_MAX_FRONT_MATTER = 65_536
_MAX_DEPTH = 8
_MOST_COLUMNS = 60
_MOST_AT_A_SHARE = 6

_DESCRIPTIVE = ("author", "authors", "date", "subtitle", "description", "abstract", "keywords", "tags")
"""What Pandoc, Quarto and notebooks put in front matter. Any other unknown key may be one of ours, mistyped."""


def parse(data: bytes, filename: str) -> Plan:
    """Read a plan. A document with no front matter, such as a PDF, is a plan in prose with the defaults.

    Raises:
        InputError: If the file is empty or too large, or its front matter is wrong.
    """
    try:
        if len(data) > MAX_BYTES:
            raise InputError(f"a plan may be {MAX_BYTES // 2**20} MiB at most. Leave out its larger pictures.")
        text = text_of(data)
        if text is not None and not text.strip():
            raise InputError("the plan is empty. Write down what will be run, and what you expect.")
        plan = _plan_of(_front_matter(text or ""))
        _check_predictions(plan.predictions)
        _check_models(plan)
        _check_merges(plan.classes)
        _check_scorer(plan.scorer, plan.figures)
        if (plan.network or plan.secrets) and not plan.scorer:
            raise InputError("'network' and 'secrets' are for a scorer. A model gets them from `ledger freeze`.")
        _check_shares(plan)
        for prediction in plan.predictions:
            _check_metrics(prediction, plan.figures)
            _check_band(prediction, plan.bands or {})
    except InputError as error:
        raise InputError(f"{filename}: {error}") from None
    by = tuple(dict.fromkeys([*plan.by, *(column for each in plan.predictions for column in each.where)]))
    return replace(plan, title=plan.title or PurePath(filename).stem, by=by)


def text_digest(data: bytes) -> str:
    """Return a file's SHA-256, made the same for texts that differ only in their line ends."""
    if text_of(data) is not None:
        # Latin-1 keeps every byte of a text in a one-byte encoding apart, which a replacement character would not.
        wide = json.detect_encoding(data).startswith(("utf-16", "utf-32"))
        text = data.decode(json.detect_encoding(data) if wide else "latin-1", "replace")
        data = re.sub("\r\n?", "\n", text).encode("utf-8" if wide else "latin-1")
    return hashlib.sha256(data).hexdigest()


# The keys and their values. Each reader takes what YAML gave, and the key's name for its messages.


def _plan_of(front_matter: dict[str, Any]) -> Plan:
    ours = {key: value for key, value in front_matter.items() if key.lower() not in _DESCRIPTIVE}
    written = _known_keys(ours, _PLAN_KEYS, "the front matter")
    # A scorer's figure may have the name of a metric, so the figures are read before whatever names them.
    figures = _texts(written.get("figures"), "figures")
    readers = _PLAN_KEYS | {key: partial(_PLAN_KEYS[key], figures=figures) for key in ("predictions", "metrics")}
    values = {key: readers[key](value, key) for key, value in written.items()}
    return Plan(**values, bands=_bands(written.get("by", [])))


def _known_keys(written: Any, keys: Collection[str], what: str) -> dict[str, Any]:
    """Return a mapping with its keys in lower case, and without those left blank, which take their defaults.

    Raises:
        InputError: If it is no mapping, or a key is unknown or given twice.
    """
    found: dict[str, Any] = {}
    for spelling, value in _mapping(written, what).items():
        key = spelling.lower()
        if key not in keys:
            near = difflib.get_close_matches(key, keys, n=1)
            if near:
                hint = f"Did you mean {near[0]!r}?"
            elif "settings" in keys:
                hint = f"The keys are {', '.join(keys)}; put your own under 'settings'."
            else:
                hint = f"The keys are {', '.join(keys)}."
            raise InputError(f"{what} has the unknown key {spelling!r}. {hint}")
        if key in found:
            raise InputError(f"{what} gives {key!r} twice. Keep one.")
        found[key] = value
    return {key: value for key, value in found.items() if not isinstance(value, str) or value.strip()}


def _text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be one piece of text. Put quotes round it if it holds a bracket or a colon.")
    return value.strip()


def _items(value: Any) -> list[Any]:
    """Return a list as it is. A single item needs no brackets."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def _texts(value: Any, name: str) -> tuple[str, ...]:
    return tuple(_text(item, f"each item of {name!r}") for item in _items(value))


def _mapping(value: Any, name: str) -> dict[str, Any]:
    if not value:
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{name} must be made of 'key: value' lines.")
    return value


def _count(value: Any, name: str) -> int:
    text = _text(value, name)
    if not re.fullmatch(r"[0-9]{1,6}", text) or int(text) < 1:
        raise InputError(f"{name} must be a whole number from 1 to 999999, not {text!r}.")
    return int(text)


def _flag(value: Any, name: str) -> bool:
    text = _text(value, name)
    if text.lower() in ("true", "yes", "on", "required"):
        return True
    if text.lower() in ("false", "no", "off"):
        return False
    raise InputError(f"{name} must be true or false, not {text!r}.")


def _one_of(words: Sequence[str], value: Any, name: str) -> str:
    word = _text(value, name).lower()
    if word not in words:
        raise InputError(f"{name} must be {' or '.join(map(repr, words))}, not {word!r}.")
    return word


def _named_lists(value: Any, name: str) -> dict[str, tuple[str, ...]]:
    """Read a mapping such as ``gland: [TUM, NORM]``."""
    lists = {}
    for key, members in _mapping(value, name).items():
        if isinstance(members, str) and "," in members:  # YAML reads `TUM, NORM` as one name
            raise InputError(f"put the members of {key!r} in square brackets, as in gland: [TUM, NORM].")
        lists[key] = _texts(members, f"{name}.{key}")
    return lists


def _models(value: Any, name: str) -> tuple[PlannedModel, ...]:
    """Read a mapping of each model's name to its freezes, or a list of freezes that are each a model."""
    if isinstance(value, dict):
        return tuple(PlannedModel(model.strip(), freezes) for model, freezes in _named_lists(value, name).items())
    if isinstance(value, str) and "," in value:
        raise InputError("put the models in square brackets, as in models: [full, base].")
    if not all(isinstance(item, str) for item in _items(value)):
        raise InputError("write the models as [full, base], or with their seeds as {full: [seed0, seed1], base: base}.")
    return tuple(PlannedModel(freeze, (freeze,)) for freeze in _texts(value, name))


def _subgroup_columns(value: Any, name: str) -> tuple[str, ...]:
    """Read the columns of ``by``, as in ``[site, {age: [50, 65]}]``."""
    columns: list[Any] = []
    for item in _items(value):
        if isinstance(item, dict):
            columns.extend(item)
        else:
            columns.append(item)
    return _texts(columns, name)


def _bands(by: Any) -> dict[str, tuple[str, ...]]:
    """Read the limits that ``by`` gives for columns of numbers."""
    banded = [item for item in _items(by) if isinstance(item, dict)]
    return {column.strip(): _limits(column, _items(given)) for item in banded for column, given in item.items()}


def _limits(column: str, given: list[Any]) -> tuple[str, ...]:
    texts = [str(each).strip() for each in given]
    are_numbers = all(re.fullmatch(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", each) for each in texts)
    if not (are_numbers and 0 < len(texts) == len(set(map(float, texts))) < MOST_SUBGROUPS):
        raise InputError(
            f"the bands of {column!r} need from 1 to {MOST_SUBGROUPS - 1} different numbers as their limits, as in "
            f"by: [{{{column}: [50, 65]}}]."
        )
    return tuple(sorted(texts, key=float))


def _number(value: Any, name: str) -> str:
    text = _text(value, name)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) or not abs(number_in(text)) < 1e15:
        hint = "0.3 or 30%" if name == "threshold" else "1825, in the set's unit of time. Name that under 'time_unit'"
        raise InputError(f"{name} must be one plain number, not {text!r}. Write it like {hint}.")
    return f"{number_in(text):.15g}"


def _horizon(value: Any, name: str) -> str:
    text = _number(value, name)
    if float(text) <= 0 or "%" in value:
        raise InputError(f"{name} must be a time after 0, not {value!r}.")
    return text


def _time_unit(value: Any, name: str) -> str:
    word = _text(value, name).lower().removesuffix("s")
    return _one_of(["minutes", "hours", "days", "weeks", "months", "years"], f"{word}s", name)


def _columns(value: Any, name: str) -> tuple[str, ...]:
    columns = tuple(dict.fromkeys(_texts(value, name)))
    if len(columns) > _MOST_COLUMNS:
        raise InputError(f"{name} may list {_MOST_COLUMNS} columns at most.")
    return columns


def _metrics(value: Any, name: str, figures: Collection[str]) -> tuple[str, ...]:
    if isinstance(value, str) and "," in value and "[" not in value:
        raise InputError("put the metrics in square brackets, as in metrics: [auroc, brier].")
    metrics = [parse_metric(text, figures) for text in _texts(value, name)]
    for metric in metrics:
        require_known(metric, figures)
        if metric.end or metric.of_analysis:
            raise InputError(f"{name} lists {metric}. List a look's metrics alone, which come with their intervals.")
    return tuple(dict.fromkeys(map(str, metrics)))


def _conditions(value: Any, name: str, figures: Collection[str]) -> tuple[Condition, ...]:
    return tuple(Condition.parse(text, figures) for text in _texts(value, name))


def _subgroup(value: Any, name: str) -> dict[str, str]:
    return {column: _text(text, f"{name}.{column}") for column, text in _mapping(value, name).items()}


def _predictions(value: Any, name: str, figures: Collection[str]) -> tuple[Prediction, ...]:
    if value and not isinstance(value, list):
        raise InputError(f"{name} must be a list. Start each with '- id: P1'.")
    return tuple(_prediction(written, number, figures) for number, written in enumerate(value, 1))


def _prediction(written: Any, number: int, figures: Collection[str]) -> Prediction:
    keys = _known_keys(written, _PREDICTION_KEYS, f"prediction {number}")
    name = _text(keys.pop("id", f"P{number}"), f"the id of prediction {number}")
    readers: dict[str, _Reader] = _PREDICTION_KEYS | {"when": partial(_conditions, figures=figures)}
    try:
        return Prediction(name, **{key: readers[key](value, key) for key, value in keys.items()})
    except InputError as error:
        raise InputError(f"prediction {name}: {error}") from None


_Reader = Callable[..., Any]

_PLAN_KEYS: dict[str, _Reader] = {
    "title": _text,
    "outcome": _text,
    "population": _text,
    "set": _text,
    "looks": _count,
    "models": _models,
    "primary": _text,
    "predictions": _predictions,
    "classes": _named_lists,
    "sandbox": _flag,
    "invalid": partial(_one_of, ["fail", "wrong"]),
    "positive": _text,
    "threshold": _number,
    "horizon": _horizon,
    "time_unit": _time_unit,
    "adjust": _columns,
    "describe": _columns,
    "metrics": _metrics,
    "unit": partial(_one_of, ["sample", "group"]),
    "by": _subgroup_columns,
    "scorer": _text,
    "figures": _texts,
    "network": _flag,
    "secrets": _texts,
    "settings": _mapping,
}
_PREDICTION_KEYS: dict[str, _Reader] = {
    "id": _text,
    "text": _text,
    "when": _conditions,
    "model": _text,
    "against": _text,
    "where": _subgroup,
}
KEYS = list(_PLAN_KEYS)
"""The keys that an author may write."""


# Whether the values fit together.


def _check_band(prediction: Prediction, limits: Mapping[str, Sequence[str]]) -> None:
    for column, name in prediction.where.items():
        if column in limits and name.casefold() not in disclosure.band_names(limits[column]):
            known = some([repr(each) for each in disclosure.band_names(limits[column])], MOST_SUBGROUPS)
            raise InputError(f"prediction {prediction.id}: {column} has no band {name!r}. Use one of {known}.")


def _check_models(plan: Plan) -> None:
    seeds = {each.name: len(each.freezes) for each in plan.models}
    for model in plan.models:
        names = [valid_name(name, "freeze").casefold() for name in model.freezes]
        if not names or len(set(names)) < len(names):
            raise InputError(f"the model {model.name!r} needs one freeze or more, each of them once.")
    if len({valid_name(each.name, "model").casefold() for each in plan.models}) < len(plan.models):
        raise InputError("two models have the same name. Give each its own.")
    if sum(seeds.values()) > MOST_FREEZES:
        raise InputError(f"one look runs {MOST_FREEZES} freezes at most.")
    primary = plan.primary_prediction
    if plan.primary and (primary is None or primary.id != plan.primary):
        known = some([each.id for each in plan.of_looks], 12) or "none"
        raise InputError(f"'primary' must be the id of a prediction that a look can test. Those are: {known}.")
    for prediction in plan.predictions:
        fault = next(_faults_of_models(prediction, seeds), None)
        if fault:
            raise InputError(f"prediction {prediction.id}: {fault}")
    if primary and len(seeds) > 1 and primary.model is None:
        raise InputError(
            f"prediction {primary.id} is the primary one, so it must name one model, as in model: {next(iter(seeds))}."
        )


def _faults_of_models(prediction: Prediction, seeds: Mapping[str, int]) -> Iterator[str]:
    """Why a prediction could not be tested on the plan's models, which have these numbers of ``seeds``."""
    named = [name for name in (prediction.model, prediction.against) if name]
    if prediction.of_analysis and (named or prediction.where):
        yield "an analysis tests it, so it takes no 'model', 'against' or 'where'."
    if len(prediction.where) > 1:
        yield "'where' takes one column, as in where: {site: va}."
    for name in (name for name in named if name not in seeds):
        if not seeds:
            yield f"it names the model {name!r}, so list the freezes of the look, as in models: [{', '.join(named)}]."
        yield f"there is no model {name!r}. Use one of {some(list(seeds), 12)}."
    judged = prediction.judged(seeds)
    if seeds and not judged:
        yield "a model cannot be compared with itself. Name another in 'against'."
    metrics = [condition.metric for condition in prediction.when if not condition.metric.of_analysis]
    if prediction.against and metrics and not any(metric.is_paired for metric in metrics):
        yield f"no condition compares it with {prediction.against!r}. Write one such as {metrics[0].itself}.diff > 0."
    for metric in metrics:
        if metric.is_paired and not prediction.against:
            yield f"{metric} compares two of the plan's 'models'. Name the other one in 'against'."
        if metric.is_gap and not prediction.where:
            yield f"{metric} compares a subgroup with the largest one. Name it, as in where: {{sex: female}}."
        if metric.end == "sd" and min((seeds[name] for name in judged), default=1) == 1:
            yield f"{metric} needs a model of several seeds, as in models: {{full: [seed0, seed1]}}."
        if not metric.spec.has_interval and metric.name != "n" and any(seeds[name] > 1 for name in judged):
            yield f"a model of several seeds has no {metric}. Test a metric that can be averaged."


def _check_scorer(scorer: str | None, figures: Sequence[str]) -> None:
    if bool(scorer) != bool(figures):
        raise InputError("'scorer' and 'figures' need each other, as in scorer: score.py:score and figures: [match].")
    if scorer and (not re.fullmatch(r"[^/].*\.py:\w+", scorer) or ".." in scorer.split("/")):
        raise InputError("write 'scorer' as a file inside the project and its function, as in score.py:score.")
    if len(figures) > MOST_FIGURES or len(set(figures)) < len(figures):
        raise InputError(f"'figures' may have up to {MOST_FIGURES} names, each of them once.")
    for name in figures:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            raise InputError(
                f"{name!r} cannot name a figure. Use up to 40 small letters, digits and _, beginning with a letter, "
                "and list several as in [match, length]."
            )
        specs = [spec for spec in METRICS.values() if spec.name == name and name not in YIELDING]
        if any(spec.arity or not spec.has_interval for spec in specs):
            raise InputError(f"{name} already has a meaning in conditions. Give the scorer's figure another name.")


def _check_shares(plan: Plan) -> None:
    """Enough points of a ROC curve would give away each sample's class."""
    named = {metric.itself for metric in (*plan.tested, *plan.shown) if metric.spec.at_a_share}
    if len(named) > _MOST_AT_A_SHARE:
        raise InputError(f"a plan may name up to {_MOST_AT_A_SHARE} metrics such as sensitivity_at[0.9].")


def _check_metrics(prediction: Prediction, figures: Collection[str]) -> None:
    try:
        for condition in prediction.when:
            require_known(condition.metric, figures)
    except InputError as error:
        raise InputError(f"prediction {prediction.id}: {error}") from None


def _check_predictions(predictions: Sequence[Prediction]) -> None:
    by_id: dict[str, Prediction] = {}
    for prediction in predictions:
        if not prediction.when and not prediction.text:
            raise InputError(f"prediction {prediction.id} is empty. Give it 'text', 'when' or both.")
        if len({condition.metric.of_analysis for condition in prediction.when}) > 1:
            raise InputError(
                f"prediction {prediction.id} mixes an analysis's figures with a look's metrics, so neither could test "
                "it. Make it two predictions."
            )
        if by_id.setdefault(prediction.id, prediction) is not prediction:
            raise InputError(f"two predictions have the id {prediction.id!r}. Give each its own.")


def _check_merges(classes: Mapping[str, Sequence[str]]) -> None:
    owners = {name: name for name in classes}
    for name, members in classes.items():
        if not name or not members or not all(members):
            raise InputError(f"the merged class {name!r} needs a name and members, as in gland: [TUM, NORM].")
        for member in members:
            if owners.setdefault(member, name) != name:
                raise InputError(f"{member!r} belongs to both {owners[member]!r} and {name!r}. Keep it in one.")


# The front matter.

_OPENING = re.compile(r"\s*-{3,}[^\S\n]*(?:\n|\Z)")
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[^\S\n]*$", re.MULTILINE)
_BRACKETED_METRICS = re.compile(r"^metrics: *\[.*", re.MULTILINE | re.IGNORECASE)
_KEY = r"(?:title|set|looks|predictions|classes|sandbox|settings) ?:"
_STRAY = re.compile(
    rf"^[ \t]*---[ \t]*\n(?:[ \t]*(?:#.*)?\n){{0,20}}[ \t]*{_KEY}"
    r"|^[ \t]*(?:- +)?when:[ \t]*(?:\n[ \t]*-[ \t]*)?[\[\"'“ ]*[a-z_.]+(?:\[.{0,200}\])? *[<>=≥≤]"
    r"|^(?:looks: *\d+|sandbox: *(?:true|yes|required)|classes: *\{.*)[ \t]*$"
    rf"|\A\s*{_KEY}.*\n(?:.+\n){{0,20}}---[ \t]*$",
    re.MULTILINE,
)


def _front_matter(text: str) -> dict[str, Any]:
    """Return the YAML between a document's two ``---`` lines, as dicts, lists and text. It is empty if there is none.

    Every value stays text, so that ``NO`` and ``01`` survive.

    Raises:
        InputError: If it cannot be read, or if lines that belong in it stand outside it.
    """
    opening = _OPENING.match(text)
    if not opening:
        _refuse_stray_settings(text, 0)
        return {}
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise InputError("the front matter is never closed. End it with a line that holds only ---.")
    block = text[opening.end() : closing.start()]
    if len(block) > _MAX_FRONT_MATTER:
        raise InputError(f"the front matter is over {_MAX_FRONT_MATTER:,} characters long. Move the prose below it.")
    if "\ufffd" in block:
        raise InputError("the front matter is not UTF-8. Save the file as UTF-8.")
    block = _BRACKETED_METRICS.sub(_with_quoted_metrics, block)
    # The blank lines make YAML's line numbers those of the file.
    matter = _load_yaml("\n" * text.count("\n", 0, opening.end()) + normalize("NFC", block).replace("\xa0", " ")) or {}
    if not isinstance(matter, dict):
        raise InputError("the front matter must be lines of the form 'key: value', with a space after the colon.")
    if not any(value for key, value in matter.items() if key.lower() == "predictions"):
        _refuse_stray_settings(text, closing.end())
    return matter


def _with_quoted_metrics(line: re.Match[str]) -> str:
    """YAML cannot read the brackets of ``sensitivity_at[0.9]`` inside those of a list."""
    return re.sub(r"""(?<=[\[,])( *)(\w+\[[^\[\]"'\\]*\])(?= *[\],])""", r'\1"\2"', line[0])


def _refuse_stray_settings(text: str, start: int) -> None:
    """Settings outside the front matter would be taken for prose, and their predictions never tested."""
    stray = _STRAY.search(text, start)
    if stray:
        line = text.count("\n", 0, stray.start()) + 1
        raise InputError(
            f"line {line} looks like front matter, but is not in it. Front matter must come first in the file, "
            "between two lines that hold only ---."
        )


def _load_yaml(block: str) -> Any:
    import yaml

    try:
        events = yaml.parse(block, Loader=yaml.BaseLoader)
        documents = [_yaml_value(next(events), events, 0) for e in events if isinstance(e, yaml.DocumentStartEvent)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"line {line} of the front matter cannot be read: {error.problem}. Indent with spaces, not tabs, and put "
            "straight quotes round each condition and any text that holds a colon or a bracket."
        ) from None
    except yaml.YAMLError:
        raise InputError("the front matter holds a control character. Remove it.") from None
    if len(documents) > 1:
        raise InputError("the front matter holds a line that starts with ---. Close it with --- alone on a line.")
    return documents[0] if documents else None


def _yaml_value(event: "yaml.Event", events: "Iterator[yaml.Event]", depth: int) -> Any:
    """Built from the parser's events, so that an alias or deep nesting is refused before anything expands."""
    import yaml

    line = event.start_mark.line + 1 if event.start_mark else 1
    if isinstance(event, yaml.AliasEvent) or getattr(event, "anchor", None) or getattr(event, "tag", None):
        raise InputError(f"line {line} uses a YAML alias, anchor or tag (*, & or !). Write the value out, in quotes.")
    if isinstance(event, yaml.ScalarEvent):
        if re.search("[\ud800-\udfff\0]", event.value):
            raise InputError(f"line {line} holds an escape that is no character. Type the character itself.")
        return event.value
    if depth == _MAX_DEPTH:
        raise InputError(f"line {line} is nested more than {_MAX_DEPTH} deep. Flatten it.")
    items: list[Any] = []
    mapping: dict[str, Any] = {}
    for inner in events:
        if isinstance(inner, yaml.CollectionEndEvent):
            break
        item = _yaml_value(inner, events, depth + 1)
        line = inner.start_mark.line + 1 if inner.start_mark else line
        if isinstance(event, yaml.SequenceStartEvent):
            items.append(item)
        elif not isinstance(item, str):
            raise InputError(f"line {line} has a key that is not text. Put quotes round it.")
        elif item in mapping:
            raise InputError(f"line {line} gives {item!r} a second time. Keep one.")
        else:
            mapping[item] = _yaml_value(next(events), events, depth + 1)
    if isinstance(event, yaml.SequenceStartEvent):
        return items
    return mapping
