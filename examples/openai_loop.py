"""Skills in a plain loop over the OpenAI SDK.

OPENAI_API_KEY=... python examples/openai_loop.py MODEL
"""

import sys
from pathlib import Path

from openai import OpenAI

from skillyard import Skillyard

TASK = "Give me a report on sales.csv"

with Skillyard() as yard, OpenAI() as client:
    toolbox = yard.toolbox(files=[Path(__file__).with_name("sales.csv")])
    messages = [
        {"role": "system", "content": toolbox.catalog(TASK)},
        {"role": "user", "content": TASK},
    ]
    while True:
        completion = client.chat.completions.create(
            model=sys.argv[1], messages=messages, tools=toolbox.definitions("openai-chat")
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            break
        messages.append(reply)
        for call in reply.tool_calls:
            result = toolbox.call(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    print(reply.content)
    for artifact in toolbox.artifacts:
        print(Path(toolbox.out_dir, artifact.path))
