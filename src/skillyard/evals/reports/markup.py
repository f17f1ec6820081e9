"""Builds HTML and XML as a tree, so that any text in it stays text."""

import re
from typing import TypeAlias
from xml.etree.ElementTree import Element

Child: TypeAlias = Element | str | None
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def tag(spec: str, /, *children: Child, **attributes: object) -> Element:
    """Make an element. `spec` is its name, then any classes after dots. None is no child."""
    kind, *classes = spec.split(".")
    named = {name.replace("_", "-"): _legal(str(value)) for name, value in attributes.items()}
    element = Element(kind, named | ({"class": " ".join(classes)} if classes else {}))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + _legal(child)
        elif child:
            element.text = (element.text or "") + _legal(child)
    return element


def _legal(text: str) -> str:
    """Spell as an escape each character that XML cannot hold."""
    return _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], text)
