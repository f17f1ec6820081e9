"""Tells whether a file is an image that every protocol takes."""

import re
from typing import IO

from skillyard.core.messages import Image

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def as_image(file: IO[bytes], most_bytes: int) -> Image | None:
    """Judged by its contents, since servers refuse one whose stated type is wrong."""
    start = file.read(12)
    size = file.seek(0, 2)
    file.seek(0)
    for media_type, signature in _SIGNATURES.items():
        if size <= most_bytes and re.match(signature, start, re.DOTALL):
            return Image(media_type, file.read())
    return None
