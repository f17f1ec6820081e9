"""A bucket on an S3 that is slow, or lacks a call or a permission. These need only a mock."""

import hashlib
import threading
import time
from datetime import timedelta
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from skillyard import SkillyardError
from skillyard.storage.cluster.bucket import Bucket, profile_warning
from tests.support.cluster import KEYS


class Handler(BaseHTTPRequestHandler):
    """It has no POST, and so no bulk delete."""

    def do_PUT(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        if self.server.may_write:
            self.server.objects[self.path] = data
        self.answer(200 if self.server.may_write else 403)

    def do_DELETE(self):
        del self.server.objects[self.path]
        self.answer(204)

    def do_GET(self):
        if self.path in self.server.objects:
            self.answer(200, self.server.objects[self.path])
        elif not self.server.may_list:
            self.answer(403)
        else:
            self.answer(*((200, b"<ListBucketResult/>") if "list-type" in self.path else (404,)))

    do_HEAD = do_GET

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("content-length", len(body))
        self.send_header("last-modified", formatdate(usegmt=True))
        self.send_header("etag", '"1"')
        self.end_headers()
        for byte in body if self.command == "GET" else ():
            time.sleep(self.server.pause)
            self.wfile.write(bytes([byte]))

    def log_message(self, *_):
        pass


@pytest.fixture
def s3(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects, server.may_list, server.may_write, server.pause = {}, True, True, 0
        endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}
        for name, value in (KEYS | endpoint).items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def bucket(s3, tmp_path):
    return Bucket("s3://yard/own", tmp_path / "blobs")


def test_the_probe_needs_no_bulk_delete_and_names_a_missing_permission(s3, bucket):
    bucket.probe()
    s3.may_list = False
    with pytest.raises(SkillyardError, match="s3:ListBucket"):
        bucket.probe()
    assert not s3.objects


def test_the_check_fails_from_a_refused_write_until_one_works(s3, bucket):
    bucket.claim(is_new=True)
    s3.may_write = False
    for attempt in (lambda: bucket.put(b"new"), bucket.check, bucket.check):
        with pytest.raises(SkillyardError, match="s3:PutObject"):
            attempt()
    s3.may_write = True
    bucket.check()
    s3.objects.clear()
    with pytest.raises(SkillyardError, match="blobs are not at"):
        bucket.check()


def test_a_download_may_take_long_and_is_given_up_once_it_stalls(s3, bucket, tmp_path):
    assert bucket._store.client_options["timeout"] == "1day"  # to outwait the default takes 30 s
    sha256, s3.pause = hashlib.sha256(b"x").hexdigest(), 600
    s3.objects[f"/yard/own/{sha256[:2]}/{sha256[2:]}"] = b"x"
    with pytest.raises(SkillyardError, match="Cannot use s3://yard/own"):
        Bucket("s3://yard/own", tmp_path / "blobs", timedelta(seconds=0.2)).get(sha256)


def test_a_profile_with_no_keys_is_warned_of():
    assert "AWS_PROFILE is ignored" in profile_warning({"AWS_PROFILE": "work"})
    assert not profile_warning({"AWS_PROFILE": "work", **KEYS}) and not profile_warning({})
