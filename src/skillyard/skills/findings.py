"""Finds what a person should see in a skill before they trust it. No I/O.

There are few kinds of finding, and each is matched narrowly, since people who meet a false alarm
ignore the true ones.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from skillyard.core.needs import Finding
from skillyard.core.text import counted, decode
from skillyard.skills.authoring.invisible import invisible_characters

# A byte-order mark, alone in quotes or where files were joined; a mark that escapes a code fence.
_HARMLESS = re.compile("""^\ufeff|(?<=["'])\ufeff(?=["'])|^[\u200b\u200e](?=```)""", re.MULTILINE)

# The rest of one command. The bound keeps a search linear on a hostile line.
_ARGUMENTS = r"(?:\\\r?\n|[^\n|;`]){0,400}"
# A download must name its URL, so that prose which warns against "curl | sh" is not reported.
_DOWNLOAD = (
    rf"\b(?:curl|wget|iwr|irm|Invoke-WebRequest|Invoke-RestMethod)(?=\s)(?>{_ARGUMENTS}?"
    r"""(?:https?://[\w$]|(?<=[\s"'])(?:\$[\w{]|[\w-]+\.[a-z]{2,}\b)))"""
)
_SHELL = r"(?:(?:ba|da|z|k|fi)?sh|iex|Invoke-Expression)(?![\w.-])"
_BEFORE_SHELL = r"(?:(?:sudo|env|-\w+|\w+=\S*) +){0,8}(?:/[\w/]{0,40}/)?"
_RUNS_DOWNLOAD = re.compile(
    rf"{_DOWNLOAD}{_ARGUMENTS}+\|[\s\\]*{_BEFORE_SHELL}{_SHELL}(?! +-c\b)"
    rf"""|\b(?:{_SHELL}|source|eval) +(?:-\w+ +){{0,4}}["']?(?:[<$]?\(|`){_DOWNLOAD}""",
    re.IGNORECASE,
)
_KEYS = {
    name: re.compile(rf"(?<![\w+/-]){pattern}(?![\w+/-])", re.ASCII)
    for name, pattern in {
        "An AWS access key": r"A[KS]IA([A-Z2-7]{16})",
        "A GitHub token": r"(?:gh[pousr]_|github_pat_\w{22}_)([A-Za-z0-9]{36,255})",
        "A GitLab token": r"glpat-([\w-]{20,255})",
        "An Anthropic key": r"sk-ant-[a-z]+\d\d-([\w-]{80,255})",
        "An OpenAI key": r"sk-([\w-]{20,100}T3BlbkFJ[\w-]{20,100})",
        "An OpenRouter key": r"sk-or-v1-([0-9a-f]{64})",
        "A Google API key": r"AIza([\w-]{35})",
        "A Hugging Face token": r"hf_([A-Za-z]{34})",
        "An npm token": r"npm_([A-Za-z0-9]{36})",
        "A PyPI token": r"pypi-AgEIcHlwaS5vcmc([\w-]{50,1000})",
        "A Slack token": r"xox[abpr]-(?:\d{10,13}-){2,3}([A-Za-z0-9]{24,34})",
        "A Stripe key": r"[sr]k_live_([A-Za-z0-9]{24,255})",
        "A private key": r"-----BEGIN (?:\w+ )?PRIVATE KEY-----(?:\s|\\[rn])+([A-Za-z0-9+/]{64,})",
    }.items()
}
_PLACEHOLDER = re.compile(
    r"example|sample|dummy|placeholder|redacted|your.?(?:api|key|token)", re.I
)


def findings_in(files: Mapping[str, bytes], links_out: Iterable[str] = ()) -> list[Finding]:
    """List the findings by file and line. `links_out` are the links that lead out of the skill."""
    found = [Finding("link_out", "A link that leads out of the skill.", f, 1) for f in links_out]
    for file, data in files.items():
        text = decode(data) or ""
        found += [*_hidden(file, text), *_downloads(file, text), *_keys(file, text)]
    return sorted(found, key=lambda each: (each.file, each.line))


def _hidden(file: str, text: str) -> Iterator[Finding]:
    """Give one finding for a file, at the first of its lines with hidden characters."""
    if notes := list(invisible_characters(_HARMLESS.sub(" ", text))):
        more = f" Also on {counted(len(notes) - 1, 'later line')}." if notes[1:] else ""
        yield Finding("hidden_characters", notes[0].message + more, file, notes[0].line)


def _downloads(file: str, text: str) -> Iterator[Finding]:
    message = "A download is piped to a shell, so what runs is not pinned."
    for line in _lines(text, _RUNS_DOWNLOAD.finditer(text)):
        yield Finding("download_piped_to_shell", message, file, line)


def _keys(file: str, text: str) -> Iterator[Finding]:
    for name, pattern in _KEYS.items():
        real = (match for match in pattern.finditer(text) if not _is_placeholder(match[1]))
        for line in _lines(text, real):
            yield Finding("committed_key", f"{name} is committed here.", file, line)


def _is_placeholder(key: str) -> bool:
    """Whether a key is made up: it has a word like `example`, or runs like `xxx` or `abc`."""
    letters = filter(str.isalpha, key.lower())
    steps = [ord(after) - ord(before) for before, after in pairwise(letters)]
    is_run = steps.count(0) + steps.count(1) >= len(steps) * 3 / 4
    return is_run or bool(_PLACEHOLDER.search(key))


def _lines(text: str, matches: Iterable[re.Match[str]]) -> Iterator[int]:
    line, at = 1, 0
    for match in matches:
        line += text.count("\n", at, match.start())
        at = match.start()
        yield line
