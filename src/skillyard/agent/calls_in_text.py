"""Finds a tool call that a model wrote as text, because its server did not parse it. No I/O."""

import re
from collections.abc import Collection

from skillyard.tools.mcp_names import MCP_CALL, PREFIX
from skillyard.tools.mending import name_meant

_NAME = r"([\w.-]{1,140})"
_NAMED = rf"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["']{_NAME}["']"""
_ARGUMENTS = r"""["'](?:arguments|parameters|args|input|tool_input|action_input)["']\s*:"""
_FORMS = [
    re.compile(form, re.M | re.I)
    for form in (
        rf"<function={_NAME}",  # Llama, Qwen3-Coder
        rf"""<[^\s<>]{{0,20}}(?:invoke|function|tool\w*) name=["']{_NAME}""",  # Claude, DeepSeek
        rf"<tool_?(?:call|use|name)>\s*(?:<name>)?{_NAME}",  # GLM
        rf"(?:<tool_?call>|\[TOOL_CALLS\])[\s\[]*\{{\s*{_NAMED}",  # Hermes, Qwen, Mistral
        rf"\[TOOL_CALLS\]\s*{_NAME}",  # newer Mistral
        rf"<\W(?:tool.sep|tool.call.begin)\W>\s*{_NAME}",  # DeepSeek, Kimi
        rf"<\|(?:python_tag|python_start|tool_call_start)\|>[\s\[]*{_NAME}",  # Llama, LFM
        rf"to=functions\.{_NAME}",  # gpt-oss
        rf"call:{_NAME}\{{",  # Gemma
        rf"{_NAMED}\s*,\s*{_ARGUMENTS}",  # JSON
        rf"\}}\s*,\s*{_NAMED}\s*\}}",  # JSON, with the name last
        rf"^(?:\[|print\()?{_NAME}(?:\(\w+ ?=|\(\)[\])]|\(? ?\{{\s*\")",  # Python
        rf"^<{_NAME}>\s*<\w+>",  # the tool's name as a tag
        rf"^Action: {_NAME}\s+Action Input:",  # ReAct
    )
]
_FENCE = re.compile(r"^ *(`{3,9}|~{3,9})(?!tool)[^`\n]*+\n(.*?)(?:^ *\1|\Z)", re.M | re.S)
_QUOTED = re.compile(
    r"(?<!`)(`{1,2})(?!`)[^`\n]++\1"  # in backticks
    r"|^>.*|(?<=\n\n) {4}.*(?:\n {4}.*)*",  # a block quote, or an indented block
    re.M,
)
_INTENT = re.compile(r"\b(?:I.ll|I will|I need to|I.m going to|let me|let.s)\b", re.I)
_SHOWING = re.compile(r"\b(?:example|show|look|explain)", re.I)


def call_in_text(text: str, tools: Collection[str]) -> str | None:
    """Return the name of the first of `tools` that `text` calls, outside what it quotes."""
    unquoted = _QUOTED.sub("", _FENCE.sub(_unless_quoted, text.strip()))
    for written in dict.fromkeys(name for form in _FORMS for name in form.findall(unquoted)):
        name = name_meant(written, tools)
        if name in tools or (name.startswith(PREFIX) and MCP_CALL in tools):
            return name
    return None


def _unless_quoted(block: re.Match[str]) -> str:
    """Keep a reply's last code block if it is a call that stands alone or is announced."""
    if block.end() < len(block.string):
        return ""
    code, lead = block[2].strip(), block.string[: block.start()].strip().rpartition("\n")[2]
    is_call = code.startswith(("{", "[", "<")) or any(form.match(code) for form in _FORMS)
    is_announced = _INTENT.search(lead) and not _SHOWING.search(lead)
    return code if is_call and (is_announced or not lead) else ""
