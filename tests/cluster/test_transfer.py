"""A bot's export, import and removal go by the cluster, whatever a machine has cached."""

import io
import shutil

import pytest

from skillyard import SkillyardError
from skillyard.api.yard import services_of
from tests.admin.test_bot_archive import exported, find, imported, packed, records, work
from tests.support.model_server import say
from tests.support.rig import bash, load

pytestmark = pytest.mark.cluster


@pytest.fixture
def on(tmp_path_factory, monkeypatch):
    """Goes to the machine of that name."""
    folder = tmp_path_factory.mktemp("machines")
    return lambda name: monkeypatch.setenv("SKILLYARD_HOME", str(folder / name))


def remove(rig):
    with rig.yard() as yard:
        yard.bots.remove("default", delete_data=True)


def test_files_move_as_the_cluster_has_them_and_are_deleted_for_every_machine(rig, on):
    on("stale")
    rig.run(bash("echo old >a; touch gone"), bot="default")
    on("fresh")
    rig.run(bash("echo new >a; rm gone; ln -s a b"), bot="default")
    on("stale")
    data = exported(rig, "default")
    assert [line["path"] for line in records(data) if "path" in line] == ["a", "b"]
    on("fresh")
    remove(rig)
    on("stale")
    assert imported(rig, data).warnings == []
    on("third")
    rig.run(bash("cat b; ls"), bot="default")
    assert "new\na\nb" in rig.texts[0]
    on("fresh")
    remove(rig)
    on("third")
    rig.run(bash("echo [$(ls)]"), bot="default")
    assert "[]" in rig.texts[0]


def test_a_bot_that_has_only_files_has_data_on_any_machine(rig, on):
    session = rig.run(bash("touch a"), bot="default").session_id
    data = exported(rig, "default")
    on("other")
    with rig.yard() as yard:
        yard.sessions.delete(session)
        with pytest.raises(SkillyardError, match="has data here"):
            yard.bots.import_(io.BytesIO(data))
    remove(rig)
    assert imported(rig, data).files == 1


def test_an_import_names_the_files_that_are_past_the_limit(rig):
    rig.run(bash("touch a b"), bot="default")
    data = exported(rig, "default")
    remove(rig)
    [warning] = imported(rig, data, limits={"saved_files": 1}).warnings
    assert "without b." in warning and "limits.saved_files" in warning


@pytest.mark.parametrize("prompt", ["Short.", "Long. " * 3000], ids=["inline", "blob"])
def test_an_import_packs_this_machines_skills_and_not_those_that_the_file_names(rig, prompt):
    rig.skill("tidy", files={"go.sh": "echo went theirs"})
    with rig.yard() as yard:
        queued = yard.submit(prompt, bot="default")
        yard.schedules.add("Again.", every="1h")
        lines = records(exported(rig, "default"))
        assert services_of(yard).ledger.blobs.holds(
            find(lines, type="schedule")["plan"]["run"]["skill_bundle"]
        )
    remove(rig)
    rig.skill("tidy", files={"go.sh": "echo went ours"})
    assert imported(rig, packed(lines)).paused == {}
    shutil.rmtree(rig.skills / "tidy")

    for _ in range(2):
        rig.server.script(load("tidy"), bash("sh go.sh"), say("Done."))
    with rig.yard() as yard:
        yard.runs.resume(queued.run_id)
    work(rig, hours=1)
    assert ["went ours" in str(each) for each in rig.server.requests] == [False, False, True] * 2
