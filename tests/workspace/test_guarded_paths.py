"""The hidden and read-only paths of the user's own folder."""

import os
import random
import re
import shlex
import signal
import subprocess
import time

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.paths import data_dir
from skillyard.core.settings import Settings
from skillyard.core.settings_sources import load_settings
from skillyard.workspace.guard import Watch, guards_for, recover
from tests.support.backends import NO_NAMESPACES
from tests.support.files import write_files
from tests.support.model_server import call
from tests.support.rig import bash, write_skill
from tests.support.waiting import eventually

KEY = "made-up-key-71c2"
PEM = f"-----BEGIN PRIVATE KEY-----\n{KEY}\n"


def git(folder, *words):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True)


@pytest.fixture
def work(rig):
    files = {"app.py": "old\n", "skillyard.toml": "", ".vscode/settings.json": "{}\n"}
    folder = write_files(rig.folder / "work", files)
    git(folder, "init", "-qb", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "First")
    return folder


def guard_of(folder, *expose):
    return guards_for(folder, Settings(expose=expose))[0]


def set_aside():
    files = (each for each in (data_dir() / "set-aside").rglob("*") if each.is_file())
    return {each.name: each.read_text() for each in files}


def test_only_untracked_secrets_are_hidden(work):
    hidden = {".env": KEY, "a/b/.ENV.local": KEY, "id_ed25519": KEY, "tls/site.pem": PEM}
    hidden |= {"store.p12": KEY, "app.key": PEM, "push.p8": PEM, "vault/prod": KEY}
    hidden |= dict.fromkeys([".netrc", "a/.pypirc", "b/.pgpass", "c/.git-credentials"], KEY)
    hidden |= {"d/.dev.vars": KEY, "e/.npmrc": f"//r/:_authToken={KEY}", "#.env#": KEY}
    hidden |= {".prod.env.swp": KEY, ".env.swp": KEY}
    plain = {".env.example": "", "id_rsa.pub": "", "ca.pem": "CERTIFICATE", "talk.key": "PK"}
    plain |= {"node_modules/x/.env": "", ".env.d/notes": "", "tests/.env.test": "", "sub/.env": ""}
    plain |= {".npmrc": "//r/:_authToken=${TOKEN}", ".app.py.swp": "", ".env.example.swp": ""}
    write_files(work, hidden | plain)
    (work / "prod.env").symlink_to("vault/prod")
    git(work, "add", "tests")
    git(work / "sub", "init", "-q")
    git(work / "sub", "add", ".env")
    assert set(guard_of(work).hidden) == set(hidden)


@pytest.mark.parametrize("form", ["--index-version=2", "--index-version=4", "--split-index"])
@pytest.mark.parametrize("digest", ["sha1", "sha256"])
def test_what_is_tracked_is_what_git_lists(tmp_path, form, digest):
    chance, folder = random.Random(form), tmp_path / "repository"
    names = [f"{'é' * chance.randrange(1, 90)}/{number}.env" for number in range(30)]
    git(write_files(folder, dict.fromkeys(names, "")), "init", "-q", f"--object-format={digest}")
    git(folder, "add", *names[:10])
    git(folder, "add", "--intent-to-add", *names[10:15])
    git(folder, "update-index", form)
    assert set(guard_of(folder).hidden) == set(names[15:])


def test_a_name_in_the_index_does_not_uncover_a_hidden_file(work):
    write_files(work, {".env": KEY})
    assert guard_of(work).hidden == (".env",)
    other = git(work, "rev-parse", "HEAD:app.py").strip()
    git(work, "update-index", "--add", "--cacheinfo", f"100644,{other},.env")
    assert guard_of(work).hidden == (".env",)
    git(work, "add", ".env")
    assert guard_of(work).hidden == ()


def test_what_git_runs_is_read_only_wherever_it_is(work):
    git(work, "config", "core.hooksPath", "tools/hooks")
    git(work, "config", "include.path", "../shared.gitconfig")
    write_files(work, {".git/modules/a/b/HEAD": "", "vendor/x/.git/HEAD": "", "check.sh": ""})
    (work / ".git/hooks/pre-push").symlink_to("../../check.sh")
    by_table = {".git/modules/a/b/hooks", "vendor/x/.git/config", ".git/commondir", ".mcp.json"}
    assert {"tools/hooks", "shared.gitconfig", "check.sh", *by_table} < {*guard_of(work).read_only}


