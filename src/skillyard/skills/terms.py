"""Prepares text for a full-text index, and turns a user's words into a query. No I/O."""

import re
import unicodedata

# Scripts that are written without spaces, or that join particles to words: Thai, Lao, Myanmar,
# Khmer, Japanese, Chinese and Korean.
_UNSPACED = re.compile(
    "[\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u3096\u30a1-\u30fa\u30fc"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U0003134f]+"
)

# Most skills that are not ASCII have only accents, dashes, boxes and emoji, and need no work.
# These are the UTF-8 bytes that start no combining accent, full-width form or common character of
# the scripts above.
_PLAIN = bytes(set(range(256)) - {0xCC, 0xE0, 0xE1, *range(0xE3, 0xF0)})
_EMOJI_STYLE = "\ufe0f".encode()
# After a lone letter. Each pattern starts with its sign, which makes it much faster to look for.
_PLUS_PLUS = re.compile(r"\+\+(?<=\b[a-zA-Z]\+\+)", re.ASCII)
_SHARP = re.compile(r"#(?<=\b[a-zA-Z]#)(?![a-zA-Z])", re.ASCII)
_SHORTEST_PREFIX = 3
_TYPED_WORDS = 8  # people cut words short in a search box; in a task, prefixes only add noise
_MOST_TERMS = 300  # a task says what it is about well before that; the rest is pasted material
_STOP_WORDS = frozenset(
    """
    a about after all also am an and any are as at be because been before being both but by can
    could did do does doing each either for from had has have he her here him his how i if in into
    is it its just me more most must my need needs no nor not of on once one only or other our out
    please s same shall she should so some such t than that the their them then there these they
    this those through to too under until up us use used using very via want was we were what when
    where whether which while who why will with within without would you your
    """.split()  # noqa: SIM905
)


def indexable(text: str) -> str:
    """Spell out names such as C++, and split each run of an unspaced script.

    A run becomes overlapping pairs, then its last character.
    """
    if not text.isascii() and text.encode().replace(_EMOJI_STYLE, b"").translate(None, _PLAIN):
        # By line: most of a skill is ASCII even when some of it is not, and normalising is slow.
        text = "\n".join(line if line.isascii() else _spaced(line) for line in text.split("\n"))
    return _spelled_out(text)


def query_words(query: str) -> list[str]:
    """List the distinct words that say what a query is about. Each holds only letters or digits."""
    text = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0])) or run[0]} ", _normal(query))
    spaced = (char if unicodedata.category(char)[0] in "LNM" else " " for char in text.lower())
    words = list(dict.fromkeys("".join(spaced).split()))
    return ([word for word in words if word not in _STOP_WORDS] or words)[:_MOST_TERMS]


def query_terms(query: str) -> tuple[list[str], list[str]]:
    """Make two lists of FTS5 terms from a query's words: as whole words, and as prefixes."""
    words = query_words(_spelled_out(_normal(query)))
    # A lone character of an unspaced script is indexed as the start of a pair.
    whole = [f'"{word}"' + "*" * (len(word) == 1 and bool(_UNSPACED.match(word))) for word in words]
    begun = words if len(words) <= _TYPED_WORDS else []
    return whole, [f'"{word}"*' for word in begun if len(word) >= _SHORTEST_PREFIX]


def _spelled_out(text: str) -> str:
    """Write C++ as cpp and C# as csharp, since the index drops punctuation."""
    return _SHARP.sub("sharp ", _PLUS_PLUS.sub("pp ", text))


def _spaced(text: str) -> str:
    return _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]))} {run[0][-1]} ", _normal(text))


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]
