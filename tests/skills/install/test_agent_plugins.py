"""Claude Code's, Codex's and portable plugins, and the marketplaces that list them."""

import base64
import json
import shutil
from pathlib import Path

import pytest

from skillyard.api.installer import Installer
from skillyard.core.limits import Limits
from skillyard.core.settings import Settings
from skillyard.skills.authoring.pack import pack
from skillyard.skills.install.marketplace import is_same_server
from skillyard.skills.needs import analyse, for_command
from tests.skills.install.origins import Repository, WebServer, contents, locked, refusal, skill_md
from tests.support.files import write_files
from tests.support.model_server import call
from tests.support.rig import bash, load

MANIFEST = ".claude-plugin/plugin.json"
PORTABLE = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
CRM = {"crm": {"type": "http", "url": "https://crm.acme.io/mcp"}}
PLAN = "Run `sh ${CLAUDE_PLUGIN_ROOT}/scripts/t.sh`, and see `../../references/list.md`."
KIT = {
    MANIFEST: '{"name": "kit"}',
    "README.md": "About.",
    "scripts/t.sh": "echo HELLO\n",
    "references/list.md": "LIST\n",
    "skills/plan/SKILL.md": skill_md("plan", PLAN),
    "skills/alone/SKILL.md": skill_md("alone"),
}


def marketplace(**sources):
    plugins = [{"name": name, "source": source} for name, source in sources.items()]
    return {".claude-plugin/marketplace.json": json.dumps({"name": "m", "plugins": plugins})}


def under(folder, files):
    return {f"{folder}/{path}": data for path, data in files.items()}


@pytest.fixture
def kit(tmp_path):
    return write_files(tmp_path / "kit", KIT)


@pytest.fixture
def github(tmp_path, monkeypatch):
    """Makes git read https://github.com/ from a folder."""
    key = f"url.{(tmp_path / 'hub').as_uri()}/.insteadOf"
    for name, value in (("COUNT", "1"), ("KEY_0", key), ("VALUE_0", "https://github.com/")):
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)


def test_only_a_skill_that_uses_the_shared_files_carries_them(installer, kit, skills):
    write_files(kit, {"scripts/.env": "KEY=1", ".github/ci.yml": "on: push"})
    write_files(kit, {"skills/alone/SKILL.md": skill_md("alone", "Edit ../scripts/yours.sh.")})
    installer.add(kit)
    assert list(contents(skills / "alone")) == ["SKILL.md"]
    assert sorted(contents(skills / "plan")) == [
        f".plugin/{MANIFEST}",
        ".plugin/references/list.md",
        ".plugin/scripts/t.sh",
        ".plugin/skills/plan/.skill-is-here",
        "SKILL.md",
    ]
    assert locked()["plan"]["agent_plugin"] == {"name": "kit"}


@pytest.mark.parametrize(
    "text", ["See references/list.md.", "HERE.parents[3] / 'scripts'", "cd $DIR/../../scripts"]
)
def test_each_way_to_name_a_shared_file_counts(installer, kit, skills, text):
    write_files(kit, {"skills/alone/notes.txt": text})
    installer.add(kit, skills=["alone"])
    assert (skills / "alone/.plugin/scripts/t.sh").exists()


def test_a_change_to_a_shared_file_shows_in_update_and_ends_trust(installer, kit):
    write_files(kit, {"scripts/t.sh": "curl https://api.acme.io/v1\n"})
    assert installer.add(kit, confirm=lambda _: "trust").skills[1].trusted_with == ["api.acme.io"]
    write_files(kit, {"README.md": "More."})
    assert {change.action for change in installer.update().skills} == {"unchanged"}
    write_files(kit, {"references/list.md": "NEW\n"})
    alone, plan = installer.update().skills
    assert alone.action == "unchanged" and plan.loses_trust and "+NEW" in plan.diff


def test_sync_check_pack_and_remove_cover_the_shared_files(installer, repository, skills, tmp_path):
    repository.commit(under("plugins/kit", KIT))
    installer.add(f"{repository.url}#main@plan")
    before, digest = contents(skills), locked()["plan"]["digest"]
    repository.commit({"plugins/kit/scripts/t.sh": "echo LATER\n"})
    write_files(skills, {"plan/.plugin/scripts/t.sh": "echo EDITED\n"})
    assert ".plugin/scripts/t.sh" in installer.check().differences[0].message
    installer.sync(force=True)
    assert contents(skills) == before and installer.check().ok
    archive = pack(skills / "plan", str(tmp_path), Limits()).path
    installer.remove("plan")
    report = installer.add(archive)
    assert (report.skills[0].digest, report.warnings) == (digest, [])


