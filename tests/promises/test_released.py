"""What the released manual shows still works, or has its upgrade step in CHANGELOG.md."""

import re
from functools import reduce
from importlib import import_module

import msgspec
import pytest

from manual import http
from manual.commands import reference
from manual.source import names_in
from skillyard import Skillyard
from skillyard.cli.main import cli
from skillyard.core.events import LIVE, STORED
from skillyard.models.providers import PROVIDERS
from skillyard.testing import ScriptedModel, call
from tests.docs.examples import try_blocks
from tests.docs.pages import ROOT, blocks
from tests.promises import released
from tests.promises.released import (
    ARCHIVE,
    MANUAL,
    RELEASED_PAGES,
    examples_to_run,
    mentions,
    upgraded,
)

OLD_NAMES = upgraded((ROOT / "CHANGELOG.md").read_text())
# These belong to libraries and to the system.
NOT_OURS = re.compile(r"(AWS|TEMPORAL|RLIMIT|SSL)_|.*_PROXY")


def assert_kept(then, now, old_names=OLD_NAMES):
    then = set(then)
    assert then, "Nothing was read from the released manual."
    gone = sorted(name for name in then - set(now) if not mentions(name, old_names))
    assert not gone, f"Restore these, or give each a row under Upgrading in CHANGELOG.md: {gone}"


def assert_commands_kept(old_names):
    then = released.commands_in((MANUAL / "docs/commands.md").read_text("utf-8"))
    assert_kept(then, released.commands_in(reference()), old_names)


def settings_now():
    with Skillyard() as yard:
        return msgspec.structs.asdict(yard.settings)


def limits_now():
    return msgspec.structs.asdict(settings_now()["limits"])


@pytest.mark.parametrize("page", list(filter(blocks, RELEASED_PAGES)), ids=lambda page: page.name)
def test_the_examples_work(page, rig, request):
    if examples := list(examples_to_run(page, OLD_NAMES)):
        ARCHIVE.extractall()
        try_blocks(page, examples, request, is_released=True)


def test_the_commands_and_their_flags_are_kept():
    assert_commands_kept(OLD_NAMES)


def test_the_settings_are_kept():
    assert_kept(released.settings(), settings_now())


def test_the_limits_and_their_defaults_are_kept():
    now = (f"{name} = {n:.0f}" for name, n in limits_now().items() if n is not None)
    assert_kept(released.limits(), now)


def test_the_variables_are_kept():
    names = [*settings_now(), *(f"limits_{name}" for name in limits_now())]
    now = [*names_in("variables"), *(f"SKILLYARD_{name.upper()}" for name in names)]
    now += [
        name for each in PROVIDERS.values() for name in (each.url_variable, *each.key_variables)
    ]
    assert_kept((name for name in released.variables() if not NOT_OURS.match(name)), now)


def test_the_routes_are_kept():
    paths = http.description()["paths"]
    now = (released.route(method, path) for path in paths for method in paths[path])
    assert_kept(released.routes(), now)


def test_the_tools_and_their_parameters_are_kept(rig):
    with Skillyard(model := ScriptedModel(call("submit", value=1))) as yard:
        yard.run("Go.", bot="default", schema={"type": "integer"})
    tools = {tool.name: tool.parameters.get("properties", ()) for tool in model.requests[0].tools}
    parameters = [f"{name}({each})" for name in tools for each in tools[name]]
    assert_kept(released.tools(), [*tools, *parameters])


def test_the_events_are_kept():
    assert_kept(released.events(), STORED | LIVE)


def test_the_error_codes_are_kept():
    assert_kept(released.error_codes(), names_in("error_codes"))


def test_the_librarys_names_are_kept():
    modules = map(import_module, ("skillyard", "skillyard.plugin", "skillyard.testing"))
    assert_kept(released.classes(), (name for module in modules for name in module.__all__))
    with Skillyard() as yard:

        def exists(name):
            return reduce(lambda on, part: getattr(on, part, None), name.split(".")[1:], yard)

        assert_kept(released.attributes(), filter(exists, released.attributes()))


def changelog(row):
    return f"# Changes\n\n## Upgrading\n\n| Was | Now | To upgrade |\n|---|---|---|\n{row}\n"


@pytest.fixture
def without_read_only(monkeypatch):
    run = cli.commands["run"]
    monkeypatch.setattr(run, "params", [p for p in run.params if "--read-only" not in p.opts])


@pytest.mark.parametrize(
    "row",
    [
        "",
        "| `--read` | Nothing | Drop it |",
        "| `skillyard chat --read-only` | Nothing | Drop it |",
        "| `--read-only` let a bot save memories | It does not | Nothing |",
        "| `--read-only` | Nothing | |",
    ],
)
def test_removing_a_documented_flag_without_its_upgrade_step_fails(row, without_read_only):
    with pytest.raises(AssertionError, match="skillyard run --read-only"):
        assert_commands_kept(OLD_NAMES + upgraded(changelog(row)))


def test_removing_it_with_its_upgrade_step_passes(without_read_only):
    assert_commands_kept(OLD_NAMES + upgraded(changelog("| `--read-only` | Nothing | Drop it |")))


def test_an_example_that_left_the_manual_is_still_run(monkeypatch, rig, request):
    page = MANUAL / "docs/settings.md"
    monkeypatch.setattr(released, "PAGES", [])
    monkeypatch.delitem(cli.commands["config"].commands, "unset")
    with pytest.raises(KeyError, match="unset"):
        try_blocks(page, examples_to_run(page, OLD_NAMES), request)
    rig.skills.mkdir()
    try_blocks(page, examples_to_run(page, [*OLD_NAMES, "skillyard config unset"]), request)
