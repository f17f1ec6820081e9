"""Takes the values of secrets out of text, and out of events before they are stored or shown.

A value becomes `[redacted NAME]`. In what is to be run later, such as a model's call, it becomes
`[redacted NAME#tag]`, which a process that has the same value can restore. The tag is keyed by the
value, so nobody can get a secret by writing such a mark.
"""

import base64
import codecs
import hashlib
import hmac
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote, quote_plus

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.messages import AssistantMessage, Message

T = TypeVar("T")
Change = Callable[[str], str]

MARK = re.compile(r"\[redacted (\w+)(#[0-9a-f]{12})?\]")
_CUT = re.compile(r"(\n\[… [^\]\n]*\]\n|…)")
_SHORTEST_FRAGMENT = 6
_VALUES_OF_A_NAME = 8
_WHITE_SPACE = b" \t\r\n"

# Every string of an event is redacted except in these fields, which a short secret must not
# garble: ids, hashes, fixed words, names that things are looked up by, and the host's folders.
_IDENTIFIERS = frozenset(
    """
    id call_id run_id session_id invocation_id request_id schedule_id key keys path step request
    digest digests sha256 asked skill_bundle session parent until_loaded
    status stop answer by source reason code failure failure_stage cleanup limit node media_type
    origin backend applied unsupported zone expression stream
    name names folder_name skill skills tool tools offered withheld ask disable_tools model sandbox
    plugins secret secrets api_key_env packages allow_install versions mentions
    project workspace out_dir skill_roots skill_dirs only_skills files url
    """.split()  # noqa: SIM905
)
# Fields that have one of those names, but hold free text.
_TEXT = {"MemorySaved.key", "NetworkDecided.reason", "Artifact.path", "Input.path"}
# Fields that a run acts on after they are stored, and the text for a model inside them.
_RESTORED = {
    *("RunStarted.job", "RunStarted.settings", "RunStarted.inputs", "RunStarted.trusted"),
    *("AssistantMessage.calls", "AssistantMessage.opaque"),
    *("ValueResult.value", "Judgement.answers"),
}
_NEVER_RESTORED = ("Turn.prompt", "Settings.system", "WorkflowJob.rubric")


class _Secret(NamedTuple):
    name: str
    value: str


