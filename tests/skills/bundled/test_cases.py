"""The bundled skills' cases are read, and ask for what is true of their files.

The answers here are worked out from the files, with none of the skills' code.
"""

import csv
import json
import re
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

from skillyard.core.cases import Pattern, Phrase
from skillyard.core.limits import Limits
from skillyard.evals.cases.find import read_cases
from skillyard.skills.discovery import BUNDLED


def column(text, name, delimiter=",", **where):
    rows = csv.DictReader(text.splitlines(), delimiter=delimiter)
    return [row[name] for row in rows if where.items() <= row.items()]


def total(cells):
    return sum(Decimal(cell or 0) for cell in cells)


def with_points(cells):
    return [cell.replace(".", "").replace(",", ".") for cell in cells]


def words(text):
    return re.findall("[a-z]+", text.lower())


def sentences(text):
    return re.findall(r"[^.?]+[.?]", text)


def optional_fields(text):
    fields = [set(record) for record in json.loads(text)]
    return set.union(*fields) - set.intersection(*fields)


def fields_of_mixed_type(text):
    records = [json.loads(line) for line in text.splitlines()]
    return [key for key in records[0] if len({type(each[key]) for each in records}) > 1]


def line_of_the_mistake(text):
    with pytest.raises(json.JSONDecodeError) as raised:
        json.loads(text)
    return raised.value.lineno


ANSWERS = {
    "csv-report": {
        "total": lambda text: [total(column(text, "revenue"))],
        "average": lambda text: [total(units := column(text, "units")) / len(units)],
        "one-group": lambda text: [total(column(text, "revenue", region="North"))],
        "decimal-commas": lambda text: [total(with_points(column(text, "amount", ";")))],
        "blank-cells": lambda text: [len(counts := column(text, "count", "\t")), total(counts)],
    },
    "json-outline": {
        "records": lambda text: [len(text.splitlines())],
        "optional": optional_fields,
        "mixed-types": fields_of_mixed_type,
        "invalid": lambda text: [line_of_the_mistake(text)],
        "one-value": lambda text: [sum(each["status"] == "refunded" for each in json.loads(text))],
    },
    "text-stats": {
        "words": lambda text: [len(words(text))],
        "sentences": lambda text: [len(sentences(text))],
        "limit": lambda text: [len(words(text)) - 30],
        "markdown": lambda text: [len(words(text))],
        "one-word": lambda text: [words(text).count("the")],
        "longest": lambda text: [max(len(words(each)) for each in sentences(text))],
    },
}
SCHEMA = '{"items": {"properties": {"id": {}, "coupon": {}}}}'
MADE = {"csv-report": ("chart", "a.svg", "<svg/>"), "json-outline": ("schema", "a.json", SCHEMA)}


def cases_of(name):
    read = read_cases(BUNDLED / name, name, Limits())
    assert read.warnings == ()
    return {case.id: case for case in read.cases}


def passes(check, value):
    match check:
        case Phrase():
            return check.phrase in f"It is {value}."
        case Pattern():
            return bool(re.search(check.pattern, f"The bottom line is {value}."))


def test_a_skill_has_tasks_and_cases_on_triggering_both_ways(skill_folder):
    name = skill_folder.name
    cases = cases_of(name).values()
    assert {case.id for case in cases if case.checks} == {*ANSWERS[name], *MADE.get(name, ())[:1]}
    assert {case.should_trigger for case in cases} == {None, True, False}
    assert all(case.model_written for case in cases)


def test_each_check_passes_the_true_value_and_no_near_one(skill_folder):
    cases = cases_of(skill_folder.name)
    for case_id, answer in ANSWERS[skill_folder.name].items():
        [file] = cases[case_id].files.values()
        values = answer(Path(file).read_text())
        for check, value in zip(cases[case_id].checks, values, strict=True):
            wrong = ["id"] if isinstance(value, str) else [value + 1, value * 10, f"1{value}"]
            assert passes(check, value), (case_id, value)
            assert not any(passes(check, each) for each in wrong), case_id


@pytest.mark.parametrize("name", MADE)
def test_a_command_passes_only_once_the_file_is_made(name, tmp_path):
    case_id, file, text = MADE[name]
    case = cases_of(name)[case_id]
    [check] = case.checks
    for path, source in case.files.items():
        (tmp_path / path).write_bytes(Path(source).read_bytes())
    assert subprocess.call(check.command, shell=True, cwd=tmp_path) != 0
    (tmp_path / file).write_text(text)
    assert subprocess.call(check.command, shell=True, cwd=tmp_path) == 0
