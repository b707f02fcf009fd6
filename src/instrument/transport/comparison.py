"""Measuring two collections, and mapping each version of the external one against the training one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

import ledger
from instrument.classifier.model import Model
from instrument.classifier.readings import RAW, Reading, read_external, read_training
from instrument.colour.spaces import Floats
from instrument.tiles.batch import over_all
from instrument.transport import probe
from instrument.transport.carrying import Agreements, carry_over
from instrument.transport.design import Design, Tissue
from instrument.transport.families import PANEL, with_families
from instrument.transport.feature_tables import FeatureTable
from instrument.transport.fieldmap import Measured, map_fields
from instrument.transport.null import Null, leave_out
from instrument.transport.results import MIX_CAUTION, GateRate, Side, TissueAgreement, Transport, Version
from ledger import Fingerprints, progress
from ledger.toolkit import Fingerprint, Sample, count, scan

_FEW_GROUPS = 5


def compare_images(
    training: Side, external: Side, tissues: list[Tissue], design: Design, model: Model, jobs: int | None, cache: bool
) -> Transport:
    """Measure both collections, and map the external one as it is and after each treatment of ``design``."""
    assert training.mpp and external.mpp
    treatments = (RAW, *design.treatments)
    reader = model.for_workers().derived(macenko=False)
    # The external tiles go first: they are the likelier to be sealed or unreadable, and usually the fewer.
    work = partial(read_external, reader, external.mpp, treatments)
    theirs, readings = zip(*over_all(work, external.samples, "Measuring the external", jobs, cache), strict=True)
    measure = partial(read_training, reader, training.mpp)
    ours, at_home = zip(*over_all(measure, training.samples, "Measuring the training", jobs, cache), strict=True)
    training = _cleared(training, [prints[0] for prints in ours])
    external = _cleared(external, [prints[0] for prints in theirs])

    home = _measured(training, [reading.values for reading in at_home])
    versions = []
    with progress.waiting("Mapping the fields"):
        for treatment, read in zip(treatments, zip(*readings, strict=True), strict=True):
            away = _measured(external, [reading.values for reading in read])
            field_map = map_fields(home, away, PANEL, design.thresholds)
            calls = _calls(external, read)
            agreement = _agreement(external, tissues, calls)
            refused = sum(reading.refused for reading in read)
            unfamiliar = sum(reading.unfamiliar for reading in read)
            gates = _gate_rates(model, read)
            versions.append(Version(treatment, field_map, calls, agreement, gates, refused, unfamiliar))
        null = leave_out(home, _groups(training), PANEL, design.thresholds)

    carried = None
    if tissues:
        learnt_from = any(prints[0] in model.training for prints in ours)
        basis = "on tiles that it learnt from" if learnt_from else "on tiles that it never saw"
        abroad = _agreements(external, tissues, versions[0].calls)
        carried = carry_over("the model", abroad, _agreements(training, tissues, _calls(training, at_home)), basis)
    notes = _notes(training, external, tissues, design, null)
    shared = sum(prints[0] in model.training for prints in theirs)
    if shared:
        carried = None
        notes.append(
            f"The model was trained on {count(shared, 'external region')}. That flatters the agreement, so this map "
            "cannot say whether it carries over."
        )
    if model.settings.macenko:
        notes.append("The model normalises its input. Here it does so only under 'After Macenko'.")
    refused = sum(version.refused for version in versions)
    if refused:
        notes.append(f"Macenko's method could not separate the stains of {count(refused, 'crop')}, left unnormalised.")
    seen = Fingerprints(fingerprint for prints in (*ours, *theirs) for fingerprint in prints)
    return Transport(training, external, tissues, versions, model, notes, carried, seen, null)


def compare_tables(
    training: Side, external: Side, ours: FeatureTable, theirs: FeatureTable, tissues: list[Tissue], design: Design
) -> Transport:
    """Map the features of the external table, and call its regions with a linear readout of the training table."""
    our_print, their_print = (file.fingerprint for file in scan([ours.path, theirs.path], damaged_too=True))
    training = _cleared(training, [our_print] * len(training.samples))
    external = _cleared(external, [their_print] * len(external.samples))
    home = _measured(training, [ours.rows[sample.name] for sample in training.samples])
    away = _measured(external, [theirs.rows[sample.name] for sample in external.samples])
    features = with_families(ours.names)
    calls: dict[str, str] = {}
    carried = None
    with progress.waiting("Mapping the features"):
        field_map = map_fields(home, away, features, design.thresholds)
        null = leave_out(home, _groups(training), features, design.thresholds)
        if tissues:
            calls = _named_calls(external, tissues, probe.calls(home, away.values))
            at_home = _agreements(training, tissues, _named_calls(training, tissues, probe.calls_left_out(home)))
            basis = "on groups left out" if all(_groups(training)) else "on single regions left out"
            if all(at_home):
                carried = carry_over("a linear readout", _agreements(external, tissues, calls), at_home, basis)
    version = Version(RAW, field_map, calls, _agreement(external, tissues, calls), [], 0, 0)
    notes = _notes(training, external, tissues, design, null)
    learnt = {row.tobytes() for row in home.values}
    shared = sum(row.tobytes() in learnt for row in away.values)
    if shared and carried:
        carried = None
        notes.append(
            f"The training table has {count(shared, 'external row')} too. That flatters the agreement, so this map "
            "cannot say whether a readout carries over."
        )
    return Transport(training, external, tissues, [version], None, notes, carried, None, null)


def _calls(side: Side, readings: Sequence[Reading]) -> dict[str, str]:
    return {sample.name: reading.call for sample, reading in zip(side.samples, readings, strict=True)}


def _named_calls(side: Side, tissues: list[Tissue], called: Sequence[int | None]) -> dict[str, str]:
    """Name the tissue, given by its number, that each region of the parts was taken for. None is no call."""
    samples = [sample for part in side.parts for sample in part]
    return {
        sample.name: tissues[number].calls[0]
        for sample, number in zip(samples, called, strict=True)
        if number is not None
    }


def _agreement(side: Side, tissues: list[Tissue], calls: Mapping[str, str]) -> list[TissueAgreement]:
    return [
        TissueAgreement(tissue, Counter(calls[sample.name] for sample in part))
        for tissue, part in zip(tissues, side.parts, strict=False)
    ]


def _agreements(side: Side, tissues: list[Tissue], calls: Mapping[str, str]) -> list[Agreements]:
    return [
        [(_unit(sample), calls[sample.name] in tissue.calls) for sample in part if sample.name in calls]
        for tissue, part in zip(tissues, side.parts, strict=True)
    ]


def _groups(side: Side) -> list[str | None]:
    return [sample.group for part in side.parts for sample in part]


def _unit(sample: Sample) -> str:
    """A region with no group is taken to be a group of its own."""
    return f"group {sample.group}" if sample.group else f"file {sample.name}"


def _notes(training: Side, external: Side, tissues: list[Tissue], design: Design, null: Null | None) -> list[str]:
    notes = [] if tissues else [MIX_CAUTION]
    notes += [note for side in (training, external) for note in _limits(side, tissues, design.thresholds.min_regions)]
    if null is None:
        least = f"{design.thresholds.min_regions} regions{' of each tissue' if tissues else ''}"
        cause = f"none has {least} and leaves as many" if any(_groups(training)) else "name them with --groups"
        notes.append(f"No training slide could be left out ({cause}), so the counts have no yardstick.")
    return notes


def _cleared(side: Side, prints: Sequence[Fingerprint]) -> Side:
    """Refuse samples that a sealed set holds (rule 9), and return ``side`` with the groups that the ledger knows."""
    learnt = ledger.check_unseen(side.samples, prints)

    def grouped(samples: list[Sample]) -> list[Sample]:
        return [replace(sample, group=sample.group or learnt.get(sample.name)) for sample in samples]

    return replace(side, samples=grouped(side.samples), parts=[grouped(part) for part in side.parts])


def _measured(side: Side, rows: Sequence[Floats]) -> Measured:
    row_of = {sample.name: row for sample, row in zip(side.samples, rows, strict=True)}
    samples = [sample for part in side.parts for sample in part]
    values = np.array([row_of[sample.name] for sample in samples])
    if len(side.parts) == 1:
        return Measured(values)
    groups = [_unit(sample) for sample in samples]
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
