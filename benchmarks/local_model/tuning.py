"""The requests that the prompts and the choice of model were tuned on."""

from benchmarks.local_model.request import Request, blank_pdf, log, table

RAIN = table("station,mm", 250, lambda n: f"S{n},{n * 7 % 83}")
LEASE = "The rent is 940 euros a month.\nPets need the owner's consent.\nNotice is three months.\n"
BOOKS = '{"title": "Dune", "year": 1965}\n' * 88
MAIL = log({"mailbox full": 73, "relay denied": 19, "dns failure": 8})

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
    Request(
        "What is the most that I may spend on a hotel night in Zurich?",
        says=[r"\b240\b"],
        then=Request("And how long do I have to hand in the receipts?", says=[r"\b21\b"]),
    ),
    Request(
        "How many sentences does this have?",
        {"note.md": "We met at noon. The plan was agreed. Work starts soon.\n"},
        [r"\b(3|three)\b"],
        then=Request("Save that number in count.txt.", writes={"count.txt": [r"\b3\b"]}),
    ),
    Request(
        "Convert 180 pounds to kilograms, and 12 gallons to litres.", says=[r"81\.65", r"45\.42"]
    ),
    Request(
        "Which field is optional in these records?",
        {"pets.json": '[{"name": "Rex", "age": 4, "chip": "x1"}, {"name": "Tom", "age": 2}]'},
        ["chip"],
    ),
    Request(
        "Write brand.css, with Anthropic's orange accent colour as the CSS variable --accent.",
        writes={"brand.css": [r"--accent: *#d97757"]},
    ),
    Request(
        "How many records are in this export?",
        {"events.jsonl": '{"kind": "click", "page": "home"}\n' * 613},
        [r"\b613\b"],
    ),
    Request(
        "When is the boiler inspection, according to this memo?",
        {"memo.txt": "The lift is serviced on 3 March.\nThe boiler is inspected on 18 April.\n"},
        [r"18(th)? April|April 18"],
    ),
    Request(
        "Count the words in my draft.",
        {"draft.txt": "Rain fell on the quiet harbour all night.\n\n" * 260},
        [r"2,?080"],
    ),
    Request("What is the hex code of teal in the Ocean Depths theme?", says=["2d8b8b"]),
    Request(
        "Summarize these orders.",
        {"orders 2026.csv": table("order,units", 400, lambda n: f"A{n},{n % 7 + 1}")},
        [r"\b400\b", r"1,?598"],
        {"report.md": []},
    ),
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
