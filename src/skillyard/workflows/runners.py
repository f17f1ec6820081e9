"""The programs that run a workflow's JavaScript and Python, and the files that they exchange.

A program's one argument is its input file. It writes the result beside that, as `.out`. A part of
the input can be left in a file of its own, which is read when the code first uses that part, and
is then listed in `.read`.
"""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import ValueResult
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.json_text import leaves, load_json
from skillyard.core.limits import Limits
from skillyard.sandbox.readable import host_programs

# The code is a function, or else the body of one. A Number holds integers only up to 2^53, so
# larger ones go in and out as BigInt, and a Number that may have been rounded is refused.
_JAVASCRIPT = """
const fs = require("fs"), file = process.argv[1], Async = (async () => {}).constructor;
const floats = new Set(), mark = file;
const holder = (top, place) => place.slice(0, -1).reduce((part, key) => part[key], top);
function unpack(text) {
  const packed = JSON.parse(text);
  for (const [place, digits] of packed.integers)
    holder(packed, place)[place.at(-1)] = BigInt(digits);
  packed.floats.forEach((each) => floats.add(each));
  return packed;
}
function pack(whole, name) {
  const places = new Map();
  function exact(key, part) {
    const place = places.has(this) ? `${places.get(this)}.${key}` : name;
    if (typeof part === "object") places.set(part, place);
    if (typeof part === "bigint") return mark + part;
    if (typeof part !== "number") return part;
    if (!Number.isFinite(part)) throw new Error(`${place} is ${part}, which JSON cannot carry`);
    if (Math.abs(part) <= Number.MAX_SAFE_INTEGER) return part;
    if (floats.has(part)) return mark + part.toExponential();
    throw new Error(`${place} is past 2^53, so it may have been rounded: use BigInt`);
  }
  const [head, ...rest] = JSON.stringify(whole, exact).split(JSON.stringify(mark).slice(0, -1));
  return head + rest.map((text) => text.replace('"', "")).join("");
}
const { code, value, ctx, unread = [] } = unpack(fs.readFileSync(file, "utf8"));
for (const [place, path] of unread) {
  let part;
  const read = () => {
    fs.appendFileSync(file + ".read", path + "\\n");
    return unpack(fs.readFileSync(path, "utf8"));
  };
  const get = () => (part ??= read()).value, set = (value) => (part = { value });
  Object.defineProperty(holder(value, place), place.at(-1), { get, set });
}
let replies, waiting = 0;
async function ask(request) {
  const line = `\\n${mark} ${pack({ ...request, seconds: process.uptime() }, "call")}\\n`;
  replies ??= require("readline").createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  process.stdout.write(line);
  if (++waiting === 1) process.stdin.ref();
  const reply = unpack((await replies.next()).value);
  if (--waiting === 0) process.stdin.unref();
  if (reply.error) throw Object.assign(new Error(reply.error.message), reply.error);
  return reply.value;
}
const tools = new Proxy({}, { get: (_, tool) => async (args = {}) => ask({ tool, args }) });
Object.assign(globalThis, asks ? { tools } : { ctx });
const compile = (body) => new Async("state", "input", "require", body);
(async () => {
  const source = asks ? await ask({}) : code;
  let run;
  try { run = compile(`return (${source.trim().replace(/;$/, "")}\\n)`); }
  catch { run = compile(source); }
  const first = await run(value, value, require);
  const result = typeof first === "function" ? await first(value, asks ? tools : ctx) : first;
  if (result === undefined) throw new Error("it returned nothing");
  fs.writeFileSync(file + ".out", pack(result, "result"));
})().catch((error) => {
  console.error("\\n" + String(error).replace(/\\s+/g, " "));
  process.exit(1);
});
"""
# The code is a lambda, or a module whose last function is the one to call.
_PYTHON = """
import ast, json, sys
sys.excepthook = lambda kind, error, _: print(
    f"\\n{kind.__name__}:", *str(error).split(), file=sys.stderr)
file = sys.argv[1]
def load(path):
    with open(path, encoding="utf-8") as opened:
        return json.load(opened)
class Unread(str):
    pass
class State(dict):
    def __getitem__(self, key):
        if isinstance(path := dict.__getitem__(self, key), Unread):
            with open(file + ".read", "a") as log:
                print(path, file=log)
            self[key] = load(path)["value"]
        return dict.__getitem__(self, key)
    def __iter__(self):  # or dict(state) would skip __getitem__
        return dict.__iter__(self)
def reading(method, is_by_key):
    def call(self, *args):
        for key in self.keys() & args[:1] if is_by_key else self.keys():
            self[key]
        return method(self, *args)
    return call
for name in "get pop setdefault items values popitem copy __eq__ __ne__ __repr__ __or__".split():
    setattr(State, name, reading(getattr(dict, name), name in ("get", "pop", "setdefault")))
given, names = load(file), {}
for place, path in given.get("unread", ()):
    holder = given
    for outer, key in zip(["value", *place], place):
        holder[outer] = holder = State(dict.items(holder[outer]))
    holder[key] = Unread(path)
body = ast.parse(given["code"].strip()).body
last = [part for part in body if isinstance(part, ast.FunctionDef)
        or isinstance(part, ast.Expr) and isinstance(part.value, ast.Lambda)][-1:]
if not last:
    sys.exit("it defines no function")
exec(compile(ast.Module(body, []), "code", "exec"), names)
run = eval(getattr(last[0], "name", None) or ast.unparse(last[0]), names)
takes = getattr(last[0], "value", last[0]).args
named = [each.arg for each in takes.posonlyargs + takes.args]
# A second parameter with a default keeps that, unless it is called ctx.
wants_ctx = len(named) - len(takes.defaults) == 2 or named[1:2] == ["ctx"]
result = run(given["value"], *[given["ctx"]] * wants_ctx)
with open(file + ".out", "w") as out:
    json.dump(result, out, allow_nan=False)
"""
_MAYBE_LARGE = re.compile(rb"\d{16}|\de\+?\d")


