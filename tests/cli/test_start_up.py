"""A process imports only what it is going to use."""

import os
import subprocess
import sys

import click
import pytest

import skillyard
from skillyard.cli.main import cli
from tests.support.model_server import say

HEAVY = {"chardet", "httpx2", "jsonschema_rs", "prompt_toolkit", "rich", "tomlkit", "yaml"}
OWN = {"skillyard.admin.doctor.machine", "skillyard.workflows"}
SERVING = {"skillyard.serving", "skillyard.worker"}
ON_DEMAND = {
    "mcp",
    "skillyard.bots.memory",
    "skillyard.cli.review",
    "skillyard.core.mcp_config",
    "skillyard.models.local",
    "skillyard.runtime.resume",
    "skillyard.runtime.spans",
    "skillyard.runtime.jobs.subagents",
    *(f"skillyard.tools.{name}" for name in ("ask_user", "mcp", "other_hosts", "web")),
}
PARTS = {
    f"skillyard.api.{name}"
    for name in ("cluster", "installer", "runs", "schedules", "skills", "tokens")
} | {"skillyard.admin.gc"}


def imported_by(code, *arguments):
    code = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}"
    return set(subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split())


def test_no_subcommand_starts_with_what_only_some_of_its_uses_need():
    imported = imported_by("from skillyard.cli.main import cli; dict(cli.commands)")
    assert {"skillyard.cli.chat", "skillyard.cli.workflow"} <= imported
    assert imported & (HEAVY | OWN) == set()


@pytest.mark.slow
def test_a_run_imports_no_other_subcommand_and_no_part_that_it_does_not_use(rig):
    rig.server.script(say("Done."))
    imported = imported_by("from skillyard.cli.main import main; main()", "run", "Go.", *rig.flags)
    others = {f"skillyard.cli.{name}" for name in ("admin", "chat", "runs", "schedule", "serve")}
    assert {"Done.", "skillyard.cli.run"} <= imported
    assert imported & (others | PARTS | SERVING | OWN | ON_DEMAND) == set()


def test_the_package_imports_each_public_name_at_its_first_use():
    assert {each for each in imported_by("import skillyard") if "skillyard." in each} == set()
    assert all(getattr(skillyard, name) for name in skillyard.__all__)


def test_the_library_imports_a_part_at_its_first_use():
    imported = imported_by("import skillyard; skillyard.Skillyard().tokens")
    assert imported & (PARTS | SERVING) == {"skillyard.api.tokens"}


@pytest.mark.slow
def test_help_and_completion_know_every_subcommand(rig):
    listing = rig.cli("--help").stdout.partition("Commands:")[2]
    asking = {"_SKILLYARD_COMPLETE": "bash_complete", "COMP_WORDS": "skillyard ", "COMP_CWORD": "1"}
    offered = subprocess.check_output(rig.command(), env=os.environ | asking, text=True)
    listed = [line.split()[0] for line in listing.strip().splitlines()]
    assert listed == [line.removeprefix("plain,") for line in offered.split()]
    assert listed == sorted(command.name for command in cli.commands.values())


def test_every_command_that_is_defined_can_be_reached():
    reached = list(cli.commands.values())
    for command in reached:
        reached += getattr(command, "commands", {}).values()
    modules = [module for name, module in sys.modules.items() if name.startswith("skillyard.cli.")]
    defined = {e for m in modules for e in vars(m).values() if isinstance(e, click.Command)}
    assert defined == {cli, *reached}
