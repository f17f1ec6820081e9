"""Tools of your own, a rule for which calls may run, and a typed result.

ANTHROPIC_API_KEY=... python examples/own_tools.py anthropic:MODEL
"""

import sys
from dataclasses import dataclass

from skillyard import Call, Skillyard, tool

TOTALS = {"17": 42.5, "18": 900.0}


@tool(repeatable=True)
def order_total(order_id: str) -> float:
    """What the customer paid for an order."""
    return TOTALS[order_id]


@tool
def refund(order_id: str, amount: float) -> str:
    """Pay an amount back to the customer."""
    TOTALS[order_id] -= amount
    return f"Refunded {amount:.2f}."


def authorize(call: Call) -> str:
    """It sees the arguments as the model wrote them, so it allows only what it recognises."""
    if call.name != "refund":
        return "allow"
    amount = call.arguments.get("amount")
    return "allow" if isinstance(amount, int | float) and 0 < amount <= 100 else "deny"


@dataclass
class Outcome:
    refunded: list[str]
    refused: list[str]


with Skillyard(sys.argv[1], tools=[order_total, refund], authorize=authorize) as yard:
    result = yard.run("Refund orders 17 and 18 in full.", schema=Outcome)
    if result.error:
        sys.exit(f"{result.error.message} {result.error.fix}")
    print(result.output)
    print(TOTALS)
