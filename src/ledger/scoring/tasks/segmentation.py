"""The task in which each sample has a mask."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ledger import progress
from ledger._util.text import count, some
from ledger._util.types import Array, Json, np
from ledger.images import masks
from ledger.images.masks import BACKGROUND, IGNORE, IGNORED, MaskError, MaskValues, PackedMask
from ledger.images.volumes import Geometry, Shape
from ledger.scoring import estimators
from ledger.scoring.calls import ModelOutput, OutputError
from ledger.scoring.disclosure import Disclosure, large_enough, series
from ledger.scoring.estimators import Proportion, Statistic
from ledger.scoring.intervals import Units
from ledger.scoring.metrics import POSITIVE, SAMPLES, UNIT, MetricList, Undefined
from ledger.scoring.result import Result, as_json
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import Plot, StoredResult
from ledger.scoring.task import Calls, Expected, Outcomes, TargetError, Task

METRICS = MetricList()
FIGURES = ("dice", "iou", "hd95")
_FORMERLY_BOTH_EMPTY = (1.0, 1.0, 0.0)
_AFTER_THE_STEM = re.compile(r"[._-].*", re.DOTALL)


@dataclass(frozen=True)
class MaskScores(Outcomes):
    """Each sample's ``FIGURES``. The masks themselves are not kept."""

    classes: Sequence[str]
    whole: Array
    """A row for each sample. It is NaN where both masks are empty, except under a plan from before format 3."""
    by_class: Array
    """By sample, class and figure. It is NaN where a class is in neither mask."""
    diagonal: Array
    """The length of each image's diagonal, which is the `hd95` of a mask that was missed."""
    true_is_empty: Array
    call_is_empty: Array

    @property
    def arguments(self) -> Sequence[str]:
        return self.classes

    def mean(self, figure: str, name: str | None = None) -> Statistic | Undefined:
        """Return the mean of one of ``FIGURES`` over the samples, for the class ``name`` or for the whole mask."""
        rows = self.whole if name is None else self.by_class[:, list(self.classes).index(name)]
        values = rows[:, FIGURES.index(figure)]
        if np.isnan(values).all():
            return Undefined(f"no mask holds {name or 'anything'}")
        unseen = (0, float(self.diagonal.max())) if figure == "hd95" else UNIT
        return replace(estimators.mean(values, unseen), fails_by_group=True)

    def plots(self, disclosure: Disclosure, units: Units) -> list[Plot]:
        """Return a histogram of Dice in steps of 0.05, where steps with few samples are joined."""
        ends = np.arange(1, 21) / 20
        scored = self.whole[~np.isnan(self.whole[:, 0]), 0]
        running = np.searchsorted(np.sort(scored), ends, "right")
        cuts = [*large_enough(running.tolist(), len(scored)), len(ends) - 1]
        sizes = np.diff(running[cuts], prepend=0)
        bars = series("", ends[cuts], sizes, sizes)
        if len(cuts) > 1:
            return [Plot("histogram", "The spread of Dice", "Dice", "Samples", [bars])]
        return []


@METRICS.add("dice", "Dice", UNIT)
def dice(scores: MaskScores) -> Statistic | Undefined:
    """Twice the overlap over the sum of the two areas (Dice, Ecology 26, 1945), as a mean over samples.

    A sample whose two masks are both empty is left out. With named classes, a sample scores the mean over those that
    either of its masks holds.
    """
    return scores.mean("dice")


@METRICS.add("iou", "IoU", UNIT)
def iou(scores: MaskScores) -> Statistic | Undefined:
    """The overlap over the union (Jaccard, New Phytologist 11, 1912), averaged as `dice` is."""
    return scores.mean("iou")


@METRICS.add("hd95", "HD95", POSITIVE)
def hd95(scores: MaskScores) -> Statistic | Undefined:
    """The larger of the two 95th percentiles of the distance from one mask's edge to the other's, averaged as `dice` is
    (Maier-Hein et al., Nature Methods 21, 2024).

    It is in millimetres if the true masks are NIfTI, NRRD or MetaImage, and otherwise in pixels. One empty mask scores
    the length of the image's diagonal.
    """
    return scores.mean("hd95")


@METRICS.add("empty_specificity", "specificity on empty masks", UNIT, shown_as="percent")
def empty_specificity(scores: MaskScores) -> Proportion | Undefined:
    """Of the samples whose true mask is empty, the share whose called mask is empty too (Altman and Bland, BMJ 308,
    1994)."""
    if not scores.true_is_empty.any():
        return Undefined("no true mask is empty")
    return Proportion(scores.call_is_empty, scores.true_is_empty)


def _of_one_class(figure: str) -> Callable[[MaskScores, str], Statistic | Undefined]:
    def estimate(scores: MaskScores, name: str) -> Statistic | Undefined:
        return scores.mean(figure, name)

    estimate.__doc__ = f"`{figure}` of the class C, as a mean over the samples in which either mask holds it."
    return estimate


