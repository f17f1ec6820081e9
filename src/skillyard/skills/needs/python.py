"""Reads Python for its imports, and for the programs and scripts that it starts. No I/O."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator

from skillyard.core.needs import Need
from skillyard.skills.needs.manifests import read_manifest
from skillyard.skills.needs.values import Import, Script, line_at

# The standard library, with the modules that Pythons after 3.11 add.
STANDARD = sys.stdlib_module_names | {"__main__", "annotationlib", "compression"}

_IMPORT = re.compile(r"\s*(?:from ([\w.]+) import |import ([\w.]+)(?:$|,| as ))")
_STARTS = re.compile(
    r"(?:\bsubprocess\.(?:run|call|check_call|check_output|Popen)\(|\bos\.(?:system|popen)\("
    r"|\bcreate_subprocess_(?:exec|shell)\(|(?:cmd|command) = (?=\[))"
    r"""\s*(?:[\[(]\s*)?f?["']([\w+-]+)["' ]"""
)
_SCRIPT = re.compile(r"""["']([\w./-]+\.(?:py|sh|[mc]?js))["']""")
# What pandas and Beautiful Soup import only once one of these is used.
_IMPLIED = {
    r"\.(?:read_excel|to_excel|ExcelWriter|ExcelFile)\(": "openpyxl",
    r"\.(?:read|to)_(?:parquet|feather)\(": "pyarrow",
    r"\.to_markdown\(": "tabulate",
    r"""\.read_html\(|BeautifulSoup\(.{0,200}["'](?:lxml|xml)["']""": "lxml",
}


def read_python(file: str, source: str) -> Script:
    script = Script({"python"})
    if block := read_manifest(file, source):
        script.needs, script.python = list(block.needs), block.python
    try:
        with warnings.catch_warnings(action="ignore"):
            imports = list(_imports(ast.parse(source), optional=False, lazy=False))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:  # or a newer Python's
        script.error = f"It does not parse as Python: {error}"
        lines = enumerate(map(_IMPORT.match, source.split("\n")), 1)
        imports = [Import("python", found[1] or found[2], line) for line, found in lines if found]
    if any(each.module.startswith(("pandas", "bs4")) for each in imports):
        imports += _implied(source)
    # Commands find Skillyard's own chardet through this variable.
    given = STANDARD | {"chardet"} if "SKILLYARD_LIBRARIES" in source else STANDARD
    script.imports = [each for each in imports if each.module.partition(".")[0] not in given]
    if "subprocess" in source or "os.system" in source or "os.popen" in source:
        code = re.sub(r"(?m)^[ \t]*(#|>>>).*", "", source)
        for call in _STARTS.finditer(code):
            script.needs.append(Need("program", call[1], file, line_at(code, call.start(1))))
        script.runs = _SCRIPT.findall(code)
    return script


def _imports(node: ast.AST, optional: bool, lazy: bool) -> Iterator[Import]:
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Import(names=names):
            yield from (Import("python", each.name, node.lineno, optional, lazy) for each in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            parent = "." * level + (f"{module}." if module else "")
            for each in names:  # any of which may be a module
                yield Import("python", parent + each.name, node.lineno, optional, lazy)
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            children = [*node.orelse]
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            lazy = True
        case ast.Try(body=body, handlers=handlers) if any(map(_survives_import_error, handlers)):
            for statement in body:
                yield from _imports(statement, True, lazy)
            children = children[len(body) :]
    for child in children:
        if not isinstance(child, ast.expr):
            yield from _imports(child, optional, lazy)


def _survives_import_error(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    gives_up = re.search(r"\braise\b|\bexit\(", ast.unparse(handler))
    return bool(re.search(r"ImportError|ModuleNotFoundError|\bException", caught)) and not gives_up


def _implied(source: str) -> Iterator[Import]:
    for sign, module in _IMPLIED.items():
        if found := re.search(sign, source):
            yield Import("python", module, line_at(source, found.start()), optional=True)
