"""Cuts a list of skills into pages. A cursor is a name, so an added skill shifts no page."""

from mcp import types

from skillyard.core.errors import bad_input
from skillyard.skills.catalog import Catalog
from skillyard.skills.index import Entry

# Large, since each page looks at every skill's folder again.
_SIZE = 1_000
# The official client gives up on a list with more.
_MOST_PAGES = 100
_AFTER = "after:"


def page_of(
    catalog: Catalog, params: types.PaginatedRequestParams | None
) -> tuple[list[Entry], str | None]:
    """With the next page's cursor, if there is one."""
    cursor = (params and params.cursor) or _AFTER
    if not cursor.startswith(_AFTER):
        raise bad_input("cursor_invalid", "That cursor is not one of ours.", "Start without one.")
    last = cursor.removeprefix(_AFTER)
    rest = [entry for name, entry in catalog.skills.items() if name > last]
    size = max(_SIZE, len(catalog.skills) // _MOST_PAGES + 1)
    return rest[:size], _AFTER + rest[size - 1].name if len(rest) > size else None
