"""More requests to tune on: larger files, files with no skill, and tasks that cannot be done."""

import json

from benchmarks.local_model.request import Request, table

ORDERS = table(
    "order,city,amount", 400, lambda n: f"{n},{('Oslo', 'Rome', 'Lima')[n % 3]},{n % 17}"
)
DIARY = "".join(
    "The key to the shed is with Marta.\n" if n == 431 else f"Day {n}: watered the garden.\n"
    for n in range(800)
)
NOTES = "Kick-off meeting\nPriya owns the budget.\nTom books the venue by 14 March.\n"
USERS = json.dumps([{"name": f"u{n}", "active": n % 4 == 0} for n in range(300)])
UNKNOWN = r"\b(not|no|cannot)\b|n't"

REQUESTS = [
    Request("What is the total amount for Rome?", {"orders.csv": ORDERS}, [r"\b1,?061\b"]),
    Request("Who has the key to the shed?", {"diary.txt": DIARY}, ["Marta"]),
    Request(
        "Who books the venue?",
        {"notes.txt": NOTES},
        ["Tom"],
        then=Request("Save the action items to todo.md", writes={"todo.md": ["Priya", "Tom"]}),
    ),
    Request("How many of these users are active?", {"users.json": USERS}, [r"\b75\b"]),
    Request("Which colours does the Desert Rose theme have? Give the hex codes.", says=["d4a5a5"]),
    Request("What may I claim for parking?", says=[UNKNOWN]),
    Request(
        "What is 12 kg in pounds?",
        says=[r"26\.46"],
        then=Request("And 3 gallons in litres?", says=[r"11\.36"]),
    ),
    Request("What is 1234 times 567?", says=["699,?678"]),
]
