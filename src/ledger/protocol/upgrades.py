"""Reads an entry of an earlier format as its present meaning. No other module knows that formats differ.

Signed bytes never change, so an old entry is upgraded each time it is read. What is filled in here must leave every
verdict and standing as the earlier release gave it.
"""

from typing import Any

from ledger.base import figures
from ledger.log.entries import Entry
from ledger.tasks import statistics


def current_data(entry: Entry) -> dict[str, Any]:
    """Return the data of ``entry`` as the present format would hold it."""
    return _from_format_1(entry.kind, entry.data) if entry.format == 1 else entry.data


def _from_format_1(kind: str, data: dict[str, Any]) -> dict[str, Any]:
    """Return the data of a format 1 entry of this ``kind`` with the fields of format 2."""
    match kind:
        case "plan":
            # Its conditions on `accuracy.low` were written for Wilson's interval, which takes samples as independent.
            return data | {"terms": data["terms"] | {"intervals": "sample", "invalid": "fail"}}
        case "seal":
            return data | {"group_shares": []}
        case "freeze":
            return data | {"secrets": [], "snapshot": data["snapshot"] | {"folders": []}}
        case "look" | "resume":
            sandbox = "bubblewrap" if data["sandboxed"] else None
            return data | {"sandbox": sandbox, "as_frozen": []}
        case "commit":
            return data | {"called": data["predictions"]}
        case "result":
            return data | {"counts": data["counts"] | {"spread": _spread(data["counts"]["groups"])}}
        case "log-read":
            return data | {"discloses": False}
        case "analysis":
            return data | {"code_counts": False}
    return data


def _spread(groups: dict[str, Any] | None) -> dict[str, Any] | None:
    """Format 1 kept only the counts of groups of five samples or more, and pooled the others, which count as one."""
    if groups is None or (not groups["each"] and groups["count"] == groups["pooled"][0]):
        return None
    units = [counts for counts in (*groups["each"], groups["pooled"]) if counts[0]]
    if len(groups["each"]) < 5 or groups["pooled"][0] > sum(n for n, _ in groups["each"]):
        return {"groups": groups["count"], "standard_error": None}
    return {"groups": len(units), "standard_error": figures.stored(statistics.group_standard_error(units))}


def is_from_first_release(format: int) -> bool:
    """True if version 0.1.0 wrote entries of this ``format``, and so could have reported on them."""
    return format == 1
