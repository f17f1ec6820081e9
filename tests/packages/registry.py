"""A Python index and an npm registry on loopback, with tiny packages that a test makes."""

import base64
import hashlib
import io
import json
import os
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Registry:
    def __init__(self, url):
        self.url, self.index = url, f"{url}/simple"
        self.files, self.projects, self.documents = {}, {}, {}
        self.requests = []
        self.needs_login = False

    def wheel(self, name, version="1.0", requires=(), files=None):
        """Its module has `VERSION`, which its program `NAME-tool` prints."""
        info = f"{name}-{version}.dist-info"
        needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
        members = {
            f"{name}.py": f"VERSION = '{version}'\ndef main(): print('{name}', VERSION)\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{name}-tool = {name}:main\n",
            **(files or {}),
        }
        members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for path, text in members.items():
                archive.writestr(path, text)
        return self._publish(name, f"{name}-{version}-py3-none-any.whl", packed.getvalue())

    def sdist(self, name, setup):
        # With a backend of its own, so that nothing but the rule against building can stop it.
        system = "[build-system]\nrequires = []\nbuild-backend = 'setup'\nbackend-path = ['.']\n"
        packed = _tarball(f"{name}-1.0", {"setup.py": setup, "pyproject.toml": system})
        self._publish(name, f"{name}-1.0.tar.gz", packed)

    def npm(self, name, version="1.0.0", **fields):
        """It exports `version`, which its program `NAME-tool` prints."""
        manifest = {"name": name, "version": version, "bin": {f"{name}-tool": "tool.js"}, **fields}
        members = {
            "package.json": json.dumps(manifest),
            "index.js": f"exports.version = '{version}';",
            "tool.js": f"#!/usr/bin/env node\nconsole.log('{name} {version}');",
        }
        path = f"/{name}/-/{name}-{version}.tgz"
        self.files[path] = packed = _tarball("package", members)
        digest = base64.b64encode(hashlib.sha512(packed).digest()).decode()
        dist = {"tarball": self.url + path, "integrity": f"sha512-{digest}"}
        document = self.documents.setdefault(name, {"name": name, "versions": {}})
        document["versions"][version] = manifest | {"dist": dist}
        document["dist-tags"] = {"latest": version}
        return self.url + path

    def _publish(self, name, file, content):
        self.files[f"/files/{file}"] = content
        self.projects.setdefault(name, []).append(file)
        return f"{self.url}/files/{file}"

    def answer(self, path):
        self.requests.append(path)
        name = path.strip("/").removeprefix("simple/")
        if path in self.files:
            return "application/octet-stream", self.files[path]
        if path.startswith("/simple/") and name in self.projects:
            links = (f'<a href="/files/{file}">{file}</a>' for file in self.projects[name])
            return "text/html", "".join(links).encode()
        if path[1:] in self.documents:
            return "application/json", json.dumps(self.documents[name]).encode()
        return "text/plain", None


def _tarball(top, members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in members.items():
            member = tarfile.TarInfo(f"{top}/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        kind, body = self.server.registry.answer(self.path)
        status = 404 if body is None else 200
        self.send_response(401 if self.server.registry.needs_login else status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body or b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.registry = Registry(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.registry
        finally:
            server.shutdown()


@contextmanager
def configured(monkeypatch):
    """A registry that is the user's, in place of whatever the machine is set to use."""
    for name in list(os.environ):
        if name.upper().startswith(("UV_", "PIP_", "NPM_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    with serving() as registry:
        monkeypatch.setenv("UV_NO_SYSTEM_CONFIG", "1")
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("UV_DEFAULT_INDEX", registry.index)
        monkeypatch.setenv("npm_config_registry", registry.url)
        yield registry
