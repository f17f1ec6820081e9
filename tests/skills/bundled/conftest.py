"""Runs the bundled skills' scripts as a user would: in a folder that holds their input."""

import json
import os
import subprocess
import sys
from pathlib import Path

import chardet
import pytest

BUNDLED = Path(__file__).parents[3] / "src" / "skillyard" / "skills" / "bundled"


class Script:
    def __init__(self, path, default_name, folder):
        self.path, self.default_name, self.folder = BUNDLED / path, default_name, folder

    def output(self, content, *options, name=None):
        result = self._run(content, options, name)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def refusal(self, content, *options, name=None):
        result = self._run(content, options, name)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        return result.stderr

    def wrote(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def _run(self, content, options, name):
        name = name or self.default_name
        if content is not None:
            data = content.encode() if isinstance(content, str) else content
            (self.folder / name).write_bytes(data)
        # -S leaves only the standard library to import, and what the script finds itself.
        command = [sys.executable, "-B", "-S", self.path, name, *options]
        env = os.environ | {"SKILLYARD_LIBRARIES": str(Path(chardet.__file__).parents[1])}
        return subprocess.run(
            command, cwd=self.folder, env=env, capture_output=True, encoding="utf-8"
        )


@pytest.fixture
def csv_report(tmp_path):
    return Script("csv-report/scripts/report.py", "table.csv", tmp_path)


@pytest.fixture
def text_stats(tmp_path):
    return Script("text-stats/scripts/stats.py", "essay.md", tmp_path)


@pytest.fixture
def json_outline(tmp_path):
    return Script("json-outline/scripts/outline.py", "data.json", tmp_path)


@pytest.fixture
def report_on(csv_report):
    """A table's report.json, with its columns by name and its notes as one text."""

    def report_on(content, *options):
        (csv_report.folder / "report.json").unlink(missing_ok=True)
        csv_report.output(content, *options)
        report = json.loads(csv_report.wrote("report.json"))
        columns = {column["name"]: column for column in report["columns"]}
        return {**report, "columns": columns, "notes": "\n".join(report["notes"])}

    return report_on


@pytest.fixture(params=["csv-report", "json-outline", "text-stats"])
def skill_folder(request):
    return BUNDLED / request.param
