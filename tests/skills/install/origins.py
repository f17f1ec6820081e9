"""Real things to install from: a git repository, archives and a loopback web server."""

import hashlib
import io
import json
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from skillyard.core.errors import SkillyardError
from tests.support.rig import write_files

INDEX = "/.well-known/agent-skills/index.json"


def skill_md(name, body="One."):
    return f"---\nname: {name}\ndescription: The {name} skill.\n---\n{body}\n".encode()


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def locked():
    return json.loads(Path("skillyard.lock").read_text())["skills"]


def refusal(function, *args, **kwargs):
    with pytest.raises(SkillyardError) as caught:
        function(*args, **kwargs)
    return caught.value


def zipped(files, modes=None):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (modes or {}).get(name, 0o644) << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def tarred(files, modes=None, kind=tarfile.REGTYPE):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.mode, info.type = len(content), (modes or {}).get(name, 0o644), kind
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


class Repository:
    def __init__(self, folder, *options):
        self.folder, self.url = folder, folder.as_uri()
        folder.mkdir(parents=True)
        self.git("init", "-b", "main", *options)

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output([*command, *arguments], cwd=self.folder, text=True).strip()

    def commit(self, files):
        write_files(self.folder, files)
        self.git("add", "-A")
        self.git("commit", "-m", "Change")
        return self.git("rev-parse", "HEAD")

    def pages(self, path):
        """What a plain web server needs to serve it at `path`."""
        self.git("update-server-info")
        return {f"{path}/{name}": data for name, data in contents(self.folder / ".git").items()}


class WebServer(ThreadingHTTPServer):
    """A page is bytes, or the URL that it redirects to. `seen` has each request's credentials."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.seen, self.token = {}, [], None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def publish(self, *skills):
        """Each is a name, a type, a URL and the bytes that the digest is of."""
        listed = [
            {"name": n, "type": t, "url": u, "digest": f"sha256:{hashlib.sha256(b).hexdigest()}"}
            for n, t, u, b in skills
        ]
        self.pages[INDEX] = json.dumps({"skills": listed}).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, credentials = self.server, self.headers["Authorization"]
        site.seen.append(credentials)
        page = site.pages.get(self.path.partition("?")[0])
        if site.token and credentials not in (f"Bearer {site.token}", f"Basic {site.token}"):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="skills"')
            self.end_headers()
        elif page is None:
            self.send_error(404)
        elif isinstance(page, str):
            self.send_response(302)
            self.send_header("Location", page)
            self.end_headers()
        else:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(page)

    def log_message(self, *_):
        pass
