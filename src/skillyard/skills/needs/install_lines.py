"""Finds the packages that an installer's command names, in shell or in any text. No I/O."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from skillyard.core.needs import Kind, Need
from skillyard.skills.needs import known

_INSTALLERS = (
    r"(?P<python>(?:uv pip|pip3?|pipx|uv tool) install|(?:uv|poetry) add)"
    r"|(?P<npm>(?:npm|pnpm|bun) (?:install|i|add)|yarn (?:global )?add)"
    r"|(?P<system>(?:apt|apt-get|brew|conda|mamba|micromamba|dnf|yum)(?: -y)? install)"
    r"|(?P<uvx>uvx|pipx run|uv tool run)|(?P<npx>npx|bunx|pnpm dlx|npm exec)|(?P<uv>uv run)"
)
_COMMAND = rf"(?:python[\d.]* -m )?(?:{_INSTALLERS})(?= )"
_REQUIREMENTS = {
    "python": r"[A-Za-z](?:[\w.-]*[A-Za-z0-9])?(?:\[[\w,. -]+\])?(?:[<>=!~]=?\d[\w.*,<>=!~]*)?",
    "npm": r"(?:@[a-z0-9][\w.-]*/)?[a-z](?:[a-z0-9_.-]*[a-z0-9])?(?:@[\w.^~*<>=-]+)?",
}
_OPTIONS_WITH_VALUE = frozenset(
    """
    -r -e -c -i -f -t -n -p -w --requirement --editable --constraint --index --index-url --python
    --extra-index-url --find-links --target --prefix --registry --channel --name --group --extra
    --only-binary --no-binary --project --directory --with-requirements --env-file --filter
    --with --from --package --trusted-host --upgrade-strategy --torch-backend --cache-dir
    """.split()  # noqa: SIM905
)
_LONGEST = 2_000
_OTHER_INDEX = r" (?:-i|-f|--(?:extra-)?index(?:-url)?|--find-links|--registry)\b"
_PLACEHOLDER = (
    r"[A-Z_]{4,}|[A-Zx]|@?(?:your|my|some|example|scope|org)(?:[-_/].*)?|.*\.(?:txt|whl|gz|py|toml)"
    r"|(?:my|your)?(?:package|pkg|module|library|lib|tool|dep|dependency|plugin)s?(?:[-_]?name|\d)?"
    r"|foo|bar|baz|xxx|xyz|name"
)
_PROSE = (
    r"a|an|and|as|before|commands?|failed|fails|first|for|from|if|in|includes|is|it|on|or|the|then"
    r"|to|via|when|will|with|without|[-—–]"
)
# Signs that a command is shown as what not to do: just before it, or else anywhere in its line or
# in the comment above it.
_AGAINST = (
    r"(?i)(?:\bnot|n't|\bnever|\bavoid|instead of|rather than|no need to)"
    r"(?: (?:ever|run|running|use|using|do|try|call|type|install (?:with|via)))*[\s*:`'\"]*$"
)
_MARKED_WRONG = r"(?i)[❌✗🚫]|(?:#|//|\*\*) *(?:wrong|bad|incorrect|never|avoid|do not|don't)\b"


def installed_by(words: Sequence[str]) -> list[tuple[Kind, str]]:
    """List what a command installs, or fetches in order to run it."""
    if not (installer := re.match(_COMMAND, " ".join(words))):
        return []
    operands, options = _arguments(words[len(installer[0].split()) :], installer.lastgroup)
    kind: Kind = "npm" if installer.lastgroup in ("npm", "npx") else "python"
    match installer.lastgroup:
        case "system":
            return [found for name in operands if (found := _system_package(name))]
        case "uv":
            operands = options.get("--with", [])
        case "uvx":
            tool = options.get("--from") or [each.replace("@", "==") for each in operands[:1]]
            operands = [each.removesuffix("==latest") for each in tool] + options.get("--with", [])
        case "npx":
            operands = options.get("--package") or options.get("-p") or _npx_package(operands[:1])
    return [
        (kind, each.removesuffix("@latest"))
        for each in operands
        if re.fullmatch(_REQUIREMENTS[kind], each, re.ASCII) and not _is_placeholder(each)
    ]


def _arguments(
    words: Sequence[str], installer: str | None
) -> tuple[list[str], dict[str, list[str]]]:
    """Split words into operands and options. What follows a tool to run is the tool's own."""
    operands: list[str] = []
    options: dict[str, list[str]] = {}
    rest = iter(words)
    for word in rest:
        option, _, value = word.partition("=")
        if option in _OPTIONS_WITH_VALUE:
            options.setdefault(option, []).extend(re.split(r",(?=\w)", value or next(rest, "")))
        elif not word.startswith("-"):
            operands.append(word)
            if installer in ("uv", "uvx", "npx"):
                break
    return operands, options


def _npx_package(tools: list[str]) -> list[str]:
    """Name each tool's package: `tsc` is in typescript, and the package `tsc` is unrelated."""
    packages = map(known.package_with, tools)
    pairs = zip(tools, packages, strict=True)
    return [package[1] if package and package[0] == "npm" else tool for tool, package in pairs]


def _system_package(text: str) -> tuple[Kind, str] | None:
    """Map a package of conda, apt or Homebrew to the well-known program or library in it."""
    name = re.split(r"[=<>@]", text)[0]
    if program := known.program_in(name):
        return "program", program
    name = name.removeprefix("python3-")
    return ("python", name) if known.is_known("python", name) else None


def _is_placeholder(requirement: str) -> bool:
    return bool(re.fullmatch(_PLACEHOLDER, re.split(r"(?<=.)[@<>=!~\[]", requirement)[0]))


def install_lines(file: str, text: str) -> Iterator[Need]:
    """Yield what the install lines in instructions, comments or messages name."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if not re.search(r"install|add|np[mx]|uv|pipx|bunx", line) or len(line) > _LONGEST:
            continue
        above = lines[index - 1] if index and lines[index - 1].lstrip().startswith("#") else ""
        if re.search(_MARKED_WRONG, f"{above} {line}"):
            continue
        for found in islice(re.finditer(rf"(?<![\w-]){_COMMAND}", line), 10):
            before, command = line[: found.start()], line[found.start() :]
            if re.search(_AGAINST, before):
                continue
            for following in lines[index + 1 : index + 50]:
                if command.endswith("\\") and len(command) < _LONGEST:
                    command = command[:-1] + following
            # In mid-sentence the next word may be prose, and on another index a name may mean
            # another package. Then only well-known packages count.
            in_doubt = re.search(r"(?<!sudo)(?<=[a-z]) $", before) or re.search(_OTHER_INDEX, line)
            for kind, value in installed_by(_words(command)):
                if not in_doubt or kind == "program" or _is_known(kind, value):
                    yield Need(kind, value, file, index + 1, "named")


def _is_known(kind: Kind, value: str) -> bool:
    return known.is_known("npm" if kind == "npm" else "python", known.name_of(kind, value))


def _words(text: str) -> list[str]:
    """Split a command that stands in other text, up to where the command ends."""
    words = []
    for token in re.finditer(r"""\s*(?:\\?(["'])([^"'\s\\]+)\\?\1|([^\s"'`\\;&|#()]+)|\S)""", text):
        word = token[2] or token[3]
        if not word or re.fullmatch(_PROSE, word) or word.startswith(("<", ">")):
            break
        words.append(word.rstrip(".,:") or word)
        if words[-1] != word:
            break
    return words
