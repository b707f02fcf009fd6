"""A map as a logged analysis: its command, and the figures that a plan can predict."""

import difflib
from collections.abc import Sequence

from instrument.classifier.readings import RAW
from instrument.transport.design import Design, Tissue
from instrument.transport.families import PREDICTABLE
from instrument.transport.results import MapFigure, Side, Transport, figure_names
from ledger import Plan
from ledger.errors import InputError
from ledger.toolkit import some


def _predicted(plan: Plan) -> list[str]:
    conditions = (condition for prediction in plan.predictions for condition in prediction.when)
    return list(dict.fromkeys(each.metric.arguments[0] for each in conditions if each.metric.of_analysis))


def check_figures(plan: Plan, design: Design, tissues: list[Tissue]) -> list[str]:
    """Check that the map will give the figures that the plan predicts, and return notes on any others.

    This is done before the map is made, since a name that is corrected afterwards no longer counts as a prediction.

    Raises:
        InputError: If a figure's name looks mistyped, or the map gives none of them.
    """
    names = figure_names([RAW, *design.treatments], tissues)
    others = [name for name in _predicted(plan) if name not in names]
    for name in others:
        if near := difflib.get_close_matches(name, names, n=1):
            raise InputError(
                f"the plan predicts figure[{name}], which this map does not give; the nearest is {near[0]}. "
                "Amend the plan, or check --tissues and --after."
            )
    if others and len(others) == len(_predicted(plan)):
        raise InputError(
            f"this map gives none of the figures that the plan predicts: {some(others)}. It gives {some(names, 8)}. "
            "Amend the plan, or check --tissues."
        )
    return [f"The plan's figures {some(others)} are not the map's, and stay untested."] if others else []


def logged_figures(transport: Transport, plan: Plan | None) -> dict[str, MapFigure]:
    """Return the figures to log: all totals, and those counts by family that the plan predicts."""
    predicted = _predicted(plan) if plan else []
    return {
        name: value
        for name, value in transport.figures().items()
        if name in predicted or not set(name.split(".")[:-1]) & set(PREDICTABLE)
    }


def command_of(training: Side, external: Side, design: Design) -> Sequence[str]:
    """Return the command that the ledger records for this map, with each option that can change a figure."""
    options = dict(design.choices)
    if training.mpp and external.mpp:
        options |= {"mpp": f"{training.mpp:g}", "external_mpp": f"{external.mpp:g}"}
    words = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    return ["instrument", "transport", training.name, external.name, *words]
