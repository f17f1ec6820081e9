"""Splits shell into its simple commands, with tree-sitter. No I/O."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_PLAIN_WORDS = re.compile(r"(?!time )[\w./ :,+@-]*")


class Command(msgspec.Struct):
    words: list[str]
    """Without their quotes. Variables are left as they were typed."""
    line: int = 1
    stdin: str = ""
    """Its here-document."""
    stdout: str = ""
    """The file that the here-document is written to."""


class Shell(msgspec.Struct):
    commands: list[Command] = []
    """In order. An assignment is a command of one word."""
    functions: set[str] = set()
    has_error: bool = False


def parse_shell(source: str) -> Shell:
    if _PLAIN_WORDS.fullmatch(source):  # so that `ls` does not load the parser
        return Shell([Command(source.split())])
    from tree_sitter import Parser

    root = Parser(_bash()).parse(source.encode(errors="replace")).root_node
    shell = Shell(has_error=root.has_error)
    documents: dict[int, Node] = {}
    for node in _descendants(root):
        match node.type:
            case "function_definition":
                shell.functions.add(_text(node.child_by_field_name("name")))
            case "redirected_statement":
                documents |= _here_documents(node)
            case "command" | "variable_assignment":
                command = Command(_words(node), node.start_point[0] + 1)
                if document := documents.get(node.id):
                    command.stdin = _text(_child(document, "heredoc_body"))
                    command.stdout = _destination(document)
                shell.commands.append(command)
    return shell


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _descendants(root: "Node") -> Iterator["Node"]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def _here_documents(statement: "Node") -> dict[int, "Node"]:
    """Map the id of the command that reads a statement's here-document to that document."""
    if not (document := _child(statement, "heredoc_redirect")):
        return {}
    reader = statement.named_children[0]
    if (pipe := _child(document, "pipeline")) and _text(reader) == "cat":
        reader = pipe
    while reader.type in ("list", "pipeline"):
        reader = reader.named_children[-1]
    return {reader.id: document}


def _destination(document: "Node") -> str:
    redirect = _child(document, "file_redirect") or _child(document.parent, "file_redirect")
    return _unquoted(redirect.named_children[-1]) if redirect and redirect.named_children else ""


def _words(node: "Node") -> list[str]:
    if node.type == "variable_assignment":
        value = node.child_by_field_name("value")
        return [f"{_text(node.child_by_field_name('name'))}={_unquoted(value) if value else ''}"]
    parts = node.children_by_field_name("name") + node.children_by_field_name("argument")
    return [_unquoted(part) for part in parts]


def _unquoted(node: "Node") -> str:
    match node.type:
        case "command_name" | "concatenation":
            return "".join(map(_unquoted, node.children))
        case "raw_string":
            return _text(node)[1:-1]
        case "string":
            return re.sub(r'\\([\\"$`])', r"\1", _text(node)[1:-1])
    return _text(node)


def _child(node: "Node | None", kind: str) -> "Node | None":
    return next((each for each in node.children if each.type == kind), None) if node else None


def _text(node: "Node | None") -> str:
    return node.text.decode(errors="replace") if node and node.text else ""
