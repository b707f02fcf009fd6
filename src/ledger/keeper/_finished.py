"""The rows that a hosted model finished before its run failed, as at a rate limit.

Each row costs money and sends a sample away, so a resumed look asks only for the others. The calls stay encrypted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ledger.keeper._vault import Vault
from ledger.protocol import payloads
from ledger.protocol.records import Freeze, Look
from ledger.scoring.calls import ModelOutput, OutputError, UnfinishedOutput
from ledger.scoring.task import Calls


@dataclass(frozen=True)
class Finished:
    """Some of one freeze's ``calls``, for the samples at these ``positions`` in the set."""

    freeze: str
    positions: list[int] = field(default_factory=list)
    calls: dict[str, list[Any]] = field(default_factory=dict)

    @classmethod
    def before(cls, vault: Vault, look: Look, freeze: Freeze) -> Self:
        """Return what the earlier attempts at a look have kept for a freeze."""
        for failure in reversed(look.steps_of(payloads.LookFailed)):
            if failure.data.finished and vault.holds(failure.data.finished):
                kept = cls(**vault.open_json(failure.data.finished))
                if kept.freeze == freeze.hash:
                    return kept
        return cls(freeze.hash)

    def others(self, size: int) -> list[int]:
        """Return the positions, in a set of this ``size``, that have no call yet."""
        return sorted(set(range(size)).difference(self.positions))

    def joined(self, positions: Sequence[int], calls: Calls) -> Self | None:
        """Return these calls and some more, in the order of the set. None if their columns differ."""
        if self.positions and calls.keys() != self.calls.keys():
            return None
        everyone = [*self.positions, *positions]
        order = sorted(range(len(everyone)), key=everyone.__getitem__)
        columns = {name: [*self.calls.get(name, ()), *cells] for name, cells in calls.items()}
        in_order = {name: [cells[at] for at in order] for name, cells in columns.items()}
        return replace(self, positions=sorted(everyone), calls=in_order)


def rows_in(output: ModelOutput, read: Callable[[ModelOutput], Calls]) -> tuple[list[int], Calls]:
    """Return the positions of the samples that an unfinished ``output`` has, and their calls. A fault gives none."""
    unfinished = UnfinishedOutput(output.path, output.names, output.may_quote, output.id_column, output.inputs)
    try:
        positions = unfinished.positions()
        if positions:
            return positions, read(replace(unfinished, names=[output.names[at] for at in positions]))
    except OutputError:
        pass
    return [], {}
