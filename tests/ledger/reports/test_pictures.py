"""What is drawn is true: values are read off the SVG, and compared with those computed from the samples."""

import csv
import itertools
import re
from dataclasses import replace
from fractions import Fraction
from xml.etree import ElementTree

import msgspec
import numpy as np
import pytest

from ledger._util.axes import Axis
from ledger._util.blocks import Chart, Estimate, Heading
from ledger.protocol.plans import Condition, Plan, Prediction
from ledger.reports import charts, html_writer
from ledger.reports.pictures import curves, drawing
from ledger.scoring.stored import Plot, Series
from ledger.scoring.tasks import parse_metric
from support.browser import browser
from support.pictures import SVG, Drawn, corners, texts_in
from support.scoring import result_of, scoreboard_of

__all__ = ["browser"]


def columns_of(shared, name):
    with (shared / "tables" / name).open() as file:
        rows = list(csv.DictReader(file))
    return {key: [row[key] for row in rows] for key in rows[0]}


def numbers(cells):
    return np.array(cells, float)


def drawn(pictures, name):
    (picture,) = (each for each in pictures if each.name == name)
    return Drawn(drawing.whole(picture).svg), picture.caption


def with_plots(score, *plots):
    return replace(score, data=msgspec.structs.replace(score.data, plots=list(plots)))


def calibrated(low, high, n, by=None):
    """The result of a model whose risks, from `low` to `high`, are right."""
    random = np.random.default_rng(0)
    risk = random.uniform(low, high, n)
    ill, called = (np.where(each, "1", "0").tolist() for each in (random.random(n) < risk, risk >= 0.5))
    return result_of("classification", ill, {"p_1": risk.tolist(), "label": called}, by=by)


@pytest.fixture(scope="module")
def heart(shared):
    """The outcomes, and each model's risks and result at a threshold of 0.3."""
    table = columns_of(shared, "heart-scored.csv")
    risks = {name: numbers(table[f"p_{name}"]) for name in ("full", "base")}
    scores = {}
    for name, risk in risks.items():
        calls = {"p_1": risk.tolist(), "label": np.where(risk >= 0.3, "1", "0").tolist()}
        scores[name] = result_of("classification", table["disease"], calls, by={"site": table["site"]}, threshold=0.3)
    return numbers(table["disease"]), risks, scores


@pytest.fixture(scope="module")
def gbsg2(shared):
    table = columns_of(shared, "gbsg2-scored.csv")
    time, event, risk = (numbers(table[name]) for name in ("time", "event", "p_5y"))
    targets = list(zip(time.tolist(), event.astype(int).tolist(), strict=True))
    return time, event, risk, result_of("survival", targets, {"p_event": risk.tolist()}, horizon=1825, time_unit="days")


def test_kaplan_meier_curves_read_true_at_each_year_with_their_numbers_at_risk(gbsg2):
    time, event, risk, score = gbsg2
    picture, caption = drawn(curves.of_one_model(score), "kaplan meier")
    high = np.argsort(risk)[-score.data.plots[0].series[-1].at_risk[0] :]
    time, event = time[high], event[high]
    for day in (365, 730, 1095, 1825):
        moments = np.unique(time[(event == 1) & (time <= day)])
        truth = np.prod([1 - event[time == each].sum() / (time >= each).sum() for each in moments])
        assert picture.at("High risk", day) == pytest.approx(truth, abs=0.002)
    at_risk = picture.texts[picture.texts.index("High risk") + 1 :]
    assert at_risk == [*(str((time >= day).sum()) for day in range(0, 1826, 365)), "–"]
    assert "Horizon: 1825 days" in picture.texts and "straight lines" in caption and "withheld" in caption


