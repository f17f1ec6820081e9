"""One scope's view of the tables."""

from typing import Any

from skillyard.core.scope import Scope
from skillyard.storage.database import Database


class Rows:
    """Each statement's first parameter is the scope, so none can leave it out."""

    def __init__(self, database: Database, scope: Scope) -> None:
        self.database = database
        self.scope = scope

    async def _select(self, sql: str, *values: str | int) -> list[Any]:
        return await select(self.database, sql, self.scope.key, *values)

    async def _change(self, sql: str, *values: str | int | None) -> list[Any]:
        return await change(self.database, sql, self.scope.key, *values)


async def select(database: Database, sql: str, *values: str | int) -> list[Any]:
    return await database.read(lambda db: list(db.execute(sql, values)))


async def change(database: Database, sql: str, *values: str | int | None) -> list[Any]:
    return await database.write(lambda db: list(db.execute(sql, values)), durable=True)
