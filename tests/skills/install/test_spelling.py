import pytest

from skillyard.skills.install.sources import (
    Download,
    Git,
    Local,
    Request,
    Site,
    parse,
    without_secrets,
)
from tests.skills.install.origins import refusal

HUB = "https://github.com/acme/tools.git"
LAB = "https://gitlab.com/acme/tools.git"


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("acme/tools", Request(Git(HUB))),
        ("acme/tools/a/b@pdf#v1", Request(Git(HUB, "v1"), "a/b", "pdf")),
        ("acme/tools#fix/x@pdf", Request(Git(HUB, "fix/x"), "", "pdf")),
        ("github:acme/tools.git", Request(Git(HUB))),
        ("gitlab:acme/tools", Request(Git(LAB))),
        ("https://github.com/acme/tools/", Request(Git(HUB))),
        ("https://github.com/acme/tools/blob/v1/a/SKILL.md", Request(Git(HUB, "v1"), "a")),
        ("https://gitlab.com/acme/tools/-/tree/v1/a", Request(Git(LAB, "v1"), "a")),
        ("git@example.com:a/b.git#v1", Request(Git("git@example.com:a/b.git", "v1"))),
        ("https://example.com/a.tgz?v=2", Request(Download("https://example.com/a.tgz?v=2"))),
        ("https://example.zip", Request(Site("https://example.zip"))),
    ],
)
def test_a_source_is_read_as_it_is_spelled(text, meant):
    assert parse(text) == meant


def test_a_folder_that_exists_wins_over_a_repository(project):
    (project / "acme" / "tools").mkdir(parents=True)
    assert parse("acme/tools") == Request(Local(str(project / "acme" / "tools")))


@pytest.mark.parametrize("text", ["", "pdf", "./gone", "dist/gone.zip", "ext::true", "--help"])
def test_anything_else_is_refused(text):
    assert refusal(parse, text).code == "source_not_found"


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://me:p@ss@example.com/a.git", "https://example.com/a.git"),
        ("ssh://git:pass@example.com/a", "ssh://git@example.com/a"),
        ("https://example.com/a.zip?v=2&access_token=x", "https://example.com/a.zip?v=2"),
    ],
)
def test_credentials_are_taken_out_of_a_url(url, public):
    assert without_secrets(url) == public
