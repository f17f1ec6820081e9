"""Finds the hosts that code calls, and the credentials that it reads. No I/O."""

import re
from collections.abc import Iterator

from skillyard.core.needs import Need

_HOST = r"(?:https?|wss?)://((?:[a-z0-9-]+\.)+[a-z0-9-]+(?::\d+)?)(?![\w.{$@-])"
# In code, a URL that is called starts a string. One inside a string is part of a message.
_URL_IN_CODE = re.compile(rf"""["'`]{_HOST}""")
_URL_IN_SHELL = re.compile(rf"""(?:["'=]|:-|^\s*|\b(?:curl|wget)\b[^|;]{{0,200}}?\s){_HOST}""")
_CALLS_OUT = re.compile(
    r"\b(?:requests|httpx|aiohttp|urllib3?|urlopen|http\.client|websockets?|axios|curl|wget)\b"
    r"|\bfetch\(|\bhttps?\.(?:get|request)\("
)
_NAMES_AN_API = re.compile(r"(?i)base_?url|api_?(?:url|base|host|root)|endpoint")
_ONLY_SHOWN = re.compile(
    r"(?i)^\s*(?:#|//|\*|>>>|echo\b|printf\b)|\b(?:print|console\.\w+|startswith|replace)\("
    r"|xmlns|namespace|\$schema|@context|href=|src=|help=|referr?er|homepage|\bdocs?_?(?:url|link)"
    r"|\| *(?:sudo )?(?:ba|z)?sh\b"
)
_NEVER_CALLED = re.compile(
    r"(?:www\.)?(?:example\.\w+|w3\.org|purl\.org|schema\.org|json-schema\.org|sitemaps\.org)"
    r"|(?:schemas?|ns|docs)\..*|(?:.*\.)?(?:your|my-|xxx).*|(?:127\.[\d.]+|0\.0\.0\.0)(?::\d+)?"
)
_EXAMPLE = re.compile(r"\bexample\b|\.(?:test|invalid|local)$")

_VARIABLE_IN_CODE = re.compile(
    r"""(?:\b(?:environ(?:\.get)?|getenv|env(?:\.get)?|ENV)\s*[\[(]\s*["']|\bprocess\.env\.)(\w+)"""
    r"""(?!\w|["']\] *=[^=])"""
)
_VARIABLE_IN_SHELL = re.compile(r"\$\{?(\w+)")
_CREDENTIAL = re.compile(
    r"(?!YOUR_|MY_)(?:[A-Z0-9]+_)*(?<!PUBLIC_)(?<!CACHE_)(?<!PROJECT_)(?<!ISSUE_)"
    r"(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD|PASS|PAT|CREDENTIALS|KEY_ID)"
)


def needs_in(file: str, code: str, language: str | None, *, is_example: bool) -> Iterator[Need]:
    """Yield the hosts and secrets in some code. `is_example` marks a code block of a SKILL.md."""
    in_shell, calls_out = language == "shell", bool(_CALLS_OUT.search(code))
    urls = _URL_IN_SHELL if in_shell else _URL_IN_CODE
    variables = _VARIABLE_IN_SHELL if in_shell else _VARIABLE_IN_CODE
    # A script's own variables, unless they start from the environment's value.
    assigned = re.findall(r"(?m)^[ \t]*(?:local )?(\w+)=(?!.*\$\{?\1\b)", code) if in_shell else []
    for number, line in enumerate(code.split("\n"), 1):
        if len(line) > 2_000 or line.lstrip().startswith(("#", "//")):
            continue
        for name in variables.findall(line):
            if _CREDENTIAL.fullmatch(name) and name not in assigned:
                yield Need("secret", name, file, number, "guessed")
        if "://" not in line or _ONLY_SHOWN.search(line):
            continue
        for host in urls.findall(line) if calls_out or _NAMES_AN_API.search(line) else ():
            if not (_NEVER_CALLED.fullmatch(host) or (is_example and _EXAMPLE.search(host))):
                yield Need("host", host, file, number, "guessed")