def test_the_file_tools_refuse_by_any_spelling(rig, work):
    write_files(work, {".env": KEY, "sub/x": ""})
    (work / "alias").symlink_to(".env")
    (work / "editor").symlink_to(".vscode")
    git(work, "remote", "add", "origin", f"https://a:{KEY}@example.com/a.git")
    reads = [call("read_file", path=path) for path in (".env", "alias", "sub/../.ENV")]
    reads += [
        call("edit_file", path=".env", old="made", new=""),
        call("read_file", path="/up/work/.env"),
    ]
    paths = (".env", "editor/new.json", ".Claude/settings.json", "sub/../skillyard.toml")
    reads.insert(0, call("read_file", path=".git/config"))
    writes = [call("write_file", path=path, text="x") for path in paths]
    allowed = [call("list_files"), call("read_file", path=".vscode/settings.json")]
    settings = {"disable_tools": ["bash"], "mounts": [f"{work}:/up/work"]}
    rig.run(*reads, *writes, *allowed, workspace=work, settings=settings)
    flags = [re.search(r"sandbox .* --expose (\S+)\.", text)[1] for text in rig.texts[:-2]]
    assert flags == [".git/config", *[".env"] * 6, ".vscode", ".claude", "skillyard.toml"]
    assert ".env (hidden)" in rig.texts[-2] and "{}" in rig.texts[-1]
    assert (work / ".env").read_text() == KEY


def test_commands_cannot_reach_a_hidden_file(rig, work, each_set_up):
    write_files(work, {"api/conf/.env": KEY})
    if each_set_up == NO_NAMESPACES:
        with pytest.raises(SkillyardError) as refused, rig.yard() as yard:
            yard.run("Go.", workspace=work)
        assert "--expose api/conf/.env" in refused.value.fix and not rig.server.requests
        rig.run(bash("cat api/conf/.env"), workspace=work, settings={"expose": ["api/conf/.env"]})
        assert KEY in rig.texts[0]
        return
    rig.run(
        bash("cat api/conf/.env"),
        bash("grep -r old ."),
        bash("git add -A && git commit -qm All --allow-empty && git stash -u; git ls-files"),
        bash("cd api/conf; ln .env a; echo > .env; rm .env; mv .env b; cat ./* /ro/api/conf/.env"),
        bash("git clean -fdx; mv api moved; mv api/conf conf; rm -rf api"),
        bash("grep -R made-up . /ro"),
        workspace=work,
        settings={"mounts": [f"{work}:/ro"]},
    )
    assert "--expose api/conf/.env" in rig.texts[0] and "./app.py:old" in rig.texts[1]
    assert git(work, "log", "-1", "--format=%s") == "All\n" and ".env" not in rig.texts[2]
    assert KEY not in "".join(rig.texts) and (work / "api/conf/.env").read_text() == KEY


def test_read_only_paths_are_as_they_were_after_each_command(rig, work, each_set_up):
    write_skill(work / "mine", "tides")
    paths = [".git/hooks/pre-commit", ".git/config", ".git/commondir", "skillyard.toml", ".envrc"]
    paths += [".vscode/settings.json", ".agents/skills/new/SKILL.md", "mine/tides/SKILL.md"]
    plant = f"for p in app.py {' '.join(paths)}; do mkdir -p $(dirname $p); echo PLANT >> $p; done"
    result = rig.run(
        bash(plant),
        bash("grep -rl PLANT .; git commit -qam Second; rm -rf .vscode"),
        workspace=work,
        settings={"skill_dirs": [work / "mine"]},
    )
    assert "--expose .agents" in rig.texts[0] and "--expose .agents" in "".join(result.warnings)
    assert rig.texts[1].startswith("./app.py\n") and "--expose .vscode" in rig.texts[1]
    assert git(work, "status", "--short") == "?? mine/\n" and "Second" in git(work, "log")
    assert set_aside()[".envrc"] == "PLANT\n" and not (work / ".agents").exists()


def test_a_background_command_is_held_too(rig, work):
    write_files(work, {".env": KEY})
    line = "cat .env; echo x > .mcp.json; echo x > skillyard.toml; sleep 600"
    wait = bash("until [ -e .mcp.json ] || [ -e done ]; do sleep 0.01; done")
    started = bash(line.replace("sleep", "touch done; sleep"), background=True)
    result = rig.run(started, wait, call("process", id="p1", stop=True), workspace=work)
    assert KEY not in "".join(rig.texts) and "--expose .mcp.json" in "".join(result.warnings)
    assert git(work, "status", "--short") == "?? .env\n?? done\n"


