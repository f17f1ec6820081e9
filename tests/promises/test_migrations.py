"""A database that a release made has had that release's migrations, so they are never edited."""

from hashlib import sha256

import pytest

from skillyard.storage.database import POSTGRES, SQLITE
from skillyard.storage.schema import migrations

RELEASED = {
    "SQLite": (SQLITE, ["bbde7b22a6e02d6d", "c6eaaacfd13e7418"]),
    "PostgreSQL": (POSTGRES, ["bee8bafebb55ee33", "cd86b6637bf913e8"]),
}


@pytest.mark.parametrize(("dialect", "hashes"), RELEASED.values(), ids=RELEASED)
def test_no_released_migration_is_edited(dialect, hashes):
    now = [sha256(script.encode()).hexdigest()[:16] for script in migrations(dialect)]
    assert now[: len(hashes)] == hashes, "Put the change in a new migration, at the end."
