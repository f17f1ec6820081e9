"""Skillyard works when installed outside the checkout, and runs a published skill as written."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from skillyard import Skillyard
from tests.support.backends import LINUX_BACKENDS
from tests.support.model_server import ModelServer, call, say

pytestmark = pytest.mark.packaging

CHECKOUT = Path(__file__).parents[1]
PIP = (sys.executable, "-m", "pip")
PUBLISHED = "deepagents-code==0.1.88"
INIT_LINE = "scripts/init_skill.py <skill-name> --path .deepagents/skills"


def sh(*argv, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    sh(*PIP, "wheel", "--no-deps", CHECKOUT, cwd=folder)
    (built,) = folder.glob("skillyard-*.whl")
    return built


def git_url(folder):
    """Of the last commit, so a file that was never added is missed here."""
    if not (shutil.which("git") and (CHECKOUT / ".git").exists()):
        pytest.skip("This needs git and a clone.")
    return f"git+{CHECKOUT.as_uri()}@{sh('git', 'rev-parse', 'HEAD', cwd=CHECKOUT).strip()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_a_clean_install_reports_on_a_table(source, tmp_path):
    scripts = tmp_path / "venv" / "bin"
    sh(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    install = ("--python", scripts / "python", "install", "-c", CHECKOUT / "constraints.txt")
    sh(*PIP, *install, source(tmp_path), cwd=tmp_path)
    (tmp_path / "trips.csv").write_text("driver,km\nAna,120\nBo,45\nAna,310\n")

    with ModelServer(
        call("skill_read_instructions", skill_id="csv-report"),
        call("bash", command="python scripts/report.py trips.csv"),
        lambda request: say(request["messages"][-1]["content"]),
    ) as server:
        task = ("run", "Give me a report on this table", "-f", "trips.csv", "--out", "out")
        model = ("-m", "openai-chat:scripted", "--base-url", server.url)
        answer = sh(scripts / "skillyard", *task, *model, cwd=tmp_path)

    assert "trips.csv has 3 rows and 2 columns." in answer
    assert "km: sum 475," in answer
    assert sorted(os.listdir(tmp_path / "out")) == ["chart.svg", "report.json", "report.md"]
    assert json.loads((tmp_path / "out" / "report.json").read_text())["rows"] == 3
    (package,) = tmp_path.glob("venv/lib/*/site-packages/skillyard")
    assert (package / "py.typed").is_file()
    assert (package / "skills/bundled/csv-report/evals/files/sales.csv").is_file()
    assert (package / "models" / "local" / "chat_template.jinja").is_file()


@pytest.fixture(scope="module")
def published_skills(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    only_its_wheel = ("--no-deps", "--python-version", "3.12", "--only-binary=:all:")
    sh(*PIP, "download", *only_its_wheel, PUBLISHED, cwd=folder)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        archive.extractall(folder, [n for n in archive.namelist() if "/skill-creator/" in n])
    return folder / "deepagents_code" / "built_in_skills"


@pytest.mark.parametrize("backend", LINUX_BACKENDS)
def test_a_published_skill_runs_its_line_as_written(published_skills, backend, tmp_path):
    with (
        ModelServer(
            call("skill_read_instructions", skill_id="skill-creator"),
            call("bash", command=INIT_LINE.replace("<skill-name>", "tide-tables")),
            say("Made it."),
        ) as server,
        Skillyard(
            "openai-chat:scripted",
            base_url=server.url,
            skill_dirs=[published_skills],
            sandbox=backend,
        ) as yard,
    ):
        result = yard.run("Start a skill for tide tables", out=tmp_path)

    instructions, output = (request["messages"][-1]["content"] for request in server.requests[1:])
    assert INIT_LINE in instructions
    assert output.endswith("[exit code 0]")
    assert (result.status, result.sandbox.backend) == ("completed", backend)
    made = tmp_path / ".deepagents" / "skills" / "tide-tables"
    assert {str(path.relative_to(made)) for path in made.rglob("*") if path.is_file()} == {
        "SKILL.md",
        "assets/example_asset.txt",
        "references/api_reference.md",
        "scripts/example.py",
    }
    assert "name: tide-tables" in (made / "SKILL.md").read_text()
