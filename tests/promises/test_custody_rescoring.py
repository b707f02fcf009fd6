"""A custodian scores an author's calls again, a number of times, and can correct the set."""

import pytest

from support.custody import COLUMNS, Party, author, custodian
from support.tables import patients, write_table

REASON = ("--reason", "A reviewer asked.")


def rescored(north, hospital, *options, code=0, accept=()):
    north("rescore", "hospital/sealed:0", *REASON, "-o", north.request, *options)
    hospital("accept", north.request, "-o", north.receipt, *accept, code=code)
    return north.json("receive", north.receipt, code=code)


@pytest.mark.long
def test_an_author_has_as_many_rescorings_as_the_custodian_allows(cli, tmp_path):
    hospital = custodian(cli, tmp_path, offer=("--by", "fever"))
    north = Party(cli, tmp_path, "north").join(hospital, "--rescorings", 1).ready()
    first = north.exchange(hospital).json()
    north.plan("by: [fever]", "revision")
    again = rescored(north, hospital, "--plan", "revision")
    assert (again["id"], again["standing"]) == ("hospital/sealed:0.1", "post hoc")
    assert again["models"] == first["models"] and len(again["subgroups"]) == 2
    assert hospital.json("status")["authors"][0].items() >= {"looks_used": 1, "rescorings_used": 1}.items()
    assert "who can ask for a rescoring" in hospital("rescore", "sealed:0", *REASON, code=1).stderr

    north.plan("positive: '0'", "third")
    assert "has none left" in rescored(north, hospital, "--plan", "third", code="request-refused")["error"]
    for party in (hospital, north):
        party("verify")
        assert party.json("report")["sets"][0]["look_counts"]["total"] == 1


@pytest.mark.long
def test_a_corrected_set_needs_a_new_offer_and_its_figures_reach_the_author(cli, tmp_path):
    hospital = custodian(cli, tmp_path)
    north = author(cli, tmp_path, hospital).ready()
    north.exchange(hospital)
    mended = write_table(hospital.root / "mended.csv", patients()[:-1])
    assert "new offer" in hospital("correct", "sealed", mended, "--reason", "One withdrew.").stderr
    north.plan("positive: '0'", "revision")
    assert "has corrected the set" in rescored(north, hospital, "--plan", "revision", code="request-refused")["error"]

    hospital("offer", "sealed", "-o", hospital.offer)
    north("site", "add", "hospital", hospital.offer)
    again = rescored(north, hospital)
    assert (again["n"], again["standing"]) == (59, "post hoc")
    assert north.json("show", "hospital/sealed:0")["result"]["n"] == 60
    assert "1 sample dropped), with the reason “One withdrew.”" in north("report", "--format", "md").stdout
    north("verify")


@pytest.mark.long
def test_an_authors_mended_scorer_is_a_rescoring_that_uses_their_look(cli, tmp_path):
    hospital = custodian(cli, tmp_path)
    north = author(cli, tmp_path, hospital)
    terms = "scorer: score.py:score\nfigures: [size]"
    north.write("score.py", "def score(targets, calls):\n    return {'size': 1 / 0}\n")
    north.ready(terms=terms).exchange(hospital, accept=["--yes"], code=1)
    north.write("score.py", "def score(targets, calls):\n    return {'size': len(calls)}\n")
    north.plan(terms, options=("--amend", "It divided by 0."))
    again = rescored(north, hospital, accept=["--yes"])
    assert (again["standing"], again["models"]["v1"]["size"]["value"]) == ("post hoc", 60)
    assert hospital.json("status")["authors"][0]["looks_used"] == 1


@pytest.mark.sample(1)
@pytest.mark.parametrize("yes", [False, True])
def test_a_reversed_model_is_stopped_on_the_authors_own_open_set(cli, tmp_path, yes):
    hospital = custodian(cli, tmp_path)
    north = author(cli, tmp_path, hospital)
    north("data", "add", "train", write_table(north.root / "train.csv", patients(seed=1)), *COLUMNS)
    north.plan().freeze(call='"p_1": 1 - float(row["guess"])')
    assert "run backwards" in north.submit("hospital", *["--yes"] * yes, code=0 if yes else "rehearsal-stopped").stderr
    assert ("submit" in north.kinds()) == yes


@pytest.mark.sample(1)
@pytest.mark.parametrize("yes", [False, True])
def test_equal_calls_use_no_look_at_a_custodian_unless_the_author_meant_them(cli, tmp_path, yes):
    hospital = custodian(cli, tmp_path)
    north = author(cli, tmp_path, hospital).plan().freeze(call='"p_1": 0.3')
    north.exchange(hospital, *["--yes"] * yes, code=0 if yes else 1)
    assert hospital.json("status")["authors"][0]["looks_used"] == yes
