"""The reference of the Python library, from its signatures and docstrings."""

import inspect
import re
from collections import defaultdict
from importlib import import_module
from typing import get_args, is_typeddict

import skillyard
from manual.markdown import joined, names, prose, table
from manual.source import field_docs
from skillyard import Skillyard


def signatures(*public):
    """Show each of these names of `skillyard`, with its parameters and its docstring."""
    parts = []
    for name in public:
        value = getattr(skillyard, name)
        call = _call(name, value.__init__ if inspect.isclass(value) else value)
        parts += [f"**`{call}`**", prose(inspect.getdoc(value))]
    return joined(parts)


def methods(owner):
    """Describe the methods of a class of `skillyard`, or with `groups` those of `yard.*`."""
    if owner != "groups":
        return _method_table(getattr(skillyard, owner), inspect.getdoc)
    parts = []
    for name, kind in groups().items():
        parts += [f"### yard.{name}", prose(inspect.getdoc(kind)), _method_table(kind, _summary)]
    return joined(parts)


def groups():
    """Map `runs`, `sessions` and so on to their classes."""
    found = {}
    for name, member in vars(Skillyard).items():
        returned = member.fget.__annotations__["return"] if isinstance(member, property) else None
        if isinstance(returned, str):  # in quotes, since its module is imported on first use
            kind = getattr(import_module(f"skillyard.api.{name}"), returned)
            found |= {name: kind} if _is_public(name, kind) else {}
    return found


def public_methods(kind):
    """Return a class's public methods by name, without the async form of one that has both."""
    found = {name: each for name, each in vars(kind).items() if inspect.isfunction(each)}
    twins = {getattr(each, "__wrapped__", None) for each in found.values()}
    return {name: x for name, x in found.items() if x not in twins and _is_public(name, x)}


def options():
    """List the keyword options that several methods share, with the methods that take each."""
    takers, docs = defaultdict(list), {}
    for prefix, kind in [("", Skillyard), *((f"{name}.", x) for name, x in groups().items())]:
        for name, method in public_methods(kind).items():
            for each in get_args(method.__annotations__.get("options")):
                docs |= _option_docs(each)
                for option in each.__annotations__:
                    takers[option].append(prefix + name)
    by_takers = defaultdict(list)
    for option, each in takers.items():
        by_takers[names(each)].append((f"`{option}`", prose(docs[option])))
    return joined(
        f"Taken by {each}:\n\n{table(['Option', 'Meaning'], rows)}"
        for each, rows in by_takers.items()
    )


def fields(*public):
    """Describe each field of a class, and then those that its subclasses add."""
    rows = [
        (f"`{field}`", prose(text), f"`{name}`" if name != public[0] else "")
        for name in public
        for field, text in field_docs(getattr(skillyard, name)).items()
    ]
    return table(["Field", "Holds", "Only in"], rows)


def values(*public):
    """Describe each of these classes in one row."""
    kinds = {name: getattr(skillyard, name) for name in public}
    rows = [
        (f"`{name}`", prose(inspect.getdoc(kind)), names(kind.__struct_fields__))
        for name, kind in kinds.items()
    ]
    return table(["Class", "Is", "Fields"], rows)


def _is_public(name, value):
    return not name.startswith("_") and not (value.__doc__ or "").startswith("Internal:")


def _summary(value):
    return inspect.getdoc(value).partition("\n\n")[0]


def _method_table(kind, describe):
    rows = [
        (f"`{_call(name, method)}`", prose(describe(method)))
        for name, method in public_methods(kind).items()
    ]
    return table(["Method", "Does"], rows)


def _call(name, function):
    """Write a function's name and parameters, without their types. A default function is `...`."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return name + re.sub(r"<function .*? at \w+>", "...", str(inspect.Signature(parameters)))


def _option_docs(kind):
    """Map each key of a TypedDict to its docstring, which may be in a base of the same module."""
    classes = filter(is_typeddict, vars(inspect.getmodule(kind)).values())
    docs = {key: text for each in classes for key, text in field_docs(each).items()}
    return {key: docs[key] for key in kind.__annotations__}
