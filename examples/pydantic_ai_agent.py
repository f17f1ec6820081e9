"""Skills in a pydantic-ai agent.

OPENAI_API_KEY=... python examples/pydantic_ai_agent.py openai:MODEL
"""

import sys
from pathlib import Path

from pydantic_ai import Agent, Tool

from skillyard import Skillyard

TASK = "Give me a report on sales.csv"


def lend(toolbox, name, description, input_schema):
    async def call(**arguments):
        return await toolbox.acall(name, arguments)

    return Tool.from_schema(call, name, description, input_schema)


with Skillyard() as yard:
    toolbox = yard.toolbox(files=[Path(__file__).with_name("sales.csv")])
    tools = [lend(toolbox, **definition) for definition in toolbox.definitions("anthropic")]
    agent = Agent(sys.argv[1], instructions=toolbox.catalog(TASK), tools=tools)

    print(agent.run_sync(TASK).output)
    for artifact in toolbox.artifacts:
        print(Path(toolbox.out_dir, artifact.path))
