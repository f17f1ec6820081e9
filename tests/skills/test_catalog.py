import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skillyard.core.limits import Limits
from skillyard.skills.catalog import scan
from skillyard.skills.snapshot import hash_files
from tests.support.rig import write_files, write_skill


def catalog(*roots):
    return scan([str(root) for root in roots] or None, Limits())


def problems(found):
    return sorted((Path(problem.path).name, problem.code) for problem in found.problems)


def search(root, query):
    return [entry.name for entry, _ in catalog(root).search(query)]


def test_skills_are_found_at_any_depth_but_not_among_installed_packages(tmp_path):
    places = {"deep": "a/b/c/d/e", "dotted": ".x", "outer": "", "inner": "outer/more"}
    hidden = {"git": ".git", "npm": "node_modules/x", "venv": "any/lib"}
    for name, place in (places | hidden).items():
        write_skill(tmp_path / place, name)
    write_files(tmp_path, {"any/pyvenv.cfg": ""})
    assert catalog(tmp_path).skills.keys() == places.keys()


def test_any_case_of_the_files_name_loads_and_capitals_win(tmp_path):
    write_files(
        tmp_path, {"a/skill.md": "a", "b/Skill.md": "b", "c/skill.md": "no", "c/SKILL.md": "c"}
    )
    assert [entry.description for entry in catalog(tmp_path).skills.values()] == ["a", "b", "c"]


