"""An organiser with two sealed sets, `validation` and `final`, and teams whose models differ in their noise."""

import csv
import random

from support.custody import COLUMNS, Party
from support.tables import write_table

NOISE = {"north": 0.15, "south": 0.2, "east": 0.5, "west": 0.9, "centre": 3.0}
PLAN = 'predictions:\n  - {id: P1, text: It ranks., when: ["auroc > 0.6"]}'


def rows(seed, n=120):
    """Each team's model copies the column of its name."""
    draw = random.Random(seed)
    return [
        {"patient": f"zq-{seed}-{at}", "ill": at % 2}
        | {
            team: round(min(0.999, max(0.001, 0.35 + 0.3 * (at % 2) + draw.gauss(0, sd))), 4)
            for team, sd in NOISE.items()
        }
        for at in range(n)
    ]


def organiser(run, root, validation=("--looks", 2), final=("--embargo",), metric="auroc"):
    party = Party(run, root, "organiser")
    for seed, (name, options) in enumerate({"validation": validation, "final": final}.items()):
        party("seal", write_table(party.root / f"{name}.csv", rows(seed)), "--name", name, *COLUMNS)
        party("offer", name, "-o", party.root / f"{name}.zip", "--metric", metric, *options)
    return party


def team(host, name, address=None, terms=PLAN, sends_calls=False):
    """An author who has both offers, under the site name `host`, and has frozen `v1`.

    That is a model, or one file with the calls for the inputs of both offers.
    """
    party = Party(host.run, host.root.parent, name)
    host("author", "add", name, party("key").stdout.strip())
    for offer in [address] if address else [host.root / "validation.zip", host.root / "final.zip"]:
        party("site", "add", "host", offer)
    party.plan(terms)
    if not sends_calls:
        return party.freeze(call=f'"p_1": row["{name}"]')
    calls = []
    for phase in ("validation", "final"):
        party("export", "inputs", f"host/{phase}", "-o", f"{phase}.csv")
        with (party.folder / f"{phase}.csv").open(newline="") as file:
            calls += [{"patient": row["patient"], "p_1": row[name]} for row in csv.DictReader(file)]
    party("freeze", "--calls", write_table(party.folder / "calls.csv", calls), "--name", "v1")
    return party


def enter(host, party, phase, *options, code=0):
    """Submit, accept and receive by file. Returns what `accept` and `receive --json` printed."""
    party.submit(f"host/{phase}", *options)
    accepted = host("accept", party.request, "-o", party.receipt, code=code)
    return accepted, party("receive", party.receipt, "--json", code=code)