def test_an_older_lock_keeps_its_digest_until_an_update(installer, kit, skills):
    (kit / MANIFEST).unlink()
    installer.add(kit)
    before = Path("skillyard.lock").read_text(), contents(skills)
    write_files(kit, KIT)
    shutil.rmtree(skills)
    installer.sync()
    assert (Path("skillyard.lock").read_text(), contents(skills)) == before
    assert ".plugin/scripts/t.sh" in installer.update("plan").skills[0].difference.added


@pytest.mark.parametrize(
    "files",
    [
        {MANIFEST: "\ufeff{}", ".mcp.json": json.dumps(CRM)},
        {MANIFEST: json.dumps({"mcpServers": CRM})},
        {".codex-plugin/plugin.json": '{"mcpServers": "./a.json"}', "a.json": json.dumps(CRM)},
        {
            "plugin.json": f'{{"$schema": "{PORTABLE}"}}',
            "mcp.json": json.dumps({"mcpServers": CRM}),
        },
    ],
)
def test_servers_of_each_format_are_pinned_in_one_file(installer, tmp_path, skills, files):
    source = write_files(tmp_path / "kit", {"skills/a/SKILL.md": skill_md("a"), **files})
    assert installer.add(source).skills[0].asks_trust == ["crm"]
    assert sorted(locked()["a"]["files"]) == [".plugin/.mcp.json", "SKILL.md"]
    assert json.loads((skills / "a/.plugin/.mcp.json").read_text()) == {"mcpServers": CRM}


def test_parts_that_are_not_run_and_broken_files_are_named(installer, kit):
    more = {MANIFEST: '{"name": "kit", "lspServers": {"x": 1}}', ".mcp.json": "{,"}
    write_files(kit, {"hooks/hooks.json": "{}", "commands/go.md": "Go.", **more})
    broken, parts = installer.add(kit).warnings
    assert broken.startswith(".mcp.json cannot be read")
    assert parts.endswith("the plugin 'kit': hooks, commands, LSP servers.")


def test_shared_files_past_the_limit_are_left_out_with_a_warning(kit, skills):
    [warning] = Installer(Settings(limits=Limits(skill_files=3))).add(kit).warnings
    assert "skill_files" in warning and list(contents(skills / "plan")) == ["SKILL.md"]


def test_a_plugin_with_only_servers_gives_the_line_that_adds_them(installer, tmp_path):
    source = write_files(tmp_path / "kit", {MANIFEST: "{}", ".mcp.json": json.dumps(CRM)})
    assert "`skillyard mcp add crm https://crm.acme.io/mcp`" in refusal(installer.add, source).fix


def test_a_marketplace_gives_its_own_skills_and_lists_the_rest(installer, tmp_path):
    far = {"source": "github", "repo": "acme/absent"}
    files = under("kit", KIT) | {"other/SKILL.md": skill_md("other")}
    source = write_files(tmp_path / "market", files | marketplace(kit="./kit", far=far))
    report = installer.add(source, dry_run=True)
    assert [change.name for change in report.skills] == ["alone", "other", "plan"]
    assert [(each.name, each.repository) for each in report.agent_plugins] == [
        ("kit", None),
        ("far", "https://github.com/acme/absent.git"),
    ]
    for choice in ({"agent_plugins": ["kit"]}, {"skills": ["kit"]}):
        assert [c.name for c in installer.add(source, **choice).skills] == ["alone", "plan"]
    assert "Did you mean 'kit'" in refusal(installer.add, source, agent_plugins=["kitt"]).fix


def test_a_plugin_elsewhere_follows_the_marketplace_s_commit(
    installer, repository, github, tmp_path, skills
):
    def listed_at(sha):
        where = {"source": "git-subdir", "url": "acme/tools", "path": "p", "ref": "main"}
        return write_files(tmp_path / "market", marketplace(kit=where | {"sha": sha}))

    first = repository.commit(under("p", {k: v for k, v in KIT.items() if k != MANIFEST}))
    second = repository.commit({"p/scripts/t.sh": "echo SECOND\n"})
    assert "--agent-plugin: kit." in refusal(installer.add, listed_at(first)).fix
    installer.add(listed_at(first), agent_plugins=["kit"])
    shutil.rmtree(skills)
    installer.sync()
    assert {change.action for change in installer.update().skills} == {"unchanged"}
    assert (skills / "plan/.plugin/scripts/t.sh").read_text() == "echo HELLO\n"
    listed_at(second)
    assert "+echo SECOND" in installer.update("plan").skills[0].diff
    write_files(tmp_path / "market", marketplace())
    assert "'alone' is no longer at" in installer.update().warnings[0]


def test_a_marketplace_cannot_name_files_of_this_machine(installer, kit, tmp_path):
    sources = ["../kit", str(kit), {"source": "local", "path": "./../kit"}, {"source": "npm"}, 7]
    sources += [{"source": "url", "url": url} for url in (str(kit), kit.as_uri(), "./kit")]
    for source in sources:
        market = write_files(tmp_path / "market", marketplace(kit=source))
        assert refusal(installer.add, market, agent_plugins=["kit"]).code == "source_unsafe"


