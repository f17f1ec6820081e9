"""The task on Skillyard, for so many rounds, with a scripted model in place of the mock server."""

import sys

from task import MOST_ROUNDS, TASK, lookup_order

from skillyard import Skillyard, tool
from skillyard.testing import ScriptedModel, call

calls = (call("lookup_order", number=number) for number in range(int(sys.argv[1]) - 1))
limits = {"rounds": MOST_ROUNDS, "tool_calls": MOST_ROUNDS}
with Skillyard(ScriptedModel(*calls, "Done."), tools=[tool(lookup_order)], limits=limits) as yard:
    result = yard.run(TASK)
print(result.error or result.output)
