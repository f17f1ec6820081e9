"""Parses a workflow's code in the sandbox, as the runners would, and runs none of it."""

import shutil
from contextlib import aclosing
from pathlib import Path
from tempfile import gettempdir

from skillyard.core.errors import SkillyardError
from skillyard.core.json_text import Place
from skillyard.core.paths import this_project
from skillyard.core.settings import Settings
from skillyard.core.text import shorten
from skillyard.sandbox.readable import host_programs
from skillyard.sandbox.select import select_sandbox
from skillyard.workflows import document as d
from skillyard.workflows import graph
from skillyard.workflows.checking.findings import Findings
from skillyard.workflows.code_sandbox import CodeSandbox

# Each is run like a `code` step. It gives what is wrong with each source, or "".
_PARSERS = {
    "javascript": """
({ sources }) => sources.map((source) => {
  const compile = (body) => new (async () => {}).constructor("state", "input", "require", body);
  try { compile(`return (${source.trim().replace(/;$/, "")}\\n)`); }
  catch { try { compile(source); } catch (error) { return error.message; } }
  return "";
})
""",
    "python": """
import ast
def fault(source):
    try:
        tree = ast.parse(source.strip())
        compile(tree, "the code", "exec")
    except Exception as error:
        return str(error).replace("<unknown>", "the code")
    parts = [part.value if isinstance(part, ast.Expr) else part for part in tree.body]
    defines = any(isinstance(part, (ast.FunctionDef, ast.Lambda)) for part in parts)
    return "" if defines else "it defines no function"
lambda state: [fault(source) for source in state["sources"]]
""",
}


async def check_syntax(workflow: d.Workflow, settings: Settings, found: Findings) -> None:
    for language, sources in _sources(workflow).items():
        await _check(language, sources, settings, found)


def _sources(workflow: d.Workflow) -> dict[str, dict[Place, str]]:
    """Return each source by its language and its place."""
    sources: dict[str, dict[Place, str]] = {}
    for place, node in graph.walk(workflow):
        if isinstance(node, d.Code | d.Call) and node.code:
            language = node.language if isinstance(node, d.Code) else "javascript"
            sources.setdefault(language, {})[(*place, "code")] = node.code
    return sources


async def _check(
    language: str, sources: dict[Place, str], settings: Settings, found: Findings
) -> None:
    first, folders = next(iter(sources)), ":".join(map(str, host_programs().path))
    is_cluster = bool(settings.database)  # its workers may have what this machine lacks
    if language == "javascript" and not is_cluster and not shutil.which("node", path=folders):
        message = "JavaScript needs Node, which is not installed."
        found.add(first, "node_missing", message, "Install it, or write `language: python`.")
        return
    try:
        faults = await _faults(language, list(sources.values()), settings)
    except SkillyardError as error:
        found.warn(first, f"The code could not be parsed here. {error.message}")
        return
    for place, fault in zip(sources, faults, strict=True):
        if fault:
            message = f"The code does not parse as {language}: {shorten(fault, 300)}."
            is_python = language == "javascript" and sources[place].startswith(("lambda", "def "))
            fix = "Add `language: python`." if is_python else "Correct it."
            found.add(place, "invalid_code", message, fix)


async def _faults(language: str, sources: list[str], settings: Settings) -> list[str]:
    backend = await select_sandbox(settings.sandbox, settings.plugins)
    sandbox = CodeSandbox(backend, Path(gettempdir()).resolve(), settings.limits, this_project())
    async with aclosing(sandbox):
        result = (await sandbox.run(language, _PARSERS[language], {"sources": sources}, "")).result
    if result.error is not None:
        raise SkillyardError("code_transform_failed", result.error)
    return list(result.value)
