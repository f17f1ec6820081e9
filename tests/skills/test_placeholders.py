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
