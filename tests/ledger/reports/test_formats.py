import csv
import html
import io
import json
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import ledger
from ledger._util.blocks import Bullets, Facts, Heading, Table, Text, tag
from ledger.execution import environment
from ledger.reports import html_writer, latex_writer, markdown_writer
from ledger.reports.formats import FORMATS
from ledger.scoring.tasks import METRICS
from ledger.workflow import freezes
from support.bench import GROUPS, write_set
from support.tutorials import DOCS

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def words_of(page):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", page, flags=re.DOTALL))


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_discloses_the_unwelcome(busy, format):
    text = ledger.report(busy, format)
    for expected in (
        "command failed",
        "read the model's log of look sealed:0",
        "accepted 1 shared group",
        "not sandboxed in",
        "Training overlap was not checked for look sealed:2",
        "readable originals were kept",
        "did not state whether the samples had been used",
        "agreement, not accuracy",
        "1 was never scored on a test set",
        "Pathologists will like it.",
        "untested",
        "not supported",
        "withdrawn",
        "It is better than theirs",
        "3 looks in all" if format == "csv" else "has been used twice, apart from 1 run that gave no result",
        "pre-specified, 2 of 2",
        "Nothing can prove that a person never opened a copy",
    ):
        assert expected in html.unescape(text)


@pytest.mark.parametrize("format", ["md", "html"])
def test_amendments_are_shown_as_differences_with_what_was_known(busy, format):
    text = html.unescape(ledger.report(busy, format))
    assert '-    when: ["accuracy >= 0.95"' in text and '+    when: ["accuracy >= 0.9"' in text
    assert "sealed:1, sealed:2, train:0, A1" in text


def test_the_methods_and_the_verdicts_leave_out_nothing_that_weakens_them(busy):
    methods = json.loads(ledger.report(busy, "json"))["methods"]
    assert "accepted 1 shared group" in methods and "was not checked (look 2)" in methods
    assert "outside the sandbox (look 2)" in methods
    [row] = [line for line in ledger.report(busy).splitlines() if "do not decide" in line]
    assert "train:0" in row and "Training samples" in row


def test_the_methods_say_how_the_model_was_run(busy, bench):
    methods = json.loads(ledger.report(busy, "json"))["methods"]
    assert re.search(r"Except as noted, .* ran in a sandbox \((bubblewrap|Landlock)\)", methods)
    assert "reading it counted as a result" in methods and "never scored on a test set: “crashes”" in methods

    bench.seal()
    Path("plans/lenient.md").write_text("---\ninvalid: wrong\n---\nWhy.")
    bench("plan", "add", "plans/lenient.md")
    bench.freeze()
    Path("predict.py").write_text("raise SystemExit(1)")
    bench("look", "--as-frozen")
    again = write_set(bench.root / "again", "again", ["xray", "zulu"])
    bench("seal", again, "--name", "again", "--groups", GROUPS, "--same-groups")
    methods = bench.json("report")["methods"]
    assert "the frozen copy was run" in methods
    assert "no known class counted as wrong" in methods
    assert "“sealed” shares 2 groups with the set “again”" in methods


def test_the_methods_say_which_look_gave_which_of_two_verdicts():
    methods = json.loads(ledger.report(ledger.Project(shutil.copy(DOCS.parent / "ledger.db", ".")), "json"))["methods"]
    assert "5 predictions: 3 supported, 1 not supported and 1 with mixed verdicts." in methods
    assert (
        "kather2016:P3 was supported for default by sealed:0 and not supported for colour-only by sealed:1." in methods
    )


def test_a_set_labelled_by_readers_has_agreement_and_no_accuracy(busy):
    section = re.search("## Results on “sealed”(.*?)\n## ", ledger.report(busy), re.DOTALL)[1]
    assert "Agreement (95% interval)" in section and "accuracy" not in section.lower()


def test_the_json_report_follows_its_schema(busy, lab_book, bench):
    schema = bench("report", "--schema").json()
    jsonschema.Draft202012Validator.check_schema(schema)
    for project in (ledger.Project.find(), lab_book, busy):
        report = json.loads(ledger.report(project, "json"))
        jsonschema.validate(report, schema)
        assert report.keys() == schema["properties"].keys()
    assert [look["status"] for look in report["looks"]] == ["failed", "scored", "scored", "scored"]
    described = schema["properties"]["looks"]["items"]["properties"].keys()
    assert described <= report["looks"][1].keys()
    assert all(name in described or name in METRICS or "_at[" in name for name in report["looks"][1])
    del report["looks"][1]["accuracy"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report, schema)


