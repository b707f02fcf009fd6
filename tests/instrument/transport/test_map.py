import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import instrument
from instrument.classifier.model import Model
from instrument.colour.recolour import tinted
from instrument.fields import NAMES
from instrument.transport.results import GateRate
from instrument.transport.run import map_transport
from ledger.images.pixels import read_image
from support.classifier import read_rows, save, tile


def measured(folder):
    return np.array([[*instrument.measure(read_image(path)).values()] for path in sorted(folder.iterdir())])


def page_text(path="map.html"):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", Path(path).read_text("utf-8"), flags=re.S).split())


def test_the_table_equals_an_independent_calculation(transport, train, lab):
    counts = transport("--json").json()["maps"]["raw"]["counts"]
    rows = read_rows("map.csv")
    ours, theirs = (
        [measured(train / name) for name in ("LYMPHO", "STROMA")],
        [measured(lab / "gland"), measured(lab / "fibrous")],
    )
    assert [row["field"] for row in rows] == list(NAMES)
    for at in range(0, len(NAMES), 7):
        for side, (first, second) in (("training", ours), ("external", theirs)):
            auc = roc_auc_score([1] * len(first) + [0] * len(second), [*first[:, at], *second[:, at]])
            assert float(rows[at][f"{side}_auc"]) == pytest.approx(auc)
            assert float(rows[at][f"{side}_low"]) <= round(auc, 15) + 1e-12 <= float(rows[at][f"{side}_high"]) + 2e-12
        for column, home, away in zip(("shift_first", "shift_second"), ours, theirs, strict=True):
            median = np.median(home[:, at])
            if spread := 1.4826 * np.median(np.abs(home[:, at] - median)):
                assert float(rows[at][column]) == pytest.approx((np.median(away[:, at]) - median) / spread, abs=1e-9)
    found = Counter(row["category"].replace(" ", "_") for row in rows)
    assert found == {name: n for name, n in counts.items() if n and name != "moved"} and len(found) == 4


@pytest.mark.long
def test_agreement_is_that_of_predict_before_and_after_macenko(transport, lab, model_file):
    maps = transport("--calls", "lympho+adipose vs stroma", "--json").json()["maps"]
    for treatment, macenko in (("raw", False), ("macenko", True)):
        calls = instrument.predict(lab, Model.load(model_file).derived(macenko=macenko)).calls
        for tissue, agreeing in (("gland", ("LYMPHO", "ADIPOSE")), ("fibrous", ("STROMA",))):
            expected = Counter(call.guess for name, call in calls.items() if name.startswith(tissue))
            agreed = sum(expected[name] for name in agreeing)
            assert maps[treatment]["agreement"][tissue] == {"regions": 8, "agreed": agreed, "calls": expected}


@pytest.mark.long
def test_treatments_stand_side_by_side_with_the_fields_that_changed(transport):
    maps = transport("--after", "macenko, rank,tint", "--json").json()["maps"]
    rows = read_rows("map.csv")
    for treatment in ("macenko", "rank", "tint"):
        differing = {row["field"] for row in rows if row["category"] != row[f"{treatment}_category"]}
        assert differing == {row["field"] for row in rows if row[f"{treatment}_changed"] == "yes"}
        assert differing and differing == set(maps[treatment]["changed"])
    eosin = [abs(maps[treatment]["fields"]["eosin_p90"]["shift"]) for treatment in ("raw", "macenko")]
    assert eosin[1] < eosin[0] / 2


def test_the_weight_shares_are_those_of_the_models_coefficients(transport, model_file):
    shares = transport("--after", "none", "--json").json()["weights"]["STROMA"]
    model = Model.load(model_file)
    sizes = dict(zip(model.fields, np.abs(model.readout.logistic.weights[model.classes.index("STROMA")]), strict=True))
    holding = sum(sizes.get(row["field"], 0) for row in read_rows("map.csv") if row["category"] == "holds")
    assert shares["holds"] == pytest.approx(holding / sum(sizes.values())) and sum(shares.values()) == pytest.approx(1)


def test_the_page_is_self_contained_exploratory_and_has_five_kinds_of_figure(transport):
    assert "Exploratory" in transport().stdout
    html, text = Path("map.html").read_text("utf-8"), page_text()
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)"', html))
    assert html.count("<script") == 1 and "Exploratory" in text and "accuracy" not in text.lower()
    assert html.count("<circle") == 2 * len(NAMES) and html.count("<img") == 2 * 3 * 8
    assert [html.count(f'class="{kind}"') for kind in ("agreement", "separation", "families", "shifts")] == [2] * 4


def test_labels_stay_text_in_the_page(cli, train, lab, model_file):
    markup = '<b onclick="x">'
    names = sorted(path.relative_to(lab).as_posix() for path in lab.glob("*/*"))
    cells = ['"' + markup.replace('"', '""') + '"' if name.startswith("gland") else "=1" for name in names]
    Path("labels.csv").write_text("file,label\n" + "".join(map("{},{}\n".format, names, cells)))
    options = (
        "--external-labels",
        "labels.csv",
        "--tissues",
        "LYMPHO vs STROMA",
        "--external-tissues",
        f"{markup} vs =1",
    )
    cli("instrument", "transport", train, lab, "--model", model_file, *options)
    html = Path("map.html").read_text("utf-8")
    assert markup not in html and "&lt;b onclick=" in html


