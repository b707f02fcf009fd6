"""The second study's scorer."""

from typing import Any


def score(targets: list[str], calls: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the share of wrong guesses among any at a probability above 0.9, and whether each call abstains."""
    wrong = []
    for target, call in zip(targets, calls, strict=True):
        chance, guess = max((value, name[2:]) for name, value in call.items() if name.startswith("p_"))
        if chance > 0.9:
            wrong.append(guess != target)
    return {"wrong_when_sure": sum(wrong) / max(len(wrong), 1), "abstains": [not call["label"] for call in calls]}
