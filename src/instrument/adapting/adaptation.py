"""Adapt a model to some labelled regions, and test that on regions left out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from instrument.adapting.annotations import SUFFIX
from instrument.adapting.moving import Mover
from instrument.adapting.regions import LabelledRegion
from instrument.adapting.sources import Lesson, from_images, from_slides
from instrument.classifier.familiarity import mean_probabilities
from instrument.classifier.labels import classes_in, classes_of
from instrument.classifier.model import Model, as_model, novelty_of
from instrument.classifier.parts import PERCENTILES
from instrument.classifier.settings import Settings
from instrument.tiles.columns import columns_of
from instrument.tiles.folders import collect_images
from instrument.tiles.pixel_size import pixel_size_or
from ledger import Fingerprints, progress
from ledger.errors import InputError, UsageError
from ledger.runners import salted_tag
from ledger.toolkit import count, some

FOLDS = 5
FEW_REGIONS = 5
Unit = Literal["groups", "slides", "regions"]


class LeftOut(NamedTuple):
    """One region's guess by the model as it was, and by a model that was adapted without that region."""

    region: str
    label: str
    before: str
    after: str


@dataclass(frozen=True)
class Adapted:
    """What ``adapt`` made.

    Attributes:
        model: The adapted model, which has learnt from every region. Keep it with ``Model.save``.
        regions: How many regions have each label.
        new_classes: The classes that the model did not have.
        left_out: The guesses for the regions that could be left out, and that the starting model had not learnt from.
        unit: What was left out in turn: whole ``groups``, whole ``slides`` or single ``regions``.
        not_scored: How many regions the starting model had learnt from, themselves or by their group.
        notes: What was skipped, and what makes the model or its figures weak.
    """

    model: Model
    regions: dict[str, int]
    new_classes: list[str]
    left_out: list[LeftOut]
    unit: Unit
    not_scored: int
    notes: list[str]

    @property
    def by_group(self) -> bool:
        """Whether every region's group was known, and whole groups were left out."""
        return self.unit == "groups"

    def right(self, label: str | None = None) -> tuple[int, int, int]:
        """Return the right guesses before and after, and the number of regions: all, or those of ``label``."""
        chosen = [each for each in self.left_out if label in (None, each.label)]
        before = sum(each.before in classes_in(each.label, self.model.classes) for each in chosen)
        after = sum(each.after in classes_in(each.label, self.model.classes) for each in chosen)
        return before, after, len(chosen)

    def to_json(self) -> dict[str, Any]:
        """Return all but the model, in values that JSON can hold."""
        return {
            **dict(zip(("right_before", "right_after", "n"), self.right(), strict=True)),
            "by_group": self.by_group,
            "unit": self.unit,
            "not_scored": self.not_scored,
            "regions": self.regions,
            "new_classes": self.new_classes,
            "left_out": [each._asdict() for each in self.left_out],
            "notes": self.notes,
        }


