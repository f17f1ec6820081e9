"""What a skill declares, and what its scripts import."""

import pytest

from skillyard.skills.requirements import declared, distribution_of, imported


def of(function, files):
    return function(files, lambda file: files[file].encode())


def test_every_kind_of_manifest_is_read():
    files = {
        "a.py": '# /// script\r\n# dependencies = [\r\n#   "rich>=13",\r\n# ]\r\n# ///\r\n',
        "b.py": "import os\n",
        "package.json": '{"dependencies": {"@a/b": "^1"}, "devDependencies": {"tsx": "4"}}',
        "pyproject.toml": '[project]\ndependencies = ["lxml"]',
        "scripts/requirements.txt": "# all\n-r more.txt\n--pre\n./local\nhttps://example.com/a.zip\n"
        'pillow  # images\na[b]==1 ; os_name == "posix" \\\n  --hash=sha256:00\n',
    }
    assert [
        (m.file, m.ecosystem, [(r.name, r.specifier) for r in m.requirements])
        for m in of(declared, files)
    ] == [
        ("a.py", "python", [("rich", ">=13")]),
        ("package.json", "node", [("tsx", "4"), ("@a/b", "^1")]),
        ("pyproject.toml", "python", [("lxml", "")]),
        (
            "scripts/requirements.txt",
            "python",
            [("pillow", ""), ("a", '[b]==1 ; os_name == "posix"')],
        ),
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": "[]"},
        {"package.json": '{"dependencies": ["a"]}'},
        {"a.py": "# /// script\n# dependencies = [\n# ///\n"},
        {"pyproject.toml": "project = 1"},
    ],
)
def test_a_broken_manifest_says_why(files):
    [manifest] = of(declared, files)
    assert manifest.error and manifest.requirements == []


PYTHON = '''\
"""import quoted"""
import os, numpy.linalg as la, sibling, lib.tools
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
'''


def test_python_imports_leave_out_the_standard_library_and_the_skills_own():
    own = dict.fromkeys(["s/sibling.py", "lib/__init__.py", "lib/docx.py"], "")
    found = of(imported, {"s/a.py": PYTHON} | own)
    assert [(i.module, i.package, i.line, i.optional) for i in found] == [
        ("numpy", "numpy", 2, False),
        ("ujson", "ujson", 7, True),
        ("docx", "python-docx", 12, False),
    ]


def test_a_script_that_does_not_parse_still_gives_its_imports():
    found = of(imported, {"a.py": "print 'old'\nfrom yaml import load\n"})
    assert [(i.module, i.line) for i in found] == [("yaml", 2)]


NODE = """\
import fs from "fs/promises"; import "node:test"; import a from "./a.js";
import {
  b } from '@scope/pkg/deep';
// require("commented")
const text = `import x from "quoted"`, bytes = Buffer.from("hex");
const sharp = require("sharp"), late = await import("lodash/fp");
"""


def test_node_imports_leave_out_built_ins_paths_comments_and_strings():
    found = of(imported, {"a.mjs": NODE})
    assert [(i.module, i.line) for i in found] == [("@scope/pkg", 3), ("sharp", 6), ("lodash", 6)]


def test_a_module_leads_to_its_usual_distribution():
    assert [*map(distribution_of, ["yaml", "PIL", "pdf_x"])] == ["PyYAML", "pillow", "pdf-x"]