for _spec in (dice, iou, hd95):
    METRICS.add(f"{_spec.name}[C]", _spec.words, _spec.bounds)(_of_one_class(_spec.name))
METRICS.append(SAMPLES)


def compare(truth: Array, call: Array, spacing: Sequence[float]) -> tuple[float, float, float]:
    """Return the ``FIGURES`` of two arrays of truth values, or NaNs if both are empty."""
    from scipy import ndimage, spatial

    areas = [np.count_nonzero(truth), np.count_nonzero(call)]
    if not any(areas):
        return math.nan, math.nan, math.nan
    if not all(areas):
        return 0.0, 0.0, math.hypot(*np.multiply(truth.shape, spacing))
    both = np.count_nonzero(truth & call)
    (box,) = ndimage.find_objects((truth | call).view(np.uint8))
    edges = [np.argwhere(each[box] & ~ndimage.binary_erosion(each[box])) * spacing for each in (truth, call)]
    distances = [spatial.KDTree(other).query(one)[0] for one, other in (edges, edges[::-1])]
    farthest = max(np.percentile(each, 95) for each in distances)
    return float(2 * both / sum(areas)), float(both / (sum(areas) - both)), float(farthest)


class Pair(NamedTuple):
    """The class at each pixel of a true mask and of a called one, from 1 up. Ignored pixels are 0 in both."""

    truth: Array
    call: Array
    spacing: Sequence[float]

    @classmethod
    def of(cls, target: PackedMask, call: PackedMask, meaning: MaskValues) -> Pair:
        """Read a sample's two masks."""
        true_mask, called_mask = masks.decode_pair(target, call, as_formerly=meaning.is_former)
        truth = meaning.numbered(true_mask.values)
        called = meaning.numbered(called_mask.values)
        called[(truth == IGNORED) | (called == IGNORED)] = 0
        truth[truth == IGNORED] = 0
        return cls(truth, called, true_mask.spacing or (1.0,) * truth.ndim)


def classes_in(packed: PackedMask, meaning: MaskValues) -> Array:
    """Return the class at each pixel of one mask, as ``MaskValues.numbered`` gives it."""
    return meaning.numbered(masks.decode(packed["name"], masks.unpack(packed), as_formerly=meaning.is_former).values)


class MaskResult(Result):
    """The figures of a look at masks."""

    def summary(self, *, whole: bool = True) -> Json:
        """Add each class's figures, under names such as ``dice[liver]``."""
        found = super().summary(whole=whole)
        for metric in self.all_metrics():
            if metric.arguments:
                found[str(metric)] = as_json(str(metric), self.value(metric), found["undefined"])
        return found


