"""csv-report finds the same table however it was saved, and says what it skipped."""

import pytest

HEADER = "city,units,price\n"
ROWS = "Köln,2,1.50\nOslo,3,2.25\nKöln,7,4.00\nRome,1,0.50\n"
TABLE = HEADER + ROWS

SAME_TABLE = {
    "byte-order mark": TABLE.encode("utf-8-sig"),
    "CRLF": TABLE.replace("\n", "\r\n"),
    "CR": TABLE.replace("\n", "\r"),
    "no last line end": TABLE.rstrip(),
    "tabs": TABLE.replace(",", "\t"),
    "pipes": TABLE.replace(",", "|"),
    "semicolons and decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "sep= line": "sep=^\n" + TABLE.replace(",", "^"),
    "spaces around cells": TABLE.replace(",", " , "),
    "code fence": f"```csv\n{TABLE}```\n",
    "one accent decomposed": TABLE.replace("ö", "o\u0308", 1),
    "bare delimiters below": TABLE + ",,\n,,\n",
}
NOTED = {
    "UTF-16": (TABLE.encode("utf-16"), "Read as utf-16,"),
    "UTF-16 without a mark": (TABLE.encode("utf-16-be"), "Read as utf-16-be,"),
    "UTF-32": (TABLE.encode("utf-32"), "Read as utf-32,"),
    "Windows-1252": (TABLE.encode("cp1252"), "Read as cp125"),
    "title": ("Sales, by city\n\n" + TABLE, "1 row above the table"),
    "padded details": ("Report,,\nExported,2024-05-01,\n" + TABLE, "2 rows above the table"),
    "group names": ("Place,Sold,Sold\n" + TABLE, "1 row above the table"),
    "units row": (HEADER + ",pcs,EUR\n" + ROWS, "line 2 as a row of units"),
    "one unit": (HEADER + ",-,$\n" + ROWS, "line 2 as a row of units"),
    "blank row": (TABLE.replace("Oslo", "\nOslo"), "no values, on line 3"),
    "blank column": (TABLE.replace("\n", ",\n"), "1 blank column"),
    "total": (TABLE + "Total,13,8.25\n", "1 row of totals, on line 6"),
    "unlabelled total": (TABLE + ",13,8.25\n", "totals, on line 6"),
    "total in Finnish": (TABLE + "Yhteensä,13,8.25\n", 'totals, on line 6 ("Yhteensä")'),
    "subtotal": (TABLE.replace("Rome", "North total,12,\nRome"), "totals, on line 5"),
    "footnote": (TABLE + "Total,13,\nSource: our till\n", "footnotes, on line 7"),
    "repeated header": (TABLE.replace("Rome", HEADER + "Rome"), "repeating the header"),
}


def assert_is_the_table(report):
    city, units, price = (report["columns"][name] for name in ("city", "units", "price"))
    assert (report["rows"], len(report["columns"])) == (4, 3)
    assert (city["most_common"][0], units["sum"], price["sum"]) == (["Köln", 2], "13", "8.25")


@pytest.mark.parametrize("form", SAME_TABLE)
def test_the_way_a_table_is_saved_changes_nothing(report_on, form):
    report = report_on(SAME_TABLE[form])
    assert_is_the_table(report)
    assert report["notes"] == ""


@pytest.mark.parametrize("form", NOTED)
def test_what_is_skipped_or_assumed_is_said(report_on, form):
    content, note = NOTED[form]
    report = report_on(content)
    assert_is_the_table(report)
    assert note in report["notes"]


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        (ROWS, ["column 1", "column 2", "column 3"], 4),
        ("a,a,\n1,2,3\n4,5,6\n", ["a", "a (2)", "column 3"], 2),
        (",price\n0,5\n1,6\n", ["column 1", "price"], 2),
        ("country,2023,2024\nPeru,5,6\nChad,7,8\n", ["country", "2023", "2024"], 2),
        ("Exported,2024-05-01\nBy,till\n\ncity,units\nOslo,1\nRome,2\n", ["city", "units"], 2),
        ("city,units\nOslo,many\nRome,2\nBern,3\nLima,4\n", ["city", "units"], 4),
        ("city,units,note\nOslo,1,\nRome,2,\nBern,3,late\n", ["city", "units", "note"], 3),
        ("city,units\nOslo,1\n", ["city", "units"], 1),
        ("city,team\nOslo,red\n", ["city", "team"], 1),
        ("price\n1,5\n2,25\n", ["price"], 2),
        ('city,note\nOslo,"two\nlines"\nRome,"a, b"\n', ["city", "note"], 2),
        ("grade,n,note\nGood,4,x\nAverage,3,\nPoor,2,y\n", ["grade", "n", "note"], 3),
        ("film,gross\nAlien,5\nTotal Recall,3\n", ["film", "gross"], 2),
        ("| city | units |\n|---|---|\n| Oslo | 1 |\n| Rome | 2 |\n", ["city", "units"], 2),
    ],
)
def test_the_header_is_told_from_the_data(report_on, content, names, rows):
    report = report_on(content)
    assert (list(report["columns"]), report["rows"]) == (names, rows)


