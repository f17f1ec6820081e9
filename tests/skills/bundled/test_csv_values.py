"""csv-report reads numbers and dates as people write them, and never guesses silently."""

import pytest


def table(name, *cells):
    return f"item,{name}\n" + "".join(f'x,"{cell}"\n' for cell in cells)


@pytest.mark.parametrize(
    ("cells", "total", "unit"),
    [
        (["0.1", "0.2"], "0.3", ""),
        (["123456789012345678901234567890.01", "1"], "123456789012345678901234567891.01", ""),
        (["1,234.50", "1,000"], "2234.5", ""),
        (["1.234,50", "1.000"], "2234.5", ""),
        (["1\u202f234,5", "2"], "1236.5", ""),
        (["1’234.5", "2"], "1236.5", ""),
        (["12,34,567", "3"], "1234570", ""),
        (["1.5e3", "2E-1"], "1500.2", ""),
        (["１２", "−2", "3-"], "7", ""),
        (["$1,200.25", "($200)", "-$1", "$(1)", "2"], "1000.25", "$"),
        (["3,50 €", "1,25 €"], "4.75", "€"),
        (["12.5%", "7 %"], "19.5", "%"),
        (["3 kg", "4kg"], "7", "kg"),
    ],
)
def test_numbers_add_up_exactly_in_any_notation(report_on, cells, total, unit):
    report = report_on(table("value", *cells))
    column = report["columns"]["value"]
    assert (column["sum"], column["unit"], report["notes"]) == (total, unit, "")


def test_missing_and_unreadable_cells_stay_out_of_the_figures(report_on):
    report = report_on(table("value", "4", "", "n/a", "#DIV/0!", "about 9", "1", "1", "10"))
    assert report["columns"]["value"] == {
        "name": "value",
        "type": "number",
        "unit": "",
        "count": 4,
        "missing": 3,
        "unreadable": 1,
        "sum": "16",
        "mean": "4.00",
        "median": "2.5",
        "min": "1",
        "max": "10",
    }
    assert '"about 9"' in report["notes"]
    assert '"n/a", "#DIV/0!" as missing' in report["notes"]


def test_two_currencies_are_not_added_together(report_on):
    report = report_on(table("value", "$1", "$2", "€40"))
    assert report["columns"]["value"]["sum"] == "3"
    assert '"€40"' in report["notes"]


def test_a_number_read_by_convention_names_the_option_that_settles_it(report_on):
    content = table("value", "1.234", "2.001")
    assumed, settled = report_on(content), report_on(content, "--decimal", "comma")
    assert assumed["columns"]["value"]["sum"] == "3.235"
    assert "--decimal comma" in assumed["notes"]
    assert (settled["columns"]["value"]["sum"], settled["notes"]) == ("3235", "")


@pytest.mark.parametrize(
    "content",
    [
        table("value", "1,234", "2,500", "12,5"),
        table("value", "1.5", "2,5", "3.5"),
        "item;value\na;1.234\nb;2.500\n",
        "item\tvalue\na\t1,234\nb\t2,500\n",
    ],
)
def test_an_ambiguous_column_of_numbers_gets_no_figures(report_on, content):
    report = report_on(content)
    assert "sum" not in report["columns"]["value"]
    assert "is ambiguous. Use --decimal" in report["notes"]


def test_other_columns_settle_the_decimal_mark(report_on):
    report = report_on("price;units\n1,5;1.234\n2,25;2.000\n")
    assert (report["columns"]["units"]["sum"], report["notes"]) == ("3234", "")


@pytest.mark.parametrize("number", ["1234567890" * 7 + "1", "0." + "123456789" * 4, "1.5e+300"])
def test_a_long_number_is_printed_exactly(csv_report, number):
    assert f"value: sum {number}, " in csv_report.output(table("value", number, "0"))
    assert f"max {number}." in csv_report.output(None)


@pytest.mark.parametrize(
    ("name", "cells"),
    [("part", ["007", "7"]), ("orderId", ["1", "2"]), ("region", ["EU", "NA"])],
)
def test_identifiers_and_codes_stay_text(report_on, name, cells):
    column = report_on(table(name, *cells))["columns"][name]
    assert column["most_common"] == [[cell, 1] for cell in cells]


def test_values_that_differ_only_in_case_are_pointed_out(report_on):
    assert '"Oslo" and "OSLO" apart' in report_on(table("city", "Oslo", "OSLO"))["notes"]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["2024-01-31T23:59:00-05:00", "2024-02-01 08:00:00.5 UTC"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/24 9:05 PM", "2/1/24 9:05 AM"],
        ["31.01.2024", "1.2.2024"],
        ["31.01.24", "01.02.24"],
        ["2024/1/31", "2024年2月1日"],
        ["31-Jan-24", "1. Februar 2024"],
        ["Wed, January 31st, 2024", "Feb 1 2024"],
        ["20240131", "20240201"],
        ["45322", "45323"],
        ["1706702400", "1706788800"],
    ],
)
def test_dates_have_the_same_range_in_any_spelling(report_on, cells):
    column = report_on(table("date", *cells))["columns"]["date"]
    assert (column["first"], column["last"]) == ("2024-01-31", "2024-02-01")


def test_an_ambiguous_date_names_the_option_that_settles_it(report_on):
    content = table("date", "01/02/2024", "03/04/2024")
    assumed, settled = report_on(content), report_on(content, "--dates", "mdy")
    assert "first" not in assumed["columns"]["date"]
    assert "--dates mdy" in assumed["notes"]
    assert (settled["columns"]["date"]["first"], settled["notes"]) == ("2024-01-02", "")


def test_the_century_of_a_short_year_is_said(report_on):
    report = report_on(table("date", "31/12/69", "31/12/68"))
    assert report["columns"]["date"]["last"] == "2068-12-31"
    assert "two-digit years" in report["notes"]


def test_a_long_table_is_read_to_its_end(report_on):
    report = report_on("n,half\n" + "".join(f"{n},{n / 2}\n" for n in range(1, 30_001)))
    assert (report["rows"], report["columns"]["half"]["sum"]) == (30_000, "225007500.0")