class Segmentation(Task):
    """A target is a mask, and so is a call. Both are held as ``PackedMask``."""

    name = "segmentation"
    metrics = METRICS
    target = f"a mask with the sample's stem, as {masks.FORMATS}"
    output = "a folder with such a mask for each sample"

    def parse_target(self, cells: Mapping[str, Any]) -> Any:
        """No cell holds a mask."""
        raise TargetError("a table cannot hold masks. Give a folder of images, with --masks FOLDER")

    def public_names(self, targets: Sequence[Any], columns: Sequence[str]) -> list[str]:
        """Return the classes that the masks' values were said to stand for."""
        return list(columns)

    def read_calls(self, output: ModelOutput, expected: Expected) -> Calls:
        """Only one mask is decompressed at a time."""
        paths = _one_file_each(output)
        shapes = output.shapes or [()] * len(paths)  # a rehearsal's set may have no masks
        grids = output.grids or [None] * len(paths)
        meaning = expected.scoring.mask_meaning
        survey = _Survey(meaning)
        packed = []
        for path, shape, grid in progress.track(zip(paths, shapes, grids, strict=True), "Reading masks", len(paths)):
            try:
                packed.append(_checked(path, tuple(shape), grid, survey))
            except MaskError as error:
                raise OutputError(f"one of the model's masks {error}", f"it is {path.name}") from None
        if not meaning.is_former:
            survey.check()
        return {"mask": packed}

    def outcomes(self, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> MaskScores:
        """Only one pair of masks is decompressed at a time."""
        numbers = range(1, max(len(scoring.classes), 1) + 1)
        figures = []
        diagonals = []
        is_empty = []
        for target, call in progress.track(zip(targets, calls["mask"], strict=True), "Scoring masks", len(targets)):
            truth, called, spacing = Pair.of(target, call, scoring.mask_meaning)
            figures.append([compare(truth == number, called == number, spacing) for number in numbers])
            diagonals.append(math.hypot(*np.multiply(truth.shape, spacing)))
            is_empty.append((not truth.any(), not called.any()))
        by_class = np.array(figures)
        held = (~np.isnan(by_class)).sum(axis=1)
        both_empty = _FORMERLY_BOTH_EMPTY if scoring.former_metrics else math.nan
        whole = np.where(held, np.nansum(by_class, axis=1) / np.maximum(held, 1), both_empty)
        return MaskScores(scoring.classes, whole, by_class, np.array(diagonals), *np.array(is_empty).T)

    def result(self, data: StoredResult, scoring: ScoringSettings) -> MaskResult:
        return MaskResult(self.metrics, data, scoring)


def _one_file_each(output: ModelOutput) -> list[Path]:
    """The mask whose name begins with each sample's. Files of other kinds, such as nnU-Net's JSON, are passed over."""
    # A link would have this process, which is outside the sandbox, read what the model cannot.
    if os.path.realpath(output.path) != str(output.path) or not output.path.is_dir():
        raise OutputError("the model left no folder at {output}")
    found: dict[str, list[Path]] = {name.partition(".")[0]: [] for name in output.names}
    extra: list[Path] = []
    others = set()
    for path in output.path.iterdir():
        stem = path.name.partition(".")[0]
        if stem not in found:
            stem = _AFTER_THE_STEM.sub("", stem)
        if not masks.suffix_of(path.name):
            others.add(stem)
        elif not path.name.startswith("."):
            found.get(stem, extra).append(path)
    faults = {
        "missing": [stem for stem, paths in found.items() if not paths and stem not in others],
        f"in another format than {masks.FORMATS}": [stem for stem in found if not found[stem] and stem in others],
        "repeated": [stem for stem, paths in found.items() if len(paths) > 1],
        "for no sample": sorted(path.name for path in extra),
    }
    told = [f"{count(len(names), 'file')} {fault}" for fault, names in faults.items() if names]
    if told:
        raise OutputError(
            f"{{output}} needs one mask with the stem of each sample in {{inputs}}, and has {', '.join(told)}",
            "; ".join(f"{fault}: {some(names)}" for fault, names in faults.items() if names),
        )
    return [paths[0] for paths in found.values()]


class _Survey:
    """What a model's masks hold, taken together."""

    def __init__(self, meaning: MaskValues) -> None:
        self.meaning = meaning
        self.values: set[int] = set()
        self.zero_is_black = True
        self.palettes = masks.Palettes(lambda index: index == 0 or not meaning.takes_any_value)

    def add(self, name: str, mask: masks.DecodedMask) -> None:
        values = list(mask.counts())
        _check_values(mask, values, self.meaning)
        self.values.update(values)
        self.zero_is_black &= mask.zero_is_black
        self.palettes.add(name, mask)

    def check(self) -> None:
        """Refuse masks that would be scored as something that the model may not have meant."""
        advice = "A palette picture is read by its indices, so save the set's values as 8-bit grey (uint8)"
        if self.palettes.clash:
            _, first, second = self.palettes.clash
            raise OutputError(
                f"one palette index has different colours in two of the model's masks. {advice}",
                f"they are {first} and {second}",
            )
        if self.values == {0} and not self.zero_is_black:
            raise OutputError(f"the model's masks hold only index 0 of a palette, and it is not black. {advice}")
        meant = {self.meaning.name_of(value) for value in self.values}
        if meant - {BACKGROUND} == {IGNORE}:
            raise OutputError(
                "the model's masks mark nothing but a value that this set ignores, so they would count as empty. "
                f"Write the set's own values, where {_named(self.meaning)}"
            )


def _named(meaning: MaskValues) -> str:
    return some([f"{value} is {name}" for value, name in meaning.names.items()], 12)


def _checked(path: Path, shape: Shape, grid: Geometry | None, survey: _Survey) -> PackedMask:
    pixels = math.prod(shape) if shape else masks.MOST_PIXELS
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        raise MaskError("is a link, a folder or a file that cannot be read")
    if path.stat().st_size > masks.most_bytes(pixels):
        raise MaskError("is a larger file than its sample's size allows")
    data = path.read_bytes()
    mask = masks.decode(path.name, data, pixels, as_formerly=survey.meaning.is_former)
    if shape and mask.laid_on(grid).values.shape != shape:
        raise MaskError("is not of its sample's size")
    if grid and mask.grid and mask.grid.turn_to(grid) is None:
        raise MaskError(
            "does not lie where its image does: its header gives another origin, spacing or direction. Save it with "
            "the image's affine, or in SimpleITK after CopyInformation(image)"
        )
    survey.add(path.name, mask)
    packed = masks.pack(f"call{masks.suffix_of(path.name)}", data)
    if grid:
        packed["grid"] = grid
    return packed


def _check_values(mask: masks.DecodedMask, values: Sequence[int], meaning: MaskValues) -> None:
    if not meaning.takes_any_value and None in map(meaning.name_of, values):
        raise MaskError(f"has a value that stands for nothing in this set, where {_named(meaning)}")
    if meaning.is_former:
        return
    if mask.inverted == masks.WHITE_IS_ZERO or (mask.inverted and meaning.takes_any_value):
        raise MaskError(f"is {mask.inverted}, so either part could be the object. Save it as 8-bit grey (uint8)")
    if not meaning.classes and len(values) > 1 and 0 not in values:
        raise MaskError("has several values and no 0, so all of it would be the object. Write 0 for the background")
