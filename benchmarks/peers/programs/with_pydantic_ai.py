"""The task on pydantic-ai, which stores nothing, and traces nothing unless it is asked to."""

import sys

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from task import MOST_ROUNDS, TASK, lookup_order

model = OpenAIChatModel("mock", provider=OpenAIProvider(base_url=sys.argv[1], api_key="none"))
agent = Agent(model, tools=[lookup_order])
print(agent.run_sync(TASK, usage_limits=UsageLimits(request_limit=MOST_ROUNDS)).output)