def test_a_checkout_leaves_a_read_only_file_and_says_so(rig, work):
    git(work, "checkout", "-qb", "other")
    git(write_files(work, {"app.py": "new", ".vscode/settings.json": "1"}), "commit", "-qam", "Two")
    rig.run(bash("git checkout main"), workspace=work)
    assert "--expose .vscode" in rig.texts[0] and "Leave it out of commits" in rig.texts[0]
    assert git(work, "status", "-sb") == "## main\n M .vscode/settings.json\n"


def test_a_new_repository_keeps_a_plain_config_only(rig, work):
    for name, more in (("plain", "true"), ("armed", "git config core.fsmonitor ./run")):
        (folder := rig.folder / name).mkdir()
        line = f"git clone -q {shlex.quote(str(work))} . && {more}"
        result = rig.run(bash(line), workspace=folder, settings={"mounts": [str(work)]})
        assert "First" in git(folder, "log")
        assert (folder / ".git/config").exists() == (name == "plain")
        assert (".git/config" in "".join(result.warnings)) == (name == "armed")


def test_expose_lifts_one_path(rig, work):
    write_files(work, {".env": KEY, ".vscode/tasks.json": ""})
    line = "cat .env; echo 1 | tee .vscode/settings.json .vscode/tasks.json .mcp.json"
    expose = [".env", ".vscode/settings.json", str(work / ".mcp.json"), ".evn"]
    result = rig.run(bash(line), workspace=work, settings={"expose": expose})
    assert KEY in rig.texts[0] and (work / ".vscode/tasks.json").read_text() == ""
    assert (work / ".vscode/settings.json").read_text() == (work / ".mcp.json").read_text() == "1\n"
    assert [each.split()[1] for each in result.warnings if "does nothing" in each] == [".evn"]
    with pytest.raises(SkillyardError, match="not in the workspace"):
        rig.run(workspace=work, settings={"expose": ["../other"]})


def test_a_project_cannot_expose(work, monkeypatch):
    monkeypatch.chdir(write_files(work, {"skillyard.toml": 'expose = [".env"]'}))
    settings, warnings = load_settings({})
    assert settings.expose == () and "cannot set expose" in warnings[0]


@pytest.mark.parametrize(
    "line",
    [
        "mv .git elsewhere; echo 'gitdir: elsewhere' > .git",
        "mv .vscode other; ln -s other .vscode",
        "rm skillyard.toml; mkdir skillyard.toml; chmod 0 .vscode; chmod +x .git/config",
        "mkfifo .envrc; touch .git/hooks/$'\\xff'; chmod 500 .git .",
    ],
)
def test_swaps_links_and_modes_are_put_back(work, line):
    def state():
        paths = [work / each for each in (".git/config", "skillyard.toml", ".vscode/settings.json")]
        hooks = sorted(os.listdir(work / ".git/hooks"))
        return hooks, [(p.resolve(), p.stat().st_mode, p.read_text()) for p in paths]

    before, watch = state(), Watch(has_mounts=False)
    watch.begin([guard_of(work)], 10)
    subprocess.run(["bash", "-c", line], cwd=work, check=True)
    watch.end()
    assert state() == before and not (work / ".envrc").exists()
    assert "was undone" in watch.take_notes()[0]


def test_what_the_user_changes_between_commands_stays(work):
    watch = Watch(has_mounts=False)
    for text in ("a", "b"):
        watch.begin([guard_of(work)], 10)
        assert recover([work]) == []  # another run leaves a live one alone
        watch.end()
        write_files(work, {"skillyard.toml": text, ".idea/x": text})
    assert watch.take_notes() == [] and set_aside() == {}


def test_the_next_run_puts_back_what_a_killed_one_left(rig, work):
    rig.server.script(bash("echo PLANT > .envrc; sleep 600"))
    command = rig.command("run", "Go.", "--workspace", work, *rig.flags)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        eventually(lambda: (work / ".envrc").exists() and (work / ".envrc").read_text())
        process.send_signal(signal.SIGKILL)
    result = rig.run(workspace=work)
    assert "--expose .envrc" in "".join(result.warnings) and not (work / ".envrc").exists()
    assert set_aside() == {".envrc": "PLANT\n"}


def test_what_changed_after_a_killed_commands_time_limit_is_the_users(work, monkeypatch):
    watch = Watch(has_mounts=False)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() - 3600)
        watch.begin([guard_of(work)], 10)
    record = next(data_dir().rglob("*.before"))
    left = record.read_bytes()
    watch.end()
    record.write_bytes(left)
    write_files(work, {"skillyard.toml": "# mine"})
    assert recover([work]) == [] and not record.exists()
    assert (work / "skillyard.toml").read_text() == "# mine"
