"""The tables of events, from the structs of their data."""

import inspect

from manual.markdown import names, prose, table
from skillyard.core.events import EVIDENCE, LIVE, STORED

# Only the fields that the manual shows are public. These are the events that programs read.
_COMMON = ("effect.prepared", "effect.settled", "request.opened", "skill.loaded", "skill.read")
_COMMON += ("artifact.stored", "warning")
_NOT_SHOWN = ("clock", "repeatable", "is_compared")
GROUPS = {
    "live": [name for name in LIVE if name != "result"],
    "common": _COMMON,
    "state": [name for name in STORED if name not in (*_COMMON, *EVIDENCE)],
    "evidence": list(EVIDENCE),
}


def events(group):
    rows = []
    for name in GROUPS[group]:
        kind = (STORED | LIVE)[name]
        text, fields = inspect.getdoc(kind), kind.__struct_fields__
        if group == "state":
            text, fields = text.partition("\n\n")[0], ()
        rows.append((f"`{name}`", prose(text), names(x for x in fields if x not in _NOT_SHOWN)))
    return table(["Type", "Meaning", "Fields of `data`"], rows)
