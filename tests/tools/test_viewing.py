"""`read_file` and `skill_read_resource` show each kind of file alike."""

import io
import zipfile
import zlib

import pypdf
import pytest

from tests.support.model_server import call

PNG = b"\x89PNG\r\n\x1a\n" + bytes(200)


def pdf(*contents):
    """A PDF with a page for each content stream."""
    kids = b" ".join(b"%d 0 R" % (3 + 2 * at) for at in range(len(contents)))
    font = b"<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[%s]/Count %d/MediaBox[0 0 600 800]>>" % (kids, len(contents)),
    ]
    for stream in map(zlib.compress, contents):
        objects += [
            b"<</Type/Page/Parent 2 0 R/Resources%s/Contents %d 0 R>>" % (font, len(objects) + 2),
            b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(stream), stream),
        ]
    data, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    trailer = b"trailer\n<</Root 1 0 R/Size %d>>\nstartxref\n%d\n%%%%EOF\n"
    return data + table + trailer % (len(objects) + 1, len(data))


def words(text):
    return b"BT /F 12 Tf 50 700 Td (%s) Tj ET\n" % text.encode()


def locked(data):
    writer, file = pypdf.PdfWriter(io.BytesIO(data)), io.BytesIO()
    writer.encrypt("password")
    writer.write(file)
    return file.getvalue()


def workbook():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return file.getvalue()


@pytest.fixture
def read(rig):
    def read(name, data, limits=None, **paging):
        (rig.skill("notes") / name).write_bytes(data)
        rig.run(
            call("read_file", path=f"$SKILL_DIR/{name}", **paging),
            call("skill_read_resource", skill_id="notes", resource_ref=name, **paging),
            skills=["notes"],
            settings={"limits": limits or {}},
        )
        _, first, second = rig.results
        assert (first.text, first.images) == (second.text, second.images)
        return first

    return read


def test_an_image_is_shown_as_one_unless_it_is_too_large(read):
    assert [image.data for image in read("look.dat", PNG).images] == [PNG]
    large = read("look.png", PNG, {"image_bytes": 100})
    assert not large.images
    assert "make a PNG or JPEG of at most 100 B" in large.text


def test_a_pdf_is_its_text_by_pages(read):
    data = pdf(words("One"), words("Two"), b"")
    assert read("a.pdf", data, limit=2).text == (
        "[Page 1 of 3]\nOne\n\n[Page 2 of 3]\nTwo\n\n[There is more. next_offset: 2]"
    )
    assert read("a.pdf", data, offset=2).text.startswith(
        "[Page 3 of 3]\n[No text. It may be a scan"
    )


def test_a_pdfs_pages_keep_to_shown_bytes(read):
    text = read("a.pdf", pdf(words("x" * 3000), words("Two")), {"shown_bytes": 1000}).text
    assert len(text.encode()) <= 1000
    assert "left out" in text
    assert text.endswith("next_offset: 1]")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: b"%PDF-1.4\n\0 cut short", "The PDF cannot be read"),
        (lambda: locked(pdf(words("One"))), "it needs a password"),
        (lambda: pdf(words("x") * 1_000_000), "check_seconds"),
    ],
)
def test_a_pdf_that_cannot_be_read_is_an_error_that_says_why(read, make, reason):
    result = read("a.pdf", make(), {"check_seconds": 0.2} if "_" in reason else None)
    assert result.is_error
    assert reason in result.text


@pytest.mark.parametrize("name", ["Q3.XLSX", "download"])
def test_a_spreadsheet_is_named_with_the_skill_that_fits(rig, read, name):
    rig.skill("sheets", description="Read and edit .xlsx workbooks.")
    assert read(name, workbook()).text == (
        "[A spreadsheet of 139 B, which cannot be shown."
        " Load a skill that fits, with skill_read_instructions: sheets.]"
    )


def test_any_other_binary_file_gives_none_of_its_bytes(read):
    text = read("x.bin", b"\0\0\1\2\xff").text
    assert text == "[A binary file of 5 B, which cannot be shown. Use it in a command.]"
