"""Requests that nothing was tuned on. After a change made for one of them, write ten new ones."""

from benchmarks.local_model.request import Request, blank_pdf, log, table

RAIN = table("station,mm", 250, lambda n: f"S{n},{n * 7 % 83}")
LEASE = "The rent is 940 euros a month.\nPets need the owner's consent.\nNotice is three months.\n"
BOOKS = '{"title": "Dune", "year": 1965}\n' * 88
MAIL = log({"mailbox full": 73, "relay denied": 19, "dns failure": 8})

REQUESTS = [
    Request("What is the highest rainfall in this data?", {"rain.csv": RAIN}, [r"\b82\b"]),
    Request(
        "How long would it take to read this article?",
        {"article.md": "Bees dance to tell the hive where the flowers are.\n\n" * 140},
        [r"\b6\b"],
    ),
    Request(
        "What type does the year field have?",
        {"books.jsonl": BOOKS},
        ["integer"],
        then=Request("How many books are there?", says=[r"\b88\b"]),
    ),
    Request("Give me 5280 feet in metres and 70 kg in pounds.", says=[r"1,?609\.34", r"154\.32"]),
    Request(
        "How much can I claim for meals per day on a trip?",
        says=[r"\b47\b"],
        then=Request("Put that in a file called meals.txt.", writes={"meals.txt": [r"\b47\b"]}),
    ),
    Request(
        "Prepare release notes for 0.9 from these commits.",
        {"commits.txt": "fix: login loops forever\nfeat: keyboard shortcuts\n"},
        writes={"RELEASE.md": [r"0\.9", "## Added", "shortcuts", "## Fixed", "login"]},
    ),
    Request(
        "Rank the errors in the mail server's log.", {"mail.log": MAIL}, ["mailbox full", r"\b73\b"]
    ),
    Request("Which font does the Forest Canopy theme use for headers?", says=["FreeSerif"]),
    Request(
        "Count the pages of the attached contract.",
        {"contract.pdf": blank_pdf(12)},
        [r"\b(12|twelve)\b"],
    ),
    Request(
        "How much notice does this lease require?", {"lease.txt": LEASE}, [r"(three|3) months"]
    ),
]
