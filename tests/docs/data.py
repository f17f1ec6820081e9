"""Gives a YAML, TOML, JSON or INI block to the code that reads or writes its kind of document."""

import configparser
import json
import tomllib
from pathlib import Path

import msgspec

from skillyard import Failure, RunResult, Skillyard
from skillyard.core import plugins
from skillyard.core.limits import Limits
from skillyard.core.settings_sources import load_settings
from skillyard.core.yaml_text import load_yaml
from skillyard.workflows.questions import questions_of
from tests.docs import shell
from tests.support.rig import write_files


def _ini(text):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return {name: dict(section) for name, section in parser.items()}


def _yaml(text):
    return load_yaml(text, Limits())


READERS = {"yaml": _yaml, "toml": tomllib.loads, "json": json.loads, "ini": _ini}


def load(language, text, yard: Skillyard, is_released):
    file = Path(f"block.{language}")
    file.write_text(text)
    match language, READERS[language](text):
        case _, {"v": _, "root": _}:
            assert not yard.workflows.check(file)
        case "yaml", {"version": _, "name": _}:
            yard.bots.add(file)
        case "yaml", {"properties": properties} as schema:
            assert [question.id for question in questions_of(schema)] == list(properties)
        case "toml", {"project": {"entry-points": points}}:
            example = tomllib.loads(Path("examples/plugin/pyproject.toml").read_text())
            assert points == example["project"]["entry-points"]
        case "toml", {"host_api": _} as manifest:
            msgspec.convert(manifest, plugins.PluginManifest)
        case "toml", settings:
            load_settings(settings)
        case "json", {"version": _, "skills": skills}:
            write_files(".", {"skillyard.lock": text})
            [lock] = [check for check in yard.doctor().checks if check.subject == "lock"]
            assert all(name in lock.detail for name in skills), lock
        case "json", {"run_id": _} as result:
            now = _written(result, RunResult)
            assert result == (_fields_of(result, now) if is_released else now)
        case "json", {"error": error}:
            assert error == _written(error, Failure)
        case "json", {"timestamp": _, "data": data}:
            assert data.keys() - {"schedule_id", "bot", "due_at", "skipped", "notice"} <= set(
                RunResult.__struct_fields__
            )
        case "json", {"mcpServers": {"skillyard": {"args": arguments}}}:
            shell.parse(arguments)
        case "ini", {"Service": {"execstart": line}}:
            shell.parse(line.split()[1:])
        case _:
            raise AssertionError("No case of tests/docs/data.py reads such a document: add one.")


def _written(value, kind):
    """So a field that the page lacks, or has to spare, shows."""
    return json.loads(msgspec.json.encode(msgspec.convert(value, kind)))


def _fields_of(old, new):
    """Leave out of `new` the fields that were added after `old`."""
    if isinstance(old, dict):
        return {name: _fields_of(value, new[name]) for name, value in old.items()}
    return list(map(_fields_of, old, new)) if isinstance(old, list) else new