def test_an_older_survival_curve_is_not_drawn_as_steps(gbsg2):
    older = Plot("survival", "Survival", "Time", "Share", [Series("High", ["400", "800"], ["0.8", "0.5"], [40, 60])])
    picture, _ = drawn(curves.of_one_model(with_plots(gbsg2[-1], older)), "kaplan meier")
    assert picture.line("High") == pytest.approx(np.array([[0, 1], [400, 0.8], [800, 0.5]]), abs=0.001)
    assert "Number at risk" not in picture.texts


def test_the_decision_curve_has_each_models_net_benefit_and_that_of_treating_all(heart):
    ill, risks, scores = heart
    picture, _ = drawn(curves.of_models(scores, charts.OVERLAID), "decision curve")

    def net_benefit(treated, threshold):
        return np.mean(treated * (ill - (1 - ill) * threshold / (1 - threshold)))

    for threshold in (0.3, 0.5):
        assert picture.at("Treat all", threshold) == pytest.approx(net_benefit(True, threshold), abs=0.002)
        for name, risk in risks.items():
            assert picture.at(name, threshold) == pytest.approx(net_benefit(risk >= threshold, threshold), abs=0.002)
    assert picture.line("Treat none")[:, 1] == pytest.approx(0, abs=0.001)
    assert -0.1 < picture.line("Treat all")[:, 1].min() < 0 and "Threshold 0.3" in picture.texts


def test_below_its_lowest_risk_a_model_is_drawn_as_treating_all():
    score = calibrated(0.5, 0.9, 2000)
    picture, _ = drawn(curves.of_one_model(score), "decision curve")
    assert picture.at("Model", 0.3) == pytest.approx(picture.at("Treat all", 0.3), abs=0.005)


def test_calibration_is_a_smooth_curve_in_its_band_and_dots_that_are_not_joined(heart):
    scores = heart[-1]
    plot = next(each for each in scores["full"].data.plots if each.kind == "calibration")
    picture, _ = drawn(curves.of_models(scores, charts.OVERLAID), "calibration")
    assert np.transpose(picture.line("full")) == pytest.approx(numbers([plot.smooth.x, plot.smooth.y]), abs=0.001)
    assert np.transpose(picture.dots("full")) == pytest.approx(numbers([plot.series[0].x, plot.series[0].y]), abs=0.001)
    (band,) = picture.areas("full")
    assert band[:, 1] == pytest.approx(numbers([*plot.smooth.low, *plot.smooth.high[::-1]]), abs=0.001)


def test_small_risks_fill_their_pictures():
    score = calibrated(0, 0.12, 5000)
    for name in ("calibration", "decision curve", "risks by outcome"):
        picture, caption = drawn(curves.of_one_model(score), name)
        assert picture.across[-1][1] <= 0.15
        assert name == "calibration" or "0.5, lies beyond the axis" in caption


def test_a_bars_area_is_its_share_of_the_outcome(heart):
    ill, risks, scores = heart
    picture, caption = drawn(curves.of_one_model(scores["base"]), "risks by outcome")
    for name, outcome, sign in (("Above: the class “1”", 1, 1), ("Below: the class “0”", 0, -1)):
        bars = picture.areas(name)
        starts = [round(bar[0, 0], 2) for bar in bars]
        truth = np.histogram(risks["base"][ill == outcome], [*starts, 1])[0] / (ill == outcome).sum()
        areas = [sign * bar[1, 1] * (bar[2, 0] - bar[1, 0]) / 0.05 for bar in bars]
        assert areas == pytest.approx(truth, abs=0.002) and starts[1] > 0.05
    assert f"all risks from {starts[-1]} up" in caption and "Threshold 0.3" in picture.texts


def test_a_joined_bin_is_drawn_lower(heart):
    bins = Series("", ["0.9", "0.95", "1"], ["18", "20", "30"], [18, 20, 30])
    (picture,) = curves.of_one_model(
        with_plots(heart[-1]["full"], Plot("histogram", "Dice", "Dice", "Samples", [bins]))
    )
    assert [height for _, _, height in picture.curves[0].bars] == [1, 20, 30] and picture.up.title == "Samples per 0.05"


