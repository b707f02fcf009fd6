"""Someone else holds the test set: the way from an offer to a claim."""

from support.custody import author, custodian


def test_a_table_goes_from_offer_to_claim(cli, tmp_path):
    hospital = custodian(cli, tmp_path)
    assert hospital.json("status")["next"].startswith("ledger author add")
    north = author(cli, tmp_path, hospital).ready()
    assert north.json("status")["next"] == "ledger submit hospital/sealed --freeze v1 -o request.zip"

    north.submit()
    first = north.request.read_bytes()
    assert north.kinds()[-1] == "submit"
    assert north.json("status")["next"] == "ledger receive RECEIPT"
    assert "same request" in north.submit().stderr
    assert north.request.read_bytes() == first

    theirs = hospital.json("accept", north.request, "-o", north.receipt)["result"]
    receipt = north.receipt.read_bytes()
    ours = north.json("receive", north.receipt)
    assert (ours["id"], ours["standing"], ours["held_by"]["site"]) == ("hospital/sealed:0", "confirmatory", "hospital")
    assert ours["models"]["v1"] == theirs["models"]["north/1/v1"]
    assert [each["verdict"] for each in ours["verdicts"]] == ["supported"]

    assert "replay" in hospital("accept", north.request, "-o", north.receipt).stderr
    assert north.receipt.read_bytes() == receipt
    assert north.json("receive", north.receipt) == ours
    assert (hospital.kinds().count("look"), north.kinds().count("receipt")) == (1, 1)
    assert "has had its look" in north.submit(code=3).stderr

    claim = north.json("claim", "add", "AUROC was {hospital/sealed:0 auroc}.")
    assert (claim["standing"], claim["evidence"]) == ("confirmatory", ["hospital/sealed:0"])
    assert north.json("show", "hospital/sealed:0")["result"]["models"] == ours["models"]
    assert any("checkpoints are consistent" in line for line in north.json("verify")["passed"])
    for party in (hospital, north):
        for command in ("verify", "log", "status", "report"):
            party(command)
