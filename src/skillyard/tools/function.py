"""Makes a `Tool` of a typed function: its hints give the schema, and parse the arguments."""

import inspect
import math
import os
import re
import typing
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import MethodType, UnionType
from typing import Any, Generic, ParamSpec, TypeVar, overload

import msgspec

from skillyard.core.aio import call_host
from skillyard.core.errors import RunStopped, SkillyardError, bad_input
from skillyard.core.events import Warned
from skillyard.core.json_text import dotted, fits_float, leaves
from skillyard.core.messages import ToolSpec
from skillyard.core.text import well_formed
from skillyard.storage.approvals import MustWait
from skillyard.tools.tool import CallContext, Output, Tool, ToolContext, Traits

P = ParamSpec("P")
R = TypeVar("R")
_KEY = "idempotency_key"
# A model cannot fix these errors, and may answer as if all went well, so the user is warned too.
_FOR_THE_USER = frozenset(
    {
        "skill_modified",
        "skill_missing",
        "install_failed",
        "sandbox_failed",
        "env_not_found",
        "secret_unavailable",
        "limit",
    }
)
_NUMBER = re.compile(r"-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?")


@overload
def tool(
    function: Callable[P, R], /, *, repeatable: bool = False, read_only: bool = False
) -> "FunctionTool[P, R]": ...


@overload
def tool(
    *, repeatable: bool = False, read_only: bool = False
) -> "Callable[[Callable[P, R]], FunctionTool[P, R]]": ...


def tool(function: Any = None, /, *, repeatable: bool = False, read_only: bool = False) -> Any:
    """Make a tool of a function, sync or async, from its type hints and its docstring.

    After a crash in the middle of a call, a `repeatable` tool is called again; for any other, the
    model is told that the outcome is unknown. Repeatable calls in one reply run at the same time.
    A `read_only` tool is repeatable too, and is the only kind that a read-only run keeps.
    Skillyard fills in a parameter of the type `ToolContext`, and one called `idempotency_key`.
    Both are hidden from the model.
    """
    if function is None:
        return partial(tool, repeatable=repeatable, read_only=read_only)
    traits = Traits(read_only=read_only, repeatable=repeatable or read_only)
    return FunctionTool(function, Signature(function), traits)


class ToolSet:
    """The methods of one class that are built-in tools, in the order of their definition."""

    def __init__(self) -> None:
        self.unbound: list[FunctionTool[..., Any]] = []

    def add(
        self,
        traits: Traits,
        *,
        check: Callable[..., object] | None = None,
        is_risky: Callable[..., bool] | None = None,
    ) -> Callable[[Callable[P, R]], Callable[P, R]]:
        """Decorate a method. Its name, hints and docstring are what a model sees."""

        def register(method: Callable[P, R]) -> Callable[P, R]:
            signature = Signature(method, is_method=True)
            self.unbound.append(FunctionTool(method, signature, traits, check, is_risky, True))
            return method

        return register

    def bind(self, owner: object) -> list[Tool]:
        """Return the tools, bound to one instance. The signatures are slow to build, and shared."""
        return [
            replace(
                each,
                function=MethodType(each.function, owner),
                is_risky=each.is_risky and MethodType(each.is_risky, owner),
            )
            for each in self.unbound
        ]


@dataclass(eq=False)
class FunctionTool(Generic[P, R]):
    """A function as a tool. It can still be called as the function that it was."""

    function: Callable[P, R]
    signature: "Signature"
    traits: Traits
    check: Callable[..., object] | None = None
    """Gets the parsed arguments before anyone is asked, and raises if the call could only fail."""
    is_risky: Callable[..., bool] | None = None
    """Gets the arguments as they were given, and says whether the call needs approval."""
    is_built_in: bool = False
    """A built-in tool is async and runs on the run's event loop, where its sandbox is."""

    @property
    def spec(self) -> ToolSpec:
        return self.signature.spec

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """Bind the function, so that `@tool` can decorate a method."""
        bound = self.function.__get__(instance, owner)
        return FunctionTool(bound, Signature(bound), self.traits)

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        return bool(self.is_risky and self.is_risky(arguments))

    def argument_error(self, arguments: dict[str, Any]) -> str:
        try:
            values = self.signature.parse(arguments)
            if self.check:
                self.check(**values)
        except SkillyardError as error:
            return str(error)
        return ""

    async def run(self, arguments: dict[str, Any], context: CallContext) -> Output:
        try:
            values = self.signature.parse(arguments) | self.signature.hidden_arguments(context)
            call: Any = self.function if self.is_built_in else partial(call_host, self.function)
            return _as_output(await call(**values))
        except (RunStopped, MustWait):  # these stop the run, and are no result of the call
            raise
        except SkillyardError as error:
            facts = (Warned(str(error)),) if error.code in _FOR_THE_USER else ()
            return Output(str(error), is_error=True, facts=facts)
        except Exception as error:
            reason = error.strerror if isinstance(error, OSError) and error.filename else error
            text = well_formed(f"{type(error).__name__}: {reason}").replace(f"{Path.home()}/", "~/")
            return Output(text, is_error=True, failure=_failure_kind(error))