@pytest.mark.long
def test_a_copy_gives_the_same_bytes_in_another_process_place_and_locale(busy, installed):
    shutil.copy(busy.path, "copy.db")
    script = "import ledger; [open(f, 'wb').write(ledger.report(ledger.Project('copy.db'), f).encode()) for f in {}]"
    installed(
        "python", "-c", script.format(list(FORMATS)), env={"TZ": "Asia/Tokyo", "LC_ALL": "C", "PYTHONHASHSEED": "7"}
    )
    for format in FORMATS:
        assert Path(format).read_bytes() == ledger.report(busy, format).encode()


def test_users_words_stay_text_in_markdown_and_html(busy, awkward):
    for page in (GITHUB.render(ledger.report(busy, "md")), ledger.report(busy, "html")):
        assert "<script" not in page and "<em>x" not in page
        words = words_of(page)
        assert words.count(awkward) == words.count("alert(1)") >= 12


def test_users_words_stay_text_in_a_spreadsheet_and_the_terminal(busy, awkward, cli, monkeypatch):
    rows = list(csv.DictReader(io.StringIO(ledger.report(busy, "csv"))))
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "-", "@"))]
    assert [row["text"] for row in rows if row["record"] == "erratum"] == ["'" + awkward]
    assert [row["correct"] for row in rows if row["record"] == "look"] == ["", "87", "86", "10"]
    monkeypatch.setenv("LEDGER_DB", str(busy.path))
    assert awkward in cli("ledger", "show", "sealed:1").stdout


@given(st.lists(st.sampled_from([*"\\`*_[]()<>|#~&;!-+=1. a", "&lt;", "\n", "---", "1) "]), min_size=1).map("".join))
def test_no_text_can_become_markdown(text):
    text += "a"
    blocks = [Heading(2, text), Text(text), Bullets([text]), Facts([("k", text)]), Table(["h"], [[text]])]
    for block, elements in zip(blocks, ["h2", "p", "ul li", "ul li", "table thead tr th tbody td"], strict=True):
        page = GITHUB.render(markdown_writer.render([block]))
        assert set(re.findall(r"<(\w+)", page)) - {"br"} == set(elements.split())
        assert re.sub(r"[\s;]", "", words_of(page)).endswith(re.sub(r"[\s;]", "", text))


@pytest.mark.long
def test_the_latex_compiles_and_prints_users_words(busy):
    assert shutil.which("pdflatex") and shutil.which("pdftotext"), "`make test-long` installs these"
    Path("report.tex").write_text(ledger.report(busy, "tex"))
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "report.tex"], capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    printed = subprocess.run(["pdftotext", "report.pdf", "-"], capture_output=True, text=True).stdout
    assert "=1+1<script>alert(1)</script>a|b[red]50%&_x_\\input{x}**y**`z`$a$#1~[U+4E2D]" in "".join(printed.split())


MEASURE = """\
<body><script>
const found = {};
for (const [width, height] of [[1280, 720], [360, 740]]) {
  const frame = Object.assign(document.createElement("iframe"), {width, height, srcdoc: PAGE});
  frame.onload = () => {
    const page = frame.contentDocument, bottom = what => page.querySelector(what).getBoundingClientRect().bottom;
    found[width] = {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      first: [".masthead", ".summary h2"].every(what => bottom(what) <= height),
      pictures: [...page.images].map(image => image.naturalWidth),
      fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
      scripts: page.scripts.length,
      lost: [...page.links].filter(link => !page.querySelector(link.getAttribute("href"))).length,
    };
    document.title = JSON.stringify(found);
  };
  document.body.append(frame);
}
</script>
"""


