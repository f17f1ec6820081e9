"""/static. An address holds a hash of all the files, so a browser may keep them for good."""

import hashlib
from pathlib import Path

from litestar import Response, Router, get
from litestar.exceptions import NotFoundException
from litestar.params import FromPath

_KINDS = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {
    path.name: path.read_bytes()
    for path in sorted(Path(__file__).with_name("static").iterdir())
    if path.suffix in _KINDS
}
_DIGEST = hashlib.sha256(b"".join(_FILES.values())).hexdigest()[:12]

STATIC = f"/static/{_DIGEST}"


@get("/static/{digest:str}/{name:str}")
async def static_file(digest: FromPath[str], name: FromPath[str]) -> Response[bytes]:
    if name not in _FILES:
        raise NotFoundException
    # A page that was open through an upgrade asks under the old hash.
    keep = "max-age=31536000, immutable" if digest == _DIGEST else "no-store"
    kind = _KINDS[Path(name).suffix]
    return Response(_FILES[name], media_type=kind, headers={"cache-control": keep})


router = Router("/", route_handlers=[static_file])
