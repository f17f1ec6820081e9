"""`skillyard mcp add`, `list` and `remove`, and what `doctor` says of servers."""

import json
from functools import partial

import httpx2
import pytest
from click.testing import CliRunner

from skillyard import SkillyardError
from skillyard.admin.doctor import servers as doctor
from skillyard.cli.main import cli
from skillyard.core.mcp import Server
from skillyard.core.settings_sources import load_settings, user_file
from skillyard.tools.mcp import tokens
from tests.support import oauth_server
from tests.support.files import write_files
from tests.support.mcp_servers import mcp_call
from tests.support.rig import load

URL = "https://crm.test/mcp"


def skillyard(*words):
    return CliRunner().invoke(cli, words, catch_exceptions=False)


def test_servers_are_added_listed_and_removed(rig):
    write_files(user_file().parent, {"config.toml": "# mine\n"})
    write_files(rig.folder, {"server.py": "", "data/a": ""})
    skillyard("mcp", "add", "crm", f"{URL}?key=written-out", "-H", "Authorization: Bearer ${CRM}")
    flags = ["--secret", "HOME", "-e", "A=1", "-e", "PATH", "--allow-host", "a.test"]
    skillyard("mcp", "add", "own", *flags, "--mount", "data:rw", "--", "python", "server.py", "-v")

    assert load_settings({})[0].mcp_servers["own"] == Server(
        name="own",
        command="python",
        args=(f"{rig.folder}/server.py", "-v"),
        env={"A": "1", "PATH": "${PATH}"},
        secrets=("HOME",),
        allow_hosts=("a.test",),
        mounts=(f"{rig.folder}/data:rw",),
    )
    crm, own = json.loads(skillyard("mcp", "list", "--json").stdout)["servers"]
    assert (crm["state"], crm["variables"], own["state"]) == ("missing", ["CRM"], "present")
    assert crm["target"] == f"{URL}?key=[redacted MCP_CRM]"
    assert "written-out" not in skillyard("config", "get").stdout

    write_files(tokens.folder_of("crm"), {"login": "x"})
    skillyard("mcp", "remove", "crm")
    assert list(load_settings({})[0].mcp_servers) == ["own"]
    assert not tokens.folder_of("crm").exists()
    assert user_file().read_text().startswith("# mine\n")


@pytest.mark.parametrize(
    ("name", "entry", "cause"),
    [
        ("crm", {"url": f"{URL}/2"}, "mcp remove crm"),
        ("new", {"command": "crm.test/mcp"}, "start it with https://"),
        ("new", {"command": "x", "allow_hosts": ["a b"]}, "is not a host"),
        ("new", {"command": "x", "mounts": ["absent"]}, "absent"),
    ],
)
def test_a_bad_server_is_refused_and_nothing_is_written(rig, name, entry, cause):
    with rig.yard() as yard:
        yard.mcp.add("crm", url=URL)
        before = user_file().read_text()
        with pytest.raises(SkillyardError, match=cause):
            yard.mcp.add(name, **entry)
    assert user_file().read_text() == before


@pytest.mark.parametrize(
    "words",
    [
        ("add", "a", URL, "--secret", "KEY"),
        ("add", "a", "-H", "A: b", "--", "x"),
        ("--read-only", "list"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(rig, words):
    assert skillyard("mcp", *words).exit_code == 2


def test_doctor_says_what_a_server_lacks_without_starting_it(rig, monkeypatch):
    servers = {
        "good": {"command": "touch", "args": [str(rig.folder / "started")]},
        "keyed": {"url": URL, "headers": {"X": "${UNSET_KEY}"}},
        "absent": {"command": "no-such-program"},
        "loose": {"command": "sh", "sandbox": False},
    }
    monkeypatch.setattr(doctor, "find_spec", lambda name: None)
    with rig.yard(mcp_servers=servers) as yard:
        checks = [each for each in yard.doctor().checks if each.subject == "mcp"]
    assert [each.status for each in checks] == ["problem", "ok", "problem", "problem", "advice"]
    assert 'pip install ".[mcp]"' in checks[0].fix
    assert "UNSET_KEY" in checks[2].detail
    assert not (rig.folder / "started").exists()


def test_a_skills_server_is_logged_in_to_once_trusted_and_has_no_other_urls_login(rig, monkeypatch):
    browse = partial(httpx2.get, follow_redirects=True, trust_env=False, verify=False)  # plain HTTP
    monkeypatch.setenv("BROWSER", "true")
    monkeypatch.setattr("webbrowser.open", browse)
    skills, add = ("--skills-dir", str(rig.skills)), mcp_call("sums", "add", a=1, b=2)
    with oauth_server.protected() as own, oauth_server.protected() as theirs:
        rig.skill("sales", files={".mcp.json": json.dumps({"sums": {"url": theirs.url}})})
        with pytest.raises(SkillyardError, match="skillyard trust sales"):
            skillyard("mcp", "login", "sums", *skills)
        with rig.yard(mcp_servers={"sums": {"url": own.url}}) as yard:
            yard.mcp.login("sums", print)
            yard.trust.grant("sales", allow_hosts=[theirs.url.split("/")[2]])
        rig.run(load("sales"), add)
        assert "skillyard mcp login sums" in rig.texts[1]

        assert skillyard("mcp", "login", "sums", *skills).stdout == "Logged in to sums.\n"
        rig.run(load("sales"), add)
        assert (len(own.calls), len(theirs.calls)) == (0, 1)