@pytest.mark.long
def test_in_a_browser_the_page_fits_needs_nothing_and_leads_with_the_summary(busy, needs, tmp_path):
    needs(shutil.which("chromium"), "chromium is not installed")
    page = json.dumps(ledger.report(busy, "html")).replace("<", "\\u003c")
    Path("measure.html").write_text(MEASURE.replace("PAGE", page))
    options = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    done = subprocess.run(
        ["chromium", *options.split(), f"--user-data-dir={tmp_path}/profile", (tmp_path / "measure.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=180,
        env={**os.environ, "HOME": str(tmp_path)},
    )
    found = json.loads(re.search("<title>(.*?)</title>", done.stdout)[1])
    expected = {"overflow": 0, "first": True, "pictures": [320], "fetched": 0, "scripts": 0, "lost": 0}
    assert found == {"1280": expected, "360": expected}


def test_a_tag_takes_its_colour_from_its_meaning_and_not_from_its_words(busy):
    page = html_writer.render([Heading(1, "Title"), Text([tag("supported, they say"), tag("2 of 5", "pre-specified")])])
    assert re.findall(r'<span class="tag (\w+)"', page) == ["plain", "fair"]
    shown = re.findall(r'<span class="tag (\w+)"[^>]*>([^<]*)', ledger.report(busy, "html"))
    assert {words for tone, words in shown if tone == "plain"} <= {"exploratory", "untested"}


def test_latex_joins_no_two_signs_into_one():
    assert "a-{}-{}-b ,{}, '{}'-," in latex_writer.render([Text("a---b ,, ''-,")])


def test_the_outputs_extension_chooses_the_format(bench):
    for name, start in {"a.HTML": "<!doctype", "a.tex": "\\documentclass", "a.csv": "record,", "a": "# Record"}.items():
        bench("report", "-o", name)
        assert Path(name).read_text().startswith(start)
    assert "md, json, csv, html, tex" in bench("report", "-o", "a.pdf", code=2).stderr


def test_a_report_never_replaces_what_the_ledger_depends_on(bench):
    bench.ready()
    for name in ("ledger.db", "plans/round1.md", "predict.py"):
        before = Path(name).read_bytes()
        assert "never overwritten" in bench("report", "--format", "md", "-o", name, code=1).stderr
        assert Path(name).read_bytes() == before


def test_an_edited_ledger_gets_no_report(busy, cli):
    shutil.copy(busy.path, "edited.db")
    with closing(sqlite3.connect("edited.db")) as database, database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        database.execute("UPDATE entries SET body = replace(body, 'command failed', 'killed')")
    assert "entry 9" in cli("ledger", "report", "--from", "edited.db", code=4).stderr


def test_looks_from_an_earlier_ledger_are_counted_and_listed(looked, monkeypatch):
    (looked.root / "again").mkdir()
    monkeypatch.chdir(looked.root / "again")
    looked("init")
    looked("seal", looked.test)
    text = looked("report").stdout
    assert "1 look in all: 1 in another set or ledger" in text and "look 0, 10 of 12 correct" in text
    assert "Further rounds on this set are development" in text
    jsonschema.validate(looked.json("report"), json.loads(ledger.report_schema()))


def test_an_accepted_package_version_is_shown_with_its_reason(bench, monkeypatch):
    bench.ready()
    monkeypatch.setattr(freezes, "drift_between", lambda *_: [environment.Drift("numpy was 1, now 2", True)])
    bench("look", "--accept-versions", "A security patch.")
    for format in FORMATS:
        assert "(numpy was 1, now 2), with the reason “A security patch.”" in as_read(bench, format)


def as_read(bench, format):
    text = bench("report", "--format", format).stdout
    return " ".join(json.loads(text)["not_checked"]) if format == "json" else text.replace("``", "“").replace("''", "”")


@pytest.mark.long
def test_many_classes_probabilities_and_a_later_merge(bench):
    for n in range(32):
        (bench.root / f"many/c{n // 2}").mkdir(parents=True, exist_ok=True)
        (bench.root / f"many/c{n // 2}/{n}.txt").write_text(f"c{n // 2 if n else 1} {n}")
    bench("seal", bench.root / "many", "--task", "classification")
    Path("plans/apart.md").write_text("Each class apart.")
    Path("plans/merged.md").write_text("---\nclasses: {low: [c0, c1]}\n---\n")
    chances = "header += [f'p_c{k}' for k in range(16)]; rows = [[*row, *[1 / 16] * 16] for row in rows]"
    for name in ("apart", "merged"):
        bench("plan", "add", f"plans/{name}.md")
        bench.freeze(name, f"{chances}  # {name}", "--plan", name)
        bench("look", "--freeze", name)
    text = bench("report").stdout
    assert "| AUROC | 0.500 |" in text and "| c0 | c1 | 1 |" in text and "low = c0 + c1" in text
    compared = bench.json("compare", "0", "1")
    assert (compared["both_correct"], compared["changed"], compared["confusions"]) == (32, 0, None)
