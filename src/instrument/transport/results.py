"""A finished map, with its named figures and its JSON form."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from instrument.classifier.model import Model
from instrument.classifier.readings import RAW, TITLES
from instrument.colour.gates import GATES, differs_greatly
from instrument.transport.carrying import CarryOver
from instrument.transport.categories import INFORMATIVE, Category, Shift
from instrument.transport.design import Tissue
from instrument.transport.families import PREDICTABLE
from instrument.transport.fieldmap import FieldMap, FieldRow
from instrument.transport.null import Null
from instrument.transport.separation import Separation
from ledger import Fingerprints
from ledger.toolkit import Sample, count, decimal, percent

MapFigure = int | Fraction | None

MIX_CAUTION = (
    "Without labels, a shift or a gate's rate cannot be put down to the laboratory: "
    "a different mix of tissues also moves them."
)


@dataclass(frozen=True)
class GateRate:
    """How many external crops one colour gate flagged, and the share that it flagged in training."""

    gate: str
    flagged: int
    crops: int
    training_rate: float

    @property
    def rate(self) -> Fraction:
        """The share of the external crops that the gate flagged."""
        return Fraction(self.flagged, self.crops)

    @property
    def times(self) -> str:
        """The rate against the training rate in words, such as "12 times". It is empty if nothing was flagged."""
        if not self.flagged:
            return ""
        if not self.training_rate:
            return "none in training"
        ratio = float(self.rate) / self.training_rate
        return f"{decimal(ratio, 0 if ratio >= 10 else 1)} times"

    @property
    def differs(self) -> bool:
        """Whether the rate is far from the training rate."""
        return differs_greatly(self.flagged, self.crops, self.training_rate)


@dataclass(frozen=True)
class TissueAgreement:
    """How far the model's calls agree with the external labels of one tissue."""

    tissue: Tissue
    calls: Counter[str]
    """What the model called the regions of this tissue."""

    @property
    def agreed(self) -> int:
        """The number of regions whose call agrees with the tissue."""
        return sum(self.calls[name] for name in self.tissue.calls)

    @property
    def regions(self) -> int:
        """The number of external regions of the tissue."""
        return self.calls.total()

    @property
    def share(self) -> Fraction:
        """The share of the regions whose call agrees."""
        return Fraction(self.agreed, self.regions)


@dataclass(frozen=True)
class Version:
    """The external collection as it is, or after one treatment."""

    treatment: str
    map: FieldMap
    calls: dict[str, str]
    """The model's guess for each file."""
    agreement: list[TissueAgreement]
    gates: list[GateRate]
    refused: int
    unfamiliar: int
    """How many regions the model finds unfamiliar."""

    @property
    def title(self) -> str:
        """The version's heading in tables and on the page."""
        return TITLES[self.treatment]

    @property
    def prefix(self) -> str:
        """What the names of its figures start with, such as ``macenko.``. It is empty without a treatment."""
        return _prefix(self.treatment)


@dataclass(frozen=True)
class Side:
    """The training or the external collection, with only the samples that the map measures."""

    name: str
    samples: list[Sample]
    parts: list[list[Sample]]
    """The samples of each tissue; without labels, all of them as one part."""
    mpp: float | None = None
    """None for a table of features."""