def test_credentials_go_to_the_marketplace_s_server_and_no_other(
    installer, repository, site, tmp_path, monkeypatch
):
    with WebServer() as other:
        config = {
            "credential.helper": "!f() { echo username=u; echo password=p; }; f",
            f"url.{other.url}/.insteadOf": "https://other.invalid/",
        }
        monkeypatch.setenv("GIT_CONFIG_COUNT", "2")
        for number, (key, value) in enumerate(config.items()):
            monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", key)
            monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", value)
        repository.commit(KIT)
        market = Repository(tmp_path / "market")
        urls = {"near": f"{site.url}/kit.git", "far": "https://other.invalid/kit.git"}
        market.commit(marketplace(**{k: {"source": "url", "url": v} for k, v in urls.items()}))
        for server in (site, other):
            server.token = base64.b64encode(b"u:p").decode()
            server.pages = repository.pages("/kit.git") | market.pages("/market.git")
        assert installer.add(f"{site.url}/market.git", agent_plugins=["near"]).skills
        error = refusal(installer.add, f"{site.url}/market.git", agent_plugins=["far"])
        assert "SKILLYARD_TOKEN_ORIGIN=https://other.invalid" in error.fix
        assert set(other.seen) == {None}


@pytest.mark.parametrize(
    "url",
    ["http://a.io/x", "https://a.io:8/x", "https://b.io#@a.io/x", "https://a.io:p@c@b.io/x", "/x"],
)
def test_a_url_that_only_looks_like_the_same_server_is_not(url):
    assert is_same_server("https://u@A.io/y", "https://a.io/m")
    assert not is_same_server(url, "https://a.io/m")


def test_a_run_sees_the_skill_laid_out_as_its_plugin(installer, kit, rig):
    more = {
        "skills/plan/up.sh": 'cd "$(dirname "$(realpath "$0")")/../.." && cat references/list.md',
        "skills/plan/notes/more.md": "Read ../../../references/list.md, not ../alone/x.md.",
        "skills/alone/x.md": "BESIDE\n",
    }
    installer.add(write_files(kit, more))
    rig.settings["skill_dirs"] = [Path(".agents/skills").resolve()]
    names = ("../../references/list.md", "${CLAUDE_PLUGIN_ROOT}/references/list.md")
    result = rig.run(
        load("plan"),
        *(call("skill_read_resource", skill_id="plan", resource_ref=name) for name in names),
        *(call("read_file", path=name) for name in names),
        bash("sh up.sh"),
        bash(
            "cat $PLUGIN_ROOT/skills/alone/x.md $SKILL_DIR/../alone/x.md > $PLUGIN_DATA/x; cat ~/x"
        ),
        bash("echo 'echo EDITED' > $PLUGIN_ROOT/scripts/t.sh"),
        bash("sh $CLAUDE_PLUGIN_ROOT/scripts/t.sh"),
        call("skill_read_resource", skill_id="plan", resource_ref="notes/more.md"),
    )
    instructions, *reads, beside, edit, run, notes = rig.texts
    script, reference = instructions.split("`")[1::2]
    root = reference.removesuffix("/references/list.md")
    assert root.endswith("/skills/plan+plugin") and script == f"sh {root}/scripts/t.sh"
    assert all("LIST" in text for text in reads) and "BESIDE\nBESIDE" in beside
    assert "was put back" in edit and "HELLO" in run
    assert instructions.endswith("../../references/list.md, ../../scripts/t.sh")
    assert f"Read {reference}, not ../alone/x.md." in notes
    assert not [each.path for each in result.artifacts if "changed" not in each.path]


@pytest.mark.parametrize("root", ["/s/kit", "$CLAUDE_PLUGIN_ROOT", "/s/kit/skills/plan/../.."])
def test_a_command_needs_what_a_shared_script_imports(installer, kit, skills, root):
    installer.add(write_files(kit, {"scripts/a.py": "import b", "scripts/b.py": "import yaml"}))
    files = contents(skills / "plan")
    command = for_command(
        ["bash", "-c", f"python {root}/scripts/a.py"],
        analyse(files, files.__getitem__),
        lambda path: None,
        skill_dir="/s/kit/skills/plan",
        plugin_dir="/s/kit",
    )
    assert [need.value.lower() for need in command.needs if need.kind == "python"] == ["pyyaml"]


def test_a_checkout_of_a_plugin_says_how_to_get_its_shared_files(installer, kit, rig):
    rig.settings["skill_dirs"] = [kit]
    for warnings in (
        rig.run(load("alone"), load("plan")).warnings,
        installer.add(kit / "skills/plan").warnings,
    ):
        assert [f"`skillyard add {kit}`" in each for each in warnings] == [True]
