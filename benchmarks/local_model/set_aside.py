"""Requests that nothing was tuned on. After a change made for one of them, write ten new ones."""

from benchmarks.local_model.request import Request, log, table

SCORES = table("pupil,score", 320, lambda n: f"P{n},{20 + n * 11 % 71}")
SPEECH = "Our town builds boats. Our boats cross seas.\n\n" * 190
SHOPS = '[{"city": "Bern", "open": true}, {"city": "Graz", "open": false, "phone": "x"}]'
DB = log({"deadlock found": 26, "too many connections": 64})
INVITE = "The party is at Harbour Hall on 9 May.\nBring a salad. Ask Noor about parking.\n"

REQUESTS = [
    Request(
        "What was the lowest score?",
        {"scores.csv": SCORES},
        [r"\b20\b"],
        then=Request("How many pupils took part?", says=[r"\b320\b"]),
    ),
    Request("Give me the length of my speech, in words.", {"speech.txt": SPEECH}, [r"1,?520"]),
    Request(
        "Generate a JSON Schema for this file.",
        {"shops.json": SHOPS},
        ["schema.json"],
        {"schema.json": ["city", "phone"]},
    ),
    Request("A tank holds 300 litres. What is that in gallons?", says=[r"79\.25"]),
    Request(
        "Above what price must finance approve equipment?",
        says=[r"\b850\b"],
        then=Request("Note that down in limit.md.", writes={"limit.md": [r"\b850\b"]}),
    ),
    Request(
        "I need release notes for 3.1, please.",
        {"log.txt": "feat: offline maps\nfix: wrong battery icon\n"},
        writes={"RELEASE.md": [r"3\.1", "## Added", "offline maps", "## Fixed", "battery"]},
    ),
    Request(
        "What goes wrong most often in the database log, and how often?",
        {"db.log": DB},
        ["too many connections", r"\b64\b"],
    ),
    Request("What is the hex code of the blue accent in Anthropic's brand?", says=["6a9bcc"]),
    Request("What is the Golden Hour theme best used for?", says=["restaurant"]),
    Request("Who should I ask about parking?", {"invite.txt": INVITE}, ["Noor"]),
]
