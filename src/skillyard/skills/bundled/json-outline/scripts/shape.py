"""Merges JSON values into one shape, and writes that shape as a JSON Schema."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal


@dataclass
class Shape:
    """All that was seen at one place in the data."""

    seen: Counter[str] = field(default_factory=Counter)  # values by JSON Schema type
    fields: defaultdict[str, "Shape"] = field(default_factory=lambda: defaultdict(Shape))
    items: "Shape | None" = None

    def add(self, value: object) -> None:
        self.seen[_type_of(value)] += 1
        if isinstance(value, dict):
            for key, member in value.items():
                self.fields[key].add(member)
        elif isinstance(value, list) and value:
            self.items = self.items or Shape()
            for item in value:
                self.items.add(item)

    @property
    def count(self) -> int:
        return self.seen.total()

    @property
    def types(self) -> list[str]:
        """In a fixed order with null last. Every integer is a number, so "number" covers both."""
        names = set(self.seen) - ({"integer"} if "number" in self.seen else set())
        return sorted(names, key=lambda name: (name == "null", name))

    def requires(self, key: str) -> bool:
        return self.fields[key].count == self.seen["object"]

    def schema(self) -> dict[str, object]:
        types = self.types
        schema: dict[str, object] = {"type": types[0] if len(types) == 1 else types}
        if self.fields:
            schema["properties"] = {key: shape.schema() for key, shape in self.fields.items()}
        if required := [key for key in self.fields if self.requires(key)]:
            schema["required"] = required
        if self.items:
            schema["items"] = self.items.schema()
        return schema


def _type_of(value: object) -> str:
    match value:
        case str():
            return "string"
        case Decimal():  # to JSON Schema, 12.0 is an integer
            return "integer" if value == value.to_integral_value() else "number"
        case bool():
            return "boolean"
        case dict():
            return "object"
        case list():
            return "array"
        case _:
            return "null"