@pytest.mark.parametrize(
    "rows",
    [
        "a,10 b,20 c,5 Total_sales,35",
        "a,10 b,20 c,5 All_regions,35",
        "Total,35 a,10 b,20 c,5",
        "a,10 b,20 Subtotal,30 c,2 d,3 Subtotal,5 Total,35",
        "North_total,30 a,10 b,20 South_total,5 c,2 d,3",
        "a,10 b,20 ,30 c,2 d,3 ,5",
        "a,10 b,20 c,5 Total,35 Average,11.67",
        "2023,35 Total,35",
        "a,10 ,20 c,5 Total_sales,35",
    ],
)
def test_totals_are_left_out_wherever_they_stand(report_on, rows):
    report = report_on("item,amount\n" + rows.replace(" ", "\n").replace("_", " "))
    assert report["columns"]["amount"]["sum"] == "35"
    assert "of totals" in report["notes"]


@pytest.mark.parametrize(
    ("rows", "line", "total", "without"),
    [
        ("a,10 b,20 c,5 d,35", 5, "70", "35"),
        ("Shell,10 Total,7 BP,5", 3, "22", "15"),
        ("a,5 ,5 b,7", 3, "17", "12"),
        ("a,10 b,20 North,30 c,5 d,6 South,11", "4,7", "82", "41"),
    ],
)
def test_a_row_that_may_be_a_total_is_kept_and_pointed_out(report_on, rows, line, total, without):
    content = "item,amount\n" + rows.replace(" ", "\n")
    report, settled = report_on(content), report_on(content, "--skip-lines", str(line))
    assert report["columns"]["amount"]["sum"] == total
    assert f"--skip-lines {line}." in report["notes"]
    assert (settled["columns"]["amount"]["sum"], settled["notes"]) == (without, "")


def test_a_short_row_is_missing_its_last_cells(report_on):
    report = report_on(TABLE + "Bern,5\n")
    assert (report["columns"]["units"]["sum"], report["columns"]["price"]["missing"]) == ("18", 1)
    assert "too few cells, on line 6" in report["notes"]


def test_a_stray_quote_that_swallows_rows_is_pointed_out(report_on):
    content = TABLE.replace("Oslo", '"Oslo').replace("Rome", 'Rome"')
    assert "line 3 seems to hold rows" in report_on(content)["notes"]


def test_options_overrule_what_was_worked_out(report_on):
    assert report_on(TABLE + "Total,13,8.25\n", "--keep-totals")["rows"] == 5
    assert report_on(TABLE, "--header-line", "0")["rows"] == 5
    assert list(report_on("1,2\n3,4\n", "--header-line", "1")["columns"]) == ["1", "2"]
    assert_is_the_table(report_on(TABLE.replace(",", " "), "--delimiter", "space"))
    assert "город" in report_on("город\nОмск\n".encode("cp1251"), "--encoding", "cp1251")["columns"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "No such file"),
        ("", [], "is empty"),
        (HEADER, [], "no data rows"),
        (b"PK\x03\x04\x14\x00", [], ".xlsx workbook"),
        (bytes(range(256)), [], "is binary"),
        ('[{"a": 1, "b": 2}]', [], "holds JSON"),
        (TABLE.replace("Oslo", '"Oslo'), [], "quote on line 3 is never closed"),
        (TABLE.replace("2.25", "2,25"), [], "Line 3 has 4 cells"),
        ("item,amount\na,1,234\nb,2,500\n", [], "Line 2 has 3 cells"),
        (TABLE, ["--encoding", "ascii"], "not valid ascii"),
        (TABLE, ["--encoding", "klingon"], "Unknown encoding"),
        (TABLE, ["--header-line", "9"], "line 9"),
        (TABLE, ["--chart"], "Run: python scripts/report.py FILE.csv"),
    ],
)
def test_bad_input_is_refused_in_one_line(csv_report, content, options, message):
    assert message in csv_report.refusal(content, *options)
