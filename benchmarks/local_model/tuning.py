"""The requests that the prompts and the choice of model were tuned on."""

from benchmarks.local_model.request import Request, blank_pdf, log

REQUESTS = [
    Request(
        "How many times did the 'cache miss storm' error happen?",
        {"api.log": log({"cache miss storm": 44, "socket closed": 90})},
        [r"\b44\b"],
    ),
    Request("How far is 26.2 miles in kilometres?", says=[r"42\.16"]),
    Request(
        "What is the average price in this table?",
        {"parts.csv": "part,price\nbolt,4\nnut,2\ngear,31\nshaft,55\n"},
        [r"\b23\b"],
    ),
    Request(
        "What is the most common error in this log?",
        {"server.log": log({"disk quota reached": 12, "upstream timed out": 57, "bad token": 31})},
        ["upstream timed out"],
    ),
    Request("Which font do Anthropic's brand guidelines use for headings?", says=["Poppins"]),
    Request("How many pages does this PDF have?", {"scan.pdf": blank_pdf(7)}, [r"\b(7|seven)\b"]),
    Request("How often does the company replace my laptop?", says=[r"\b42\b"]),
    Request(
        "Write a 3P update for the Billing team into update.md."
        " Progress: invoices ship. Plans: refunds. Problems: a slow database.",
        writes={"update.md": ["Progress", "invoices", "Plans", "refunds", "Problems", "database"]},
    ),
    Request(
        "Write the release notes for version 2.4.",
        {
            "changes.txt": "feat: dark mode\nfix: crash when the list is empty\n"
            "feat: export to PDF\n"
        },
        writes={"RELEASE.md": [r"2\.4", "## Added", "dark mode", "PDF", "## Fixed", "crash"]},
    ),
    Request(
        "How many hours are logged here in total?",
        {"hours.csv": "day,hours\nMon,7\nTue,9\nWed,6\nThu,11\n"},
        [r"\b33\b"],
        then=Request("And what was the most in one day?", says=[r"\b11\b"]),
    ),
]
