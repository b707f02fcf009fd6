"""What the map's page shows: example regions, the largest shifts, changes of category and predicted thresholds."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from itertools import zip_longest
from pathlib import Path
from statistics import median_low

from instrument.classifier.model import crops_of
from instrument.classifier.readings import RAW, treated
from instrument.fields import FIELDS
from instrument.output.pages import embedded, macros, write_page
from instrument.tiles.draws import shuffled
from instrument.tiles.tile import open_tile
from instrument.transport.categories import INFORMATIVE, Category
from instrument.transport.fieldmap import FieldMap
from instrument.transport.results import Side, Transport, Version, remark_on, size_of
from ledger import Plan
from ledger.toolkit import Sample

FIGURES = ("agreement", "counts", "separation", "families", "shifts")
"""The figures that a map may have. Each is also written as a file, such as ``map.agreement.svg``."""
_DEFINITIONS = {field.name: field.definition for field in FIELDS}
_EXAMPLES = 8
_LARGEST_SHIFTS = 12


@dataclass(frozen=True)
class Example:
    """A region's picture on the page. ``agrees`` says whether its call fits its label, if both are known."""

    picture: str
    caption: str
    agrees: bool | None


@dataclass(frozen=True)
class Mark:
    """A predicted threshold on a bar of agreement."""

    share: Fraction
    text: str


def write_map_page(path: Path, transport: Transport, plan: Plan | None) -> list[Path]:
    """Write the map's HTML page, and each of its figures as an SVG file beside it.

    The thresholds that ``plan`` predicts are marked on the bars of agreement.

    Returns:
        The SVG files. Those of an earlier map that this one has no figure for are deleted.
    """
    shown = [kind for kind in Category if kind != Category.UNDETERMINED or transport.map.counts()[kind]]
    categories = shown if transport.tissues else []
    families = sorted(transport.map.families, key=lambda family: _rank(transport.map, family))
    drawings = _drawings(transport, plan, categories, families)
    write_page(
        path,
        "transport.html",
        transport=transport,
        plan=plan,
        categories=categories,
        families=families,
        drawings=drawings,
        summary=transport.against_null(),
        beyond=transport.beyond(transport.versions[0]) or [],
        examples=[_examples(transport, part) for part in range(len(transport.external.parts)) if transport.model],
        changes={version.treatment: _changes(transport.map, version.map) for version in transport.versions[1:]},
        weights=transport.weights(),
        definitions=_DEFINITIONS,
        remark_on=remark_on,
    )
    files = {name: path.with_suffix(f".{name}.svg") for name in FIGURES}
    for name, file in files.items():
        if name in drawings:
            height = int(re.findall(r'height="(\d+)"', drawings[name][0])[0])
            write_page(file, "panels.svg", panels=drawings[name], height=height)
        else:
            file.unlink(missing_ok=True)
    return [files[name] for name in drawings]


def _drawings(
    transport: Transport, plan: Plan | None, categories: list[Category], families: list[str]
) -> dict[str, list[str]]:
    """Each figure that the map can have, as an SVG panel for each version of the external collection."""
    draw = macros("transport_drawings.html")
    versions = transport.versions
    null = transport.null
    drawings = {}
    if transport.tissues:
        marks = _marks(transport, plan) if plan else {}
        names = (transport.training.name, transport.external.name)
        drawings["agreement"] = [draw.agreement(version, marks) for version in versions]
        drawings["separation"] = [
            draw.separation(version, *names, categories, transport.beyond(version) or []) for version in versions
        ]
    if null and transport.map.is_complete:
        drawings["counts"] = [draw.counts(version, null, categories) for version in versions]
    if transport.tissues or transport.map.is_complete:
        drawings["families"] = [draw.families(version, families, categories) for version in versions]
    positions = _largest_shifts(transport.map)
    if positions:
        reach = _reach(transport, positions)
        drawings["shifts"] = [
            draw.shifts(version, positions, reach, null, transport.tissues, _DEFINITIONS) for version in versions
        ]
    return drawings