def test_a_model_that_lacks_a_curve_hides_no_others_and_each_keeps_its_style(heart):
    ill, risks, scores = heart
    ranking = result_of("classification", ill.astype(int).astype(str).tolist(), {"score": risks["base"].tolist()})
    roc, calibration, decision = curves.of_models({"ranking": ranking, **scores}, charts.OVERLAID)
    assert [each.style for each in roc.curves if each.name] == [0, 1, 2]
    assert [(each.name, each.style) for each in calibration.curves if each.name] == [("full", 1), ("base", 2)]
    assert "no curve for ranking" in calibration.caption and "no curve for ranking" in decision.caption
    assert "full: AUROC 0.861" in roc.curves[2].name

    picture, _ = drawn([calibration], "calibration")
    lines = [each for name in ("full", "base") for each in picture.shapes(name) if each.get("fill") == "none"]
    assert lines[0].get("stroke-dasharray") != lines[1].get("stroke-dasharray")
    assert picture.shapes("full")[-1].tag != picture.shapes("base")[-1].tag


def test_subgroups_are_drawn_for_each_metric_that_is_shown(heart, shared):
    ill, risks, scores = heart
    site = np.array(columns_of(shared, "heart-scored.csv")["site"])
    *_, chart = charts.of_one_look(scores["full"], "model full", None)
    assert len(chart.beside) + 1 == len(scores["full"].shown)
    panel = next(each for each in drawing.panels(chart) if each.in_words.startswith("Specificity"))
    root = ElementTree.fromstring(panel.svg)
    ticks = [(float(each.get("x")), float(each.text[:-1]) / 100) for each in root[-1].iter(f"{SVG}text")]
    scale = np.polyfit(*zip(*ticks, strict=True), 1)
    truth = [np.mean(risks["full"][(site == name) & (ill == 0)] < 0.3) for name in ("hungarian", "switzerland", "va")]
    dots = [float(each.get("cx")) for each in root.iter(f"{SVG}circle")]
    assert np.polyval(scale, dots) == pytest.approx(truth, abs=0.002)
    bar = next(each for each in root.iter(f"{SVG}path") if each.get("stroke-width"))
    assert np.polyval(scale, corners(bar)[:, 0]) == pytest.approx([0.644, 0.773], abs=0.002)
    assert (
        f"{100 * (truth[0] - truth[2]):.1f} points" in panel.in_words and "largest subgroup, hungarian" in chart.caption
    )


@pytest.mark.long
def test_many_subgroups_get_fewer_metrics_in_panels_that_fit_a_page():
    by = {"site": [f"site {at % 25}" for at in range(1500)]}
    *_, chart = charts.of_one_look(calibrated(0, 1, 1500, by), "model full", None)
    panels = drawing.panels(chart)
    assert len(chart.beside) == 1 and "other metrics" in chart.caption
    assert sum(each.svg.count("<circle") for each in panels) == 50 and max(each.height for each in panels) < 750


@pytest.mark.parametrize("name", ["$x$", '<b>&"', "中文 مستشفى", "a\x00\x1b\u202e\ufffe\ud800b", "W" * 300, "a\nb"])
def test_a_name_stays_text(name):
    chart = Chart("", [Estimate(name, Fraction(1), None, "1")], percent=False, measure=name)
    written = re.sub(r"\\(x..|u....)|\s", "", "".join(texts_in(drawing.whole(chart).svg)))
    assert written.count("".join(each for each in name if each.isprintable() and each != " ")) == 2


@pytest.mark.parametrize(
    ("ends", "labels"),
    [
        (("-0.31", "0.2"), "−0.4 −0.2 0.0 0.2"),
        (("44.7", "60.1"), "40 45 50 55 60 65"),
        (("0", "0.0031"), "0.000 0.001 0.002 0.003 0.004"),
        (("0", "2900000"), "0 1e6 2e6 3e6"),
        (("1", "1"), "0.0 0.2 0.4 0.6 0.8 1.0"),
    ],
)
def test_ticks_are_round_on_any_scale(ends, labels):
    axis = Axis.spanning(map(Fraction, ends))
    assert " ".join(map(axis.label, axis.ticks)) == labels


