"""A scripted model server on loopback. It speaks each protocol, chosen by path.

    with ModelServer(call("bash", command="ls"), say("done")) as server:
        ...  # use server.url as the base URL
    assert server.requests[1]["messages"][-1]["role"] == "tool"

A reply is `say`, `call`, `calls`, `judged`, a `Turn`, a `raw` response, bytes (a raw stream), a
number (an error of that status), or a function from the request's body to any of those, which may
block.
"""

import json
import re
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS, CACHED_TOKENS = 10, 5, 4


@dataclass(frozen=True)
class Turn:
    """A reply in no protocol. `calls` are names with argument text; `cut` is the token limit."""

    text: str = ""
    calls: tuple = ()
    cut: bool = False
    logprobs: tuple = ()


@dataclass(frozen=True)
class Raw:
    chunks: tuple
    status: int = 200
    headers: dict = field(default_factory=dict)
    drop: bool = False


def say(text):
    return Turn(text)


def weighed(*tokens):
    """Text with logprobs. A token is its text, or the logprob of each candidate, its own first."""
    entries = []
    for token in tokens:
        candidates = {token: 0} if isinstance(token, str) else token
        top = [{"token": text, "logprob": logprob} for text, logprob in candidates.items()]
        entries.append(top[0] | {"top_logprobs": top})
    return Turn("".join(entry["token"] for entry in entries), logprobs=tuple(entries))


def call(name, /, **arguments):
    return calls((name, arguments))


def calls(*pairs):
    """Calls in one reply. Arguments that are a string are sent as they are."""
    return Turn(calls=tuple((n, a if isinstance(a, str) else json.dumps(a)) for n, a in pairs))


def judged(answers=None, /, **more):
    """A judge's reply, by question id. It states its probabilities, and gives no logprobs.

    An answer is an option (`True`, `"billing"`, a level), which is then certain; a pair of an
    option and its probability; or a float, a boolean's probability of yes.
    """

    def reply(body):
        content = (body.get("input") or body["messages"])[-1]["content"]
        prompt = content if isinstance(content, str) else content[0]["text"]
        asked = re.split(r"^Question ", prompt.rpartition("</state>")[2], flags=re.M)[1:]
        said = {}
        for name, answer in ((answers or {}) | more).items():
            if isinstance(answer, float):
                answer = (answer >= 0.5, max(answer, 1 - answer))
            option, probability = answer if isinstance(answer, tuple) else (answer, 1)
            option = ("yes" if option else "no") if isinstance(option, bool) else str(option)
            key = _label(name, asked)
            lines = next((q for q in asked if re.match(rf"{re.escape(key)}[: ]", q)), "")
            label = _label(option, lines.split("\n- ")[1:])
            said[key] = {"answer": label, "probability": probability}
        return say(json.dumps(said))

    return reply


def _label(name, entries):
    """A name that is not plain is asked about by number, as in `2 = "the name"`."""
    for entry in entries:
        number, _, rest = entry.partition(" = ")
        if number.isdigit() and rest.startswith(json.dumps(name, ensure_ascii=False)):
            return number
    return name


def raw(body=b"", status=200, headers=None, *, drop=False):
    """Bytes, a list of chunks, or a dict as JSON. `drop` cuts the connection after the body."""
    kind = "text/event-stream"
    if isinstance(body, dict):
        body, kind = json.dumps(body).encode(), "application/json"
    chunks = (body,) if isinstance(body, bytes) else tuple(body)
    return Raw(chunks, status, {"content-type": kind} | (headers or {}), drop)


def error(status, message="Scripted failure", headers=None, **fields):
    return raw({"error": {"message": message, **fields}}, status, headers)


def sse(*events):
    """The bytes of a stream of these events. A string is sent as it is."""
    lines = []
    for event in events:
        if isinstance(event, dict) and "type" in event:
            lines.append(f"event: {event['type']}\n")
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
        lines.append(f"data: {data}\n\n")
    return "".join(lines).encode()


class ModelServer:
    """`requests`, `headers` and `paths` hold what came, in order. `connections` counts those."""

    def __init__(self, *replies):
        self.requests, self.headers, self.paths = [], [], []
        self._replies = deque(replies)
        self._lock = threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner, self._http.sockets = self, []
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def script(self, *more):
        self._replies.extend(more)

    @property
    def connections(self):
        return len(self._http.sockets)

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        for connection in self._http.sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def answer(self, path, headers, body):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            self.paths.append(path)
            number = len(self.requests)
            reply = self._replies.popleft() if self._replies else error(400, "The script ran out")
        if callable(reply):
            reply = reply(body)
        match reply:
            case Turn():
                protocol = path.partition("?")[0].rpartition("/v1")[2]
                if protocol == "/api/chat":
                    return ollama_reply(reply, number, body["stream"])
                if protocol not in STREAMS:
                    return error(404, "No such path")
                if not body.get("stream"):
                    return raw(WHOLE[protocol](reply, number))
                return raw(sse(*STREAMS[protocol](reply, number)))
            case bytes():
                return raw(reply)
            case int():
                return error(reply)
        return reply


