"""Real PostgreSQL, SeaweedFS and Temporal on loopback. `make test-cluster` installs them."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx2
import psycopg
from obstore.exceptions import BaseError
from obstore.store import S3Store

PROGRAMS = Path(os.environ.get("CLUSTER_PROGRAMS") or Path(__file__).parents[2] / ".cluster/bin")
# With no keys, an S3 client would ask a cloud's metadata address for some.
KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1"}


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
        folder.mkdir()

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

    def __init__(self, folder):
        super().__init__(folder)
        if os.getuid() == 0:  # which it refuses
            self.user = pwd.getpwnam("nobody").pw_uid
            os.chown(folder, self.user, -1)
        make = [PROGRAMS / "initdb", "--no-sync", "-A", "trust", "-U", "yard", "-E", "UTF8", "."]
        subprocess.run(make, cwd=folder, user=self.user, check=True, capture_output=True)

    def command(self):
        where = ["-h", "127.0.0.1", "-p", self.port, "-k", ""]
        return [PROGRAMS / "postgres", "-D", self.folder, *where]

    def answers(self):
        probe = [PROGRAMS / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run([*probe, "-U", "yard", "-d", "postgres"]).returncode == 0

    def new_database(self):
        """A schema stands in for one, since it is much quicker to make."""
        url = f"postgresql://yard@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {(name := 'yard_' + secrets.token_hex(6))}")
        return f"{url}?options=-csearch_path%3D{name}"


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
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for server in self._all:
            server.stop()
        shutil.rmtree(self._folder)

    def new_cluster(self):
        """The variables that name an empty one."""
        return {
            "SKILLYARD_DATABASE": self.postgres.new_database(),
            "SKILLYARD_BLOBS": "s3://yard/tests",
            "SKILLYARD_TEMPORAL": self.temporal.address,
            "AWS_ENDPOINT_URL": self.seaweed.endpoint,
            **KEYS,
        }
