"""An edit changes the text asked for and nothing else, or is refused for the true reason."""

import os
import resource

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.text import encoding_of
from skillyard.tools.editing import edited, overwrite, rewritten
from tests.support.model_server import call
from tests.support.rig import write_files


def edit(data, old, new, every=False):
    return edited(data, encoding_of(data), old, new, every, Limits())[0]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-be"])
def test_the_encoding_and_its_mark_are_kept(codec, mark):
    data = f"{mark}city=Orléans\r\nmode=a\r\n".encode(codec)
    wanted = f"{mark}city=東京\r\nmode=b\r\n".encode(codec)
    assert edit(data, "Orléans\nmode=a", "東京\nmode=b") == wanted
    assert rewritten(data, encoding_of(data), "city=東京\nmode=b\n") == wanted


def test_a_character_with_two_spellings_keeps_its_bytes():
    start = b"\xfb\xfc" + "橋さんの名前はこちらです。\n".encode("cp932")
    assert edit(start + b"mode=a\n", "=a", "=高速") == start + "mode=高速\n".encode("cp932")


@pytest.mark.parametrize(
    ("text", "old", "new", "wanted"),
    [
        ("a\r\nb\r\n", "a", "a\nx", "a\r\nx\r\nb\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\rb\r", "a\nb", "x\ny", "x\ry\r"),
        ("a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", "a\r\nB\nc\r\n"),
        ("a\r\nb\nc\r\n", "a\nb\nc\n", "b\nc\n", "b\nc\r\n"),
        ("a\r\nb\nc\r\n", "b", "b\nx", "a\r\nb\nx\nc\r\n"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"),
        ("\x1b[31ma\x1b[0m\f", "a", "é", "\x1b[31mé\x1b[0m\f"),
    ],
)
def test_line_ends_are_kept_unless_they_are_spelled_out(text, old, new, wanted):
    assert edit(text.encode(), old, new) == wanted.encode()


@pytest.mark.parametrize("codec", ["utf-8", "utf-16", "cp1252"])
def test_every_match_is_replaced_with_its_own_line_ends(codec):
    data = "Orléans aaa\r\nété aa\nà aa".encode(codec)
    wanted = "Orléans aa\r\néa\r\nété aa\né\nà aa\r\né".encode(codec)
    assert edit(data, "aa", "aa\né", every=True) == wanted


@pytest.mark.parametrize(
    ("data", "old", "new", "reason"),
    [
        ("ville=Orléans\n".encode("cp1252"), "ville", "東", "which has no '東'"),
        ("mode=a\n".encode("utf-16") + b"x", "a", "b", "without changing other text"),
        (b"aaa", "aa", "b", "2 times"),
        (b"a\r\nb a\nb", "a\nb", "c", "2 times"),
        (b"a", "", "b", "not in the file"),
    ],
)
def test_a_refusal_gives_the_true_reason(data, old, new, reason):
    with pytest.raises(SkillyardError, match=reason):
        edit(data, old, new)


@pytest.mark.parametrize(
    "change",
    [
        call("edit_file", path="link", old="old text", new="new"),
        call("write_file", path="link", text="new\n"),
    ],
)
def test_the_file_keeps_its_owner_mode_and_links(rig, change):
    folder = write_files(rig.folder / "own", {"a.txt": "old text\r\n".encode("utf-16")})
    file = folder / "a.txt"
    os.link(file, folder / "twin")
    os.symlink("a.txt", folder / "link")
    if os.getuid() == 0:
        os.chown(file, 1234, 1234)
    file.chmod(0o666)
    before = file.stat()[:6]  # mode, inode, device, links, owner and group
    rig.run(change, workspace=folder)
    assert rig.texts[0].endswith("which stays in utf-16.")
    assert (folder / "twin").read_bytes() == "new\r\n".encode("utf-16")
    assert (file.stat()[:6], os.readlink(folder / "link")) == (before, "a.txt")


def test_a_file_that_cannot_grow_is_left_as_it_was(tmp_path):
    path = write_files(tmp_path, {"a": "old"}) / "a"
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with path.open("r+b") as file, pytest.raises(OSError):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
        try:
            overwrite(file, bytes(2 << 20))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "old"