def adapt(
    source: str | Path,
    model: Model | str | Path | None = None,
    *,
    annotations: str | Path | None = None,
    labels: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    groups: str | None = None,
    mpp: float | None = None,
    relabel: Mapping[str, str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Adapted:
    """Teach a model your laboratory, or a new class, from about ten labelled regions of each class.

    The model keeps its other classes, and finds that laboratory familiar.

    Args:
        source: A folder of images with a subfolder for each label; or a slide, or a folder of slides, with QuPath's
            annotations in a ``.geojson`` file of the same name beside each.
        model: The model to start from, or its file. By default, the built-in model.
        annotations: The GeoJSON file of a single slide, if it has another name.
        labels: A table of file, label and optionally group, in place of the subfolders.
        columns: That table's own headers, such as ``{"file": "image"}``.
        encoding: That table's encoding, if it is not UTF-8.
        groups: A regular expression that finds the patient in each file's path.
        mpp: Micrometres per pixel. By default as recorded, or else the model's own.
        relabel: New labels for some of the old. A label may be a set of classes, such as ``TUMOR or COMPLEX``.
        seed: Seeds every random choice.
        jobs: How many processes measure images. By default all cores, if the run is long enough to gain from them.

    Returns:
        The new model, and its accuracy on regions that were left out in turn.

    Raises:
        InputError: If an image, a slide or the labels cannot be used.
        UsageError: If the model has boosted trees, or the options do not suit the source.
        RefusedError: If an image or a slide is sealed, or shares a group with a sealed set (rule 9).
    """
    Settings(seed=seed)  # checks the seed
    base = as_model(model)
    if base.familiarity is None:
        raise UsageError("a model of the lab book's recipe, or of release 0.1.0, cannot be adapted. Fit another.")
    source = Path(source)
    if annotations is not None and not source.is_file():
        raise UsageError("--annotations goes with one slide. In a folder, give each slide's file the slide's name.")
    if source.is_file() or (labels is None and any(source.rglob(f"*{SUFFIX}"))):
        if labels is not None:
            raise UsageError("--labels lists the images of a folder. A slide's labels are its annotations.")
        lesson = from_slides(
            source, None if annotations is None else Path(annotations), base, mpp, groups, relabel, seed
        )
    else:
        collection = collect_images(source, labels, columns, groups, labelled=True, encoding=encoding)
        lesson = from_images(collection, base, pixel_size_or(base.mpp, collection, mpp, labels), relabel, seed, jobs)

    lesson = _without_misplaced(lesson, base)
    classes = classes_of((region.label for region in lesson.regions), base.classes)
    regions = [replace(each, label=" or ".join(classes_in(each.label, classes))) for each in lesson.regions]
    mover = Mover(base, base.familiarity, tuple(classes), seed)
    folds, unit = _folds(regions)
    is_new = np.array([not _has_learnt_from(base, region) for region in regions])
    with threadpool_limits(1):
        left_out = []
        for fold in progress.track(folds, "Testing on regions left out"):
            if not is_new[fold].any():
                continue
            moved = _moved(mover, [regions[index] for index in np.flatnonzero(~fold)])
            for region in (regions[index] for index in np.flatnonzero(fold & is_new)):
                left_out.append(LeftOut(region.name, region.label, _guess(base, region), _guess(moved, region)))
        adapted = _finished(mover, replace(lesson, regions=regions))
    sizes = dict(sorted(Counter(region.label for region in regions).items()))
    new_classes = [name for name in classes if name not in base.classes]
    found = Adapted(adapted, sizes, new_classes, sorted(left_out), unit, int((~is_new).sum()), lesson.notes)
    return replace(found, notes=found.notes + _notes(found))


def _without_misplaced(lesson: Lesson, base: Model) -> Lesson:
    """Leave out regions of glass that are labelled as tissue, as annotations of another slide or scale would be."""
    kept = []
    misplaced = []
    for region in lesson.regions:
        classes = classes_in(region.label, base.classes)
        if region.fields.is_blank and classes and not (base.knows_glass and _guess(base, region) in classes):
            misplaced.append(region.name)
        else:
            kept.append(region)
    if not misplaced:
        return lesson
    told = f"{count(len(misplaced), 'region')} with a tissue's label and no tissue: {some(misplaced, 3)}"
    if not kept:
        raise InputError(f"there is nothing to learn from, but {told}. Check that the labels are of these images.")
    return replace(lesson, regions=kept, notes=[*lesson.notes, f"Left out {told}. Check where they lie."])


def _salt(model: Model) -> str:
    return model.group_salt or model.training.digest


def _has_learnt_from(model: Model, region: LabelledRegion) -> bool:
    if region.group and salted_tag(_salt(model), region.group) in model.group_tags:
        return True
    return region.is_learnt


def _units(regions: Sequence[LabelledRegion]) -> tuple[list[str], Unit]:
    """Return the name of what each region is left out with, and what kind of thing that is."""
    units = [region.group or region.slide or "" for region in regions]
    if not all(units) or len(set(units)) == 1:
        return [region.name for region in regions], "regions"
    if all(region.group for region in regions):
        return units, "groups"
    return units, "slides"


def _folds(regions: Sequence[LabelledRegion]) -> tuple[list[NDArray[np.bool_]], Unit]:
    """Return which regions to leave out in turn, and by what unit. Each label is dealt round."""
    units, kind = _units(regions)
    in_order = dict.fromkeys(units[index] for index in np.argsort([each.label for each in regions], kind="stable"))
    fold_of = {unit: number % FOLDS for number, unit in enumerate(in_order)}
    folds = [np.array([fold_of[unit] == fold for unit in units]) for fold in range(FOLDS)]
    return [fold for fold in folds if fold.any() and not fold.all()], kind


def _moved(mover: Mover, regions: Sequence[LabelledRegion]) -> Model:
    base = mover.model
    robust = None if base.robust is None else mover.readout(base.robust, regions)
    folds, _ = _folds(regions)
    return replace(
        base,
        classes=mover.classes,
        readout=mover.readout(base.readout, regions),
        robust=robust,
        familiarity=replace(mover.familiarity, known=(*mover.familiarity.known, mover.known_tiles(regions, folds))),
    )


def _guess(model: Model, region: LabelledRegion) -> str:
    """Return the guess that a call would make from the region's crops, without measuring them again."""
    fields = region.fields
    tissue = [index for index, is_glass in enumerate(fields.is_glass) if not is_glass]
    probabilities = []
    novelties = []
    for index in tissue or range(len(fields.gates)):
        gate = fields.gates[index]
        row = fields.read[index, 0]
        readout = model.readout_for(gate)
        probabilities.append(readout.probabilities(row[None, columns_of(readout.fields)])[0])
        novelties.append(novelty_of(model, fields.plain[index], row, gate))
    return model.classes[int(mean_probabilities(np.array(probabilities), novelties).argmax())]


def _finished(mover: Mover, lesson: Lesson) -> Model:
    """Return the model that has learnt from every region, and that records them as training data."""
    base = mover.model
    regions = lesson.regions
    counts = Counter(dict(zip(base.classes, base.class_counts, strict=True))) + Counter(each.label for each in regions)
    ranges = dict(zip(base.classes, base.ranges, strict=True))
    for name in set(mover.classes) - set(base.classes):
        rows = np.concatenate([region.fields.read[:, 0] for region in regions if region.label == name])
        ranges[name] = np.percentile(rows[:, columns_of(base.fields)], PERCENTILES, axis=0)
    salt = _salt(base)
    return replace(
        _moved(mover, regions),
        ranges=np.array([ranges[name] for name in mover.classes]),
        class_counts=tuple(counts[name] for name in mover.classes),
        training=base.training.union(Fingerprints(lesson.prints)),
        group_tags=base.group_tags | {salted_tag(salt, region.group) for region in regions if region.group},
        group_salt=salt,
        grouped=base.grouped and all(region.group for region in regions),
    )


def _notes(found: Adapted) -> list[str]:
    sizes = found.regions
    left_out = found.left_out
    notes = []
    for name in found.new_classes:
        alike = get_close_matches(name.upper(), set(found.model.classes) - set(found.new_classes), 1, 0.8) or ["CLASS"]
        notes.append(
            f"{name} is a new class. If it is one of the model's by another name, give --relabel '{name}={alike[0]}'."
        )
        taken_for = Counter(each.before for each in left_out if each.label == name).most_common(1)
        for rival, _ in taken_for:
            if not any(rival in classes_in(label, found.model.classes) for label in sizes):
                notes.append(
                    f"The model took {name} for {rival}. Add regions of {rival}, or much of it will be called {name}."
                )
    given = {name for label in sizes for name in classes_in(label, found.model.classes)}
    if absent := [name for name in found.model.classes if name not in given]:
        notes.append(
            f"No region is of {some(absent, 12)}. So the accuracy cannot show how often those are now taken for "
            f"{some(sorted(given), 12)}, and that may have risen. Give regions of each class that your slides hold."
        )
    few = [f"{label} ({size})" for label, size in sizes.items() if size < FEW_REGIONS]
    if few:
        notes.append(f"{count(len(few), 'label')} had few regions: {some(few)}. Give about ten of each.")
    if found.not_scored:
        notes.append(
            f"Not scored: {count(found.not_scored, 'region')} of {sum(sizes.values()):,}. The starting model has "
            "already learnt from those images or slides, or from a group of the same name."
        )
    if left_out and found.unit == "slides":
        notes.append("Whole slides were left out. If a patient has several, give --groups, or the figure is too high.")
    if left_out and found.unit == "regions":
        notes.append(
            "Single regions were left out. Regions of one patient are alike, so expect less on new patients. "
            "Give regions of several, and --groups."
        )
    return notes
