"""Tables as spreadsheets save them, and tables that are safe to open in one."""

import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.base.tables import csv_text, read_table, writing_csv
from ledger.errors import InputError

CLEAN = "file,label\nnéo.png,NO\nb.png,01\nc.png,Müller\n"


def rows(content, **options):
    Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return [(row["file"], row["label"]) for row in read_table("t.csv", ("file", "label"), **options).rows]


SAVED = {
    "clean": CLEAN,
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
    "unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", "\xa0\n"),
    "header case": CLEAN.replace("file,label", "File,LABEL"),
    "title": 'Labels, by "file, label\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "header repeated": CLEAN.replace("b.png", "file,label\nb.png"),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_text(name):
    assert rows(SAVED[name]) == [("néo.png", "NO"), ("b.png", "01"), ("c.png", "Müller")]


@pytest.mark.parametrize("label", ["é", "é腫", "Опухоль", "µ±°", "Ã©", "a\u0301§§§§", "—", "🙂"])
def test_utf8_is_never_taken_for_another_encoding(label):
    assert rows(f"file,label\na,{label}\n") == [("a", label)]


def test_other_column_names_win_over_ours():
    assert rows("file,Path,label\n1,a.png,X\n", columns={"file": "path"}) == [("a.png", "X")]


def test_rows_know_their_lines():
    Path("t.csv").write_text('Title\nfile,label\n\na,"two\nlines"\nb\n')
    assert [(row.line, row.cells) for row in read_table("t.csv", ["file"]).rows] == [
        (4, ["a", "two\nlines"]),
        (6, ["b", ""]),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("path;class\na;b\n", "no header with the columns file, label. The closest line has: path, class"),
        ("file,label\na,b,c\n", "line 2, has 3 cells"),
        ('file,label\na,"b\nc,d\n', "line 2, is not valid CSV"),
        ("file,label,Label\na,b,c\n", "2 columns named label"),
        (b"PK\x03\x04....", "workbook"),
        (bytes(range(256)), "not text"),
        ("file,label" + "," * 20_000, "more than 16,384 columns"),
    ],
    ids=range(8),
)
def test_an_ambiguous_table_names_the_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        rows(content)


def test_a_table_past_its_limit_is_refused():
    with pytest.raises(InputError, match="limit of 10 bytes"):
        rows(CLEAN, max_bytes=10)


def test_a_small_table_reserves_little_memory():
    rows(CLEAN)
    tracemalloc.start()
    try:
        rows(CLEAN)
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def test_text_cannot_become_a_formula_and_numbers_stay_numbers():
    written = csv_text(["a"], [["=1+1", "@x", "-x", "a;=1", -0.5, "-0.5", None]])
    assert written == "a\n'=1+1,'@x,'-x,\"a;=1\",-0.5,-0.5,\n"


def test_what_is_written_is_read_back():
    cells = st.text("'\"=+-@,;\t\r\n 1aé腫", min_size=1).filter(lambda cell: cell == cell.strip())

    @given(st.lists(st.tuples(cells, cells), max_size=5))
    def check(written):
        with writing_csv("w.csv", ["file", "label"]) as writer:
            writer.writerows(written)
        assert rows(Path("w.csv").read_bytes()) == written

    check()


def test_a_failed_write_keeps_the_earlier_file():
    Path("w.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), writing_csv("w.csv", ["file"]):
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("w.csv", "earlier")]
