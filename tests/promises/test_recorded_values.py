from fractions import Fraction

import ledger


def test_fraction_from_an_analysis_is_judged_exactly(lab):
    lab("init")
    lab.plan(when="figure[share] > 0.333333333333333333333333333333333")
    with ledger.analysis(ledger.Project(lab.project), plan="round1", inputs=[], command=["thirds"]) as run:
        run.figures.update(share=Fraction(1, 3), half=Fraction(1, 2))
    assert run.result.figures == {"share": "1/3", "half": "0.5"}
    assert run.verdicts[0]["verdict"] == "supported"
    assert lab("show", "A1", "--json").json()["result"]["figures"] == {"share": 1 / 3, "half": 0.5}
    assert "1/3" in lab("report").stdout


def test_label_file_says_who_labelled_both_parts_of_a_split(lab):
    lab("init")
    rows = [f"{path.parent.name}/{path.name},{path.parent.name},models" for path in lab.samples("all").glob("*/*")]
    (lab.root / "labels.csv").write_text("\n".join(["file,label,labelled_by", *rows]))
    parts = lab("split", "../all", "--labels", "../labels.csv", "--open-to", "../open", "--per-class", 1, "--json")
    assert [part["labelled_by"] for part in parts.json().values()] == ["models", "models"]
