"""The requests that were set aside before any tuning. Tune nothing on them."""

from benchmarks.local_model.request import Request, table

REQUESTS = [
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
]
