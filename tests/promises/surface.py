"""All that is public, one line a name. `python -m tests.promises.surface` records the new ones."""

import hashlib
import inspect
import os
import pkgutil
import re
import tempfile
import typing
from importlib import import_module
from pathlib import Path

import click
import msgspec
from litestar.testing import TestClient

import skillyard
from skillyard.cli.main import cli
from skillyard.core.events import LIVE, STORED
from skillyard.core.settings import Settings
from skillyard.server.app import create_routes
from skillyard.storage.dialect import POSTGRES, SQLITE
from skillyard.storage.schema import migrations
from skillyard.testing import ScriptedModel

RECORD = Path(__file__).with_name("surface.txt")
# docs/python.md says that these are not public.
PRIVATE = re.compile(
    r"skillyard\.(Scope\.(key|from_key)|Worker\.wake|Worker\(clock)|skillyard\.tool -> "
)


def surface():
    parts = (_python(), _commands(cli, "$ skillyard"), _routes(), _tools(), _formats())
    return {line for part in parts for line in part if not PRIVATE.match(line)}


def recorded():
    return set(RECORD.read_text().splitlines())


def _python():
    for name in ("skillyard", "skillyard.plugin", "skillyard.testing"):
        module = import_module(name)
        for public in module.__all__:
            yield from _value(f"{name}.{public}", getattr(module, public))
    with skillyard.Skillyard(ScriptedModel()) as yard:
        for name in dir(yard):
            if _is_ours(kind := type(getattr(yard, name))) and not re.match("_|settings", name):
                yield from _members(f"skillyard.Skillyard.{name}", kind)


def _value(name, value):
    yield name
    if inspect.isfunction(value):
        yield from _function(name, value)
    elif inspect.isclass(value) and _is_ours(value):
        if "__init__" in vars(value) and not getattr(value, "_is_protocol", False):
            yield from _function(name, value.__init__)
        yield from _members(name, value)


def _members(name, kind):
    for owner in filter(_is_ours, kind.__mro__):
        twins = [getattr(value, "__wrapped__", None) for value in vars(owner).values()]
        for member, value in vars(owner).items():
            if inspect.iscoroutinefunction(value) and value in twins:
                yield f"{name}.{member}"  # its blocking form has the rest
            elif not member.startswith("_"):
                yield from _value(f"{name}.{member}", value)


def _function(name, function):
    """A call that works today must go on working: so each position, and each default, counts."""
    function = inspect.unwrap(function)
    hints = typing.get_type_hints(function, _RESULTS | function.__globals__)
    parameters = (p for p in inspect.signature(function).parameters.values() if p.name != "self")
    for place, each in enumerate(parameters, 1):
        if each.kind is each.VAR_KEYWORD:
            for options in typing.get_args(hints[each.name]):
                yield from (f"{name}({key}=)" for key in options.__annotations__)
            continue
        yield f"{name}({each.name}{'' if each.default is each.empty else '='})"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{name}({each.name}) is argument {place}"
    yield from _fields(f"{name} -> ", hints.get("return"), skip=_EXPORTED)


def _fields(name, kind, skip=frozenset()):
    """Of a struct, and of those in it."""
    for inner in typing.get_args(kind):
        yield from _fields(name, inner, skip)
    if inspect.isclass(kind) and issubclass(kind, msgspec.Struct) and kind not in skip:
        for field in msgspec.structs.fields(kind):
            yield f"{name}.{field.encode_name}"
            yield from _fields(f"{name}.{field.encode_name}", field.type, skip | {kind})


def _commands(command, name):
    yield name
    for place, argument in enumerate(p for p in command.params if isinstance(p, click.Argument)):
        yield f"{name} ARGUMENT-{place + 1}{'...' if argument.nargs == -1 else ''}"
    for option in (each for each in command.params if isinstance(each, click.Option)):
        for flag in {*option.opts, *option.secondary_opts} - {"-v", "--verbose"}:
            yield f"{name} {flag}{'' if option.is_flag else ' VALUE'}"
            yield from (f"{name} {flag} {each}" for each in getattr(option.type, "choices", ()))
    for word, each in getattr(command, "commands", {}).items():
        yield from _commands(each, f"{name} {word}")


def _routes():
    with TestClient(create_routes(None)) as client:
        api = client.get("/v1/openapi.json").json()

    def keys(schema):
        if reference := schema.get("$ref"):
            schema = api["components"]["schemas"][reference.rpartition("/")[2]]
        return schema.get("properties", ())

    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            yield (name := f"{method.upper()} {path}")
            yield from (f"{name} {p['in']} {p['name']}" for p in operation.get("parameters", ()))
            bodies = {"body": operation.get("requestBody", {})}
            bodies |= {f"-> {n}": each for n, each in operation["responses"].items() if n < "3"}
            for where, body in bodies.items():
                for content in body.get("content", {}).values():
                    yield from (f"{name} {where} .{k}" for k in keys(content.get("schema", {})))


def _tools():
    model = ScriptedModel("Done.")
    with skillyard.Skillyard(model) as yard:
        yard.run("Go.", bot="default", out=False)
    for tool in model.requests[0].tools:
        yield f"tool {tool.name}"
        yield from (f"tool {tool.name}({key})" for key in tool.parameters.get("properties", ()))


def _formats():
    yield from _fields("setting ", Settings)
    for name, kind in (STORED | LIVE).items():
        yield f"event {name}"
        yield from _fields(f"event {name} ", kind, _EXPORTED - {kind})
    for name, dialect in (("SQLite", SQLITE), ("PostgreSQL", POSTGRES)):
        for number, script in enumerate(migrations(dialect), 1):
            yield f"migration {number} on {name} {hashlib.sha256(script.encode()).hexdigest()[:16]}"
    raised = re.compile(r'(?:bad_input|SkillyardError|StorageFault|Failure)\(\s*"(\w+)",')
    for file in Path(skillyard.__file__).parent.rglob("*.py"):
        yield from (f"error {code}" for code in raised.findall(file.read_text()))


def _is_ours(kind):
    return kind.__module__.startswith("skillyard.")


def _result_types():
    """By name, since some are imported only for type checkers."""
    for package in ("runtime", "workflows.checking", "skills.authoring"):
        path = import_module(name := f"skillyard.{package}").__path__
        for found in pkgutil.walk_packages(path, f"{name}."):
            yield from inspect.getmembers(import_module(found.name), inspect.isclass)


_RESULTS = dict(_result_types())
# Their fields are listed once, under their own names.
_EXPORTED = {Settings, *filter(inspect.isclass, (getattr(skillyard, n) for n in skillyard.__all__))}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["SKILLYARD_HOME"] = home
        RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | surface())))
