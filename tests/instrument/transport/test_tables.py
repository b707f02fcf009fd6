"""Maps of two tables of features, the sentence on carrying over, and the page's table and chart."""

import re
from pathlib import Path

import numpy as np
import pytest

import instrument
import ledger
from instrument.transport.carrying import carry_over
from ledger.errors import InputError
from support.browser import browser
from support.classifier import GROUPS, read_rows

__all__ = ["browser"]

MARKUP = "</script><b>x"
NAMES = ["steady", "turned", "nearly_constant", MARKUP]
MAP = ("instrument", "transport", "home.csv", "away.csv", "--tissues", "gland vs fibrous")


def write_tables(turn=1):
    """120 regions, of six patients at home. Abroad, one feature is multiplied by `turn`, and all are raised."""
    random = np.random.default_rng(0)
    for name, is_away in (("home", False), ("away", True)):
        lines = [",".join(["file", "group", *NAMES])]
        for number in range(120):
            sign = 1 if number % 2 else -1
            row = sign * np.array([1, 3 * turn if is_away else 3, 1e-6, 0.6]) + random.normal(0, [1, 1, 1e-6, 1])
            row += is_away * np.array([0.1, 0.1, 1e-3 if turn < 0 else 0, 2])
            file = f"{'gland' if sign > 0 else 'fibrous'}/{number}.png"
            lines.append(",".join([file, f"{name}{number // (2 if is_away else 20)}", *map(str, row)]))
        Path(f"{name}.csv").write_text("\n".join(lines))


def test_a_table_of_our_own_fields_gives_the_map_of_the_images(cli, transport, train, lab):
    transport("--after", "none", "-o", "images.csv")
    instrument.measure_folder(train, "home.csv")
    instrument.measure_folder(lab, "away.csv")
    tissues = ("--tissues", "LYMPHO vs STROMA", "--external-tissues", "gland vs fibrous")
    cli(*MAP[:4], *tissues, "--groups", GROUPS, "--external-groups", GROUPS)
    columns = ("field", "family", "training_auc", "external_auc", "external_low", "category")
    of_tables, of_images = (
        [[row[name] for name in columns] for row in read_rows(path)] for path in ("map.csv", "images.csv")
    )
    assert of_tables == of_images
    with pytest.raises(InputError, match="tiles behind it are unknown"):
        instrument.select_fields("holds", "map.csv")


@pytest.mark.parametrize(("turn", "verdict", "words"), [(1, "yes", "carries over"), (-1, "no", "does not carry over")])
def test_the_first_sentence_says_whether_a_readout_carries_over(cli, turn, verdict, words):
    write_tables(turn)
    found = cli(*MAP, "--json").json()["carry_over"]
    assert found["verdict"] == verdict and found["home"] > 0.95
    assert found["interval"][0] <= found["external"] <= found["interval"][1]
    assert found["sentence"].startswith(f"A linear readout {words}") and "on groups left out" in found["sentence"]
    assert cli(*MAP).stdout.startswith(found["sentence"])
    assert re.search(r"</h1>\s*<p[^>]*>(.*?)</p>", Path("map.html").read_text("utf-8"))[1] == found["sentence"]


def test_a_models_sentence_says_that_it_learnt_from_the_home_tiles_and_four_groups_give_no_interval(transport):
    found = transport("--after", "none", "--json").json()["carry_over"]
    assert (found["verdict"], found["interval"]) == ("undecided", None)
    assert "on tiles that it learnt from" in found["sentence"]


def test_many_regions_of_few_patients_settle_less_than_one_region_each_of_many():
    def verdict(patients):
        tissues = [[(str(number % patients), number != 0) for number in range(100)]] * 2
        return carry_over("it", tissues, tissues, "").verdict

    assert (verdict(6), verdict(100)) == ("undecided", "yes")


def test_a_label_file_chooses_and_labels_the_rows(cli):
    write_tables()
    rows = "".join(f"{row['file']},{row['file'][0]}\n" for row in read_rows("away.csv")[:30])
    Path("agreed.csv").write_text("file,label\n" + rows)
    done = cli(*MAP, "--external-labels", "agreed.csv", "--external-tissues", "g vs f", "--json")
    assert done.json()["regions"]["external"] == [15, 15] and "Left out 90 rows" in done.stderr
    assert "came with no group" not in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("steady", "other", (), "only one of home.csv and away.csv has other"),
        ("gland/3.png", "gland/1.png", (), "a second row for 'gland/1.png'"),
        ("gland/3.png,away1,", "gland/3.png,away1,NA", (), "line 5, has 'NA"),
        ("", "", ("--after", "macenko"), "--after is for images"),
        ("", "", ("--external-groups", "x"), "both a pattern and a column"),
    ],
)
def test_tables_that_cannot_be_mapped_say_why(cli, old, new, options, message):
    write_tables()
    Path("away.csv").write_text(Path("away.csv").read_text().replace(old, new))
    assert message in cli(*MAP, *options, code=None).stderr
    assert not Path("map.csv").exists()


def test_in_a_project_a_map_of_tables_is_logged(cli):
    write_tables()
    cli("ledger", "init")
    assert cli(*MAP, "--json").json()["analysis"]


def test_a_nearly_constant_feature_does_not_flatten_the_chart_of_shifts(cli):
    write_tables(turn=-1)
    assert cli(*MAP, "--json").json()["maps"]["raw"]["fields"]["nearly_constant"]["shift"] > 500
    chart = Path("map.shifts.svg").read_text("utf-8")
    assert int(re.search(r'"middle">\+(\d+)<', chart)[1]) < 20 and 'class="past"' in chart


@pytest.mark.long
def test_the_table_of_fields_can_be_searched_and_sorted_and_fits_the_page(cli, browser):
    write_tables(turn=-1)
    cli(*MAP)
    page = browser.new_page()
    page.goto(Path("map.html").resolve().as_uri())

    def shown():
        return page.locator("#fields tbody tr:visible code").all_inner_texts()

    assert shown() == NAMES
    page.get_by_role("button", name="Shift, gland").click()
    assert shown() == ["turned", "steady", MARKUP, "nearly_constant"]
    page.get_by_role("button", name="Shift, gland").click()
    assert shown()[0] == "nearly_constant"
    page.fill("#search", "BREAKS")
    assert shown() == ["turned"]
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})  # A4, less its margins
    assert shown() == ["turned"] and page.evaluate("document.documentElement.scrollWidth") <= 680


def test_a_table_with_sealed_rows_is_refused_outside_its_project(cli):
    write_tables()
    lines = Path("away.csv").read_text().splitlines()
    Path("sealed.csv").write_text(
        "\n".join([f"label,{lines[0]}", *(f"{at % 2},{row}" for at, row in enumerate(lines[1:]))])
    )
    ledger.seal(ledger.init("study"), "sealed.csv", id="file", target="label")
    assert "away.csv holds rows of" in cli(*MAP, code="overlap").stderr
    assert not Path("map.csv").exists()


def test_the_training_rows_do_not_show_that_a_readout_carries_over(cli):
    write_tables()
    Path("away.csv").write_text(Path("home.csv").read_text().replace(",home", ",away"))
    done = cli(*MAP)
    assert "120 external rows too" in done.stdout + done.stderr and "A linear readout carries" not in done.stdout
