"""Real PostgreSQL, PgBouncer, SeaweedFS and Temporal on loopback.

`make test-cluster` installs all but PgBouncer, which is the system's.
"""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import psycopg
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support.waiting import eventually

PROGRAMS = Path(os.environ.get("CLUSTER_PROGRAMS") or Path(__file__).parents[2] / ".cluster/bin")
# With no keys, an S3 client would ask a cloud's metadata address for some.
KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1"}
NOT_ROOT = pwd.getpwnam("nobody").pw_uid if os.getuid() == 0 else None


def free_ports(count):
    """Below those that the kernel gives to clients, so one stays free while its server restarts."""
    ports = set()
    while len(ports) < count:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port := 10_000 + secrets.randbelow(20_000))):
                ports.add(port)
    return list(ports)


class Server:
    """`start` returns when it answers. It keeps its port and its data through a restart."""

    gently, user = signal.SIGKILL, None

    def __init__(self, folder):
        self.folder, self.process = folder, None
        [self.port] = free_ports(1)
        folder.mkdir(0o700)
        if self.user:
            os.chown(folder, self.user, -1)

    def start(self, wait=True):
        with self.folder.with_suffix(".log").open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command())),
                cwd=self.folder,
                stdout=log,
                stderr=log,
                user=self.user,
                env={"HOME": str(self.folder), "PATH": os.environ["PATH"], **KEYS},
            )
        return self.wait() if wait else self

    def wait(self):
        deadline = time.monotonic() + 120
        while not self.answers():
            is_hopeless = self.process.poll() is not None or time.monotonic() > deadline
            assert not is_hopeless, self.folder.with_suffix(".log").read_text()[-3000:]
            time.sleep(0.2)
        return self

    def stop(self):
        """As a crash would."""
        if self.process:
            self.process.send_signal(self.gently)
            self.process.wait()


class Postgres(Server):
    gently = signal.SIGQUIT  # it skips the checkpoint, and recovers from its log
    user = NOT_ROOT

    def __init__(self, folder, primary=None):
        """With a `primary`, it is a streaming standby of that."""
        super().__init__(folder)
        self.url = f"postgresql://yard@127.0.0.1:{self.port}/postgres"
        make = [PROGRAMS / "initdb", "--no-sync", "-A", "trust", "-U", "yard", "-E", "UTF8", "."]
        if primary:
            make = [PROGRAMS / "pg_basebackup", "-NR", "-cfast", "-D.", "-d", primary.url]
        subprocess.run(make, cwd=folder, user=self.user, check=True, capture_output=True)

    def command(self):
        where = ["-h", "127.0.0.1", "-p", self.port, "-k", ""]
        return [PROGRAMS / "postgres", "-D", self.folder, *where]

    def answers(self):
        probe = [PROGRAMS / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run([*probe, "-U", "yard", "-d", "postgres"]).returncode == 0

    def sql(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()

    def new_database(self, port=None):
        """A role with a schema of its name stands in for one, since it is much quicker to make."""
        name = f"yard_{secrets.token_hex(6)}"
        self.sql(f"CREATE ROLE {name} LOGIN; CREATE SCHEMA AUTHORIZATION {name}")
        return f"postgresql://{name}@127.0.0.1:{port or self.port}/postgres"

    def wait_for_standby(self):
        """From now on, each commit waits until the standby has it."""
        self.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.sql("SELECT pg_reload_conf()")
        eventually(lambda: self.sql("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"))

    def promote(self):
        assert self.sql("SELECT pg_promote()") == [(True,)]


class PgBouncer(Server):
    """In transaction mode, and it wipes the session after each, so none can be relied on."""

    user = NOT_ROOT
    SETTINGS = """
[databases]
* = host=127.0.0.1 port={target}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
auth_user = yard
pool_mode = transaction
server_reset_query_always = 1
server_login_retry = 0.2
default_pool_size = 8
max_db_connections = 40
max_client_conn = 500
log_connections = 0
log_disconnections = 0
"""

    def __init__(self, folder, postgres):
        super().__init__(folder)
        (folder / "users.txt").write_text('"yard" ""\n')
        self.point_at(postgres)

    def point_at(self, postgres):
        text = self.SETTINGS.format(target=postgres.port, port=self.port)
        (self.folder / "pgbouncer.ini").write_text(text)
        if self.process:
            self.process.send_signal(signal.SIGHUP)

    def command(self):
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "Install PgBouncer. On Debian or Ubuntu: sudo apt install pgbouncer"
        return [program, "pgbouncer.ini"]

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


class Seaweed(Server):
    def __init__(self, folder):
        super().__init__(folder)
        names = ("master.port", "volume.port", "filer.port")
        names += tuple(f"{name}.grpc" for name in (*names, "s3.port"))
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint = f"http://127.0.0.1:{self.port}"

    def command(self):
        return [
            *(PROGRAMS / "weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-s3", f"-s3.port={self.port}", "-s3.port.iceberg=0", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=50", "-master.raftHashicorp"),
            *(f"-{name}={port}" for name, port in self.ports.items()),
        ]

    def answers(self):
        try:
            filer = f"http://127.0.0.1:{self.ports['filer.port']}"
            httpx2.post(f"{filer}/buckets/yard/", trust_env=False, timeout=2)
            self.store().put("probe", bytes(100_000))  # too large to be kept without a volume
        except (httpx2.HTTPError, BaseError, FileNotFoundError):
            return False
        return True

    def store(self):
        keys = {name.lower(): value for name, value in KEYS.items()}
        options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
        return S3Store("yard", endpoint=self.endpoint, **keys, **options)


class Temporal(Server):
    def __init__(self, folder):
        super().__init__(folder)
        self.address, self.others = f"127.0.0.1:{self.port}", free_ports(2)

    def command(self):
        return [
            *(PROGRAMS / "temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1"),
            *("--port", self.port, "--http-port", self.others[0], "--metrics-port", self.others[1]),
            *("--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=WAL"),
        ]

    def answers(self):
        try:
            url = f"http://127.0.0.1:{self.others[0]}/api/v1/namespaces/default"
            return httpx2.get(url, trust_env=False, timeout=2).is_success
        except httpx2.HTTPError:
            return False


class Servers:
    def __enter__(self):
        self._folder, self._all = Path(tempfile.mkdtemp(prefix="skillyard-cluster-")), []
        self._folder.chmod(0o755)
        try:
            for kind in (Seaweed, Temporal, Postgres):
                self._all.append(kind(self._folder / kind.__name__).start(wait=False))
            self.seaweed, self.temporal, self.postgres = (each.wait() for each in self._all)
            self.pooler = self._started(PgBouncer, self.postgres)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for server in self._all:
            server.stop()
        shutil.rmtree(self._folder)

    def new_standby(self):
        return self._started(Postgres, self.postgres)

    def fail_over(self, standby):
        """Kill the primary, and put the standby in its place for good."""
        self.postgres.stop()
        standby.promote()
        self.postgres = standby
        self.pooler.point_at(standby)

    def _started(self, kind, postgres):
        self._all.append(kind(self._folder / f"{kind.__name__}-{len(self._all)}", postgres))
        return self._all[-1].start()

    def new_cluster(self, pooled=True):
        """The variables that name an empty one."""
        return {
            "SKILLYARD_DATABASE": self.postgres.new_database(pooled and self.pooler.port),
            "SKILLYARD_BLOBS": "s3://yard/tests",
            "SKILLYARD_TEMPORAL": self.temporal.address,
            "AWS_ENDPOINT_URL": self.seaweed.endpoint,
            **KEYS,
        }
