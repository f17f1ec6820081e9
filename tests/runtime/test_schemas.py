"""What `schema=` takes, and what a bad one is answered with."""

import pytest

from skillyard import SkillyardError
from tests.support.model_server import call
from tests.support.rig import write_files


def test_a_schema_may_be_a_path(rig):
    write_files(rig.folder, {"s.json": '{"type": "integer"}'})
    for path in ("s.json", rig.folder / "s.json"):
        result = rig.run(call("submit", value="x"), call("submit", value=7), schema=path)
        assert result.output == 7
    with rig.yard() as yard:
        assert yard.runs.result(result.run_id, schema="s.json").output == 7


@pytest.mark.parametrize(
    ("schema", "advice"),
    [
        ({"type": "objct"}, "a type is object"),
        ({"$ref": "#/a"}, "each .ref"),
        ("a", "No such file"),
    ],
)
def test_a_bad_schema_gets_the_fix_for_its_fault(rig, schema, advice):
    with pytest.raises(SkillyardError, match=advice):
        rig.run(schema=schema)
