"""Runs a workflow's own code in the sandbox. Its input and its result travel as files."""

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from skillyard.core.bounded import abounded
from skillyard.core.errors import SkillyardError
from skillyard.core.events import ValueResult
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.json_text import leaves, load_json
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolCall
from skillyard.core.text import shorten
from skillyard.sandbox.policy import Policy
from skillyard.sandbox.readable import exposed_folders, host_programs, with_hidden_folders
from skillyard.storage.journal import Facts
from skillyard.workflows import document as d
from skillyard.workflows.context import Frame
from skillyard.workflows.state import State, as_text, without_values

# The code is a function, or else the body of one. A Number holds integers only up to 2^53, so
# larger ones go in and out as BigInt, and a Number that may have been rounded is refused.
_JAVASCRIPT = """
const fs = require("fs"), file = process.argv[1], Async = (async () => {}).constructor;
const given = JSON.parse(fs.readFileSync(file, "utf8"));
for (const [place, digits] of given.integers)
  place.slice(0, -1).reduce((part, key) => part[key], given)[place.at(-1)] = BigInt(digits);
const { code, value } = given, floats = new Set(given.floats), places = new Map(), mark = file;
function exact(key, part) {
  const place = places.has(this) ? `${places.get(this)}.${key}` : "result";
  if (typeof part === "object") places.set(part, place);
  if (typeof part === "bigint") return mark + part;
  if (typeof part !== "number") return part;
  if (!Number.isFinite(part)) throw new Error(`${place} is ${part}, which JSON cannot carry`);
  if (Math.abs(part) <= Number.MAX_SAFE_INTEGER) return part;
  if (floats.has(part)) return mark + part.toExponential();
  throw new Error(`${place} is past 2^53, so it may have been rounded: use BigInt`);
}
const compile = (body) => new Async("state", "input", "require", body);
(async () => {
  let run;
  try { run = compile(`return (${code.trim().replace(/;$/, "")}\\n)`); }
  catch { run = compile(code); }
  const first = await run(value, value, require);
  const result = typeof first === "function" ? await first(value) : first;
  if (result === undefined) throw new Error("it returned nothing");
  const [head, ...rest] = JSON.stringify(result, exact).split(JSON.stringify(mark).slice(0, -1));
  fs.writeFileSync(file + ".out", head + rest.map((text) => text.replace('"', "")).join(""));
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
given, names = json.load(open(sys.argv[1], encoding="utf-8")), {}
body = ast.parse(given["code"].strip()).body
last = [part for part in body if isinstance(part, ast.FunctionDef)
        or isinstance(part, ast.Expr) and isinstance(part.value, ast.Lambda)][-1:]
if not last:
    sys.exit("it defines no function")
exec(compile(ast.Module(body, []), "code", "exec"), names)
run = eval(getattr(last[0], "name", None) or ast.unparse(last[0]), names)
json.dump(run(given["value"]), open(sys.argv[1] + ".out", "w"), allow_nan=False)
"""
ALLOW_FIX = "Turn off read_only, and take bash out of disable_tools."
_MAYBE_LARGE = re.compile(rb"\d{16}|\de\+?\d")


async def transform(node: d.Code, state: State, frame: Frame) -> State:
    """Run a `code` step. It has no workspace, network or secrets, so it is safe to repeat."""
    context, limits, journal = frame.context, frame.context.limits, frame.context.journal
    if (sandbox := context.sandbox) is None:
        raise SkillyardError("commands_disabled", "The settings allow no code.", ALLOW_FIX)

    async def act() -> tuple[ValueResult, Facts]:
        with TemporaryDirectory(dir=context.workspace.folder, ignore_cleanup_errors=True) as name:
            policy = with_hidden_folders(
                _isolated_policy(Path(name), limits), exposed_folders([journal.started.project])
            )
            with exchange(SafeDir(policy.tmp), node.language, node.code, state) as (argv, read):
                outcome = await sandbox.run(argv, policy)
                if outcome.limit:
                    return ValueResult(error=str(limits.exceeded(outcome.limit, "It"))), ()
                if outcome.exit_code:
                    lines = outcome.stderr.last_text().strip().splitlines()
                    said = lines[-1] if lines else f"exit code {outcome.exit_code}"
                    return ValueResult(error=said), ()
                return read(limits), ()

    action = ToolCall("code", "code", as_text({"state": d.digest(state)}))
    async with context.budget.slots:
        result = await journal.effect(frame.path, action, act, repeatable=True)
    if result.error is not None:
        said = await abounded(limits, "Its error", without_values, result.error, state)
        cause = shorten(said, 300).rstrip(".")
        raise SkillyardError("code_transform_failed", f"The code failed: {cause}.", "Correct it.")
    if node.as_ is None and isinstance(result.value, dict):
        return result.value
    return {node.as_ or node.label: result.value}


@contextmanager
def exchange(
    folder: SafeDir, language: str, source: str, value: Any
) -> Iterator[tuple[list[str], Callable[[Limits], ValueResult]]]:
    """Write the input file. Yield the command that runs `source`, and a reader of its result."""
    name = f".code-{secrets.token_hex(8)}"
    given = {"code": source, "value": value}
    if language == "python":
        program = [str(host_programs().python), "-I", "-c", _PYTHON]
    else:
        program, given = ["node", "-e", _JAVASCRIPT], given | _large_numbers(value)
    folder.write(name, [msgspec.json.encode(given)])

    def read(limits: Limits) -> ValueResult:
        try:
            with folder.open(f"{name}.out") as file:
                text = file.read(limits.parse_bytes + 1).decode(errors="replace")
        except OSError:
            return ValueResult(error="It ended without returning.")
        return result_in(text, limits, "parse_bytes")

    try:
        yield [*program, str(folder.root / name)], read
    finally:
        for each in (name, f"{name}.out"):
            with suppress(OSError):
                folder.unlink(each)


def result_in(text: str, limits: Limits, size: str) -> ValueResult:
    """Parse the JSON that code or a tool returned, or say why it is refused."""
    try:
        return ValueResult(load_json(text, limits, "Its result", size))
    except SkillyardError as error:
        return ValueResult(error=str(error) if error.code == "limit" else error.message)


def _large_numbers(value: Any) -> dict[str, Any]:
    """Find the numbers of 2^53 or more: the integers with their places, and the floats."""
    parts = leaves(value, ("value",)) if _MAYBE_LARGE.search(msgspec.json.encode(value)) else ()
    large = [(at, x) for at, x in parts if isinstance(x, int | float) and abs(x) >= 2**53]
    return {
        "integers": [(at, str(x)) for at, x in large if isinstance(x, int)],
        "floats": [x for _, x in large if isinstance(x, float)],
    }


def _isolated_policy(folder: Path, limits: Limits) -> Policy:
    programs = host_programs()
    return Policy(
        cwd=folder,
        readable=programs.readable,
        writable=(folder,),
        tmp=folder,
        environment={"PATH": ":".join(map(str, programs.path)), "LANG": "C.UTF-8"},
        timeout_s=limits.command_seconds,
        limits=limits,
    )
