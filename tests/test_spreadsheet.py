import csv

import numpy as np

from thyrofed.spreadsheet import write_csv


def written(tmp_path, *arguments):
    write_csv(tmp_path / "new" / "table.csv", *arguments)
    with (tmp_path / "new" / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    row = {
        "=head": "=1+1",
        "b": "\t@SUM(A1)",
        "c": "-2+3",
        "d": -0.5,
        "e": np.float64(-2),
        "f": 'a,"b"\r\n=c',
    }
    assert written(tmp_path, [row]) == [
        ["'=head", "b", "c", "d", "e", "f"],
        ["'=1+1", "'\t@SUM(A1)", "'-2+3", "-0.5", "-2.0", 'a,"b"\r\n=c'],
    ]


def test_rows_may_differ_in_their_keys(tmp_path):
    rows = iter([{"b": 1, "c": None}, {"error": "甲状腺", "b": float("nan")}])
    assert written(tmp_path, rows, ["a"]) == [
        ["a", "b", "c", "error"],
        ["", "1", "", ""],
        ["", "", "", "甲状腺"],
    ]


def test_only_text_that_needs_it_gets_a_byte_order_mark(tmp_path):
    write_csv(tmp_path / "plain.csv", [{"input": "a.png"}])
    write_csv(tmp_path / "accented.csv", [{"input": "ñ.png"}])
    assert (tmp_path / "plain.csv").read_bytes() == b"input\r\na.png\r\n"
    assert (tmp_path / "accented.csv").read_bytes().startswith(b"\xef\xbb\xbfinput")
