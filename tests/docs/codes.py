"""Finds each error code in the source."""

import ast
import re
from collections import defaultdict

from manual.source import PACKAGE


def codes_in_source():
    """Map each code to whether it is raised as bad input: `True`, `False`, both, or not known.

    A code is text that is given to a parameter, a field or a variable called `code`. One that is
    built from parts is a pattern, such as `*_not_found`.
    """
    files = (file for file in PACKAGE.rglob("*.py") if "bundled" not in file.parts)
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    errors = _error_classes(nodes)
    places = _code_parameters(nodes) | {name: {0} for name in errors}
    assignments = (node for node in nodes if isinstance(node, ast.Assign))
    constants = {_name(x.targets[0]): x.value for x in assignments if _name(x.targets[0]).isupper()}
    found = defaultdict(set)
    for node in nodes:
        kinds = set()
        match node:
            case ast.Assign([ast.Name("code")], value):
                given = [value]
            case ast.Assign([ast.Tuple([ast.Name("code"), *_])], ast.Tuple([value, *_])):
                given = [value]
            case ast.Call(function, arguments, keywords):
                named = {each.arg: each.value for each in keywords}
                given = [named.get("code"), *_given_as_code([function, *arguments], places)]
                if _name(function) in (*errors, "bad_input"):
                    kinds = {_name(function) == "bad_input" or "bad_input" in named}
            case _:
                continue
        for code in (code for value in given for code in _texts(value, constants)):
            if re.fullmatch(r"[a-z_*]{4,}", code):
                found[code] |= kinds
    return found


def _name(node):
    return getattr(node, "id", "") or getattr(node, "attr", "") or getattr(node, "name", "")


def _error_classes(nodes):
    """Name `SkillyardError`, and each subclass that has no constructor of its own."""
    classes = [x for x in nodes if isinstance(x, ast.ClassDef)]
    classes = [x for x in classes if "__init__" not in map(_name, x.body)]
    errors = {"SkillyardError"}
    while more := {x.name for x in classes if errors & {*map(_name, x.bases)}} - errors:
        errors |= more
    return errors


def _code_parameters(nodes):
    """Map the name of each function and struct that takes a `code` to that argument's positions."""
    places = defaultdict(set)
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names = [each.arg for each in node.args.args if each.arg != "self"]
        elif isinstance(node, ast.ClassDef):
            names = [each.target.id for each in node.body if isinstance(each, ast.AnnAssign)]
        else:
            continue
        if "code" in names:
            places[node.name].add(names.index("code"))
    return places


def _given_as_code(parts, places):
    """Yield a call's codes. The function may be an argument itself, as in `partial(f, code)`."""
    for start, part in enumerate(parts, 1):
        for place in places.get(_name(part), ()):
            yield from parts[start + place : start + place + 1]


def _texts(value, constants):
    match value:
        case ast.Constant(str(text)):
            yield text
        case ast.IfExp(_, one, other):
            yield from (*_texts(one, constants), *_texts(other, constants))
        case ast.Name(name) if name in constants:
            yield from _texts(constants[name], constants)
        case ast.JoinedStr(parts):
            yield "".join(part.value if isinstance(part, ast.Constant) else "*" for part in parts)
