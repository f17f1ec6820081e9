"""The task on openai-agents, which stores nothing."""

import sys

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from task import MOST_ROUNDS, TASK, lookup_order

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("mock", AsyncOpenAI(base_url=sys.argv[1], api_key="none"))
agent = Agent("clerk", model=model, tools=[function_tool(lookup_order)])
print(Runner.run_sync(agent, TASK, max_turns=MOST_ROUNDS).final_output)
