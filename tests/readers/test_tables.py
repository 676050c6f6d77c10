import datetime

import openpyxl
import pytest

from thyrofed.errors import InputError
from thyrofed.readers.tables import read_table

CLEAN = "patient,size,type\n007,1.5,None\n07,0.435,solid\n"
VALUES = [
    {"patient": "007", "size": "1.5", "type": "None"},
    {"patient": "07", "size": "0.435", "type": "solid"},
]


@pytest.fixture
def table(tmp_path):
    def read(content, encoding_on_disk="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(content.encode(encoding_on_disk))
        return read_table(tmp_path / "t.csv", **options)

    return read


def values(table, words=None):
    return [table.values(row, words) for row in table.rows if not row.problem]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Thyroid cases, 2024\n\n" + CLEAN + ",,\n\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN + "Total,1.935,\n",
        ' Patient , SIZE,Type\n="007", "1,5",None\npatient,size,type\n07 ,０.435,solid'.replace(
            "patient,size,type", " Patient , SIZE,Type"
        ),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(table, content):
    assert values(table(content)) == VALUES


def test_ids_stay_text(table):
    ids = ["007", "07", "12E3", "110101199003071234", "110101199003071235", "1,5"]
    content = "patient;x\n" + "".join(f"{patient};1\n" for patient in [*ids, ""])
    assert [row.get("patient") for row in values(table(content))] == [*ids, None]


@pytest.mark.parametrize(
    ("encoding", "header", "cell"),
    [
        ("gbk", "病理", "恶性"),
        ("gbk", "malignant", "是"),
        ("utf-16", "病理", "恶性"),
        ("cp1252", "patología", "sí"),
        ("utf-8", "name", "怪玻旧悔怪玻旧悔"),
    ],
)
def test_encodings(table, encoding, header, cell):
    assert values(table(f"patient,{header}\n1,{cell}\n", encoding)) == [{"patient": "1", header: cell}]


def test_a_named_encoding_is_used(table):
    assert table("patient,病理\n1,悪性\n", "cp932", encoding="cp932").columns == ("patient", "病理")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (
            ["1,5", "0,8", "0,435", "1,677", "1.234", "1.234,5"],
            ["1.5", "0.8", "0.435", "1.677", "1234", "1234.5"],
        ),
        (["1.5", "1,234", "1,234.5", "1.677"], ["1.5", "1234", "1234.5", "1.677"]),
        (["1\xa0234,5", "−2,5", "−3"], ["1234.5", "-2.5", "-3"]),
        (["1,234", "2"], ["1,234", "2"]),  # nothing says which it is, so it stays for the study to refuse
    ],
)
def test_decimal_marks(table, written, meant):
    content = "patient;size\n" + "".join(f"p;{text}\n" for text in written)
    assert [row["size"] for row in values(table(content))] == meant


def test_the_sites_words_come_before_missing_markers(table):
    content = "patient,a,b,c,d\np,-,-,[Not Available],2.0\n"
    assert values(table(content), {"a": {"-": "no"}, "d": {"2": None}}) == [{"patient": "p", "a": "no"}]


def test_a_shifted_row_is_marked_and_a_remark_beside_the_table_is_not(table):
    rows = table("patient,size,malignant\np1,1,5,0\np2,2,1\n").rows
    assert [bool(row.problem) for row in rows] == [True, False]
    assert values(table("patient,size,\np1,1,ask again\n"))[0]["column 3"] == "ask again"


def test_a_stray_quote_does_not_swallow_rows(table):
    with pytest.raises(InputError, match=r"Line 2 .* never closed"):
        table('patient,note,malignant\np1,"5 cm,1\np2,x,0\n')
    assert values(table('patient,note,malignant\np1,"two\nlines",1\n'))[0]["note"] == "two\nlines"


def test_repeated_columns_are_numbered_and_a_repeated_label_is_refused(table):
    read = table("patient,malignant,malignant\np,1,0\n")
    with pytest.raises(InputError, match="Two columns"):
        read.renamed({})
    assert values(read.renamed({"malignant": "malignant (2)"})) == [{"malignant": "0", "patient": "p"}]


def test_no_header_and_extra_headers(table):
    assert values(table("1,?\n", names=["a", "b"])) == [{"a": "1"}]
    assert values(table("a,b\nCDE,CDE\n1,2\n", skip_rows=1)) == [{"a": "1", "b": "2"}]
    with pytest.raises(InputError, match="has 2 columns"):
        table("1,2\n", names=["a", "b", "c"])


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    for row in (
        ["Cases"],
        ["Patient", "Size", "Seen"],
        [7, 0.1 + 0.2, datetime.date(2024, 3, 1)],
        [None, 2.0],
    ):
        sheet.append(row)
    sheet["A3"].number_format = "000"
    sheet.merge_cells("A3:A4")
    sheet["C1000000"].number_format = "0.0"
    book.save(tmp_path / "t.xlsx")
    assert values(read_table(tmp_path / "t.xlsx")) == [
        {"patient": "007", "size": "0.3", "seen": "2024-03-01"},
        {"patient": "007", "size": "2"},
    ]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="Several sheets"):
        read_table(tmp_path / "t.xlsx")
    assert len(read_table(tmp_path / "t.xlsx", sheet="Cases").rows) == 2


@pytest.mark.parametrize(("content", "cause"), [("", "empty"), (",,\n", "empty"), ("PK\3\4x", "Excel")])
def test_unreadable_tables(table, content, cause):
    with pytest.raises(InputError, match=cause):
        table(content)
