"""Opens a cluster's database and its bucket, and checks that they belong together."""

from pathlib import Path

from skillyard.storage.cluster.bucket import Bucket
from skillyard.storage.cluster.postgres import PostgresDatabase
from skillyard.storage.faults import writing_to
from skillyard.storage.private import private_folder


def open_cluster(
    database_url: str, blobs_url: str, lease_seconds: float, home: Path
) -> tuple[PostgresDatabase, Bucket]:
    """All that this machine keeps of it lies in a folder of its own, and can be had again."""
    database = PostgresDatabase(database_url, lease_seconds)
    try:
        own = home / f"cluster-{database.cluster_id}"
        with writing_to(home):
            home.mkdir(0o700, parents=True, exist_ok=True)
            private_folder(own)
        bucket = Bucket(f"{blobs_url.rstrip('/')}/{database.cluster_id}", own / "blobs")
        used = database.transactions.attempt(
            lambda db: db.execute("SELECT 1 FROM cluster WHERE has_bucket"), writes=False
        )
        bucket.claim(is_new=not used)
        if not used:
            database.transactions.attempt(
                lambda db: db.execute("UPDATE cluster SET has_bucket = true"), writes=True
            )
    except BaseException:
        database.close()
        raise
    return database, bucket
