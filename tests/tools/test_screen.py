import pytest

from skillyard.tools.screen import REDRAWN, last_frame


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("a,b\r\n1,2\r\n\r\n  \r\nend\r", "a,b\n1,2\n\n  \nend"),
        ("\x1b[1;31mre\x1b[m\x1b[Kd\x1b(B\t\x1b[?25h", "red\t"),
        ("\x1b]0;title\a\x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("wait |\b/\b-\bdone N\bN", "wait done N"),
        ("cut short \x1b", "cut short "),
    ],
)
def test_codes_go_and_all_text_stays(printed, shown):
    assert last_frame(printed) == shown


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("start\n\r 1% of all\r100%\r\nend\n", "start\n100%\nend"),
        ("1%\r99%\r    \r", "99%"),
        ("1%\x1b[2K\x1b[1G99%", "99%"),
        ("a 1\nb 1\n\x1b[2Aa 2\r\x1b[2B\x1b[1A\x1b[2Kb 2\nend", "a 2\nb 2\nend"),
    ],
)
def test_a_redrawn_line_is_its_last_frame(printed, shown):
    assert last_frame(printed) == f"{shown}\n{REDRAWN}\n"
