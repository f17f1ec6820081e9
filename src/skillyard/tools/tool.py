"""The `Tool` seam, and `@tool`, which makes one of a typed function."""

import asyncio
import inspect
import re
import typing
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, overload

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.messages import Image, ToolSpec
from skillyard.core.text import well_formed
from skillyard.storage.faults import StorageFault

P = ParamSpec("P")
R = TypeVar("R")


class Output(msgspec.Struct, frozen=True):
    """What the model is shown. `facts` are committed to the ledger together with it."""

    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    facts: tuple[msgspec.Struct, ...] = ()


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    @property
    def repeatable(self) -> bool:
        """Whether a call that a crash cut short may simply be made again."""

    @property
    def read_only(self) -> bool: ...

    def needs_approval(self, arguments: dict[str, Any]) -> bool: ...

    async def run(self, arguments: dict[str, Any]) -> Output:
        """A mistake of the model's is an error `Output`, never an exception."""


class FunctionTool(Generic[P, R]):
    """A function as a tool. It can still be called as the function that it was."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        repeatable: bool = False,
        read_only: bool = False,
        needs_approval: Callable[[dict[str, Any]], bool] | None = None,
    ) -> None:
        self.repeatable = repeatable or read_only
        self.read_only = read_only
        self._function, self._needs_approval = function, needs_approval
        name = getattr(function, "__name__", "")
        try:
            if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
                raise TypeError("its name must be 1 to 64 ASCII letters, digits or underscores")
            self._arguments = _arguments_type(function)
            parameters = object_schema(self._arguments)
        except (TypeError, NameError) as error:
            fix = "Give it named parameters whose types JSON can carry."
            raise bad_input("tool_invalid", f"{name!r} cannot be a tool: {error}.", fix) from None
        self.spec = ToolSpec(name, inspect.getdoc(function) or "", parameters)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        return bool(self._needs_approval and self._needs_approval(arguments))

    async def run(self, arguments: dict[str, Any]) -> Output:
        try:
            # Not strict, since models do write 5 as "5".
            values = msgspec.structs.asdict(
                msgspec.convert(arguments, self._arguments, strict=False)
            )
        except msgspec.ValidationError as error:
            takes = ", ".join(self._arguments.__struct_fields__) or "no arguments"
            return Output(
                f"Bad arguments: {error}. {self.spec.name} takes: {takes}.", is_error=True
            )
        function: Callable[..., Any] = self._function
        try:
            if inspect.iscoroutinefunction(function):
                return _as_output(await function(**values))
            return _as_output(await asyncio.to_thread(function, **values))
        except StorageFault:
            raise
        except SkillyardError as error:
            return Output(str(error), is_error=True)
        except Exception as error:
            reason = error.strerror if isinstance(error, OSError) and error.filename else error
            return Output(well_formed(f"{type(error).__name__}: {reason}"), is_error=True)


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
    """
    if function is None:
        return lambda later: FunctionTool(later, repeatable=repeatable, read_only=read_only)
    return FunctionTool(function, repeatable=repeatable, read_only=read_only)


def object_schema(kind: Any) -> dict[str, Any]:
    """The JSON Schema of a type, with the type itself at the top, where model servers want it."""
    schema = msgspec.json.schema(kind)
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        schema |= {key: part for key, part in schema["$defs"][name].items() if key != "title"}
        if f'"{reference}"'.encode() not in msgspec.json.encode(schema):
            del schema["$defs"][name]
        if not schema["$defs"]:
            del schema["$defs"]
    return schema


def _arguments_type(function: Callable[..., Any]) -> type[msgspec.Struct]:
    hints = typing.get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"the parameter '{parameter}' cannot be given by name")
        default = () if parameter.default is parameter.empty else (parameter.default,)
        fields.append((name, hints.get(name, Any), *default))
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def _as_output(value: Any) -> Output:
    if isinstance(value, Output):
        return value
    if isinstance(value, str):
        return Output(well_formed(value))
    return Output(msgspec.json.encode(value, enc_hook=str).decode())
