"""A backend for two users, each with their own secret, tool data and bill.

ANTHROPIC_API_KEY=... python examples/two_users.py anthropic:MODEL [PORT]

It prints a token for each user, serves until Ctrl-C, and then prints the bills. As one of them:

curl -H "Authorization: Bearer $TOKEN" 'http://127.0.0.1:8765/v1/runs?wait=60' \
  --json '{"prompt": "What have I ordered?", "max_cost": 0.1}'
curl -H "Authorization: Bearer $TOKEN" http://127.0.0.1:8765/v1/usage
"""

import asyncio
import sys
from contextlib import suppress

from skillyard import Scope, Skillyard, ToolContext, serve, tool

# These stand for your database and your vault.
ORDERS = {"ada": {"17": "a brass telescope"}, "bob": {"18": "two kilos of coffee"}}
VAULT = {"ada": {"CRM_TOKEN": "crm-4f1d9c27e8"}, "bob": {"CRM_TOKEN": "crm-b03a66d152"}}


@tool(read_only=True)
def my_orders(context: ToolContext) -> dict[str, str]:
    """List the user's orders by id."""
    return ORDERS[context.scope.user]


@tool
def cancel_order(context: ToolContext, order_id: str) -> str:
    """Cancel one of the user's orders."""
    # The model chooses the id, so it is looked up among the caller's orders alone.
    if item := ORDERS[context.scope.user].pop(order_id, None):
        return f"Cancelled {item}."
    return "You have no such order."


async def get_secret(scope: Scope, name: str) -> str | None:
    return VAULT.get(scope.user, {}).get(name)


def main(model: str, port: str = "8765") -> None:
    with Skillyard(
        model,
        tools=[my_orders, cancel_order],
        secrets=["CRM_TOKEN"],  # each command gets its caller's $CRM_TOKEN
        get_secret=get_secret,
        limits={"rounds": 20},  # a request can lower a limit, and never raise it
    ) as yard:
        for user in ORDERS:
            print(user, yard.tokens.create(scope=Scope(user=user)).token)
        with suppress(KeyboardInterrupt):
            asyncio.run(serve(yard, port=int(port), on_ready=lambda url: print(url, flush=True)))
        for user in ORDERS:
            bill = yard.with_scope(Scope(user=user)).usage().total
            cost = "an unknown cost" if bill.cost_usd is None else f"${bill.cost_usd:.4f}"
            print(f"{user}: {bill.calls} model calls, {cost}")


if __name__ == "__main__":
    main(*sys.argv[1:])
