import pytest

from skillyard.skills.placeholders import fill_arguments, fill_folder


@pytest.mark.parametrize(
    "folder",
    [
        *("{baseDir}", "{{baseDir}}", "$SKILL_DIR", "${SKILL_DIR}", "${CLAUDE_SKILL_DIR}"),
        *("<skill-dir>", "<SKILL_DIRECTORY>", "SKILL_DIR", "skills/pdf", "./skills/pdf"),
        *(
            "~/.claude/skills/pdf",
            "$HOME/.agents/skills/pdf",
            "/mnt/skills/pdf",
            "<repo root>/skills/pdf",
        ),
        *("${CLAUDE_PLUGIN_ROOT}/skills/pdf", "${CODEX_HOME:-$HOME/.codex}/skills/pdf"),
    ],
)
def test_every_spelling_of_the_skills_folder_is_resolved(folder):
    assert fill_folder(f'Run `python "{folder}/x.py"`.', "/f", ["pdf"]) == 'Run `python "/f/x.py"`.'


@pytest.mark.parametrize(
    "text",
    [
        "skills/pdf-tools/x.py myskills/pdf/x.py skills/other/x.py",
        "https://example.com/skills/pdf/x.py",
        "!`rm -rf x`",
        "open(f'{base_dir}/x'); ${skill_path}; init <skill-name> --path <skill-path>",
    ],
)
def test_other_text_stays_as_it_is(text):
    assert fill_folder(text, "/f", ["pdf"]) == text


def test_only_the_skills_own_files_get_its_folder_in_front():
    text = fill_folder(
        "./scripts/x.py out/scripts/x.py scripts/y.py, scripts/x.py.", "/f", ["a"], {"scripts/x.py"}
    )
    assert text == "/f/scripts/x.py out/scripts/x.py scripts/y.py, /f/scripts/x.py."


def test_arguments_are_filled_in_as_text():
    filled = fill_arguments("$ARGUMENTS | $ARGUMENTS[1] | $ARGUMENTS[9]", r'\1 "a b" $ARGUMENTS')
    assert filled == r'\1 "a b" $ARGUMENTS | a b | '


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ('"$CLAUDE_PROJECT_DIR"/.claude/skills/s/x', "/f/x"),
        ("$(git rev-parse --show-toplevel)/.claude/skills/s/x", "/f/x"),
        ('"$(git rev-parse --show-toplevel)/.claude/skills/s/x"', '"/f/x"'),
        ('"$HOME/.claude/skills/s"/x', '"/f"/x'),
        ("/mnt/skills/public/s/scripts/x.py", "/f/scripts/x.py"),
        (".claude/skills/other/s/x", "/f/../other/s/x"),
        ("sh -c 'cat {baseDir}/$1'", "sh -c 'cat /f/$1'"),
        ('sh -c "cat \\$SKILL_DIR/x"', 'sh -c "cat /f/x"'),
        ("${A:-~/.claude/skills/s}/x ${B-skills/s/x}", "${A:-/f}/x ${B-/f/x}"),
        ('${A:-${B:-{baseDir}/x}} ${C:="$HOME/skills/s"}', '${A:-${B:-/f/x}} ${C:="/f"}'),
        ("${A:-$(git rev-parse --show-toplevel)/skills/s}", "${A:-/f}"),
        ("${A:-${HOME}/.codex}/skills/s/x ${B:-~/.claude/skills}/s/x", "/f/x /f/x"),
        ("$(cat ~/.claude/skills/s/x) <(cat skills/s/y)", "$(cat /f/x) <(cat /f/y)"),
        ('f"{Path.home()}/.claude/skills/s/x"', 'f"/f/x"'),
        ("`${os.homedir()}/.claude/skills/s/x`", "`/f/x`"),
        ("path.join(os.homedir(), '.claude/skills/s/x')", "path.join('/f/x')"),
        ('os.environ["HOME"] + "/.claude/skills/s"', '"/f"'),
    ],
)
def test_only_the_path_changes_and_all_of_it(text, filled):
    assert fill_folder(text, "/f", ["s"], (), {"other": "other"}.get) == filled
