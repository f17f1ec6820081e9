"""What a copy to a cluster says about itself."""

import msgspec


class CopiedTable(msgspec.Struct, frozen=True):
    rows: int
    digest: str


class Copied(msgspec.Struct, frozen=True):
    """All of it was read back from the cluster."""

    source: str
    already_there: bool
    """Whether an earlier copy had put these very rows there."""
    tables: dict[str, CopiedTable]
    blobs: int
    blob_bytes: int
    warnings: list[str]