class Redactor:
    """Finds each secret as it is written, and in its JSON, URL and base64 encodings."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._originals: dict[str, str] = {}
        self._look_for([_Secret(name, value.strip()) for name, value in secrets.items()])

    def add(self, secrets: Mapping[str, str]) -> None:
        """Redact these too from now on. A name's last few values stay redacted."""
        new = [_Secret(name, value.strip()) for name, value in secrets.items()]
        if not set(new) <= set(self._secrets):
            every = [*self._secrets, *(each for each in new if each not in self._secrets)]
            by_name = ([each for each in every if each.name == name] for name in secrets)
            outdated = {each for values in by_name for each in values[:-_VALUES_OF_A_NAME]}
            self._look_for([each for each in every if each in new or each not in outdated])

    def include(self, older: "Redactor") -> None:
        """Also redact all that another one does."""
        if more := [each for each in older._secrets if each not in self._secrets]:
            self._look_for([*more, *self._secrets])

    def _look_for(self, secrets: list[_Secret]) -> None:
        found = [(*pair, secret) for secret in secrets for pair in _forms(secret.value)]
        found.sort(key=lambda each: len(each[0]), reverse=True)
        self._secrets, self._forms = secrets, [(form, secret) for form, _, secret in found]
        # A mark is matched too, so that redacting twice changes nothing.
        self._pattern = re.compile("|".join([MARK.pattern, *(f"({each[1]})" for each in found)]))

    def text(self, text: str) -> str:
        """Redact `text`, and any part of a value that a cut, marked with "…", has left in it."""
        if not self._secrets:
            return text
        parts = _CUT.split(self._pattern.sub(self._mark, text))
        for at in range(1, len(parts), 2):
            for form, (name, _) in self._forms:
                if size := _overlap(parts[at - 1], form, _SHORTEST_FRAGMENT):
                    parts[at - 1] = f"{parts[at - 1][:-size]}[redacted {name}]"
                if size := _overlap(form, parts[at + 1], _SHORTEST_FRAGMENT):
                    parts[at + 1] = f"[redacted {name}]{parts[at + 1][size:]}"
        return "".join(parts)

    def fact(self, fact: T) -> T:
        """Redact a struct, or plain data. What a run will act on can be `restored`."""
        return self._map_strings(fact, self.text, self._tagged)

    def restorably(self, value: T) -> T:
        """Redact all of `value` so that it, or a copy of any string in it, can be `restored`."""
        return self._map_strings(value, self._tagged, self._tagged)

    def restored(self, stored: T) -> T:
        """Put back what `fact` tagged. Raises `secret_changed` if the value is another now."""
        restore = partial(MARK.sub, self._original)
        return self._map_strings(stored, restore, restore)

    def for_provider(self, messages: Iterable[Message]) -> list[Message]:
        """Restore each reply's opaque parts, since their provider has signed them."""
        restore = partial(MARK.sub, lambda mark: self._find(mark) or mark[0])
        return [
            msgspec.structs.replace(each, opaque=self._map_strings(each.opaque, restore, restore))
            if isinstance(each, AssistantMessage) and each.opaque
            else each
            for each in messages
        ]

    def split(self, text: str, least: int = 0) -> tuple[str, str]:
        """Split streamed text into a part that is safe to redact now, and an end to hold back.

        The end is at least `least` characters long, and covers anything that may begin a secret.
        """
        at = max(0, len(text) - max([least, *(_overlap(text, f, 1) for f, _ in self._forms)]))
        at = next((m.start() for m in self._pattern.finditer(text) if m.start() < at < m.end()), at)
        return text[:at], text[at:]

    def found_in(self, chunks: Iterable[bytes]) -> str | None:
        """The name of a secret whose value is in this stream of bytes, if there is one."""
        wanted = {
            form.encode(encoding, "replace").translate(None, _WHITE_SPACE): name
            for form, (name, _) in self._forms
            for encoding in ("utf-8", "utf-16-le")
        }
        window, longest = b"", max(map(len, wanted), default=0)
        for chunk in chunks if wanted else ():
            window = window[-longest:] + chunk.translate(None, _WHITE_SPACE)
            if name := next((name for form, name in wanted.items() if form in window), None):
                return name
        return None

    def chunks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Redact a stream of bytes. All but the values stays as it is, UTF-8 or not."""
        stream = self.stream()
        yield from map(stream.feed, chunks)
        yield stream.feed(b"", final=True)

    def stream(self) -> "RedactedStream":
        """Start to redact bytes that arrive in pieces, and must be passed on as they come."""
        return RedactedStream(self._pattern, self._mark, [form for form, _ in self._forms])

    def _map_strings(self, value: T, change: Change, where_restored: Change) -> T:
        """Apply `change` to each string, and `where_restored` to those that a run acts on."""
        if not self._secrets:
            return value

        def walk(value: Any, change: Change) -> Any:
            match value:
                case str():
                    return change(value)
                case msgspec.Struct():
                    fields = {}
                    for name in value.__struct_fields__:
                        full = f"{type(value).__name__}.{name}"
                        if full in _NEVER_RESTORED:
                            fields[name] = self.text(getattr(value, name))
                        elif full in _TEXT or name not in _IDENTIFIERS:
                            own = where_restored if full in _RESTORED else change
                            fields[name] = walk(getattr(value, name), own)
                    return msgspec.structs.replace(value, **fields)
                case dict():
                    return {walk(key, change): walk(item, change) for key, item in value.items()}
                case list() | tuple():
                    return type(value)(walk(item, change) for item in value)
            return value

        return cast(T, walk(value, change))

    def _secret(self, match: re.Match[str]) -> _Secret:
        """Find the matched secret. Groups 1 and 2 are a mark's, and then each form has one."""
        return self._forms[(match.lastindex or 0) - 3][1]

    def _mark(self, match: re.Match[str]) -> str:
        return f"[redacted {match[1] or self._secret(match).name}]"

    def _tagged(self, text: str) -> str:
        return self._pattern.sub(lambda m: m[0] if m[1] else self._tag(m[0], self._secret(m)), text)

    def _tag(self, original: str, secret: _Secret) -> str:
        key = _key(*secret)
        tag = hmac.digest(key, original.encode(errors="replace"), "sha256").hex()[:12]
        self._originals[mark := f"[redacted {secret.name}#{tag}]"] = original
        return mark

    def _find(self, mark: re.Match[str]) -> str | None:
        if mark[2] and mark[0] not in self._originals:  # another process may have made it
            for form, secret in self._forms:
                if secret.name == mark[1]:
                    self._tag(form, secret)
        return self._originals.get(mark[0])

    def _original(self, mark: re.Match[str]) -> str:
        if (original := self._find(mark)) is None and mark[2]:
            raise bad_input(
                "secret_changed",
                f"What was to run held the value of {mark[1]}, which has changed or is not set.",
                f"Set {mark[1]} as it was, or start again.",
            )
        return original or mark[0]


