"""Measuring two collections, and mapping each version of the external one against the training one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

import ledger
from instrument.classifier.model import Model
from instrument.classifier.readings import Reading, read_external, read_training
from instrument.classifier.treatments import RAW
from instrument.colour.spaces import Floats
from instrument.tiles.batch import over_all
from instrument.transport.design import Design, Tissue
from instrument.transport.families import PANEL
from instrument.transport.fieldmap import Measured, map_fields
from instrument.transport.null import leave_out
from instrument.transport.results import MIX_CAUTION, GateRate, Side, TissueAgreement, Transport, Version
from ledger import progress
from ledger.base.wording import count
from ledger.data.fingerprints import Fingerprint, Fingerprints
from ledger.data.samples import Sample

_FEW_GROUPS = 5


def compare(
    training: Side, external: Side, tissues: list[Tissue], design: Design, model: Model, jobs: int | None, cache: bool
) -> tuple[Transport, Fingerprints]:
    """Measure both collections, and map the external one as it is and after each treatment of ``design``.

    Returns:
        The map, and the fingerprints of every tile and crop that was measured for it.
    """
    treatments = (RAW, *design.treatments)
    reader = model.for_workers().derived(macenko=False)
    # The external tiles go first: they are the likelier to be sealed or unreadable, and usually the fewer.
    work = partial(read_external, reader, external.mpp, treatments)
    theirs, readings = zip(*over_all(work, external.samples, "Measuring the external", jobs, cache), strict=True)
    measure = partial(read_training, reader, training.mpp)
    ours, rows = zip(*over_all(measure, training.samples, "Measuring the training", jobs, cache), strict=True)
    training = _cleared(training, ours)
    external = _cleared(external, theirs)

    home = _measured(training, rows)
    versions = []
    with progress.waiting("Mapping the fields"):
        for treatment, read in zip(treatments, zip(*readings, strict=True), strict=True):
            away = _measured(external, [reading.values for reading in read])
            field_map = map_fields(home, away, PANEL, design.thresholds)
            calls = {sample.name: reading.call for sample, reading in zip(external.samples, read, strict=True)}
            agreement = [
                TissueAgreement(tissue, Counter(calls[sample.name] for sample in part))
                for tissue, part in zip(tissues, external.parts, strict=False)
            ]
            refused = sum(reading.refused for reading in read)
            unfamiliar = sum(reading.unfamiliar for reading in read)
            gates = _gate_rates(model, read)
            versions.append(Version(treatment, field_map, calls, agreement, gates, refused, unfamiliar))
        groups = [sample.group for part in training.parts for sample in part]
        null = leave_out(home, groups, PANEL, design.thresholds)

    notes = [] if tissues else [MIX_CAUTION]
    notes += [note for side in (training, external) for note in _limits(side, tissues, design.thresholds.min_regions)]
    if null is None:
        least = f"{design.thresholds.min_regions} regions{' of each tissue' if tissues else ''}"
        cause = f"none has {least} and leaves as many" if any(groups) else "name them with --groups"
        notes.append(f"No training slide could be left out ({cause}), so the counts have no yardstick.")
    if shared := sum(prints[0] in model.training for prints in theirs):
        notes.append(f"The model was trained on {count(shared, 'external region')}, which flatters the agreement.")
    if model.settings.macenko:
        notes.append("The model normalises its input. Here it does so only under 'After Macenko'.")
    if refused := sum(version.refused for version in versions):
        notes.append(f"Macenko's method could not separate the stains of {count(refused, 'crop')}, left unnormalised.")
    seen = Fingerprints(fingerprint for prints in (*ours, *theirs) for fingerprint in prints)
    return Transport(training, external, tissues, versions, model, notes, null), seen


def _cleared(side: Side, prints: Sequence[list[Fingerprint]]) -> Side:
    """Refuse samples that a sealed set holds (rule 9), and return ``side`` with the groups that the ledger knows."""
    learnt = ledger.check_unseen(side.samples, [own for own, *_ in prints])

    def grouped(samples: list[Sample]) -> list[Sample]:
        return [replace(sample, group=sample.group or learnt.get(sample.name)) for sample in samples]

    return replace(side, samples=grouped(side.samples), parts=[grouped(part) for part in side.parts])


def _measured(side: Side, rows: Sequence[Floats]) -> Measured:
    row_of = {sample.name: row for sample, row in zip(side.samples, rows, strict=True)}
    samples = [sample for part in side.parts for sample in part]
    values = np.array([row_of[sample.name] for sample in samples])
    if len(side.parts) == 1:
        return Measured(values)
    # A region with no group is taken to be a group of its own.
    groups = [f"group {sample.group}" if sample.group else f"file {sample.name}" for sample in samples]
    return Measured(values, np.arange(len(samples)) < len(side.parts[0]), groups)


def _gate_rates(model: Model, readings: Sequence[Reading]) -> list[GateRate]:
    fired = Counter(gate for reading in readings for gate in reading.gates)
    return [GateRate(gate, fired[gate], fired.total(), rate) for gate, rate in model.training_rates.items()]


def _limits(side: Side, tissues: list[Tissue], least: int) -> list[str]:
    """Return notes on tissues that have too few regions or groups."""
    notes = []
    for part in side.parts:
        name = "+".join(sorted({str(sample.label) for sample in part})) if tissues else "any tissue"
        groups = {sample.group for sample in part}
        if len(part) < least:
            notes.append(
                f"{side.name} has {count(len(part), 'region')} of {name}, and {least} are needed: "
                "what depends on them is undetermined."
            )
        elif tissues and None not in groups and len(groups) < _FEW_GROUPS:
            outcome = "so its AUCs have no intervals" if len(groups) == 1 else "so its intervals are wide"
            notes.append(f"{side.name} has {name} from {count(len(groups), 'group')}, {outcome}.")
    if tissues and (bare := sum(not sample.group for part in side.parts for sample in part)):
        notes.append(
            f"{count(bare, 'region')} of {side.name} came with no group. The intervals take each as independent, "
            "and are too narrow if several share a patient."
        )
    return notes
