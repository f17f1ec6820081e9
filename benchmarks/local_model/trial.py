"""Puts one request to the model, and judges the result by its own reading of the ledger."""

import re
import time
from decimal import Decimal
from pathlib import Path

from benchmarks.local_model.request import Request
from skillyard import Skillyard
from skillyard.core.events import Prepared, Settled
from skillyard.core.messages import ToolCall, ToolResult

_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_FILE = re.compile(r"[\w-]+\.[a-z]{2,5}\b")
_WORD = re.compile(rf"{_FILE.pattern}|{_NUMBER.pattern}")


def attempt(
    yard: Skillyard, request: Request, folder: Path, session: str | None = None, shown: str = ""
) -> tuple[list[str], list[str]]:
    """Print how it went. Return what is wrong, and what the answer has that was never shown."""
    folder.mkdir()
    for name, content in request.files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    print(f"> {request.prompt}", flush=True)
    started, out = time.monotonic(), folder / "out"
    files = [folder / name for name in request.files]
    result = yard.run(request.prompt, files=files, out=out, session=session)
    shown += f"\n{request.prompt} {' '.join(request.files)}"
    for event in yard.runs.events(result.run_id):
        match event.data:
            case Prepared(action=ToolCall() as call):
                print(f"  {call.name} {call.arguments}")
                typed = [n for n in _NUMBER.findall(call.arguments) if len(n) > 1]
            case Settled(result=ToolResult() as given):
                # A figure that the model typed into a call is not shown to it by that call.
                shown += " ".join(["", *(w for w in _WORD.findall(given.text) if w not in typed)])
                print(f"    {'failed: ' * given.is_error}{given.text[-120:]!r}")

    answer = str(result.output or "")
    faults = [result.error.message] if result.error else []
    faults += [f"does not say {each}" for each in _absent(request.says, answer)]
    for name, patterns in request.writes.items():
        if (out / name).is_file():
            text = (out / name).read_text(errors="replace")
            faults += [f"{name} lacks {each}" for each in _absent(patterns, text)]
        else:
            faults.append(f"did not write {name}")
    shown += " ".join(["", *(path.name for path in out.rglob("*"))])
    known = set(map(_value, _NUMBER.findall(shown)))
    unlisted = re.sub(r"(?m)^ *\d+[.)] ", "", answer)
    invented = [each for each in _NUMBER.findall(unlisted) if _value(each) not in known]
    invented += [each for each in _FILE.findall(answer) if each not in shown]
    print(f"  {result.usage}")
    print(f"  Answer: {answer}", *result.warnings, sep="\n  ")
    print(
        f"  {'FAIL' if faults else 'PASS'} in {time.monotonic() - started:.0f} s", *faults, sep="; "
    )
    print(f"  Never shown: {', '.join(invented)}\n" if invented else "", flush=True)
    if request.then:
        later = attempt(yard, request.then, folder / "then", result.session_id, shown)
        return faults + later[0], invented + later[1]
    return faults, invented


def _absent(patterns: list[str], text: str) -> list[str]:
    return [pattern for pattern in patterns if not re.search(pattern, text, re.IGNORECASE)]


def _value(number: str) -> Decimal:
    return Decimal(number.replace(",", ""))