@dataclass(frozen=True)
class Transport:
    """What ``map_transport`` found. ``analysis`` is its id in the ledger, if it was logged."""

    training: Side
    external: Side
    tissues: list[Tissue]
    """Two, or none for an unlabelled collection."""
    versions: list[Version]
    """The collection as it is comes first."""
    model: Model | None
    """None in a map of two tables."""
    notes: list[str]
    carry_over: CarryOver | None = None
    """None without tissues, or if there is no figure at home to compare with."""
    seen: Fingerprints | None = None
    """Of every tile and crop that was measured. None in a map of two tables."""
    null: Null | None = None
    """The same map to each training slide left out, if any could be."""
    plan: str | None = None
    analysis: str | None = None
    standing: str = "exploratory"
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    @property
    def map(self) -> FieldMap:
        """The map of the external collection as it is, with no treatment."""
        return self.versions[0].map

    def beyond(self, version: Version, family: str | None = None) -> list[str] | None:
        """Name the fields of a version that go further than in any slide left out. None if that is not known."""
        return self.null.beyond(version.map, family) if self.null and version.map.is_complete else None

    def against_null(self) -> str:
        """Compare the share of fields that fail with that in the slides left out, in words. Empty if it is unknown."""
        if not self.null or self.map.failing_share is None:
            return ""
        shares = sorted(share for each in self.null.maps.values() if (share := each.failing_share) is not None)
        if not shares:
            return ""
        ends = " to ".join(dict.fromkeys(percent(share, 0) for share in (shares[0], shares[-1])))
        what = "informative fields shift or break" if self.tissues else "fields moved"
        return (
            f"{percent(self.map.failing_share, 0)} of the {what}, against {ends} in "
            f"{count(len(self.null.maps), 'training slide')} left out in turn. "
            f"Further than in any of those slides: {count(len(self.null.beyond(self.map)), 'field')}."
        )

    def weights(self) -> dict[str, dict[Category, float]]:
        """For each class, the share of its absolute logistic weight on the fields of each category."""
        if not self.tissues or self.model is None:
            return {}
        category = {row.name: row.category for row in self.map.rows}
        # An older model may read retired fields, which no map follows.
        of_field = np.array([category.get(name, Category.UNDETERMINED) for name in self.model.fields])
        return {
            name: {kind: float(sizes[of_field == kind].sum() / sizes.sum()) for kind in Category}
            for name, sizes in zip(self.model.classes, np.abs(self.model.readout.logistic.weights), strict=True)
            if sizes.any()
        }

    def figures(self) -> dict[str, MapFigure]:
        """Return each figure that a plan can predict, by name. A figure that is undefined is None."""
        figures: dict[str, MapFigure] = {}
        for version in self.versions:
            own: dict[str, MapFigure] = {f"gate.{rate.gate}": rate.rate for rate in version.gates}
            for family in (None, *PREDICTABLE):
                beyond = self.beyond(version, family)
                counts = _counts(version.map, family) | {"beyond_slides": None if beyond is None else len(beyond)}
                own |= {f"{family}.{name}" if family else name: n for name, n in counts.items()}
            if self.tissues:
                agreed = sum(part.agreed for part in version.agreement)
                own |= {"agreed": agreed, "agreement": Fraction(agreed, sum(map(len, self.external.parts)))}
                for part in version.agreement:
                    own |= {f"agreed.{part.tissue.name}": part.agreed, f"agreement.{part.tissue.name}": part.share}
                own["changed"] = len(self.map.changes(version.map)) if self.map.is_complete else None
            figures |= {version.prefix + name: value for name, value in own.items()}
        names = figure_names([version.treatment for version in self.versions], self.tissues)
        return {name: figures.get(name) for name in names}

    def to_json(self) -> dict[str, Any]:
        """Return what ``instrument transport --json`` prints."""
        thresholds = {name: float(value) for name, value in asdict(self.map.thresholds).items()}
        return {
            "standing": self.standing,
            "plan": self.plan,
            "analysis": self.analysis,
            "verdicts": self.verdicts,
            "carry_over": self.carry_over.to_json() if self.carry_over else None,
            "thresholds": thresholds,
            "tissues": [asdict(tissue) for tissue in self.tissues],
            "regions": {"training": [*map(len, self.training.parts)], "external": [*map(len, self.external.parts)]},
            "maps": {version.treatment: self._version_json(version) for version in self.versions},
            "left_out": {name: self._counts_json(each) for name, each in self.null.maps.items()} if self.null else {},
            "weights": {name: _keyed(shares) for name, shares in self.weights().items()},
            "figures": {name: float(n) if isinstance(n, Fraction) else n for name, n in self.figures().items()},
            "notes": self.notes,
            "files": [str(path) for path in self.files],
        }

    def _counts_json(self, field_map: FieldMap) -> dict[str, Any]:
        def counts(family: str | None) -> dict[str, int]:
            return (_keyed(field_map.counts(family)) if self.tissues else {}) | {"moved": field_map.moved(family)}

        return {"counts": counts(None), "families": {family: counts(family) for family in field_map.families}}

    def _version_json(self, version: Version) -> dict[str, Any]:
        return self._counts_json(version.map) | {
            "beyond_slides": self.beyond(version),
            "unfamiliar": version.unfamiliar,
            "gates": {rate.gate: asdict(rate) | {"rate": float(rate.rate)} for rate in version.gates},
            "calls": dict(Counter(version.calls.values()).most_common()),
            "agreement": {
                part.tissue.name: {"regions": part.regions, "agreed": part.agreed, "calls": dict(part.calls)}
                for part in version.agreement
            },
            "unnormalised_crops": version.refused,
            "changed": {old.name: [old.category, new.category] for old, new in self.map.changes(version.map)},
            "fields": {row.name: _row_json(row) for row in version.map.rows},
        }


