"""Finds the packages that a skill declares, and those that its scripts import. No I/O.

`files` are paths in a skill, and `read` gives one's bytes. Nothing is run, and a file that cannot
be parsed gives what can be made out of it.
"""

import ast
import json
import re
import sys
import tomllib
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any, Literal

import msgspec

from skillyard.core.text import decode, unix_lines

Ecosystem = Literal["python", "node"]
Read = Callable[[str], bytes]


class Requirement(msgspec.Struct, frozen=True):
    name: str
    specifier: str
    """All that follows the name: `[cli]>=2; os_name == "posix"`, `^4.1.0`, or a URL."""


class DependencyFile(msgspec.Struct, frozen=True):
    file: str
    ecosystem: Ecosystem
    requirements: list[Requirement]
    error: str = ""
    """Why the file could not be parsed, if so."""


class Import(msgspec.Struct, frozen=True):
    module: str
    ecosystem: Ecosystem
    file: str
    line: int
    optional: bool = False
    """The script catches the failure to import it, and goes on."""

    @property
    def package(self) -> str:
        """The package that usually provides the module."""
        return distribution_of(self.module) if self.ecosystem == "python" else self.module

    def is_among(self, packages: Iterable[str]) -> bool:
        """Whether one of these packages, of the same ecosystem, seems to provide the module."""
        if self.ecosystem == "node":
            return self.package in packages
        # Loosely, as `google` comes from google-auth and `cv2` from opencv-python-headless.
        wanted = (_bare(self.module), _bare(self.package))
        return any(part in _bare(name) for name in packages for part in wanted)


_DISTRIBUTIONS = dict(
    pair.split("=")
    for pair in """
    attr=attrs Bio=biopython bs4=beautifulsoup4 Crypto=pycryptodome cv2=opencv-python
    dateutil=python-dateutil docx=python-docx dotenv=python-dotenv faiss=faiss-cpu
    ffmpeg=ffmpeg-python fitz=PyMuPDF fpdf=fpdf2 frontmatter=python-frontmatter git=GitPython
    github=PyGithub googleapiclient=google-api-python-client grpc=grpcio jwt=PyJWT
    magic=python-magic markdown_it=markdown-it-py mpl_toolkits=matplotlib MySQLdb=mysqlclient
    odf=odfpy OpenSSL=pyOpenSSL pdfminer=pdfminer.six PIL=pillow pkg_resources=setuptools
    pptx=python-pptx psycopg2=psycopg2-binary ruamel=ruamel.yaml serial=pyserial skbio=scikit-bio
    skimage=scikit-image sklearn=scikit-learn slugify=python-slugify umap=umap-learn usb=pyusb
    websocket=websocket-client whisper=openai-whisper win32com=pywin32 yaml=PyYAML zmq=pyzmq
    """.split()  # noqa: SIM905
)
# With the modules of Pythons newer than the oldest that we run on.
_STANDARD = sys.stdlib_module_names | {"__main__", "annotationlib", "compression"}
_NODE_BUILT_INS = frozenset(
    """
    assert async_hooks buffer bun child_process cluster console constants crypto dgram
    diagnostics_channel dns domain events fs http http2 https inspector module net os path
    perf_hooks process punycode querystring readline repl stream string_decoder sys timers tls
    trace_events tty url util v8 vm wasi worker_threads zlib
    """.split()  # noqa: SIM905
)
_NODE_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")

