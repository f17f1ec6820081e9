"""Keeps the values of secrets out of the files that are delivered, downloaded or exported."""

from collections.abc import Callable, Iterable

from skillyard.core.redaction import Redactor


class HoldsSecret(Exception):
    """Its text is the secret's name."""


def without_secrets(
    read: Callable[[], Iterable[bytes]], redactor: Redactor
) -> tuple[Iterable[bytes], str | None]:
    """A file's contents, and the name of a secret if any had to be redacted.

    Only text can be redacted without breaking it, so any other such file raises `HoldsSecret`.
    """
    if not (secret := redactor.found_in(read())):
        return read(), None
    if any(b"\0" in chunk for chunk in read()) or redactor.found_in(redactor.chunks(read())):
        raise HoldsSecret(secret)
    return redactor.chunks(read()), secret