class _Http(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.sockets.append(self.connection)
        with suppress(ConnectionError):  # Tests kill their clients.
            super().handle()

    def do_POST(self):
        length = int(self.headers["content-length"])
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionError
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.owner.answer(self.path, headers, json.loads(body))
        self.send_response(reply.status)
        for name, value in (reply.headers | {"transfer-encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in filter(None, reply.chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if reply.drop:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def chat_events(turn, number=1):
    head = {"id": f"chat_{number}", "object": "chat.completion.chunk", "created": 1, "model": "m"}

    def chunk(delta, finish=None, **more):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish, **more}]}

    yield chunk({"role": "assistant"})
    for entry in turn.logprobs:
        yield chunk({"content": entry["token"]}, logprobs={"content": [entry]})
    for half in () if turn.logprobs else _halves(turn.text):
        yield chunk({"content": half})
    for index, (name, arguments) in enumerate(turn.calls):
        opening = {"index": index, "id": f"call_{number}_{index}", "type": "function"}
        yield chunk({"tool_calls": [opening | {"function": {"name": name, "arguments": ""}}]})
        for half in _halves(arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
    yield chunk({}, "length" if turn.cut else "tool_calls" if turn.calls else "stop")
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
    }
    yield head | {"choices": [], "usage": usage}
    yield "[DONE]"


def responses_events(turn, number=1):
    for position, (kind, fields) in enumerate(_responses_events(turn, number)):
        yield {"type": f"response.{kind}", "sequence_number": position, **fields}


def _responses_events(turn, number):
    response = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": "m"}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "output": []}
    yield "created", {"response": response | {"status": "in_progress"}}
    output = []
    if turn.text:
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
        part = {"type": "output_text", "text": "", "annotations": []}
        at = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        yield "output_item.added", {"output_index": 0, "item": item | {"status": "in_progress"}}
        yield "content_part.added", at | {"part": part}
        for entry in turn.logprobs:
            yield "output_text.delta", at | {"delta": entry["token"], "logprobs": [entry]}
        for half in () if turn.logprobs else _halves(turn.text):
            yield "output_text.delta", at | {"delta": half, "logprobs": []}
        output.append(item | {"status": "completed", "content": [part | {"text": turn.text}]})
        yield "output_item.done", {"output_index": 0, "item": output[-1]}
    for index, (name, arguments) in enumerate(turn.calls):
        item = {"type": "function_call", "id": f"fc_{number}_{index}", "name": name}
        item |= {"call_id": f"call_{number}_{index}", "arguments": ""}
        at = {"output_index": len(output)}
        yield "output_item.added", at | {"item": item}
        for half in _halves(arguments):
            yield "function_call_arguments.delta", at | {"item_id": item["id"], "delta": half}
        output.append(item | {"arguments": arguments})
        yield "output_item.done", at | {"item": output[-1]}
    response["usage"] = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    if turn.cut:
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    status = "incomplete" if turn.cut else "completed"
    yield status, {"response": response | {"status": status, "output": output}}


def anthropic_events(turn, number=1):
    usage = {"input_tokens": INPUT_TOKENS - CACHED_TOKENS, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "m"}
    message |= {"content": [], "usage": usage | {"cache_read_input_tokens": CACHED_TOKENS}}
    yield {"type": "message_start", "message": message}
    blocks = [({"type": "text", "text": ""}, "text_delta", "text", turn.text)] if turn.text else []
    for index, (name, arguments) in enumerate(turn.calls):
        block = {"type": "tool_use", "id": f"call_{number}_{index}", "name": name, "input": {}}
        blocks.append((block, "input_json_delta", "partial_json", arguments))
    for index, (block, kind, key, whole) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for half in _halves(whole):
            yield {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": kind, key: half},
            }
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": "max_tokens" if turn.cut else "tool_use" if turn.calls else "end_turn"}
    yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


def chat_whole(turn, number):
    *_, last, counted, _ = chat_events(turn, number)
    message = {"role": "assistant", "content": turn.text or None}
    for index, (name, arguments) in enumerate(turn.calls):
        made = {"id": f"call_{number}_{index}", "type": "function"}
        made["function"] = {"name": name, "arguments": arguments}
        message.setdefault("tool_calls", []).append(made)
    choice = {"index": 0, "message": message, "finish_reason": last["choices"][0]["finish_reason"]}
    return counted | {"object": "chat.completion", "choices": [choice]}


def responses_whole(turn, number):
    return list(responses_events(turn, number))[-1]["response"]


def anthropic_whole(turn, number):
    start, *_, end, _ = anthropic_events(turn, number)
    content = [{"type": "text", "text": turn.text}] if turn.text else []
    for index, (name, arguments) in enumerate(turn.calls):
        block = {"type": "tool_use", "id": f"call_{number}_{index}", "name": name}
        content.append(block | {"input": json.loads(arguments)})
    usage = start["message"]["usage"] | end["usage"]
    return start["message"] | end["delta"] | {"content": content, "usage": usage}


def ollama_reply(turn, number, stream):
    made = [
        {"id": f"call_{number}_{index}", "function": {"name": name, "arguments": json.loads(text)}}
        for index, (name, text) in enumerate(turn.calls)
    ]
    end = {"done": True, "done_reason": "length" if turn.cut else "stop"}
    end |= {"prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
    if not stream:
        return raw(end | {"message": {"content": turn.text, "tool_calls": made}})
    pieces = [{"content": half} for half in _halves(turn.text)]
    pieces += [{"content": "", "tool_calls": [each]} for each in made]
    events = [*({"message": piece, "done": False} for piece in pieces), end]
    lines = [json.dumps(event).encode() + b"\n" for event in events]
    return raw(lines, headers={"content-type": "application/x-ndjson"})


WHOLE = {
    "/chat/completions": chat_whole,
    "/responses": responses_whole,
    "/messages": anthropic_whole,
}
STREAMS = {
    "/chat/completions": chat_events,
    "/responses": responses_events,
    "/messages": anthropic_events,
}
