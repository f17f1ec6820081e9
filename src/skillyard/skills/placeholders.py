"""Fills in the placeholders of a skill's text: `$ARGUMENTS`, and its folder's path. No I/O."""

import re
from collections.abc import Callable, Collection, Iterator

# Not `{base_dir}`, which is usually in a Python f-string, nor a bare `<skill-path>`, which usually
# stands for some other skill.
_DIR = (
    r"(?:(?-i:baseDir)|(?:claude_|this[-_])?skill[-_]?"
    r"(?:dir(?:ectory)?|root|(?:path|folder)(?=[>}]+/)))"
)
_PLACEHOLDER = re.compile(
    rf"(?<!\$)\{{\{{ ?{_DIR} ?\}}\}}|(?<!\$)\{{{_DIR}\}}|<{_DIR}>|<path[-_]to[-_]this[-_]skill>"
    r"|\$\{(?:(?:CLAUDE_)?SKILL_DIR|(?-i:baseDir))\}(?!\w)|\$CLAUDE_SKILL_DIR\b"
    r"|(?<![\w${/])(?-i:SKILL_DIR)(?=/)",
    re.IGNORECASE,
)
# What a shell works out at the start of a path: `"$PROJECT"/…`, `$(git rev-parse …)/…`.
_COMMAND = r"\$\((?:[^()\n]|\([^()\n]{0,80}\)){1,120}\)"
_ROOT = rf'(?:{_COMMAND}|"{_COMMAND}"|"\$[^"\s]{{1,120}}")(?=/)'
_EXPANSION = re.compile(r"(\$\{(?:\w+:?[-=+])?)((?:[^{}\n]|\$\{[^{}\n]{0,80}\}){0,200})\}")
_FIELD = r"""\{[\w.()\[\]'"]{1,80}\}"""  # of an f-string
_PIECE = rf"{_EXPANSION.pattern}|<[\w -]{{1,40}}>(?=/)|{_FIELD}|[\w.~@%+/-]+|\$|:(?=//)"
_PATH = re.compile(rf"({_ROOT})?((?:{_PIECE})+)")
_INSTALLED = re.compile(r"(?<![^/])skills\}?/(?=([^/}]+)(?:/([^/}]+))?)")
# What Python or JavaScript would join in front of the path, which now starts at the root.
_JOINED_HOME = re.compile(
    r"(?:os\.homedir\(\)|process\.env\.HOME|os\.environ\[.HOME.\]|os\.path\.expanduser\(.~.\)"
    r"|str\(Path\.home\(\)\)) ?[,+] ?(?=.\$SKILL_DIR)"
)
_LONGEST_PATH = 4096
_SIBLING = re.compile(r"\.\./([\w][\w.-]*)")
_ARGUMENT = re.compile(r"\$ARGUMENTS(?:\[(\d{1,4})\]|\b)|\$\{ARGUMENTS\}")
_VARIABLE = re.compile(r"\\?\$SKILL_DIR\b")
_QUOTED = r"""\\(.)|"([^"]*)"|'([^']*)'"""
_WORD = re.compile(rf"(?:{_QUOTED}|\S)+")


def fill_folder(
    text: str,
    folder: str,
    names: Collection[str],
    files: Collection[str] = (),
    sibling: Callable[[str], str | None] = lambda name: None,
) -> str:
    """Put `folder` in place of placeholders, and of `…/skills/NAME` for any of the skill's `names`.

    It writes the path itself, since a variable would not work in every language or in every kind
    of quotes. A relative path that is among `files` gets `folder` in front, for a workspace that
    has no links to them. `sibling` gives the catalog's name for another skill, if there is one.
    """

    def resolve_inside(expansion: re.Match[str]) -> str:
        return f"{expansion[1]}{_PATH.sub(resolve, expansion[2])}}}"

    def resolve(match: re.Match[str]) -> str:
        root, path = match[1] or "", match[2]
        for name, end in _installed(path):
            if path.count("{", 0, end) > path.count("}", 0, end):
                continue  # it is inside an expansion, such as ${DIR:-…}, which must stay whole
            if name in names:
                return f"$SKILL_DIR{path[end:]}"
            if other := sibling(name):
                return f"$SKILL_DIR/../{other}{path[end:]}"
        path = _EXPANSION.sub(resolve_inside, path)
        if root:
            return root[0] + _PATH.sub(resolve, root[1:]) + path
        bare = path.removeprefix("./")
        return f"$SKILL_DIR/{bare}" if bare.rstrip(".") in files else path

    text = _PATH.sub(resolve, _PLACEHOLDER.sub("$SKILL_DIR", text))
    return _VARIABLE.sub(lambda _: folder, _JOINED_HOME.sub("", text))


def fill_arguments(text: str, arguments: str) -> str:
    """Replace `$ARGUMENTS` with the arguments, and `$ARGUMENTS[N]` with their Nth word."""
    # Not shlex, which takes quadratic time over a long word and refuses an apostrophe.
    words = [
        re.sub(_QUOTED, r"\1\2\3", word[0])
        for word in _WORD.finditer(arguments if "$ARGUMENTS[" in text else "")
    ]

    def argument(match: re.Match[str]) -> str:
        return "".join(words[int(match[1]) : int(match[1]) + 1]) if match[1] else arguments

    return _ARGUMENT.sub(argument, text)


def siblings_named(text: str) -> set[str]:
    """Find the names by which a text may refer to other skills: `../NAME` or `skills/NAME`."""
    lines = (line for line in text.split("\n") if "skills/" in line)
    paths = (match[2] for line in lines for match in _PATH.finditer(line.replace('"', " ")))
    installed = {name for path in paths for name, _ in _installed(path)}
    return installed | {name.rstrip(".") for name in _SIBLING.findall(text)}


def _installed(path: str) -> Iterator[tuple[str, int]]:
    """Yield each NAME of `skills/NAME` or `skills/GROUP/NAME`, and where it ends."""
    if "skills" in path and "://" not in path and len(path) <= _LONGEST_PATH:
        for match in _INSTALLED.finditer(path):
            yield from ((match[part], match.end(part)) for part in (1, 2) if match[part])
