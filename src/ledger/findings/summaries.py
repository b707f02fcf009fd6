"""Where a study stands and what to type next, and its entries in a line each."""

import shlex
import textwrap

from ledger.base.types import Json
from ledger.base.wording import count
from ledger.findings.results import LookResult
from ledger.log.entries import Entry
from ledger.protocol import rules
from ledger.protocol.records import Analysis, Freeze, Look, PlanVersion, SampleSet
from ledger.protocol.study import Study


def set_summary(study: Study, samples: SampleSet) -> Json:
    shown = ("name", "samples", "classes", "groups", "mpp", "labelled_by", "dropped", "accepted")
    return {
        **{key: samples.data[key] for key in shown},
        "state": samples.state,
        "looks": rules.next_number(study, samples),
        "budget": rules.budget(study, samples),
        "entry": samples.hash,
    }


def plan_summary(plan: PlanVersion) -> Json:
    about = {"name": plan.name, "version": plan.version, "sha256": plan.data["document"], "entry": plan.hash}
    return about | dict(plan.data["terms"])


def freeze_summary(freeze: Freeze) -> Json:
    return {
        "name": freeze.name,
        "plan": freeze.plan.name,
        "plan_version": freeze.plan.version,
        "identity": freeze.identity,
        "files": {name: file["sha256"] for name, file in freeze.data["snapshot"]["files"].items()},
        "left_out": freeze.data["snapshot"]["left_out"],
        "command": freeze.data["command"],
        "entry": freeze.hash,
    }


def in_a_line(study: Study, entry: Entry) -> str:
    data = entry.data
    match entry.kind:
        case "init":
            return f"ledger {study.id}"
        case "open" | "seal":
            return f"{data['name']}: {count(data['samples'], 'sample')}"
        case "plan":
            return f"{data['name']}, version {data['version']}" + (f": {data['reason']}" if data["reason"] else "")
        case "freeze":
            return f"{data['name']}, under the plan {study.cited(Freeze, entry.hash).plan.name}"
        case "look":
            look = study.cited(Look, entry.hash)
            return f"{look.id}, by {look.freeze.name}"
        case "result":
            result = LookResult(study, study.cited(Look, data["look"]))
            assert result.score
            return f"{result.look.id}: {result.score.correct:,} of {result.score.n:,}, {result.standing_in_words}"
        case "failure":
            return f"{study.cited(Look, data['look']).id}: {data['reason']}"
        case "resume" | "commit" | "log-read":
            return study.cited(Look, data["look"]).id
        case "release":
            return study.cited(SampleSet, data["set"]).name
        case "removal":
            return f"originals of {study.cited(SampleSet, data['set']).name}, {data['left']:,} left"
        case "declaration":
            return f"{study.cited(SampleSet, data['set']).name}: {count(data['looks'], 'earlier look')}"
        case "history":
            return f"{count(len(data['events']), 'event')} with the same samples, outside this ledger"
        case "analysis":
            return f"{study.cited(Analysis, entry.hash).id}: {shlex.join(data['command'])}"
        case "outcome":
            return f"{study.cited(Analysis, data['analysis']).id}: {data['failure'] or 'done'}"
    words = " ".join(str(data[key]) for key in ("id", "claim", "text", "reason") if data.get(key))
    return textwrap.shorten(words, 100, placeholder="…")