def _reach(transport: Transport, positions: list[int]) -> int:
    """Return the end of the axis of shifts. A field that hardly varied in training may go far past it."""
    maps = [version.map for version in transport.versions]
    if transport.null:
        maps += transport.null.maps.values()
    shifts = [shift for each in maps for at in positions for shift in each.rows[at].shifts]
    furthest = max((abs(shift.size) for shift in shifts if shift and shift.size), default=0)
    typical = median_low(abs(size_of(transport.map.rows[at].shift) or 0) for at in positions)
    return math.ceil(max(transport.map.thresholds.shift, min(furthest, 2 * typical)))


def _rank(field_map: FieldMap, family: str) -> tuple[float, float]:
    """Families whose informative fields hold come first, and then those whose levels move least."""
    informative = field_map.informative(family)
    holding = field_map.counts(family)[Category.HOLDS] / informative if informative else -1
    return -holding, field_map.moved(family) / len(field_map.of(family))


def _largest_shifts(field_map: FieldMap) -> list[int]:
    """Positions of rows, among the informative fields if there are any."""
    sized = {at: row for at, row in enumerate(field_map.rows) if row.shift and row.shift.size is not None}
    pool = {at: row for at, row in sized.items() if row.category in INFORMATIVE} or sized
    magnitudes = {at: row.shift.magnitude for at, row in pool.items() if row.shift}
    return sorted(magnitudes, key=magnitudes.__getitem__, reverse=True)[:_LARGEST_SHIFTS]


def _changes(before: FieldMap, after: FieldMap) -> list[tuple[Category | None, Category | None, list[str]]]:
    moves = defaultdict(list)
    for old, new in before.changes(after):
        moves[old.category, new.category].append(old.name)
    return [(old, new, moves[old, new]) for old in Category for new in Category if (old, new) in moves]


def _marks(transport: Transport, plan: Plan) -> dict[tuple[str, str | None], list[Mark]]:
    """Return the predicted thresholds, keyed by treatment and tissue. The tissue None means both together."""
    regions: dict[str | None, int] = {part.tissue.name: part.regions for part in transport.versions[0].agreement}
    regions[None] = sum(regions.values())
    bars = {
        f"{version.prefix}{figure}{f'.{tissue}' if tissue else ''}": (version.treatment, tissue, whole)
        for version in transport.versions
        for tissue, total in regions.items()
        for figure, whole in (("agreed", total), ("agreement", 1))
    }
    marks = defaultdict(list)
    for prediction in plan.predictions:
        for condition in prediction.when:
            if condition.metric.of_analysis and condition.metric.arguments[0] in bars and transport.tissues:
                treatment, tissue, whole = bars[condition.metric.arguments[0]]
                threshold = condition.text.rpartition("]")[2].strip().replace(">=", "≥").replace("<=", "≤")
                share = min(Fraction(1), max(Fraction(0), condition.threshold / whole))
                marks[treatment, tissue].append(Mark(share, f"{prediction.id}: {threshold}"))
    return dict(marks)


def _examples(transport: Transport, part: int) -> list[tuple[str, list[Example]]]:
    """Titled rows of pictures of one tissue: from training, and then the same external regions in each version."""
    agreeing = transport.tissues[part].calls if transport.tissues else None
    ours = shuffled(transport.training.parts[part], 0)[:_EXAMPLES]
    theirs = shuffled(transport.external.parts[part], 0)
    if agreeing:
        calls = transport.versions[0].calls
        kinds = [[each for each in theirs if (calls[each.name] in agreeing) == agreed] for agreed in (False, True)]
        in_turn = [each for pair in zip_longest(*kinds) for each in pair if each]
        theirs = sorted(in_turn[:_EXAMPLES], key=lambda each: calls[each.name] in agreeing)

    def example(sample: Sample, version: Version) -> Example:
        picture = _picture(transport, transport.external, sample, version.treatment)
        call = version.calls[sample.name]
        return Example(picture, call, call in agreeing if agreeing else None)

    home = [Example(_picture(transport, transport.training, each, RAW), each.label or "", None) for each in ours]
    return [(transport.training.name, home)] + [
        (f"{transport.external.name}: {version.title}", [example(each, version) for each in theirs[:_EXAMPLES]])
        for version in transport.versions
    ]


def _picture(transport: Transport, side: Side, sample: Sample, treatment: str) -> str:
    """The region's middle crop, as the model gets it."""
    assert transport.model
    crops = crops_of(transport.model, open_tile(sample.path), side.mpp)
    return embedded(treated(crops[len(crops) // 2].rgb, treatment, transport.model)[0])
