"""What the analysis finds in a skill's files."""

import pytest

from skillyard.core.needs import Need
from skillyard.skills.needs import analyse, distribution_of, known, survey


def analysed(files, digest=None):
    return analyse(files, lambda file: files[file].encode(), digest)


def found(files, kind=None):
    needs = sorted(analysed(files).needs, key=lambda need: (need.file, need.line))
    return [(need.value, need.line) for need in needs if kind in (None, need.kind)]


def values(files, kind=None):
    return [value for value, _ in found(files, kind)]


def test_every_kind_of_manifest_is_read_with_its_lines():
    files = {
        "bin/tool": '# /// script\r\n# dependencies = [\r\n#   "rich>=13",\r\n# ]\r\n# ///\r\n',
        "package.json": '{"dependencies": {"@a/b": "^1"},\n"devDependencies": {"tsx": "4"}}',
        "pyproject.toml": '[project]\ndependencies = ["lxml"]',
        "scripts/requirements.txt": "# all\n-r more.txt\n--pre\n./local\nhttps://example.com/a.zip\n"
        'a[b]==1 ; os_name == "posix" \\\n  --hash=sha256:00\npillow  # images\n',
    }
    assert found(files) == [
        ("rich>=13", 3),
        ("@a/b@^1", 1),
        ("tsx@4", 2),
        ("lxml", 2),
        ('a[b]==1 ; os_name == "posix"', 6),
        ("pillow", 8),
    ]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("package.json", "[]"),
        ("package.json", '{"dependencies": ["a"]}'),
        ("a.py", "# /// script\n# dependencies = [\n# ///\n"),
        ("pyproject.toml", "project = 1"),
        (".mcp.json", "{"),
        ("agents/openai.yaml", "a: ["),
        ("a.sh", "if ("),
        ("big.py", "import yaml\n" * 50_000),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_read_is_named_and_costs_no_other(file, text):
    analysis = analysed({file: text, "b.py": "import docx"})
    assert [each.file for each in analysis.unread if each.reason] == [file]
    assert [need.value for need in analysis.needs] == ["python-docx"]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("pip install -U 'acme[cli]>=2' six  # both", ["acme[cli]>=2", "six"]),
        ("If it is not there, run `python -m pip install acme` and retry.", ["acme"]),
        ("uv pip install -r requirements.txt acme \\\n  six", ["acme", "six"]),
        ("uv run --with acme,six tool.py extra", ["acme", "six"]),
        ("uvx --from acme tool arg", ["acme"]),
        ("npm install -g @acme/cli@2 && npx -y serve@latest dist", ["@acme/cli@2", "serve"]),
        ("npx tsc --noEmit", ["typescript"]),
        ("sudo apt-get install -y poppler-utils libfoo-dev", ["pdftotext"]),
        ("conda install -c conda-forge rdkit; brew install jq", ["rdkit", "jq"]),
        ("You can pip install pandas whenever needed.", ["pandas"]),
        ("Do not run `pip install acme`. Use `pip install six`.", ["six"]),
        ("# Wrong\npip install acme", []),
        ("pip install <name>; pip install package-name $X; npm i my-lib; pip install .", []),
        ("pip install git+https://example.com/a.git", []),
        ("pip install --index-url https://example.com/simple acme", []),
    ],
)
def test_install_lines_name_packages(line, named):
    assert values({"references/setup.md": line}) == named


def test_a_package_is_listed_once_in_its_best_founded_form():
    files = {"SKILL.md": "pip install Pillow", "a.py": "import PIL", "requirements.txt": "pillow>9"}
    assert values(files) == ["pillow>9"]


PYTHON = '''\
"""import quoted"""
import os, numpy.linalg as la, sibling, lib.tools, tabulate
from . import near
if TYPE_CHECKING:
    import pandas
try:
    import ujson
except ImportError:
    ujson = None
def main():
    try:
        from docx import Document
    except ImportError:
        sys.exit("Install it.")
from google.cloud import storage
import acme_tools
'''


def test_python_imports_leave_out_the_standard_library_and_the_skills_own():
    own = dict.fromkeys(["s/sibling.py", "lib/__init__.py", "lib/docx.py", "tabulate.py"], "")
    assert analysed({"s/a.py": PYTHON} | own).needs == [
        Need("python", "numpy", "s/a.py", 2, "known"),
        Need("python", "python-docx", "s/a.py", 12, "known"),
        Need("python", "google-cloud-storage", "s/a.py", 15, "known"),
        Need("python", "ujson", "s/a.py", 7, "known", optional=True),
        Need("python", "acme-tools", "s/a.py", 16, "guessed"),
    ]


def test_a_script_that_does_not_parse_still_gives_its_imports():
    assert found({"a.py": "print 'old'\nfrom yaml import load\n"}) == [("pyyaml", 2)]


NODE = """\
import fs from "fs/promises"; import "node:test"; import a from "./a.js";
import {
  b } from '@scope/pkg/deep';
// require("commented")
const text = `import x from "quoted"`, bytes = Buffer.from("hex");
const sharp = require("sharp"), late = await import("lodash/fp");
execSync(`pandoc ${a}`); /a/.exec("text")
"""


def test_node_imports_leave_out_built_ins_paths_comments_and_strings():
    assert found({"a.mjs": NODE}) == [("@scope/pkg", 3), ("sharp", 6), ("lodash", 6), ("pandoc", 7)]


