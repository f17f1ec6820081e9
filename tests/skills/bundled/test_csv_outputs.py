"""What csv-report prints and writes."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

SALES = Path(__file__).parents[3] / "examples" / "sales.csv"


def chart_texts(csv_report):
    chart = ElementTree.fromstring(csv_report.wrote("chart.svg"))
    return [element.text for element in chart.iterfind("{*}text")]


def test_the_example_is_summed_up_in_a_few_lines(csv_report):
    assert csv_report.output(SALES.read_bytes(), name="sales.csv").splitlines() == [
        "sales.csv has 24 rows and 5 columns.",
        "revenue: sum 13787.50, mean 574.48, median 498.80, min 119.60, max 1419.00.",
        "units: sum 330, mean 13.75, median 13.5, min 4, max 25.",
        "date: 2025-01-06 to 2025-06-23.",
        "region: 4 distinct, most common North (8 rows).",
        "product: 3 distinct, most common Kettle (10 rows).",
        "The region with the highest total revenue is North (6251.60).",
        "Wrote report.md, report.json and chart.svg.",
    ]
    assert "| units | 24 | 0 | 330 | 13.75 | 13.5 | 4 | 25 |" in csv_report.wrote("report.md")
    assert chart_texts(csv_report)[2:4] == ["North", "6,251.60"]


@pytest.mark.parametrize(
    ("content", "title", "bars"),
    [
        ("k,profit\na,1\nb,-5\na,2\n", "Total profit by k", [["a", "3"], ["b", "-5"]]),
        ("k,age\na,10\nb,50\na,20\n", "Mean age by k", [["b", "50.00"], ["a", "15.00"]]),
        ("k\na\nb\na\n", "Rows by k", [["a", "2"], ["b", "1"]]),
        ("n\n0\n0\n", "Rows by n", [["0 to < 1", "2"]]),
        ("n\n1\n1\n3\n", "Rows by n", [["1 to < 2", "2"], ["2 to < 3", "0"], ["3 to < 4", "1"]]),
        ("k\na\nb\n", "Filled cells by column", [["k", "2"]]),
    ],
)
def test_the_chart_suits_the_table(report_on, content, title, bars):
    assert report_on(content)["chart"] == {"title": title, "bars": bars}


def test_cell_text_stays_text_in_the_chart_and_the_report(csv_report):
    csv_report.output("k,units\n<b>R&D</b>,2\n[a](b)|*c*\x07,1\n")
    assert {"<b>R&D</b>", "[a](b)|*c*"} <= set(chart_texts(csv_report))
    assert r"\<b\>R\&D\</b\> (1), \[a\](b)\|\*c\* (1)" in csv_report.wrote("report.md")


def test_the_summary_stays_short_for_a_wide_and_untidy_table(csv_report):
    header = ",".join(f"{'long name ' * 20}{n}" for n in range(200))
    summary = csv_report.output(header + "\n" + ("1.234," * 199 + "1e300\n") * 2)
    assert len(summary) < 2000
    assert "192 more columns" in summary


def test_an_input_named_like_an_output_is_kept(csv_report):
    assert "Wrote report-2.md" in csv_report.output("a,b\n1,2\n", name="report.md")
    assert csv_report.wrote("report.md") == "a,b\n1,2\n"


def test_an_earlier_file_is_never_overwritten(csv_report):
    for name in ("report.md", "report-2.md"):
        (csv_report.folder / name).write_text("mine")
    assert "Wrote report-3.md" in csv_report.output("a,b\n1,2\n")
    assert csv_report.wrote("report.md") == csv_report.wrote("report-2.md") == "mine"


def test_an_output_that_cannot_be_written_is_one_line(csv_report):
    (csv_report.folder / "report.md").symlink_to("no/such/folder")
    assert "Cannot write report.md" in csv_report.refusal("a,b\n1,2\n")
