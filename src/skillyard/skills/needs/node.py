"""Reads JavaScript and TypeScript for their imports, and the programs they start. No I/O."""

import re

from skillyard.core.needs import Need
from skillyard.skills.needs.values import Import, Script

_BUILT_INS = frozenset(
    """
    assert async_hooks buffer bun child_process cluster console constants crypto dgram
    diagnostics_channel dns domain events fs http http2 https inspector module net os path
    perf_hooks process punycode querystring readline repl stream string_decoder sys timers tls
    trace_events tty url util v8 vm wasi worker_threads zlib
    """.split()  # noqa: SIM905
)
# Comments and strings are matched too, so that an import quoted in one is passed over.
_TOKEN = re.compile(
    r"""(?<![\w$.])(?:(?:require|import)\s*\(|import|from)\s*["'](?P<module>[^"'\n]+)["']"""
    r"""|\b(?:execSync|execFile|execFileSync|spawn|spawnSync)\(\s*"""
    r"""(?=["'`](?P<program>[\w+-]+)["'` ])"""
    r"""|//.*|/\*[\s\S]*?(?:\*/|\Z)|\\.|`(?:\\[\s\S]|[^`\\])*`"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
)
_MODULE = re.compile(r"\.\.?/.*|(?:@[\w.-]+/)?\w[\w.-]*(?:/.*)?")


def read_node(file: str, source: str) -> Script:
    script, line, counted = Script({"npm"}), 1, 0
    for token in _TOKEN.finditer(source):
        line, counted = line + source.count("\n", counted, token.end()), token.end()
        module, program = token["module"] or "", token["program"]
        if program:
            script.needs.append(Need("program", program, file, line))
        elif _MODULE.fullmatch(module) and module.partition("/")[0] not in _BUILT_INS:
            script.imports.append(Import("npm", module, line))
    return script
