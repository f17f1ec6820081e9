"""Bytes become the text that was saved."""

import gzip
import io
import tracemalloc

import pytest

from skillyard.core.text import decode, encoding_of
from skillyard.tools.paging import page_of_file

FRENCH = "Le café était déjà fermé à Orléans, où il coûte 3 €.\r\n"
BINARIES = [bytes(range(256)), bytes(100), gzip.compress(b"a", mtime=0), b"%PDF-1.7"]
SAMPLES = {
    **dict.fromkeys(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"], FRENCH),
    "cp1251": "Привет, мир! Это обычный текст.\n",
    "cp932": "名前は東京です。こんにちは。\n",
    "gb18030": "你好，世界。这是一段中文。\n",
}


@pytest.mark.parametrize("encoding", SAMPLES)
def test_a_page_has_the_saved_text_and_names_any_encoding_but_utf_8(encoding):
    data = SAMPLES[encoding].encode(encoding)
    note = "" if encoding.startswith("utf-8") else f"[Read as {encoding}.]\n"
    assert decode(data) == SAMPLES[encoding]
    assert page_of_file(io.BytesIO(data), 0, None, 1000) == note + SAMPLES[encoding]


@pytest.mark.parametrize(
    "text",
    [
        *("", "a", "é", "😀", "+AGE- ~{ab~}", "a\fb", "\x1b[31mred\x1b[0m\a"),
        *('<meta charset="cp1251">é', "x" * 300_000 + "é", "x" * 200 + "\x01"),
    ],
    ids=lambda text: text[:20],
)
def test_utf_8_is_read_as_utf_8(text):
    assert (encoding_of(text.encode()), decode(text.encode())) == ("utf-8", text)


@pytest.mark.parametrize("data", BINARIES, ids=range(len(BINARIES)))
def test_a_binary_file_has_no_text(data):
    assert decode(data) is None


def test_a_cut_in_a_long_line_is_marked_on_both_pages():
    first, second = (page_of_file(io.BytesIO(b"k" * 250), at, 1, 1000) for at in (0, 1))
    assert (first, second) == ("k" * 200 + "…\n[There is more. next_offset: 1]", "…" + "k" * 50)


def test_a_page_of_a_huge_file_takes_bounded_memory(tmp_path):
    with (tmp_path / "huge").open("w+b") as file:
        file.write("é\n".encode() * 6_000_000)
        file.truncate(1 << 30)
        file.seek(0)
        tracemalloc.start()
        shown = page_of_file(file, 0, 1, 1000)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert shown == "é\n\n[There is more. next_offset: 1]"
    assert peak < 100 << 20
