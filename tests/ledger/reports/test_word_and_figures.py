"""`ledger report -o report.docx` and `--figures FOLDER`."""

import io
import re
import shutil
import subprocess
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import docx
import pytest
from PIL import Image

import ledger
from ledger._util.blocks import (
    Bullets,
    Chart,
    Estimate,
    Facts,
    Folded,
    Heading,
    Picture,
    Table,
    Text,
    Verbatim,
    flattened,
    text_in,
)
from ledger.errors import UsageError
from ledger.reports import word_writer
from ledger.reports.content import Content
from ledger.reports.outline import outline
from ledger.reports.pictures.files import figure_files
from support import heart
from support.bench import state
from support.pictures import texts_in

STORED = Path(__file__).parents[2] / "stored"
HOSTILE = "../$x$ <b>& 中文 \x00\x1b\ufffe"


@pytest.fixture(autouse=True)
def own_footprints(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def two_models(bench, shared):
    terms = "models: [full, base]\nthreshold: 0.3\nby: [site]"
    heart.play(bench, shared / "tables/heart-scored.csv", {"full": "p_full", "base": "p_base"}, terms)
    return bench


@pytest.fixture
def twice(looked):
    """Two looks, which the report charts."""
    Path("plans/second.md").write_text("A second round.\n")
    looked("plan", "add", "plans/second.md")
    Path("predict.py").write_text(Path("predict.py").read_text() + "# Changed.\n")
    looked("freeze", "predict.py", "--name", "v2", "--plan", "second", "--run", "python predict.py {inputs} {output}")
    looked("look")
    return looked


def blocks_of(project):
    verified = ledger.verify(project)
    return outline(Content(verified.study, verified.root, project.log().blob))


def cells(table):
    return [[cell.text for cell in row.cells] for row in table.rows]


def styled(document, style):
    return ["".join(each._p.xpath(".//w:t/text()")) for each in document.paragraphs if each.style.name == style]


def as_pdf_text(name):
    assert shutil.which("soffice") and shutil.which("pdftotext"), "`make test-long` installs these"
    profile = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    subprocess.run(["soffice", profile, "--headless", "--convert-to", "pdf", name], capture_output=True, check=True)
    return printed_by("pdftotext", "-layout", Path(name).with_suffix(".pdf"), "-")


def printed_by(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_word_has_real_headings_tables_and_numbered_figures_and_the_plan(twice):
    assert twice("report", "-o", "report.docx").stderr == "Wrote report.docx.\n"
    document = docx.Document("report.docx")
    blocks = list(flattened(blocks_of(ledger.Project.find())))
    sections = [text_in(each.line) for each in blocks if isinstance(each, Heading) and each.level == 2]
    assert styled(document, "Heading 1") == sections and len(styled(document, "Title")) == 1
    tables = [each for each in document.tables if each.style.name == "Report Table"]
    assert all(each.rows[0]._tr.xpath("w:trPr/w:tblHeader") for each in tables)
    expected = [[list(map(text_in, row)) for row in (b.header, *b.rows)] for b in blocks if isinstance(b, Table)]
    assert len(expected) > 3 and all(each in map(cells, tables) for each in expected)
    assert any(each.startswith("Figure 1. Accuracy by look") for each in styled(document, "Caption"))
    assert "Look 0: 83.3%" in document.inline_shapes[0]._inline.docPr.get("descr")
    assert any("title: First round" in each.text for each in document.paragraphs)


def test_users_text_and_files_cannot_break_word():
    png = io.BytesIO()
    Image.new("RGB", (4000, 100)).save(png, "PNG")
    blocks = [
        Heading(1, HOSTILE * 30),
        Text(HOSTILE),
        Bullets([HOSTILE]),
        Facts([(HOSTILE, HOSTILE)]),
        Table([HOSTILE, ""], [[HOSTILE], ["", "", "ragged"]], caption=HOSTILE),
        Folded(HOSTILE, [Verbatim(HOSTILE)]),
        Picture(f"{HOSTILE}.png", png.getvalue()),
        Picture("cut short.png", png.getvalue()[:60]),
        Picture("drawing.svg", b"<svg/>"),
    ]
    document = docx.Document(io.BytesIO(word_writer.render(blocks)))
    assert "".join(document.element.xpath("//w:t/text()")).count(r"../$x$ <b>& 中文 \x00\x1b\ufffe") == 39
    (image,) = document.inline_shapes
    assert image.width.mm <= 170 and image.width / image.height == pytest.approx(40)


@pytest.mark.long
def test_a_figures_name_is_safe_and_its_own_whatever_its_heading(twice):
    chart = next(each for each in flattened(blocks_of(ledger.Project.find())) if hasattr(each, "estimates"))
    headings = [HOSTILE, "A:b", "a/B", "长" * 200, ""]
    files = figure_files([block for each in headings for block in (Heading(2, each), chart)])
    assert [name.removesuffix(".svg") for name in files if name.endswith(".svg")] == [
        "x-b-中文-accuracy-by-look",
        "a-b-accuracy-by-look",
        "a-b-accuracy-by-look-2",
        "长" * 26 + "-accuracy-by-look",
        "accuracy-by-look",
    ]


def test_word_is_never_printed(bench):
    assert "-o report.docx" in bench("report", "--format", "docx", code=2).stderr
    bench("report", "--figures", "figures", "--json", code=2)
    with pytest.raises(UsageError):
        ledger.write_report(ledger.Project.find())
    assert "no picture" in bench("report", "--figures", "figures").stderr and not Path("figures").exists()


@pytest.mark.long
def test_nothing_is_written_if_one_file_was_edited_or_may_not_be_written(twice):
    project = ledger.Project.find()
    report, svg, _, captions = ledger.write_report(project, "out/report.docx", figures="out")
    twice("report", "-o", report, "--figures", "out")
    for edited in (report, svg):
        ours = edited.read_bytes()
        edited.write_bytes(ours + b" ")
        captions.unlink(missing_ok=True)
        before = state(".")
        assert f"{edited} exists" in twice("report", "-o", report, "--figures", "out", code=2).stderr
        assert state(".") == before
        edited.write_bytes(ours)
    inside = project.keeper.folder / "figures"
    assert "inside the keeper" in twice("report", "-o", "new.md", "--figures", inside, code=1).stderr
    assert "is a file" in twice("report", "-o", "new.md", "--figures", "ledger.db", code=1).stderr
    twice("report", "-o", captions, "--figures", "out", code=2)
    assert not (inside.exists() or Path("new.md").exists() or captions.exists())
    assert twice("report", "--figures", "out").stdout == ""


@pytest.mark.long
@pytest.mark.parametrize("source", ["1/bundle.zip", "2/bundle.zip", "2/ledger.db"])
def test_an_older_ledger_or_archive_has_both(cli, source):
    cli("ledger", "report", "--from", shutil.copy(STORED / source, "."), "-o", "report.docx", "--figures", "figures")
    captions = [each for each in styled(docx.Document("report.docx"), "Caption") if each.startswith("Figure")]
    assert len(captions) == len(list(Path("figures").glob("*.pdf")))
    assert bool(captions) == source.startswith("2/")  # the first has one result and no curves, so nothing to draw


@pytest.mark.long
def test_each_picture_of_the_page_is_a_vector_file_whose_name_lasts(two_models):
    two_models("report", "-o", "report.html", "--figures", "figures")
    page = Path("report.html").read_text()
    drawings = sorted(Path("figures").glob("*.svg"))
    assert len(drawings) == page.count("<figcaption>")
    for subject in ("roc", "calibration", "decision-curve", "full-risks-by-outcome", "full-minus-base-by-site"):
        assert sum(each.stem.endswith(subject) for each in drawings) == 1
    for svg in drawings:
        assert all(shape in page for shape in re.findall("<(?:path|circle|text) [^>]*>", svg.read_text()))
        assert svg.stem in Path("figures/captions.txt").read_text().splitlines()
        pdf = svg.with_suffix(".pdf")
        assert set(" ".join(texts_in(svg.read_text())).split()) == set(
            printed_by("pdftotext", "-raw", pdf, "-").split()
        )
        assert b"/Image" not in re.sub(rb"/Image[BCI]", b"", pdf.read_bytes())

    before = state("figures")
    Path("plans/again.md").write_text("---\nthreshold: 0.4\n---\nWhy.\n")
    two_models("plan", "add", "plans/again.md")
    two_models("rescore", "sealed:0", "--plan", "again", "--reason", "A reviewer asked.")
    written = ledger.write_report(ledger.Project.find(), figures="figures")
    assert set(before) < set(written)
    after = state("figures")
    assert all(before[svg] == after[svg] for svg in drawings if not svg.stem.endswith("by-look"))


@pytest.mark.long
def test_libreoffice_prints_the_word_file_with_its_figures(two_models):
    two_models("report", "-o", "report.docx")
    text = as_pdf_text("report.docx")
    assert re.search(r"AUROC +0\.861 \(0\.832–0\.891\) +0\.736", text) and "threshold: 0.3" in text
    assert re.search(r"Figure \d+\. Decision curve", text)
    images = [
        line for line in printed_by("pdfimages", "-list", "report.pdf").splitlines() if line.split()[2:3] == ["image"]
    ]
    assert len(images) == len(docx.Document("report.docx").inline_shapes) > 10


@pytest.mark.long
def test_libreoffice_prints_users_words_and_repeats_a_long_tables_headings(busy, awkward, cli):
    ledger.write_report(busy, "busy.docx")
    assert awkward in "".join(docx.Document("busy.docx").element.xpath("//w:t/text()"))
    assert "<script>alert(1)</script>" in as_pdf_text("busy.docx")
    Path("long.docx").write_bytes(word_writer.render([Table(["Heading"], [[str(row)] for row in range(120)])]))
    pages = as_pdf_text("long.docx").strip("\f").split("\f")
    assert len(pages) > 1 and all(page.split()[0] == "Heading" for page in pages)


def test_word_breaks_no_line_after_a_minus_sign_or_within_a_p_value():
    blocks = [Text("-0.05 (-0.1 to 2.5e-11), p = 0.03, in round-1"), Verbatim("when: auroc.diff > -0.05")]
    prose, source = docx.Document(io.BytesIO(word_writer.render(blocks))).paragraphs
    assert prose.text == "−0.05 (−0.1 to 2.5e−11), p\xa0=\xa00.03, in round-1"
    assert source.text == "when: auroc.diff > -0.05"


def test_each_page_of_a_tall_figure_is_kept_with_a_caption():
    plot = Chart("Tall.", [Estimate(str(at), Fraction(at), None, "1") for at in range(20)], percent=False)
    document = docx.Document(io.BytesIO(word_writer.render([replace(plot, beside=[plot] * 5)])))
    assert styled(document, "Caption") == ["Figure 1. Tall.", "Figure 1, continued. Tall."]
    assert [bool(each.paragraph_format.keep_with_next) for each in document.paragraphs] == [
        True,
        True,
        False,
        True,
        False,
    ]