@pytest.mark.parametrize(
    ("script", "programs"),
    [
        ("jq . a | sort -u && gh pr list; wc -l &", ["jq", "gh"]),
        ('x="$(jq -r "a; b" f | tr a b)"', ["jq"]),
        ("A=1 B='c d' timeout 5 ffmpeg -i a \\\n  out 2>&1 >log", ["ffmpeg"]),
        ("if ! rg -q a b; then\n  exec gs a\nfi", ["rg", "gs"]),
        ("for each in a b; do qpdf $each; done", ["qpdf"]),
        ("case $1 in\n  up|down) helm a ;;\n  stop) kind b ;;\nesac\njq", ["helm", "kind", "jq"]),
        ("cat <<'END' | jq\nsome words\nEND\ngs", ["jq", "gs"]),
        ("echo 'a; $(b1)' \"c | d1\" # e; f1", []),
        ("items=(\n  one\n  two\n)\n[[ a && bb ]]\n(( total++ ))\nn=$((total + 1))", []),
        ('greet() { echo hi; }\ngreet\n"$TOOL" a\n./own', []),
    ],
)
def test_a_shell_script_calls_the_first_word_of_each_command(script, programs):
    assert values({"run.sh": script}) == programs


def test_a_call_has_its_line():
    script = "#!/usr/bin/env -S zsh -e\ncat <<END\na\nEND\nx=$(\n  jq .)\n"
    assert found({"bin/run": script}) == [("zsh", 1), ("jq", 6)]


def test_python_starts_programs_by_a_literal_name():
    python = 'subprocess.run(\n  ["soffice", a])\nos.system(f"gs {a}")\nsubprocess.run([tool])\n'
    assert found({"a.py": python + '# subprocess.run(["old"])'}) == [("soffice", 2), ("gs", 3)]


def test_the_code_blocks_of_the_instructions_count():
    text = (
        "Use it.\n```python\nimport pypdf, my_module\n```\nplain words\n"
        "```bash\nqpdf <in|out> --mode fast|slow\nwidth = 80\n```\n"
        "```console\n$ gs -v\nversion 10\n```\n"
    )
    assert found({"SKILL.md": text}) == [("pypdf", 3), ("qpdf", 7), ("gs", 11)]


def test_a_skills_own_functions_and_scripts_are_not_programs():
    assert found({"lib.sh": "function greet {\n :\n}", "tidy": "", "a.sh": "greet; tidy"}) == []


def test_a_program_that_is_looked_for_first_is_optional():
    needs = analysed({"a.sh": "command -v jq && jq ."}).needs
    assert needs == [Need("program", "jq", "a.sh", 1, "known", optional=True)]


CLIENT = '''\
"""See https://wiki.acme.dev/api."""
import urllib.request
NS = {"w": "http://schemas.openxmlformats.org/main"}
key, depth = os.environ["ACME_API_KEY"], os.getenv("MAX_TOKENS")
urllib.request.urlopen(f"https://api.acme.dev/v1/{name}")
print("https://acme.dev/signup")  # for a key
default = "https://example.com/a"
'''


def test_hosts_and_secrets_are_those_that_code_uses():
    shell = 'TOKEN=$(cat t)\ncurl -H "$TOKEN $CRM_TOKEN" \\\n  https://crm.acme.dev:8443/a\n'
    files = {"a.py": CLIENT, "b.sh": shell, "examples/c.py": CLIENT.replace("acme", "other")}
    assert found(files, "host") == [("api.acme.dev", 5), ("crm.acme.dev:8443", 3)]
    assert found(files, "secret") == [("ACME_API_KEY", 4), ("CRM_TOKEN", 2)]


def test_stated_requirements_are_read_in_each_tools_format():
    files = {
        ".mcp.json": '{"mcpServers": {\n"crm": {"url": "https://crm.acme.dev"}}}',
        "SKILL.md": "---\nrequires: {mcp: [rube]}\nmetadata:\n  openclaw:\n"
        "    requires: {bins: [gh]}\n    primaryEnv: GH_TOKEN\n---\n",
        "agents/openai.yaml": "dependencies:\n  tools:\n  - {type: mcp, value: figma}\n",
    }
    assert {(need.kind, need.value, need.line) for need in analysed(files).needs} == {
        ("mcp", "crm", 2),
        ("mcp", "rube", 2),
        ("program", "gh", 5),
        ("secret", "GH_TOKEN", 6),
        ("mcp", "figma", 3),
    }


def test_a_digest_that_was_seen_is_not_read_again(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLYARD_HOME", str(tmp_path))
    first = analysed({"a.py": PYTHON}, "d1")
    assert analyse(["a.py"], pytest.fail, "d1") == first
    (tmp_path / "cache/needs/d1.json").write_text("[")
    assert analysed({"a.py": PYTHON}, "d1") == first


def test_an_analysis_that_ran_out_of_time_says_so_and_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLYARD_HOME", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(survey, "SECONDS", -1)
        assert [each.file for each in analysed({"a.py": PYTHON}, "d1").unread] == ["a.py"]
    assert analysed({"a.py": PYTHON}, "d1").needs


def test_a_module_leads_to_its_usual_distribution():
    assert [*map(distribution_of, ["yaml", "PIL", "pdf_x"])] == ["pyyaml", "pillow", "pdf-x"]


def test_the_tables_spell_python_packages_as_they_are_compared():
    names = [name for row in known.table("python").values() for name in row]
    names += known.table("large")
    assert [name for name in names if name != known.name_of("python", name)] == []
    assert all(known.is_known("python", name) for name in known.table("large"))
