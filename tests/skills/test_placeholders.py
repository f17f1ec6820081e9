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
    assert (
        fill_folder(f'Run `python "{folder}/x.py"`.', ["pdf"]) == 'Run `python "$SKILL_DIR/x.py"`.'
    )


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
    assert fill_folder(text, ["pdf"]) == text


def test_only_the_skills_own_files_get_its_folder_in_front():
    text = fill_folder(
        "./scripts/x.py out/scripts/x.py scripts/y.py, scripts/x.py.", ["a"], {"scripts/x.py"}
    )
    assert text == "$SKILL_DIR/scripts/x.py out/scripts/x.py scripts/y.py, $SKILL_DIR/scripts/x.py."


def test_arguments_are_filled_in_as_text():
    filled = fill_arguments("$ARGUMENTS | $ARGUMENTS[1] | $ARGUMENTS[9]", r'\1 "a b" $ARGUMENTS')
    assert filled == r'\1 "a b" $ARGUMENTS | a b | '


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ('"$CLAUDE_PROJECT_DIR"/.claude/skills/s/x', "$SKILL_DIR/x"),
        ("$(git rev-parse --show-toplevel)/.claude/skills/s/x", "$SKILL_DIR/x"),
        ('"$(git rev-parse --show-toplevel)/.claude/skills/s/x"', '"$SKILL_DIR/x"'),
        ('"$HOME/.claude/skills/s"/x', '"$SKILL_DIR"/x'),
        ("/mnt/skills/public/s/scripts/x.py", "$SKILL_DIR/scripts/x.py"),
        (".claude/skills/other/s/x", "$SKILL_DIR/../other/s/x"),
        ("Don't `python '{baseDir}/x.py' 'a'`", "Don't `python \"$SKILL_DIR/x.py\" 'a'`"),
        ("sh -c 'cat {baseDir}/$1'", "sh -c 'cat '\"$SKILL_DIR\"'/$1'"),
    ],
)
def test_a_resolved_path_is_a_working_shell_word(text, filled):
    assert fill_folder(text, ["s"], (), {"other": "other"}.get) == filled


@pytest.mark.parametrize(
    "text",
    ["```sh\npython -c \"\nopen('$SKILL_DIR/x')\"\n```", "```python\nopen('$SKILL_DIR/x')\n```"],
)
def test_single_quotes_that_are_not_the_shells_stay(text):
    assert fill_folder(text, ["s"]) == text
