"""Each SKILL.md is valid, and simple enough for the smallest model to follow."""

import re

import yaml


def test_the_front_matter_names_and_describes_the_skill(skill_folder):
    front_matter = yaml.safe_load((skill_folder / "SKILL.md").read_text().split("---\n")[1])
    assert set(front_matter) == {"name", "description", "license"}
    assert front_matter["name"] == skill_folder.name
    assert 0 < len(front_matter["description"]) <= 250


def test_every_skill_finds_encodings_with_the_same_code(skill_folder):
    copies = {path.read_text() for path in skill_folder.parent.glob("*/scripts/charset.py")}
    assert copies == {(skill_folder / "scripts/charset.py").read_text()}


def test_the_one_command_runs_a_script_of_the_skill_on_a_file(skill_folder):
    [command] = re.findall(r"```bash\n(.*?)\n```", (skill_folder / "SKILL.md").read_text(), re.S)
    program, script, file = command.split()
    assert program == "python"
    assert (skill_folder / script).is_file()
    assert file.startswith("FILE")
