"""Where a study stands and what to type next, and its entries in a line each."""

from ledger.base.types import Json
from ledger.protocol import rules
from ledger.protocol.records import Freeze, PlanVersion, SampleSet
from ledger.protocol.study import Study


def set_summary(study: Study, samples: SampleSet) -> Json:
    data = samples.data.to_json()
    shown = ("name", "samples", "classes", "groups", "mpp", "labelled_by", "dropped", "accepted")
    return {
        **{key: data[key] for key in shown},
        "state": samples.state,
        "looks": rules.next_number(study, samples),
        "budget": rules.budget(study, samples),
        "entry": samples.hash,
    }


def plan_summary(plan: PlanVersion) -> Json:
    about = {"name": plan.name, "version": plan.version, "sha256": plan.data.document, "entry": plan.hash}
    return about | dict(plan.data.terms)


def freeze_summary(freeze: Freeze) -> Json:
    return {
        "name": freeze.name,
        "plan": freeze.plan.name,
        "plan_version": freeze.plan.version,
        "identity": freeze.identity,
        "files": {name: file.sha256 for name, file in freeze.data.snapshot.files.items()},
        "left_out": freeze.data.snapshot.left_out,
        "command": freeze.data.command,
        "entry": freeze.hash,
    }
