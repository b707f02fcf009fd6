"""Reads an entry of an earlier format as its present meaning.

Signed bytes never change, so an old entry is upgraded each time it is read. What is filled in here must leave every
verdict and standing as the earlier release gave it.
"""

from typing import Any

from ledger._util import figures
from ledger.log.entries import Entry
from ledger.scoring import statistics
from ledger.scoring.stored import FEWEST_GROUPS


def current_data(entry: Entry) -> dict[str, Any]:
    """Return the data of ``entry`` as the present format would hold it."""
    data = entry.data
    if entry.format == 1:
        data = _from_format_1(entry.kind, data)
    if entry.format <= 2:
        data = _from_format_2(entry.kind, data)
    return data


def _from_format_2(kind: str, data: dict[str, Any]) -> dict[str, Any]:
    """Return the data of a format 2 entry of this ``kind`` with the fields of format 3."""
    if kind == "plan":
        return data | {"terms": data["terms"] | {"guesses_positive": True, "former_metrics": True}}
    if kind in ("open", "seal"):
        return data | {"scarce": [], "mask_values": None, "target": [], "not_chosen": 0, "without_target": 0}
    if kind == "submit":
        return data | {"options": data["options"] | {"despite_doubts": True}}
    if kind == "look":
        return data | {"earlier_use_counts": False}
    if kind == "result":
        others = {name: _under_former_rules(each) for name, each in data.get("others", {}).items()}
        return _under_former_rules(data) | {"others": others}
    return data


def _under_former_rules(evaluation: dict[str, Any]) -> dict[str, Any]:
    """Mark a model's figures, and those of its subgroups, so that what is computed on reading stays as it was."""
    subgroups = [
        each | {"evaluation": _under_former_rules(each["evaluation"])} for each in evaluation.get("subgroups", ())
    ]
    return evaluation | {"former_rules": True, "subgroups": subgroups}


def _from_format_1(kind: str, data: dict[str, Any]) -> dict[str, Any]:
    """Return the data of a format 1 entry of this ``kind`` with the fields of format 2."""
    match kind:
        case "plan":
            # Its conditions on `accuracy.low` were written for Wilson's interval, which takes samples as independent.
            return data | {"terms": data["terms"] | {"intervals": "sample", "invalid": "fail"}}
        case "open" | "seal":
            files = {"task": "classification", "layout": "files", "columns": [], "one_target_per_group": False}
            return data | files | {"rows": None, "group_shares": []}
        case "freeze":
            return data | {"rows": None, "secrets": [], "snapshot": data["snapshot"] | {"folders": []}}
        case "look" | "resume":
            sandbox = "bubblewrap" if data["sandboxed"] else None
            return data | {"sandbox": sandbox, "as_frozen": []}
        case "commit":
            return data | {"called": data["predictions"]}
        case "result":
            return data | _evaluation(data["counts"])
        case "log-read":
            return data | {"discloses": False}
        case "analysis":
            return data | {"rows": None, "code_counts": False}
    return data


def _evaluation(counts: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept only the counts of groups of five samples or more, and pooled the others, which count as one."""
    n = sum(sum(row.values()) for row in (*counts["confusion"].values(), counts["abstained"], counts["invalid"]))
    correct = sum(row.get(name, 0) for name, row in counts["confusion"].items())
    accuracy: dict[str, Any] = {"value": f"{correct}/{n}"}
    groups = counts["groups"]
    resampled = groups["count"] if groups and (groups["each"] or groups["count"] < n) else None
    if resampled and len(groups["each"]) >= FEWEST_GROUPS and 2 * groups["pooled"][0] <= n:
        units = [each for each in (*groups["each"], groups["pooled"]) if each[0]]
        accuracy |= {"error": figures.stored(statistics.group_standard_error(units)), "groups": len(units)}
    else:
        accuracy["reason"] = "this result was stored without the spread between its small groups"
    if counts["log_loss"] is None:
        lacking = "the model did not give probabilities for every sample"
    else:
        lacking = "the set holds only one class"
    others = {
        name: {"value": counts[name], "reason": "the look stored none" if counts[name] else lacking}
        for name in ("auroc", "log_loss")
    }
    return {
        "n": n,
        "groups": resampled,
        "figures": {"accuracy": accuracy, **others},
        "counts": counts | {"positive": None},
    }


def current_calls(stored: Any) -> dict[str, list[Any]]:
    """Return a look's stored calls as columns. Format 1 kept a label, a route and the probabilities of each sample."""
    if isinstance(stored, dict):
        return stored
    labels, routes, chances = ([row[at] for row in stored] for at in range(3))
    names = sorted({name for each in chances for name in each or ()})
    return {"label": labels, "route": routes} | {
        f"p_{name}": [(each or {}).get(name) for each in chances] for name in names
    }


def is_from_first_release(format: int) -> bool:
    """True if version 0.1.0 wrote entries of this ``format``, and so could have reported on them."""
    return format == 1
