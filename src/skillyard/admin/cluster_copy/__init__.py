"""Copies an embedded home into a cluster. Only its result is here: the rest loads lazily."""

import msgspec


class CopiedTable(msgspec.Struct, frozen=True):
    rows: int
    digest: str


class Copied(msgspec.Struct, frozen=True):
    """What was copied. All of it was read back from the cluster."""

    source: str
    already_there: bool
    """Whether an earlier copy had put the same rows there."""
    tables: dict[str, CopiedTable]
    blobs: int
    blob_bytes: int
    warnings: list[str]