def figure_names(treatments: list[str], tissues: list[Tissue]) -> list[str]:
    """Return the names of a map's figures. They are known before it is computed, so a plan can be checked first."""
    counts = [*(kind.key for kind in (*INFORMATIVE, Category.NOT_INFORMATIVE)), "informative", "holds_share"]
    counts = [*(counts if tissues else []), "moved", "beyond_slides"]
    names = [*counts, *(f"{family}.{name}" for family in PREDICTABLE for name in counts)]
    names += [f"gate.{gate}" for gate in GATES]
    for name in ("agreed", "agreement") if tissues else ():
        names += [name, *(f"{name}.{tissue.name}" for tissue in tissues)]
    changed = [f"{treatment}.changed" for treatment in treatments if tissues and treatment != RAW]
    return [_prefix(treatment) + name for treatment in treatments for name in names] + changed


def size_of(shift: Shift | None) -> float | None:
    """Return a shift in robust SDs, or None if it is unknown or the field had no spread."""
    return None if shift is None or shift.size is None else float(shift.size)


def remark_on(row: FieldRow) -> str:
    """Why a figure of this row is missing, or does not mean what it usually does."""
    remarks = ["too few regions"] if row.shift is None else []
    flat = [shift for shift in row.shifts if shift and not shift.spread]
    if flat:
        remarks.append(f"no spread in training, and {'moved' if any(s.difference for s in flat) else 'did not move'}")
    if any(side and side.interval is None for side in (row.training, row.external)):
        remarks.append("no interval: a tissue has one group")
    return "; ".join(remarks)


def _prefix(treatment: str) -> str:
    return "" if treatment == RAW else f"{treatment}."


def _counts(field_map: FieldMap, family: str | None) -> dict[str, MapFigure]:
    if not field_map.is_complete:
        return {}
    counts = field_map.counts(family)
    informative = field_map.informative(family)
    share = Fraction(counts[Category.HOLDS], informative) if informative else None
    return _keyed(counts) | {"informative": informative, "holds_share": share, "moved": field_map.moved(family)}


def _keyed(by_category: dict[Category, Any]) -> dict[str, Any]:
    return {category.key: value for category, value in by_category.items()}


def _row_json(row: FieldRow) -> dict[str, Any]:
    def separation(side: Separation | None) -> dict[str, Any] | None:
        return {"auc": float(side.auc), "interval": side.interval} if side else None

    return {
        "family": row.family,
        "category": row.category,
        "training": separation(row.training),
        "external": separation(row.external),
        "shift": size_of(row.shift),
        "shifts": [size_of(shift) for shift in row.shifts],
        "note": remark_on(row),
    }
