"""Which skills `check` looks at, and what it says of their files."""

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.skills.authoring.check import check
from tests.support.rig import write_files, write_skill


def checked(*paths):
    return check([*map(str, paths)], Limits(), strict=True)


@pytest.fixture
def said(tmp_path):
    def said(body="Follow this.", files=None):
        folder = write_skill(tmp_path, "demo", body, files)
        found = checked(folder).findings
        assert all(f.severity == "warning" for f in found)
        return [(f.file.removeprefix(f"{folder}/"), f.line, f.code) for f in found]

    return said


def test_a_skill_is_checked_once_however_it_is_named(tmp_path):
    one, two = write_skill(tmp_path, "one"), write_skill(tmp_path / "deep", "two")
    assert checked(one, one / "SKILL.md", tmp_path).skills == [str(one), str(two)]


def test_a_skill_that_cannot_load_is_an_error_and_hides_no_other(tmp_path):
    write_files(tmp_path, {"a/SKILL.md": "", "b/SKILL.md": "Only text."})
    report = check([str(tmp_path)], Limits(), strict=False)
    assert (report.errors, report.warnings, report.findings[0].code) == (1, 3, "skill_empty")


@pytest.mark.parametrize(
    ("path", "code"),
    [("nothing", "path_not_found"), (".", "skill_not_found"), ("a.md", "skill_not_found")],
)
def test_a_path_without_a_skill_is_refused(tmp_path, path, code):
    with pytest.raises(SkillyardError) as caught:
        checked(write_files(tmp_path, {"a.md": "A"}) / path)
    assert caught.value.code == code


@pytest.mark.parametrize(
    "body",
    [
        "See [the guide](guide.md#start).",
        '![chart](<img/a b.png> "Title")',
        "[guide]: references/guide.md",
        "See [`references/a.md`](references/a.md), then references/a.md.",
        "See [it](../other/SKILL.md).",
        "Run `python scripts/run.py`.",
        "Run {baseDir}/tools/run.sh.",
        "Run `~/.claude/skills/demo/run.sh`.",
    ],
)
def test_a_path_to_a_missing_file_is_reported_once(said, body):
    assert said(f"\n{body}") == [("SKILL.md", 6, "file_missing")]


@pytest.mark.parametrize(
    "body",
    [
        "[a](references/a%20b.md#x) [b](./references/) [c](#top) `scripts/run.py`.",
        "[a](https://example.com/scripts/a.md) [b](mailto:a@example.com) [c](/docs/a.md)",
        "[a](URL) [b]({name}.md) `scripts/*.py` `scripts/<name>.py` `app/scripts/a.py`",
        "Write `[a](a.md)`. <!-- [b](b.md) -->",
        "````markdown\n```\n[a](a.md)\n```\n````",
        "```yaml\nrun: scripts/deploy.sh\n```",
    ],
)
def test_files_that_exist_and_examples_raise_no_alarm(said, body):
    assert said(body, {"references/a b.md": "", "scripts/run.py": ""}) == []


def test_a_link_in_a_reference_starts_from_it_or_from_the_skill(said):
    files = {"references/a.md": "[b](b.md) [b](references/b.md)\n[c](c.md)", "references/b.md": ""}
    assert said(files=files) == [("references/a.md", 2, "file_missing")]


def test_a_moved_file_is_suggested(tmp_path):
    folder = write_skill(tmp_path, "demo", "```sh\nsh scripts/Run.sh\n```", {"bin/run.sh": ""})
    assert checked(folder).findings[0].fix.startswith("Did you mean 'bin/run.sh'?")


def test_each_undeclared_package_is_reported_at_its_first_import(said):
    files = {
        "requirements.txt": "PyYAML\nopencv-python-headless\n",
        "a.py": "import yaml, cv2\nfrom PIL import Image\nimport PIL\n",
        "b.js": "require('fs')\nrequire('yaml')\n",
    }
    assert said(files=files) == [("a.py", 2, "import_undeclared"), ("b.js", 2, "import_undeclared")]


def test_a_broken_manifest_is_the_only_finding_about_its_imports(said):
    files = {"package.json": "{", "a.js": "require('sharp')"}
    assert said(files=files) == [("package.json", 1, "manifest_invalid")]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("a\u200bb", "invisible_character"),
        ("a\u200db", "invisible_character"),
        ("hi\U000e0072\U000e006d", "invisible_character"),
        ("\U0001f3f4\U000e0072\U000e006d\U000e007f", "invisible_character"),
        ("😀\ufe01\ufe02", "invisible_character"),
        ("a\x1b[8m", "invisible_character"),
        ("a\u202eb", "direction_character"),
        ("שלום\u202e", "direction_character"),
    ],
)
def test_hidden_characters_are_reported_in_any_text_file(said, line, code):
    assert said(line, {"a.sh": f"\n{line}"}) == [("SKILL.md", 5, code), ("a.sh", 2, code)]


def test_characters_that_spell_an_emoji_or_a_word_are_fine(said):
    scotland = "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
    body = f"👩🏽\u200d💻 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3 {scotland} می\u200cروم क्\u200dष שלום\u200f"
    assert said(body, {"a.csv": "\ufeffa,b", "a.pdf": b"%PDF\x01\xe2\xe3"}) == []


def test_a_link_out_of_the_skill_is_reported(said, tmp_path):
    write_files(tmp_path, {"outside.txt": "", "demo/a.txt": ""})
    (tmp_path / "demo/link.txt").symlink_to(tmp_path / "outside.txt")
    assert said() == [("SKILL.md", 1, "file_left_out")]