def test_a_tick_is_not_rounded():
    axis = Axis(Fraction(0), Fraction(5), [Fraction(0), Fraction(5, 2), Fraction(5)])
    assert list(map(axis.label, axis.ticks)) == ["0.0", "2.5", "5.0"]


TEXTS = """() => [...document.querySelectorAll("figure svg")].map(svg => [...svg.querySelectorAll("text")].map(text => {
  const box = text.getBoundingClientRect(), size = parseFloat(getComputedStyle(text).fontSize);
  const scale = svg.getBoundingClientRect().width / svg.viewBox.baseVal.width;
  return {text: text.textContent, box: [box.left, box.top + 2, box.right, box.bottom - 2], size: size * scale};
}))"""


@pytest.mark.long
@pytest.mark.parametrize("width", [390, 1280])
def test_in_a_browser_no_text_is_tiny_covered_or_off_the_screen(browser, heart, gbsg2, width):
    page = browser.new_page()
    page.set_viewport_size({"width": width, "height": 800})
    blocks = [
        Heading(1, "Pictures"),
        *charts.of_one_look(heart[-1]["full"], "model full", None),
        *charts.of_one_look(gbsg2[-1], "model full", None),
    ]
    page.set_content(html_writer.render(blocks))
    pictures = page.evaluate(TEXTS)
    assert len(pictures) > 15
    for texts in pictures:
        assert all(each["size"] >= 8.5 and each["box"][0] >= 0 and each["box"][2] <= width for each in texts)
        for first, second in itertools.combinations(texts, 2):
            (left, top, right, bottom), other = first["box"], second["box"]
            assert right <= other[0] or other[2] <= left or bottom <= other[1] or other[3] <= top, (first, second)


def test_a_calibration_band_lies_within_its_axes():
    (picture,) = (each for each in curves.of_one_model(calibrated(0.05, 0.3, 200)) if each.name == "calibration")
    curve = picture.curves[-1]
    assert max(y for _, y in curve.line) < max(y for _, y in curve.band) <= picture.up.high


def test_pictures_name_their_model_outcome_and_coded_subgroups_and_mark_a_ratio_of_one():
    score = calibrated(0, 1, 400, {"sex": ["0", "1", "1", "1"] * 100})
    score = replace(score, scoring=replace(score.scoring, shown=[parse_metric("auroc"), parse_metric("oe_ratio")]))
    panel, chart = charts.of_one_look(score, "model full", "stenosis")
    assert "the class" not in "".join(each.title + drawing.whole(each).svg for each in panel.blocks)
    assert panel.blocks[0].title == "ROC curve for stenosis" and "of the model full by sex" in chart.caption
    assert [each.label.split() for each in chart.estimates[:1]] == [["sex", "0", "(n", "=", "100)"]]
    assert ["svg-orange" in each.svg for each in drawing.panels(chart)] == [False, True]
    assert chart.beside[0].marks == [1]


def test_a_plot_of_differences_marks_the_margin(heart, shared):
    table = columns_of(shared, "heart-scored.csv")
    models = {name: [{"score": risk.tolist()}] for name, risk in heart[1].items()}
    board = scoreboard_of("classification", table["disease"], models, by={"site": table["site"]})
    conditions = (Condition.parse("auroc.diff.low > -0.05"), Condition.parse("auprc.diff.low > -0.2"))
    terms = Plan(predictions=(Prediction("P1", when=conditions, model="full", against="base"),))
    *_, chart = charts.of_several_models(board, terms)
    assert chart.marks == [Fraction(-1, 20)] and "margin" in chart.caption
