"""Reads an entry of an earlier format as its present meaning. No other module knows that formats differ.

Signed bytes never change, so an old entry is upgraded each time it is read. What is filled in here must leave every
verdict and standing as the earlier release gave it.
"""

from typing import Any


def from_format_1(kind: str, data: dict[str, Any]) -> dict[str, Any]:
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
            sandbox = "bubblewrap" if data.pop("sandboxed") else None
            return data | {"sandbox": sandbox, "as_frozen": []}
        case "failure":
            return data | {"exception": None}
        case "log-read":
            return data | {"discloses": False}
        case "analysis":
            return data | {"code_counts": False}
    return data