def test_an_unlabelled_collection_gets_shifts_gate_rates_and_a_caution(cli, train, model_file):
    for number in range(6):
        save(tinted(tile("STROMA", number), 0, 60) if number < 2 else tile("STROMA", number), f"new/{number}.png")
    Path("new/notes.csv").write_text("file\n")
    done = cli("instrument", "transport", train, "new", "--model", model_file, "--json")
    assert done.json()["maps"]["raw"]["gates"]["orange"]["flagged"] == 2
    assert all("a different mix of tissues also moves them" in text for text in (done.stderr, page_text()))
    assert "notes.csv" in done.stderr and "notes.csv" not in page_text()
    rows, ours = read_rows("map.csv"), np.concatenate([measured(folder) for folder in sorted(train.iterdir())])[:, 0]
    Path("new/notes.csv").unlink()
    shift = (np.median(measured(Path("new"))[:, 0]) - np.median(ours)) / np.median(np.abs(ours - np.median(ours)))
    assert "category" not in rows[0] and float(rows[0]["shift"]) == pytest.approx(shift / 1.4826)


def test_a_region_is_the_mean_of_its_crops_and_each_crop_meets_the_gates(train, model_file):
    quarters = [tile("STROMA", number) for number in range(4)]
    for number in range(5):
        save(np.vstack([np.hstack(quarters[:2]), np.hstack(quarters[2:])]), f"regions/{number}.png")
    version = map_transport(train, "regions", model=model_file, after="none").versions[0]
    ours = np.concatenate([measured(folder) for folder in train.iterdir()])[:, 0]
    mean = np.mean([instrument.measure(quarter)[NAMES[0]] for quarter in quarters])
    assert float(version.map.rows[0].shift.difference) == pytest.approx(mean - np.median(ours))
    assert version.gates[0].crops == 20


def test_too_few_regions_get_a_stated_outcome_and_no_nan(transport, lab):
    shutil.copytree(lab, "few")
    for path in sorted(Path("few/gland").iterdir())[2:]:
        path.unlink()
    done = transport(external="few")
    assert "few has 2 regions of gland, and 5 are needed" in done.stderr
    assert {row["category"] for row in read_rows("map.csv")} == {"undetermined", "not informative"}
    assert not re.search(r"\b(nan|inf|None)\b", f"{done.stdout} {Path('map.csv').read_text()} {page_text()}")
    assert transport("--json", external="few").json()["figures"]["holds"] is None


@pytest.mark.long
def test_without_a_model_one_is_fitted_on_the_training_collection(lab):
    found = map_transport(lab, lab, tissues="gland vs fibrous", after="none")
    assert found.model.classes == ("fibrous", "gland") and found.map.moved() == found.figures()["breaks"] == 0
    assert any("trained on 16 external regions" in note for note in found.notes)


def test_the_notes_gate_rate_is_eighteen_times_that_in_training():
    rate = GateRate("violet", 1506, 22656, 363 / 100_000)
    assert (rate.times, rate.differs) == ("18 times", True)


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (("--tissues", "LYMPHO"), 2, "does not name two tissues"),
        (("--tissues", "LYMPH vs STROMA"), 1, "no class 'LYMPH'. Give --tissues from ADIPOSE, LYMPHO, STROMA"),
        (("--tissues", "STROMA vs stroma,LYMPHO"), 2, "STROMA on both sides"),
        (("--calls", "gland vs STROMA"), 1, "the model has no class 'gland'"),
        (("--after", "reinhard"), 2, "Give some of macenko, rank, tint, or none"),
        (("--external-mpp", "353"), 1, "353"),
        (("-o", "map.html"), 2, "must end in .csv"),
        (("-o", "missing/map.csv"), 1, "does not exist"),
        (("--plan", "first"), 1, "ledger init"),
    ],
)
def test_a_bad_request_names_its_cause_and_writes_nothing(transport, options, code, message):
    assert message in transport(*options, code=code).stderr
    assert not list(Path().iterdir())


def test_the_label_file_is_never_overwritten(transport):
    Path("map.csv").write_text("file,label\n")
    assert "is an input" in transport("--external-labels", "map.csv", code=2).stderr
    assert Path("map.csv").read_text() == "file,label\n"


def test_a_damaged_region_stops_the_map_and_is_named(transport, lab):
    shutil.copytree(lab, "copy")
    Path("copy/gland/slide-11_cut.png").write_bytes(next(lab.glob("*/*")).read_bytes()[:200])
    assert "slide-11_cut.png" in transport(external="copy", code=1).stderr
    assert not Path("map.csv").exists()


def test_a_flat_folder_with_tissues_is_told_how_to_go_on(transport):
    save(tile(), "flat/slide-1.png")
    message = transport(external="flat", code=1).stderr
    assert "--external-labels" in message and "leave out --tissues" in message


@pytest.mark.long
def test_pixel_size_of_a_label_file_is_used_and_may_not_be_contradicted(transport, lab):
    rows = "".join(f"{path.relative_to(lab)},{path.parent.name},0.6\n" for path in lab.glob("*/*"))
    Path("lab.csv").write_text("file,label,mpp\n" + rows)
    stated = transport("--external-mpp", "0.6", "--after", "none", "--json").json()["maps"]
    assert transport("--external-labels", "lab.csv", "--after", "none", "--json").json()["maps"] == stated
    assert "0.6 µm by lab.csv" in transport("--external-labels", "lab.csv", "--external-mpp", "0.5", code=1).stderr
