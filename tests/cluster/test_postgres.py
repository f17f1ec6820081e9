"""What a real PostgreSQL may turn out to be: a standby, read-only, or in another encoding."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillyard import Scope, Skillyard, SkillyardError
from skillyard.api.yard import services_of
from skillyard.core.events import Warned
from tests.cluster.test_doctor import checks
from tests.storage.test_ledger import owning
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster


def test_with_both_hosts_in_the_url_a_lease_and_an_append_outlast_a_failover(rig, servers):
    standby, url = servers.new_standby(), servers.postgres.new_database()
    rig.settings["database"] = url.replace("@", f"@127.0.0.1:{standby.port},")

    def is_warned():
        with rig.yard() as yard:
            return "synchronous_standby_names" in str(yard.doctor())

    async def main(ledger):
        async with owning(ledger) as journal:
            await journal.append(Warned("before"))
            servers.postgres.stop()
            appending = asyncio.create_task(journal.append(Warned("meanwhile")))
            await asyncio.to_thread(servers.fail_over, standby)
            await appending
            assert not journal.lost.is_set()
        return [event.data for event in await ledger.events("r")][1:]

    eventually(is_warned)
    servers.postgres.wait_for_standby()
    assert not is_warned()
    with rig.yard() as yard:
        assert asyncio.run(main(services_of(yard).ledger)) == [
            *map(Warned, ["before", "meanwhile"])
        ]


@pytest.mark.parametrize("pooled", [True, False])
def test_a_write_waits_out_sessions_that_are_read_only(rig, servers, pooled, caplog):
    """They stay so, here and in the pooler, after new ones can write."""
    url = rig.settings["database"] = servers.new_cluster(pooled)["SKILLYARD_DATABASE"]
    role = url.split("/")[2].partition("@")[0]
    with rig.yard() as yard, ThreadPoolExecutor() as threads:
        yard.tokens.create()
        servers.postgres.sql(f"ALTER ROLE {role} SET default_transaction_read_only = on")
        sessions = f"pg_stat_activity WHERE usename = '{role}'"
        servers.postgres.sql(f"SELECT pg_terminate_backend(pid, 60000) FROM {sessions}")
        assert "read-only" in checks(rig)["database"].detail
        writing = threads.submit(yard.tokens.create)
        eventually(lambda: "Trying again" in caplog.text)
        servers.postgres.sql(f"ALTER ROLE {role} RESET ALL")
        writing.result()
        assert len(yard.tokens.list()) == 2


def test_a_database_in_another_encoding_is_refused(rig, servers):
    servers.postgres.sql("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    rig.settings["database"] = os.environ["SKILLYARD_DATABASE"].replace("/postgres", "/latin")
    assert "LATIN1" in checks(rig)["database"].detail
    with rig.yard() as yard, pytest.raises(SkillyardError, match="createdb -E UTF8"):
        yard.runs.list()


def test_scopes_that_differ_only_by_a_zero_byte_share_nothing():
    users = ["a\0", "a\ufffd", "a", "a\ufdd0", "a\ufdd00", "a\ufdd0\0", "a\ufdd0\ufdd00"]
    with Skillyard() as yard:
        views = [yard.with_scope(Scope(user=user)) for user in users]
        made = [[view.sessions.create().session_id] for view in views]
        assert [[each.session_id for each in view.sessions.list()] for view in views] == made
        for user in users:
            yard.tokens.create(scope=Scope(user=user))
        assert sorted(token.scope.user for token in yard.tokens.list()) == sorted(users)
