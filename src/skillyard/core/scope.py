"""The scope, which says who owns a run or a session."""

import msgspec


class Scope(msgspec.Struct, frozen=True, kw_only=True):
    """Set by the host, never by a model. No scope sees another's runs or sessions."""

    tenant: str = ""
    project: str = ""
    user: str = ""
    agent: str = ""

    def __str__(self) -> str:
        """The parts that are set, such as `tenant=acme user=7`."""
        parts = msgspec.structs.asdict(self).items()
        return " ".join(f"{part}={value}" for part, value in parts if value)

    @property
    def key(self) -> str:
        """The four parts as one string for the database. Different scopes have different keys."""
        parts = msgspec.structs.astuple(self)
        return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)

    @classmethod
    def from_key(cls, key: str) -> "Scope":
        parts = (part.replace("%2F", "/").replace("%25", "%") for part in key.split("/"))
        return cls(**dict(zip(cls.__struct_fields__, parts, strict=True)))