def test_links_are_followed_or_reported_and_loops_end(tmp_path):
    root = write_files(tmp_path / "root", {"file/x": "", "broken/x": "", "key/x": ""})
    write_files(tmp_path, {"id_key": "secret"})
    links = {
        "folder": write_skill(tmp_path / "away", "folder"),
        "file/SKILL.md": write_skill(tmp_path / "away", "file") / "SKILL.md",
        "broken/SKILL.md": "nothing.md",
        "key/SKILL.md": tmp_path / "id_key",
        "dangling": "nothing",
        "self": "self",
        "up": "..",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    found = catalog(root)
    assert list(found.skills) == ["file", "folder"]
    assert problems(found) == [
        *(("broken", "link_dangling"), ("dangling", "link_dangling"), ("key", "skill_invalid")),
        *(("self", "link_loop"), ("up", "link_loop")),
    ]
    assert list(hash_files(root / "file", Limits(), []).files) == ["SKILL.md", "x"]


def test_one_bad_skill_hides_no_other(tmp_path):
    bad = {"empty/SKILL.md": "", "binary/SKILL.md": b"\0\0\0\1", "huge/SKILL.md": "x" * (2 << 20)}
    write_files(tmp_path, {**bad, "pipe/x": "", os.fsdecode(b"\xff/SKILL.md"): "x"})
    os.mkfifo(tmp_path / "pipe/SKILL.md")
    write_skill(tmp_path, "good")
    found = catalog(tmp_path)
    assert list(found.skills) == ["good"]
    assert [code for _, code in problems(found)] == [
        *("skill_invalid", "skill_empty", "limit", "skill_invalid", "unreadable")
    ]


def test_the_default_roots_are_the_project_then_home_then_the_bundled(tmp_path, monkeypatch):
    write_files(tmp_path, {"project/.git/HEAD": "", "project/sub/x": ""})
    monkeypatch.chdir(tmp_path / "project/sub")
    write_skill(tmp_path / ".agents/skills", "above-the-project")
    first = write_skill(tmp_path / "project/.agents/skills", "twin")
    write_files(tmp_path, {"project/.claude/skills/.keep": ""})
    (tmp_path / "project/.claude/skills/twin").symlink_to(first)
    second = write_skill(Path.home() / ".claude/skills", "twin")
    found = catalog()
    assert list(found.skills) == ["csv-report", "json-outline", "text-stats", "twin"]
    assert found.skills["twin"].path == str(first)
    assert [(problem.path, problem.code) for problem in found.problems] == [
        (str(second), "shadowed")
    ]


def test_the_index_follows_additions_edits_and_removals(tmp_path):
    file = write_skill(tmp_path, "one", description="About apples.") / "SKILL.md"
    assert search(tmp_path, "apple") == ["one"]
    before = file.stat()
    write_skill(tmp_path, "two", description="About apples.")
    file.write_text(file.read_text().replace("apples", "grapes"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (search(tmp_path, "apple"), search(tmp_path, "grape")) == (["two"], ["one"])
    file.unlink()
    assert search(tmp_path, "grape") == []


def test_an_unchanged_file_is_not_read_again(tmp_path, monkeypatch):
    write_skill(tmp_path, "one")
    catalog(tmp_path)
    monkeypatch.delattr("skillyard.skills.index.read_skill_file")
    assert list(catalog(tmp_path).skills) == ["one"]


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Return a root whose scan is saved, with a link that leads through another."""
    monkeypatch.setattr("skillyard.skills.index.SETTLED_NS", -(10**9))
    root = tmp_path / "root"
    write_skill(root / "group", "one")
    write_files(root, {"group/one/scripts/run.py": "", "group/one/evals/case.md": ""})
    write_skill(tmp_path / "v1", "linked", description="old")
    write_skill(tmp_path / "v2", "linked", description="new")
    (tmp_path / "current").symlink_to("v1")
    (root / "link").symlink_to(tmp_path / "current")
    (root / "dangling").symlink_to(tmp_path / "later")
    catalog(root)
    time.sleep(0.011)  # one tick of the slowest kernel's clock, in place of SETTLED_NS
    return root


def test_no_folder_is_listed_while_nothing_changes(saved, monkeypatch):
    before = catalog(saved)
    monkeypatch.delattr("skillyard.skills.index.discover")
    after = catalog(saved)
    assert (after.skills, after.problems) == (before.skills, before.problems)
    assert search(saved, "old") == ["linked"]


def relink(root):
    (root.parent / "current").unlink()
    (root.parent / "current").symlink_to("v2")


CHANGES = {
    "edited": lambda root: (root / "group/one/SKILL.md").write_text("Edited."),
    "removed": lambda root: (root / "group/one/SKILL.md").unlink(),
    "added": lambda root: write_skill(root, "two"),
    "added deep in a skill": lambda root: write_skill(root / "group/one/scripts", "two"),
    "added as evals": lambda root: write_skill(root / "group/one", "evals"),
    "renamed": lambda root: (root / "group").rename(root / "team"),
    "made a virtual environment": lambda root: (root / "group/pyvenv.cfg").touch(),
    "a link's target appears": lambda root: write_skill(root.parent / "later", "two"),
    "a link leads elsewhere": relink,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen_at_once_after_a_scan_was_saved(saved, home, change):
    before = catalog(saved).skills
    CHANGES[change](saved)
    after = catalog(saved).skills
    shutil.rmtree(home / "cache/index")
    assert before != after == catalog(saved).skills


def test_a_scan_is_not_saved_while_a_second_change_could_leave_the_same_stamp(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("skillyard.skills.index.SETTLED_NS", 3600 * 10**9)
    monkeypatch.setattr("skillyard.skills.index.file_stamp", lambda path: 1)
    write_skill(tmp_path, "one")
    catalog(tmp_path)
    write_skill(tmp_path, "two")
    assert list(catalog(tmp_path).skills) == ["one", "two"]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("junk" * 999)])
def test_a_deleted_or_damaged_index_costs_nothing_but_time(tmp_path, home, damage):
    write_skill(tmp_path, "one", description="About apples.")
    found = catalog(tmp_path)
    [database] = (home / "cache/index").iterdir()
    damage(database)
    assert (
        [entry.name for entry, _ in found.search("apples")] == search(tmp_path, "apple") == ["one"]
    )


@pytest.fixture
def library(tmp_path):
    descriptions = {
        "merge": "Merging PDF documents.",
        "zh": "生成电子表格和图表",
        "ja": "プレゼン資料を作成する",
        "ko": "보고서를 작성합니다",
        "ru": "Создаёт отчёты",
        "hi": "हिन्दी अनुवाद",
        "fr": "Rédige un résumé.",
        "postgresql-tables": "Configuration for Kubernetes.",
        "postgres": "Backups.",
        "native": "Builds C++17 code.",
        "dotnet": "用C#写 code.",
        "plain": "Builds C code, as in page.c#top.",
    }
    for name, description in descriptions.items():
        write_skill(tmp_path, name, description=description)
    write_skill(tmp_path, "aside", "It can merge things, and knows of zebras.")
    return tmp_path


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("merged", ["merge", "aside"]),
        ("zebra", ["aside"]),
        ("帮我做一个表格", ["zh"]),
        ("表", ["zh"]),
        ("資料", ["ja"]),
        ("보고서", ["ko"]),
        ("ОТЧЁТЫ", ["ru"]),
        ("अनुवाद", ["hi"]),
        ("resume", ["fr"]),
        ("ＰＤＦ", ["merge"]),
        ('pdf" NOT (text:* ^-', ["merge"]),
        ("", []),
        ("postgres", ["postgres", "postgresql-tables"]),
        ("kuber", ["postgresql-tables"]),
        ("configura", ["postgresql-tables"]),
        ("ku", []),
        ("kuber one two three four five six seven eight nine", []),
        ("c++", ["native"]),
        ("C#", ["dotnet"]),
        ("Ｃ＃", ["dotnet"]),
        ("csharp", ["dotnet"]),
        ("C", ["plain"]),
    ],
)
def test_search_stems_ranks_and_reads_any_script(library, query, names):
    assert search(library, query) == names


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(query=st.text() | st.text("\"'*^:()+-{} \0ANDORTE\ud800\u0301"))
def test_whatever_is_typed_is_a_query(library, query):
    assert "aside" in search(library, "zebra " + query)


def test_a_word_that_every_skill_has_still_finds_them(tmp_path):
    for number in range(30):
        write_skill(tmp_path, f"s{number}", description="About invoices.")
    assert len(search(tmp_path, "invoice")) == 30


def test_the_digest_is_what_the_documented_shell_line_prints(tmp_path):
    folder = write_skill(tmp_path, "one", files={"a b/é.bin": b"\0", ".hidden": "", "a-b": "x"})
    clean = hash_files(folder, Limits(), []).digest
    for litter in (".DS_Store", "a b/Thumbs.db", "._a-b", "desktop.ini"):
        (folder / litter).write_text("litter")
    page = (Path(__file__).parents[2] / "docs/reference/skills.md").read_text()
    [line] = [line for line in page.splitlines() if line.startswith("find ")]
    printed = subprocess.check_output(line, shell=True, cwd=folder, text=True)
    assert hash_files(folder, Limits(), []).digest == clean == f"sha256:{printed[:64]}"
