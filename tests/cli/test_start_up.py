import subprocess
import sys

HEAVY = {"httpx2", "jsonschema_rs", "prompt_toolkit", "rich", "tomlkit", "yaml"}
OWN = {"skillyard.runtime.doctor", "skillyard.workflows"}


def test_the_command_line_starts_without_what_only_some_commands_need():
    code = "import sys, skillyard.cli.main; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "skillyard.cli.main" in imported
    assert imported & (HEAVY | OWN) == set()