_SCRIPT_BLOCK = re.compile(r"^# /// script *\n((?:#(?: .*)?\n)*?)# /// *$", re.MULTILINE)
_REQUIREMENTS_FILE = re.compile(r"requirements([-_.].*)?\.txt")
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*([\[(<>=!~;@].*)?")
_PYTHON_IMPORT = re.compile(r"\s*(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?:$|,| as ))")
# Comments and strings are matched too, so that an import quoted in one is passed over.
_NODE_TOKEN = re.compile(
    r"""(?<![\w$.])(?:(?:require|import)\s*\(|import|from)\s*["']([^"'\n]+)["']"""
    r"""|//.*|/\*[\s\S]*?(?:\*/|\Z)|\\.|`(?:\\[\s\S]|[^`\\])*`"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
)
_NODE_PACKAGE = re.compile(r"((?:@[\w.-]+/)?\w[\w.-]*)(?:/.*)?")


def distribution_of(module: str) -> str:
    """Guess the distribution that provides a top-level Python module."""
    return _DISTRIBUTIONS.get(module, module.replace("_", "-"))


def declared(files: Collection[str], read: Read) -> list[DependencyFile]:
    """Read each PEP 723 block, requirements file, pyproject.toml and package.json, by path."""
    manifests = []
    for file in sorted(files):
        ecosystem: Ecosystem = "node" if file.endswith(".json") else "python"
        try:
            if (requirements := _requirements_in(file, read)) is not None:
                manifests.append(DependencyFile(file, ecosystem, requirements))
        except (ValueError, RecursionError) as error:
            manifests.append(DependencyFile(file, ecosystem, [], str(error)))
    return manifests


def _requirements_in(file: str, read: Read) -> list[Requirement] | None:
    name = PurePosixPath(file).name
    if name == "package.json":
        package = msgspec.convert(json.loads(text_of(read(file))), dict[str, Any])
        groups = [package.get(key, {}) for key in ("devDependencies", "dependencies")]
        development, runtime = msgspec.convert(groups, list[dict[str, str]])
        return [Requirement(*item) for item in (development | runtime).items()]
    if _REQUIREMENTS_FILE.fullmatch(name):
        lines = text_of(read(file)).replace("\\\n", " ").split("\n")
        return _parsed([re.split(r"(?:^|\s)(?:#|--)", line)[0] for line in lines])
    if name == "pyproject.toml":
        table = tomllib.loads(text_of(read(file))).get("project", {})
    elif name.endswith(".py") and (block := _SCRIPT_BLOCK.search(text_of(read(file)))):
        table = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1]))
    else:
        return None
    dependencies = msgspec.convert(table, dict[str, Any]).get("dependencies", [])
    return _parsed(msgspec.convert(dependencies, list[str]))


def _parsed(lines: list[str]) -> list[Requirement]:
    """Parse the lines that name a package. Options, paths and URLs never reach an installer."""
    matches = (_REQUIREMENT.fullmatch(line.strip()) for line in lines)
    return [Requirement(match[1], match[2] or "") for match in matches if match]


def imported(files: Collection[str], read: Read) -> list[Import]:
    """List each import of a third-party module, by path and line."""
    scripts = [PurePosixPath(file) for file in files if file.endswith(".py")]
    packages = {path.parent for path in scripts if path.stem == "__init__"}
    # Scripts edit sys.path, so any folder may be on it, but hardly one that is a package.
    own = {folder.name for path in scripts for folder in path.parents}
    own |= {path.stem for path in scripts if path.parent not in packages}
    imports: list[Import] = []
    for file in sorted(files):
        if file.endswith(".py"):
            folder = PurePosixPath(file).parent
            known = _STANDARD | own | {path.stem for path in scripts if path.parent == folder}
            source = text_of(read(file))
            if "SKILLYARD_LIBRARIES" in source:  # where commands find Skillyard's own chardet
                known |= {"chardet"}
            imports += [
                Import(module, "python", file, line, optional)
                for module, line, optional in _python_imports(source)
                if module not in known
            ]
        elif file.endswith(_NODE_SUFFIXES) and not file.endswith((".min.js", ".d.ts")):
            imports += _node_imports(file, text_of(read(file)))
    return imports


def _python_imports(source: str) -> list[tuple[str, int, bool]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(_walk(ast.parse(source), optional=False))
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # perhaps a newer Python's
        matches = enumerate(map(_PYTHON_IMPORT.match, source.split("\n")), 1)
        return [(match[1] or match[2], line, False) for line, match in matches if match]


def _walk(node: ast.AST, optional: bool) -> Iterator[tuple[str, int, bool]]:
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Import(names=names):
            yield from ((alias.name.partition(".")[0], node.lineno, optional) for alias in names)
        case ast.ImportFrom(module=str(module), level=0):
            yield module.partition(".")[0], node.lineno, optional
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            children = [*node.orelse]
        case ast.Try(body=body, handlers=handlers) if any(map(_survives_import_error, handlers)):
            for statement in body:
                yield from _walk(statement, optional=True)
            children = children[len(body) :]
    for child in children:
        if not isinstance(child, ast.expr):
            yield from _walk(child, optional)


def _survives_import_error(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else ""
    gives_up = re.search(r"\braise\b|\bexit\(", ast.unparse(handler))
    return bool(re.search("ImportError|ModuleNotFoundError", caught)) and not gives_up


def _node_imports(file: str, source: str) -> Iterator[Import]:
    for token in _NODE_TOKEN.finditer(source):
        package = _NODE_PACKAGE.fullmatch(token[1] or "")
        if package and package[1] not in _NODE_BUILT_INS:
            yield Import(package[1], "node", file, source.count("\n", 0, token.end()) + 1)


def _bare(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def text_of(data: bytes) -> str:
    return unix_lines(decode(data) or "")
