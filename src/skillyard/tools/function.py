"""`@tool`: makes a `Tool` of a typed function.

Python types as JSON Schema, and JSON as those types: whatever msgspec knows, pydantic, paths.
"""

import inspect
import math
import os
import re
import typing
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import Any, Generic, ParamSpec, TypeVar, overload

import msgspec

from skillyard.core.aio import call_host
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import Warned
from skillyard.core.fs.faults import StorageFault
from skillyard.core.json_text import dotted, fits_float, leaves
from skillyard.core.messages import ToolSpec
from skillyard.core.text import well_formed
from skillyard.tools.tool import Output

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
_KEY = "idempotency_key"
_MADE: dict[object, object] = {}
# No model can mend these, and one may well answer as if nothing had happened.
_FOR_THE_USER = frozenset(
    {
        "skill_modified",
        "skill_missing",
        "install_failed",
        "sandbox_failed",
        "network_unsupported",
        "env_not_found",
        "limit",
    }
)
_NUMBER = re.compile(r"-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?")


class FunctionTool(Generic[P, R]):
    """A function as a tool. It can still be called as the function that it was."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        repeatable: bool = False,
        read_only: bool = False,
        needs_approval: Callable[[dict[str, Any]], bool] | None = None,
        check: Callable[..., object] | None = None,
    ) -> None:
        self.repeatable = repeatable or read_only
        self.read_only = read_only
        self._function, self._needs_approval, self._check = function, needs_approval, check
        self._parameters = dict(
            self._once("signature", lambda: inspect.signature(function)).parameters
        )
        self._takes_key = self._parameters.pop(_KEY, None) is not None

    @cached_property
    def spec(self) -> ToolSpec:
        """Made at its first use, when the types that its hints name all exist."""
        return self._once("spec", self._describe)

    def _describe(self) -> ToolSpec:
        name = getattr(self._function, "__name__", "")
        try:
            if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
                raise TypeError("its name must be 1 to 64 ASCII letters, digits or underscores")
            parameters = object_schema(self._arguments)
        except (TypeError, NameError) as error:
            fix = "Give it named parameters whose types JSON can carry."
            raise bad_input("tool_invalid", f"{name!r} cannot be a tool: {error}.", fix) from None
        return ToolSpec(name, inspect.getdoc(self._function) or "", parameters)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """So that it can decorate a method."""
        bound = self._function.__get__(instance, owner)
        return FunctionTool(bound, repeatable=self.repeatable, read_only=self.read_only)

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        return bool(self._needs_approval and self._needs_approval(arguments))

    def fault_in(self, arguments: dict[str, Any]) -> str:
        try:
            values = self._values(arguments)
            if self._check:
                self._check(**values)
        except SkillyardError as error:
            return str(error)
        return ""

    async def run(self, arguments: dict[str, Any], idempotency_key: str) -> Output:
        try:
            values = self._values(arguments)
        except SkillyardError as error:
            return Output(str(error), is_error=True)
        key = {_KEY: idempotency_key} if self._takes_key else {}
        try:
            return _as_output(await call_host(self._function, **values, **key))
        except StorageFault:
            raise
        except SkillyardError as error:
            facts = (Warned(str(error)),) if error.code in _FOR_THE_USER else ()
            return Output(str(error), is_error=True, facts=facts)
        except Exception as error:
            reason = error.strerror if isinstance(error, OSError) and error.filename else error
            text = well_formed(f"{type(error).__name__}: {reason}").replace(f"{Path.home()}/", "~/")
            return Output(text, is_error=True, failure=_kind_of(error))

    def _values(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(convert(arguments, self._arguments))
        except ValueError as error:
            fix = f"{self.spec.name} takes: {', '.join(self._parameters) or 'no arguments'}."
            raise bad_input("arguments_invalid", f"Bad arguments: {error}.", fix) from None

    @cached_property
    def _arguments(self) -> type[msgspec.Struct]:
        return self._once("arguments", self._define_arguments)

    def _once(self, what: str, make: Callable[[], T]) -> T:
        """Our own tools are made anew for each run, from code whose hints never vary."""
        if not str(getattr(self._function, "__module__", "")).startswith("skillyard."):
            return make()
        if (key := (what, self._function.__code__, inspect.ismethod(self._function))) not in _MADE:
            _MADE[key] = make()
        return typing.cast(T, _MADE[key])

    def _define_arguments(self) -> type[msgspec.Struct]:
        hints = typing.get_type_hints(self._function, include_extras=True)
        fields: list[Any] = []
        for name, parameter in self._parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"the parameter '{parameter}' cannot be given by name")
            fields.append((name, hints.get(name, Any), *_default(parameter)))
        return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


@overload
def tool(
    function: Callable[P, R], /, *, repeatable: bool = False, read_only: bool = False
) -> FunctionTool[P, R]: ...


@overload
def tool(
    *, repeatable: bool = False, read_only: bool = False
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...


def tool(function: Any = None, /, *, repeatable: bool = False, read_only: bool = False) -> Any:
    """Make a tool of a function, sync or async, from its type hints and its docstring.

    After a crash in the middle of a call, a `repeatable` tool is called again; for any other, the
    model is told that the outcome is unknown. Repeatable calls in one reply run at the same time.
    A `read_only` tool is repeatable too, and is the only kind that a read-only run keeps.
    A parameter called `idempotency_key` is filled in by Skillyard, and hidden from the model.
    """
    make = partial(FunctionTool, repeatable=repeatable, read_only=read_only)
    return make if function is None else make(function)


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
    return Output(encode(value), is_json=True)


def _kind_of(error: Exception) -> str | None:
    """By duck typing, so that it holds for any HTTP client's exceptions."""
    holders = (error, getattr(error, "response", None))
    statuses = (getattr(each, name, None) for each in holders for name in ("status_code", "status"))
    status = next((each for each in statuses if isinstance(each, int)), 0)
    if status == 429 or 500 <= status <= 599:
        return "http_429" if status == 429 else "http_5xx"
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    return "timeout" if "Timeout" in names else "connection" if "Connect" in names else None


def object_schema(kind: Any) -> dict[str, Any]:
    """With the type itself at the top, and not behind a `$ref`: model servers want it there."""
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
    """Raises `ValueError`. Not strict, since models do write 5 as "5"."""

    def custom(each: Any, item: Any) -> Any:
        return each(item) if issubclass(each, PurePath) else each.model_validate(item)

    converted = msgspec.convert(value, kind, strict=False, dec_hook=custom)
    if at_risk := [place for place, leaf in leaves(value) if _outgrows_float(leaf)]:
        became = dict(leaves(msgspec.to_builtins(converted, enc_hook=_plain)))
        for place in at_risk:
            if isinstance(became.get(place), float):
                raise ValueError(f"The number at {dotted(place)} would not stay exact")
    return converted


def encode(value: Any) -> str:
    """JSON has no NaN or infinity, so they become text, where msgspec would write null."""
    plain = msgspec.to_builtins(value, enc_hook=_plain)
    return msgspec.json.encode(_finite(plain)).decode()


def _outgrows_float(value: Any) -> bool:
    is_number = type(value) is int or (isinstance(value, str) and _NUMBER.fullmatch(value))
    return bool(is_number) and not fits_float(value)


def _plain(item: Any) -> Any:
    if hasattr(item, "model_dump"):
        return item.model_dump(mode="json")
    return os.fspath(item) if isinstance(item, os.PathLike) else str(item)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