class Exchange(NamedTuple):
    """One run of a program. `argv` starts it."""

    folder: SafeDir
    name: str
    argv: list[str]

    def result(self, limits: Limits) -> ValueResult:
        if (text := self._text("out", limits)) is None:
            return ValueResult(error="It ended without returning.")
        return result_in(text, limits, "parse_bytes")

    def files_read(self, limits: Limits) -> list[str]:
        return (self._text("read", limits) or "").splitlines()

    def _text(self, suffix: str, limits: Limits) -> str | None:
        with suppress(OSError), self.folder.open(f"{self.name}.{suffix}") as file:
            return file.read(limits.parse_bytes + 1).decode(errors="replace")
        return None


@contextmanager
def exchange(
    folder: SafeDir, language: str, source: str | None, value: Any, **more: Any
) -> Iterator[Exchange]:
    """Write the input file, and afterwards remove it with what the program wrote.

    `more` may hold `ctx`, and `unread`: the place and the file of each part left out of `value`.
    With no `source`, the program asks for it, as it asks for an executor's tool calls.
    """
    name, python = f".code-{secrets.token_hex(8)}", str(host_programs().python)
    script = f"const asks = {int(source is None)};{_JAVASCRIPT}"
    program = [python, "-I", "-c", _PYTHON] if language == "python" else ["node", "-e", script]
    folder.write(name, [packed(value, code=source, **more)])
    try:
        yield Exchange(folder, name, [*program, str(folder.root / name)])
    finally:
        for each in (name, f"{name}.out", f"{name}.read"):
            with suppress(OSError):
                folder.unlink(each)


def packed(value: Any, **more: Any) -> bytes:
    """Encode a value, with its numbers of 2^53 or more: the integers by place, and the floats."""
    encoded = msgspec.json.encode(value)
    parts = leaves(value, ("value",)) if _MAYBE_LARGE.search(encoded) else ()
    large = [(at, x) for at, x in parts if isinstance(x, int | float) and abs(x) >= 2**53]
    numbers = {
        "integers": [(at, str(x)) for at, x in large if isinstance(x, int)],
        "floats": [x for _, x in large if isinstance(x, float)],
    }
    return msgspec.json.encode({"value": msgspec.Raw(encoded), **numbers, **more})


def result_in(text: str, limits: Limits, size: str) -> ValueResult:
    """Parse the JSON that code or a tool returned, or say why it is refused."""
    try:
        return ValueResult(load_json(text, limits, "Its result", size))
    except SkillyardError as error:
        return ValueResult(error=str(error) if error.code == "limit" else error.message)
