import asyncio
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from skillyard.packages import cache, conda
from skillyard.packages.condarc import channel_settings
from skillyard.packages.installer import InstallFailed
from skillyard.packages.names import parse_package
from tests.packages.registry import serving
from tests.support.rig import bash, load, write_files

PLACEHOLDER = "/opt/placeholder"
REPODATA = "/conda-forge/noarch/repodata.json"


def publish(channel, name, files, depends=()):
    """Add version 1.0 of a package whose files are all programs."""
    index = {"name": name, "version": "1.0", "build": "0", "build_number": 0, "depends": depends}
    index |= {"subdir": "noarch", "noarch": "generic"}
    patched = {"path_type": "hardlink", "file_mode": "text", "prefix_placeholder": PLACEHOLDER}
    paths = {"paths_version": 1, "paths": [{"_path": path, **patched} for path in files]}
    members = files | {"info/index.json": json.dumps(index), "info/paths.json": json.dumps(paths)}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        for path, text in members.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    file, content = f"{name}-1.0-0.tar.bz2", packed.getvalue()
    channel.files[f"/conda-forge/noarch/{file}"] = content
    listed = json.loads(channel.files.get(REPODATA, '{"packages": {}}'))
    digest = hashlib.sha256(content).hexdigest()
    listed["packages"][file] = index | {"size": len(content), "sha256": digest}
    channel.files[REPODATA] = json.dumps(listed).encode()


def resolve(name):
    return asyncio.run(conda.resolve([parse_package(name)]))


@pytest.mark.packaging  # py-rattler comes from the real index
def test_a_program_runs_from_its_final_folder_and_nothing_ran_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as channel, serving() as other:
        monkeypatch.setenv("CONDARC", str(tmp_path / "condarc"))
        write_files(tmp_path, {"condarc": f"custom_channels:\n  conda-forge: {channel.url}"})
        files = {
            "bin/tool": f"#!/bin/sh\ncat {PLACEHOLDER}/share/data",
            "share/data": "found",
            "bin/.tool-post-link.sh": f"mkdir {tmp_path}/ran",
        }
        publish(channel, "tool", files, ["runtimes"])
        publish(channel, "runtimes", {"bin/python3": "", "bin/node": ""})
        lock = resolve("conda:tool")
        assert conda.versions(lock, None) == ("conda:runtimes==1.0", "conda:tool==1.0")
        assert not any(path.endswith(".tar.bz2") for path in channel.requests)

        folder = cache.folder_for("conda")
        asyncio.run(cache.ensure(folder, lambda draft: conda.install(lock, draft)))
        assert subprocess.check_output([folder / "bin/tool"]) == b"found"
        assert [program.name for program in folder.glob("bin/[!.]*")] == ["tool"]
        assert not (tmp_path / "ran").exists()
        assert not any(b"127.0.0.1" in f.read_bytes() for f in folder.rglob("*") if f.is_file())

        publish(other, "foreign", {"bin/foreign": ""})
        address = f"{other.url}/conda-forge/noarch/foreign-1.0-0.tar.bz2"
        publish(channel, "stray", {"bin/stray": ""}, [address])
        with pytest.raises(InstallFailed) as raised:
            resolve("conda:stray")
        assert raised.value.unsatisfiable
        assert other.requests == []

        channel.needs_login = True
        with pytest.raises(InstallFailed, match="refused the login"):
            resolve("conda:tool")


def test_the_mirror_proxy_and_certificates_are_condas():
    settings = """
    channels: [other]
    channel_alias: https://all.example
    custom_channels: {conda-forge: "https://mirror.example/conda/"}
    proxy_servers: {https: "http://proxy.example"}
    ssl_verify: /company.pem
    """
    write_files(Path.home(), {".condarc": settings})
    assert channel_settings() == {
        "SKILLYARD_CONDA_FORGE": "https://mirror.example/conda/conda-forge",
        "https_proxy": "http://proxy.example",
        "SSL_CERT_FILE": "/company.pem",
    }


@pytest.mark.parametrize("settings", ["a: [", "text", "channel_alias: [a]"])
def test_broken_settings_do_not_mean_the_public_channel(settings):
    write_files(Path.home(), {".condarc": settings})
    with pytest.raises(InstallFailed, match=r"\.condarc cannot be read"):
        channel_settings()


@pytest.mark.packaging
def test_real_programs_and_another_python_work_on_a_machine_with_no_conda(
    rig, each_backend, monkeypatch
):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    assert not any(map(shutil.which, ("conda", "mamba", "micromamba", "pixi")))
    script = """# /// script
# requires-python = "<3.11"
# dependencies = ["pillow"]
# ///
import sys, PIL.Image
PIL.Image.init()
PIL.Image.new("L", (72, 72)).save("page.pdf")
print(sys.version[:4])
"""
    rig.skill("old", files={"draw.py": script})
    line = """set -e
    for name in jq pandoc pdftoppm; do realpath "$(command -v $name)" | grep -q /prefix/bin/; done
    python draw.py
    pdftoppm -r 72 -gray page.pdf | head -n 2
    jq -rn '"# Title"' | pandoc -o title.docx && pandoc title.docx -t plain
    """
    rig.settings["packages"] = ("conda:jq", "conda:poppler", "conda:pandoc")
    rig.run(load("old"), bash(line))
    assert rig.texts[1].split() == ["3.10", "P5", "72", "72", "Title", "[exit", "code", "0]"]
