"""Tries each of a cluster's three servers. It makes no table, and leaves no object behind."""

import asyncio
import os
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from typing import Any

from skillyard.admin.doctor.check import Check, problem
from skillyard.core.config_file import check_address
from skillyard.core.errors import SkillyardError, extra_missing
from skillyard.core.paths import data_dir
from skillyard.core.settings import CLUSTER, Settings

_TIMEOUT = timedelta(seconds=5)
_EMPTY = "is empty. Its first use makes the tables."
_HAS_ONLY_LAGGING_STANDBYS = b"""
    SELECT 1 FROM pg_stat_replication WHERE current_setting('synchronous_standby_names') = ''
"""
_LAGGING = (
    "PostgreSQL waits for none of its standbys, so a failover can lose runs or repeat a command."
    " Set synchronous_standby_names."
)


async def examine_cluster(settings: Settings) -> list[Check]:
    if not any(getattr(settings, name) for name in CLUSTER):
        return []
    servers = _Servers()
    tries = zip(CLUSTER, (servers.database, servers.blobs, _temporal), strict=True)
    checks = [await asyncio.to_thread(_check, n, getattr(settings, n), f) for n, f in tries]
    return checks + [Check("warning", "advice", each) for each in servers.warnings if each]


def found_tables(checks: list[Check]) -> bool:
    """Whether these checks found a cluster's database that is not empty."""
    return any(each.subject == "database" and not each.detail.endswith(_EMPTY) for each in checks)


def _check(name: str, address: str | None, attempt: Callable[[str], str]) -> Check:
    fix = f"Set `{name}`: see docs/reference/cluster.md."
    if not address and name == "temporal":
        return Check(name, "advice", "Not set, so workers poll the database for runs.", fix)
    if not address:
        return Check(name, "problem", "Not set, and a cluster needs it.", fix)
    try:
        if "://" in address or name != "database":  # libpq also takes `host=… dbname=…`
            check_address(name, address)
        return Check(name, "ok", attempt(address))
    except ModuleNotFoundError:
        return problem(name, extra_missing("A cluster", "cluster"))
    except SkillyardError as error:
        return problem(name, error)


class _Servers:
    def __init__(self) -> None:
        self._cluster_id: str | None = None
        """Set if the database already has a bucket."""
        self.warnings: list[str] = []

    def database(self, url: str) -> str:
        from skillyard.storage.cluster.postgres import has_tables, read_cluster
        from skillyard.storage.cluster.transactions import Transactions

        with closing(Transactions(url, 1, 1)) as server, server.connect() as raw:
            where = f"{raw.info.dbname} at {raw.info.host}:{raw.info.port}"
            if raw.execute(_HAS_ONLY_LAGGING_STANDBYS).fetchall():
                self.warnings.append(_LAGGING)
            if not has_tables(raw):
                may = b"SELECT has_schema_privilege(current_schema(), 'CREATE')"
                if raw.execute(may).fetchall() != [(True,)]:
                    message = f"{raw.info.user} may not make tables in {where}."
                    raise SkillyardError("database_failed", message, "Make it the owner.")
                return f"{where} {_EMPTY}"
            name, _, has_bucket = read_cluster(raw)
        self._cluster_id = name if has_bucket else None
        return f"{where} holds the cluster {name}."

    def blobs(self, url: str) -> str:
        from skillyard.storage.cluster.bucket import Bucket, profile_warning

        self.warnings.append(profile_warning(os.environ))
        url = "/".join(filter(None, [url.rstrip("/"), self._cluster_id]))
        bucket = Bucket(url, data_dir() / "blobs", _TIMEOUT)
        if self._cluster_id:
            bucket.claim(is_new=False)
        bucket.probe()
        return f"{url} can be written, read, listed and deleted from."


def _temporal(address: str) -> str:
    return asyncio.run(_namespace_at(address))


async def _namespace_at(address: str) -> str:
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
    from temporalio.client import Client
    from temporalio.envconfig import ClientConfig
    from temporalio.service import RPCError, RPCStatusCode

    fix = "Check that it is running, the `temporal` setting and the TEMPORAL_ variables."
    try:
        options: dict[str, Any] = {
            **ClientConfig.load_client_connect_config(),
            "target_host": address,
        }
        async with asyncio.timeout(2 * _TIMEOUT.seconds):
            client = await Client.connect(**options)
            request = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(request)
    except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
        if isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND:
            fix = "Create that namespace, or name another in TEMPORAL_NAMESPACE."
        message = f"Cannot use Temporal at {address}: {str(error).rstrip('.') or 'no answer'}."
        raise SkillyardError("temporal_unreachable", message, fix) from None
    return f"{address} has the namespace {client.namespace}."
