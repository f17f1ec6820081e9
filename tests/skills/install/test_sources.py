import pytest

from skillyard.skills.install.sources import SourceSpec, parse, without_secrets
from skillyard.skills.lock import Download, Git, Local, Site
from tests.skills.install.origins import refusal

HUB = "https://github.com/acme/tools.git"
LAB = "https://gitlab.com/acme/tools.git"


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("acme/tools", SourceSpec(Git(HUB))),
        ("acme/tools/a/b@pdf#v1", SourceSpec(Git(HUB, "v1"), "a/b", "pdf")),
        ("acme/tools#fix/x@pdf", SourceSpec(Git(HUB, "fix/x"), "", "pdf")),
        ("github:acme/tools.git", SourceSpec(Git(HUB))),
        ("gitlab:acme/tools", SourceSpec(Git(LAB))),
        ("https://github.com/acme/tools/", SourceSpec(Git(HUB))),
        ("https://github.com/acme/tools/blob/v1/a/SKILL.md", SourceSpec(Git(HUB, "v1"), "a")),
        ("https://gitlab.com/acme/tools/-/tree/v1/a", SourceSpec(Git(LAB, "v1"), "a")),
        ("git@example.com:a/b.git#v1", SourceSpec(Git("git@example.com:a/b.git", "v1"))),
        ("https://example.com/a.tgz?v=2", SourceSpec(Download("https://example.com/a.tgz?v=2"))),
        ("https://example.zip", SourceSpec(Site("https://example.zip"))),
    ],
)
def test_a_source_is_read_as_it_is_spelled(text, meant):
    assert parse(text) == meant


def test_a_folder_that_exists_wins_over_a_repository(project):
    (project / "acme" / "tools").mkdir(parents=True)
    assert parse("acme/tools") == SourceSpec(Local(str(project / "acme" / "tools")))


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
