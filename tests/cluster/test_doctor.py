"""`doctor` and `config` with a cluster's three settings."""

import os

import psycopg
import pytest

from skillyard.core.settings import CLUSTER
from skillyard.core.settings_sources import load_settings
from tests.support.cluster import free_ports

PASSWORDS = {
    "postgresql://yard:hush@127.0.0.1:1/yard": "postgresql://yard:***@127.0.0.1:1/yard",
    "postgresql://127.0.0.1:1/yard?password=hu@sh&a=b": "postgresql://127.0.0.1:1/yard?password=***&a=b",
    "postgresql://yard:hu@sh/@127.0.0.1/yard": "postgresql://yard:***@127.0.0.1/yard",
    "host=127.0.0.1 password = 'hu \\' sh' user=yard": "host=127.0.0.1 password =*** user=yard",
    "postgresql://yard@127.0.0.1:1/yard": "postgresql://yard@127.0.0.1:1/yard",
}


def checks(rig, **settings):
    with rig.yard(**settings) as yard:
        return {each.subject: each for each in yard.doctor().checks if each.subject in CLUSTER}


@pytest.mark.cluster
def test_three_servers_that_work_are_ok_and_left_as_they_were(rig, servers):
    objects = [each["path"] for each in servers.seaweed.store().list().collect()]
    assert [each.status for each in checks(rig).values()] == ["ok"] * 3
    assert [each["path"] for each in servers.seaweed.store().list().collect()] == objects
    with psycopg.connect(os.environ["SKILLYARD_DATABASE"]) as db:
        assert db.execute("SELECT to_regclass('runs')").fetchall() == [(None,)]
    rig.run()
    assert [each.status for each in checks(rig).values()] == ["ok"] * 3
    assert "blobs are not at" in checks(rig, blobs="s3://yard/elsewhere")["blobs"].detail


@pytest.mark.cluster
def test_each_fault_is_named_with_its_fix_and_no_password(rig, servers, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "absent")
    found = checks(rig, database=f"postgresql://yard:hush@127.0.0.1:{servers.postgres.port}/absent")
    assert '"absent" does not exist' in found["database"].detail
    assert "TEMPORAL_NAMESPACE" in found["temporal"].fix
    assert [each.status for each in found.values()] == ["problem", "ok", "problem"]

    closed = f"127.0.0.1:{free_ports(1)[0]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{closed}")
    down = checks(rig, database=f"postgresql://yard:hush@{closed}/yard", temporal=closed)
    assert [(each.status, f"`{name}`" in each.fix) for name, each in down.items()] == [
        ("problem", True)
    ] * 3
    assert "hush" not in f"{found} {down}"


@pytest.mark.embedded
def test_doctor_names_a_setting_that_is_missing_or_has_the_wrong_form(rig):
    assert checks(rig) == {}
    found = checks(rig, database="postgresql://yard:hu@sh@127.0.0.1:1/yard")
    assert [each.status for each in found.values()] == ["problem", "problem", "advice"]
    assert "percent-encoded" in found["database"].fix and "sh@" not in str(found)


@pytest.mark.slow
@pytest.mark.embedded
def test_config_prints_no_password(rig, home, monkeypatch):
    for given, shown in PASSWORDS.items():
        monkeypatch.setenv("SKILLYARD_DATABASE", given)
        assert rig.cli("config", "get", "database").stdout == f"{shown}\n"
    url = next(iter(PASSWORDS))
    monkeypatch.setenv("SKILLYARD_DATABASE", f"{url}2")
    for words in (
        ["get"],
        ["get", "--json"],
        ["set", "database", url],
        ["set", "database", url, "--json"],
    ):
        done = rig.cli("config", *words)
        assert "yard:***@" in done.stdout + done.stderr
        assert "hush" not in done.stdout + done.stderr
    assert url in (home / "config.toml").read_text()


@pytest.mark.parametrize(
    ("key", "bad", "good"),
    [
        ("database", "mysql://yard:hush@127.0.0.1/yard", "postgresql:///yard?host=/run/pg"),
        ("blobs", "/srv/blobs", "s3://yard"),
        ("temporal", "http://127.0.0.1:7233", "[::1]:7233"),
    ],
)
def test_config_set_checks_the_form(rig, home, key, bad, good):
    error = rig.json("config", "set", key, bad, status=2)["error"]
    assert error["fix"].startswith("Write it as") and "hush" not in str(error)
    assert not (home / "config.toml").exists()
    assert rig.json("config", "set", key, good)["value"] == good


@pytest.mark.embedded
def test_a_project_file_cannot_name_a_cluster(rig):
    (rig.folder / "skillyard.toml").write_text("".join(f'{name} = "hush"\n' for name in CLUSTER))
    settings, warnings = load_settings({})
    assert [getattr(settings, name) for name in CLUSTER] == [None] * 3
    assert all(f"cannot set {name}," in said for name, said in zip(CLUSTER, warnings, strict=True))
