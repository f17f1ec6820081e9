"""What one command needs, of all that its skill may."""

import subprocess
import sys

import pytest

from skillyard.skills.needs import analyse, for_command

SKILL = {
    "SKILL.md": "`pip install torch 'opencv-python>=4' acme-sdk`",
    "scripts/train.py": "import torch",
    "scripts/report.py": "import docx\nfrom lib import tables",
    "scripts/lib/__init__.py": "",
    "scripts/lib/tables.py": "import tabulate\nfrom . import cells",
    "scripts/lib/cells.py": "import openpyxl",
    "scripts/tabulate.py": "",
    "scripts/all.sh": 'HERE="$(dirname "$0")"\npython3 "$HERE/report.py" | jq .',
    "scripts/deck.js": "require('./theme')",
    "scripts/theme.js": "require('pptxgenjs')",
    "scripts/maybe.py": "try:\n import torch, yaml, odd\nexcept ImportError: pass\n"
    "def late():\n import jax, rich",
    "bin/tool": '#!/usr/bin/env -S uv run\n# /// script\n# requires-python = ">=3.12"\n'
    '# dependencies = ["six==1.16.0"]\n# ///\nimport six',
}
REPORT = {"python-docx", "openpyxl"}


def needed(line, skill=SKILL, workspace=None):
    analysis = analyse(skill, lambda file: skill[file].encode())
    files = {path: text.encode() for path, text in (workspace or {}).items()}
    return for_command(["bash", "-c", line], analysis, files.get, skill_dir="/skills/demo")


def bases(line, **given):
    return {need.value: need.basis for need in needed(line, **given).needs}


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("ls scripts/train.py && cat scripts/train.py", set()),
        ("python scripts/train.py", {"torch"}),
        ("python -u scripts/report.py scripts/train.py", REPORT),
        ('cd "${SKILL_DIR}/scripts" && python report.py', REPORT),
        ("python /skills/demo/scripts/report.py", REPORT),
        ("S=$SKILL_DIR/scripts; env A=1 python $S/report.py", REPORT),
        ("cd scripts; python -m report", REPORT),
        ("bash scripts/all.sh", {*REPORT, "jq"}),
        ("uv run --with rich scripts/report.py", {*REPORT, "rich"}),
        ("bin/tool", {"six==1.16.0"}),
        ("node scripts/deck.js", {"node", "pptxgenjs"}),
        ("npx tsc", {"typescript"}),
        ("pnpm add react", {"pnpm"}),
        ("markitdown a.pdf | pdftotext -", {"markitdown", "pdftotext"}),
        ("python -c 'import cv2, acme'", {"opencv-python>=4", "acme-sdk"}),
        ("python - <<'END'\nimport pandas\npandas.read_excel(a)\nEND", {"pandas", "openpyxl"}),
        ("cat <<END | python\nimport yaml\nEND", {"pyyaml"}),
        ("cat > a.py <<END\nimport yaml\nEND", set()),
        ("cat > a.py <<END\nimport yaml\nEND\npython a.py", {"pyyaml"}),
        ("cat > yaml.py <<END\na = 1\nEND\npython -c 'import yaml'", set()),
        ("python scripts/maybe.py", {"pyyaml", "rich"}),
    ],
)
def test_a_command_gets_what_it_reaches_and_no_more(line, values):
    assert set(bases(line)) == values


def test_the_workspaces_scripts_are_followed_and_its_modules_never_mapped():
    workspace = {"a.py": "import yaml, b", "yaml.py": "", "b.py": "import PIL"}
    assert bases("python a.py", workspace=workspace) == {"pillow": "known"}


def test_an_unknown_module_is_a_guess_and_may_be_in_a_package_that_the_skill_names():
    assert bases("python -c 'import odd'") == {"odd": "guessed", "acme-sdk": "named"}


def test_the_model_cannot_declare_a_package_for_itself():
    workspace = {"a.py": '# /// script\n# dependencies = ["odd", "rich"]\n# ///'}
    assert bases("pip install acme-sdk other; uv run a.py", workspace=workspace) == {
        "acme-sdk": "named",
        "rich": "known",
        "other": "guessed",
        "odd": "guessed",
    }


def test_manifests_serve_the_commands_that_may_use_them():
    skill = {"requirements.txt": "httpie", "package.json": '{"dependencies": {"docx": "9"}}'}
    assert bases("ls", skill=skill) == {}
    assert bases("python -V", skill=skill) == {"httpie": "declared"}
    assert set(bases("http --help", skill=skill)) == {"http", "httpie", "docx@9"}


def test_a_scripts_requires_python_comes_before_the_projects():
    skill = SKILL | {"pyproject.toml": '[project]\nrequires-python = ">=3.9"'}
    pythons = [needed(line, skill).python for line in ("bin/tool", "python -V", "ls")]
    assert pythons == [">=3.12", ">=3.9", ""]


def test_a_plain_command_loads_no_parser():
    code = (
        "import sys; from skillyard.skills.needs import for_command\n"
        "for_command(['bash', '-c', 'ls -l'], None, {}.get)\n"
        "print({'tree_sitter', 'yaml', 'chardet'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