class Signature:
    """A function's parameters: those that the model gives, and those that Skillyard fills in."""

    def __init__(self, function: Callable[..., Any], *, is_method: bool = False) -> None:
        self.name: str = getattr(function, "__name__", "")
        self._function = function
        parameters = list(inspect.signature(function).parameters.values())[1 if is_method else 0 :]
        self._parameters = {each.name: each for each in parameters}

    @cached_property
    def spec(self) -> ToolSpec:
        """The tool as a model sees it. It is built late, once the types in the hints all exist."""
        try:
            if not re.fullmatch(r"[\w-]{1,64}", self.name, re.ASCII):
                raise TypeError("its name must be 1 to 64 ASCII letters, digits or underscores")
            parameters = object_schema(self._struct)
        except (TypeError, NameError) as error:
            message = f"{self.name!r} cannot be a tool: {error}."
            fix = "Give it named parameters whose types JSON can carry."
            raise bad_input("tool_invalid", message, fix) from None
        return ToolSpec(self.name, inspect.getdoc(self._function) or "", parameters)

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(convert(arguments, self._struct))
        except ValueError as error:
            fix = f"{self.name} takes: {', '.join(self._shown) or 'no arguments'}."
            raise bad_input("arguments_invalid", f"Bad arguments: {error}.", fix) from None

    def misfit(self, name: str, value: Any) -> str:
        """Say why one parameter cannot take a value, or return ""."""
        types = {field.name: field.type for field in msgspec.structs.fields(self._struct)}
        try:
            convert(value, types[name])
        except ValueError as error:
            return str(error)
        return ""

    def hidden_arguments(self, context: CallContext) -> dict[str, Any]:
        return {name: fill(context) for name, fill in self._hidden.items()}

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return typing.get_type_hints(self._function, include_extras=True)

    @cached_property
    def _hidden(self) -> dict[str, Callable[[CallContext], Any]]:
        fillers = {name: _filler(name, self._hints.get(name)) for name in self._parameters}
        return {name: fill for name, fill in fillers.items() if fill}

    @cached_property
    def _shown(self) -> dict[str, inspect.Parameter]:
        return {name: each for name, each in self._parameters.items() if name not in self._hidden}

    @cached_property
    def _struct(self) -> type[msgspec.Struct]:
        fields: list[Any] = []
        for name, parameter in self._shown.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"the parameter '{parameter}' cannot be given by name")
            fields.append((name, self._hints.get(name, Any), *_default(parameter)))
        return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def _filler(name: str, hint: Any) -> Callable[[CallContext], Any] | None:
    """Return the function that fills in a parameter, or None if the model gives it."""
    if name == _KEY:
        return lambda context: context.idempotency_key
    if hint is CallContext:
        return lambda context: context
    is_wrapped = typing.get_origin(hint) in (UnionType, typing.Union, typing.Annotated)
    kinds = typing.get_args(hint) if is_wrapped else (hint,)
    return CallContext.for_host if ToolContext in kinds else None


def _default(parameter: inspect.Parameter) -> tuple[Any, ...]:
    if (default := parameter.default) is parameter.empty:
        return ()
    if isinstance(default, str | int | float | None):
        return (default,)
    return (msgspec.field(default_factory=lambda: default),)


def _as_output(value: Any) -> Output:
    if isinstance(value, Output):
        return value
    if isinstance(value, str):
        return Output(well_formed(value))
    plain = _finite(msgspec.to_builtins(value, enc_hook=_plain))
    return Output(msgspec.json.encode(plain).decode(), is_json=True)


def _failure_kind(error: Exception) -> str | None:
    """Classify an error for retries. Duck typing makes it work for any HTTP client."""
    holders = (error, getattr(error, "response", None))
    statuses = (getattr(each, name, None) for each in holders for name in ("status_code", "status"))
    status = next((each for each in statuses if isinstance(each, int)), 0)
    if status == 429 or 500 <= status <= 599:
        return "http_429" if status == 429 else "http_5xx"
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    return "timeout" if "Timeout" in names else "connection" if "Connect" in names else None


def object_schema(kind: Any) -> dict[str, Any]:
    """Return a type's JSON Schema, with no `$ref` at the top, which model servers refuse."""
    shared: dict[str, Any] = {}

    def custom(each: Any) -> dict[str, Any]:
        if PurePath in each.__mro__:
            return {"type": "string"}
        if not hasattr(each, "model_json_schema"):
            raise TypeError(f"JSON cannot carry a {each.__name__}")
        schema: dict[str, Any] = each.model_json_schema()
        shared.update(schema.pop("$defs", {}))
        return schema

    schema = msgspec.json.schema(kind, schema_hook=custom)
    shared |= schema.pop("$defs", {})
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        schema |= {key: part for key, part in shared[name].items() if key != "title"}
        if f'"{reference}"'.encode() not in msgspec.json.encode([schema, shared]):
            del shared[name]
    return schema | ({"$defs": shared} if shared else {})


def convert(value: Any, kind: Any) -> Any:
    """Convert JSON to `kind`, or raise `ValueError`. It is lax, since models write 5 as "5"."""

    def custom(each: Any, item: Any) -> Any:
        return each(item) if issubclass(each, PurePath) else each.model_validate(item)

    converted = msgspec.convert(value, kind, strict=False, dec_hook=custom)
    if at_risk := [place for place, leaf in leaves(value) if _outgrows_float(leaf)]:
        became = dict(leaves(msgspec.to_builtins(converted, enc_hook=_plain)))
        for place in at_risk:
            if isinstance(became.get(place), float):
                raise ValueError(f"The number at {dotted(place)} would not stay exact")
    return converted


def _outgrows_float(value: Any) -> bool:
    is_number = type(value) is int or (isinstance(value, str) and _NUMBER.fullmatch(value))
    return bool(is_number) and not fits_float(value)


def _plain(item: Any) -> Any:
    if hasattr(item, "model_dump"):
        return item.model_dump(mode="json")
    return os.fspath(item) if isinstance(item, os.PathLike) else str(item)


def _finite(value: Any) -> Any:
    """Turn NaN and infinity into text. JSON has neither, and msgspec would write null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
