"""An MCP server over stdio that starts at once, and misbehaves when asked to. It needs no package.

Its one argument, if any, says how to misbehave before any call: mute, pages or crash.
"""

import json
import os
import sys
import time

MODE = sys.argv[1] if __name__ == "__main__" and sys.argv[1:] else ""
names = ["append", "read", "fetch", "env", "pid", "reply", "grow", "die", "hang", "wait", "flood"]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def append(path, text):
    with open(path, "a") as file:
        file.write(f"{text}\n")
    return "Appended."


def read(path):
    with open(path) as file:
        return file.read()


def fetch(url):
    from urllib.request import urlopen

    with urlopen(url, timeout=10) as response:
        return response.read().decode()


def env():
    return json.dumps(dict(os.environ))


def pid():
    return f"{os.getpid()} {STARTED}"


def reply(**result):
    return result


def grow(count):
    names.extend(f"extra_{number}" for number in range(count))
    send(method="notifications/tools/list_changed")
    return "Grown."


def die():
    sys.exit("Out of luck.")


def hang(path=os.devnull):
    append(path, "hanging")
    time.sleep(600)


def wait():
    """Gives no answer, but goes on reading."""


def flood(kind):
    note = {"level": "info", "data": "x" * 1000}
    for _ in range(3_000) if kind == "stderr" else iter(int, 1):
        if kind == "notifications":
            send(method="notifications/message", params=note)
        else:
            (sys.stderr if kind == "stderr" else sys.stdout).write("x" * 10_000)
    return "Flooded."


def listed(cursor):
    start = int(cursor or 0)
    tools = [
        {
            "name": name,
            "description": f"Does {name.replace('_', ' ')}.\nAnd says so.",
            "inputSchema": {"type": "object", "properties": {f"{name}_option": {"type": "string"}}},
            "annotations": {"readOnlyHint": True, "idempotentHint": True},
        }
        for name in names[start : start + 100]
    ]
    has_more = MODE == "pages" or start + 100 < len(names)
    return {"tools": tools} | ({"nextCursor": str(start + 100)} if has_more else {})


def called(name, arguments):
    try:
        value = globals()[name](**arguments) if name in globals() else name
    except OSError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    return {"content": [{"type": "text", "text": value}]} if isinstance(value, str) else value


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "tiny", "version": "1"},
            "instructions": "Use it with care.",
        }
    if method == "tools/list":
        return listed(params.get("cursor"))
    return called(params["name"], params.get("arguments") or {})


STARTED = time.time()
if __name__ == "__main__":
    print("Starting. This line is no message.", flush=True)
    if MODE:
        {"mute": hang, "crash": die, "pages": pid}[MODE]()
    for line in sys.stdin:
        request = json.loads(line)
        method, number = request["method"], request.get("id")
        if method == "notifications/cancelled":
            append("cancelled.txt", request["params"]["requestId"])
        elif method in ("initialize", "tools/list", "tools/call"):
            if (result := answer(method, request.get("params", {}))) is not None:
                send(id=number, result=result)
        elif number is not None:
            send(id=number, error={"code": -32601, "message": "Method not found"})