class RedactedStream:
    """Redacts one stream of bytes. It holds back only an end that may begin a secret."""

    def __init__(
        self, pattern: re.Pattern[str], mark: Callable[[re.Match[str]], str], forms: list[str]
    ) -> None:
        self._pattern, self._mark = pattern, mark
        self._beginnings = ["".join(form.split())[:-1] for form in forms]
        self._reach = 4 * max(map(len, forms), default=0)  # with room for added white space
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._passed = self._held = ""

    def feed(self, chunk: bytes, final: bool = False) -> bytes:
        """Return what can be passed on now. With `final`, that is all the rest."""
        if not self._beginnings:
            return chunk
        text = self._passed + self._held + self._decoder.decode(chunk, final)
        at, parts, last_match = len(self._passed), [], 0
        end = max(at, len(text) if final else self._doubtful_from(text))
        for match in self._pattern.finditer(text):
            if match.end() > end:
                end = max(at, min(end, match.start()))
                break
            if match.end() > at and not match[1]:
                parts += [text[at : match.start()], self._mark(match)]
                at = last_match = match.end()
        self._passed, self._held = text[max(last_match, end - self._reach) : end], text[end:]
        return "".join([*parts, text[at:end]]).encode(errors="surrogateescape")

    def _doubtful_from(self, text: str) -> int:
        """Return where the end of `text` starts to look like a secret, white space aside.

        A whole line does not wait for the sake of a few characters. If they do begin a value that
        is wrapped there, the rest of it is still found.
        """
        tail = text[-self._reach :]
        least = _SHORTEST_FRAGMENT if tail.endswith("\n") else 1
        bare = "".join(tail.split())
        if not (size := max(_overlap(bare, each, least) for each in self._beginnings)):
            return len(text)
        places = [at for at, char in enumerate(tail, len(text) - len(tail)) if not char.isspace()]
        return places[-size]


def _forms(value: str) -> list[tuple[str, str]]:
    """List the encodings of a secret, each with a pattern that allows changed white space."""
    data, words = value.encode(errors="replace"), value.split()
    escaped = {json.dumps(value, ensure_ascii=each)[1:-1] for each in (True, False)}
    escaped |= {json.dumps(each)[1:-1] for each in escaped}  # a JSON file, in a call's arguments
    escaped |= {each.replace("/", "\\/") for each in escaped}
    escaped |= {quote(data), quote(data, safe=""), quote_plus(data)}
    forms = {form: re.escape(form) for form in escaped}
    forms |= dict.fromkeys((value, " ".join(words)), r"\s+".join(map(re.escape, words)))
    if len(data) >= 9:  # its whole groups of three bytes, wherever in a longer text it starts
        for start in range(3):
            part = data[start:]
            encoded = base64.b64encode(part[: len(part) // 3 * 3]).decode()
            forms[encoded] = r"\r?\n?".join(map(re.escape, encoded))
    return sorted(pair for pair in forms.items() if pair[0])


def _overlap(left: str, right: str, least: int) -> int:
    """The length of the longest end of `left` that `right` starts with, or 0 if under `least`."""
    at = left.find(right[:least], max(0, len(left) - len(right))) if len(right) >= least else -1
    while at >= 0 and not right.startswith(left[at:]):
        at = left.find(right[:least], at + 1)
    return len(left) - at if at >= 0 else 0


@lru_cache
def _key(name: str, value: str) -> bytes:
    """Derive the key for tags. It is slow on purpose: a tag lets its reader test a guess."""
    return hashlib.pbkdf2_hmac("sha256", value.encode(errors="replace"), name.encode(), 200_000)
