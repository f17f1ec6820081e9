"""The task on deepagents, with langgraph's SQLite checkpointer."""

import sys
import uuid
from pathlib import Path

from deepagents import create_deep_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from task import MOST_ROUNDS, TASK, lookup_order

model = ChatOpenAI(model="mock", base_url=sys.argv[1], api_key="none")
with SqliteSaver.from_conn_string(str(Path.home() / "checkpoints.db")) as checkpointer:
    agent = create_deep_agent(model, [lookup_order], checkpointer=checkpointer)
    state = agent.invoke(
        {"messages": [{"role": "user", "content": TASK}]},
        {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": MOST_ROUNDS},
    )
print(state["messages"][-1].content)
