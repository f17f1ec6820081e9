import pytest
from msgspec.structs import replace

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
        ("github.com/acme/tools", SourceSpec(Git(HUB))),
        (" http://www.GitHub.com/acme/tools?tab=readme-ov-file#install", SourceSpec(Git(HUB))),
        ("https://github.com/acme/tools#v2", SourceSpec(Git(HUB, "v2"))),
        (
            "www.github.com/acme/tools/blob/v1/a/SKILL.md?plain=1#L3",
            SourceSpec(Git(HUB, "v1"), "a"),
        ),
        ("github.com/acme/tools/tree/fix%2Fx/a%20b/", SourceSpec(Git(HUB, "fix"), "x/a b")),
        ("github.com/acme/tools/commit/0123abc", SourceSpec(Git(HUB, "0123abc"))),
        ("gitlab.com/acme/a/b/", SourceSpec(Git("https://gitlab.com/acme/a/b.git"))),
        ("gitlab.com/acme/tools/-/tree/v1?ref_type=tags", SourceSpec(Git(LAB, "v1"))),
        ("https://example.com/a/b.git?x=1", SourceSpec(Git("https://example.com/a/b.git"))),
        ("www.example.co.uk", SourceSpec(Site("https://www.example.co.uk"))),
        ("example.com", SourceSpec(Site("https://example.com"))),
        ("example.com/a/SKILL.md#use", SourceSpec(Download("https://example.com/a/SKILL.md"))),
    ],
)
def test_a_source_is_read_as_it_is_spelled(text, meant):
    assert replace(parse(text), other_readings=(), fragment="") == meant


@pytest.mark.parametrize(
    ("text", "repository"),
    [
        ("raw.githubusercontent.com/acme/tools/refs/heads/fix/a/SKILL.md?token=x", HUB),
        ("https://github.com/acme/tools/raw/fix/a/SKILL.md", HUB),
        ("https://gitlab.com/acme/tools/-/raw/fix/a/SKILL.md?inline=false", LAB),
    ],
)
def test_a_raw_file_names_its_folder_in_the_repository(text, repository):
    readings = SourceSpec(Git(repository, "fix/a")), SourceSpec(Git(repository, "fix"), "a")
    assert parse(text).other_readings == readings


def test_one_skill_of_a_folder_is_named_as_one_of_a_repository(project):
    for name in ("acme/tools", "git", "a@b"):
        (project / name).mkdir(parents=True)
    folder = str(project / "acme/tools")
    assert parse("acme/tools@pdf") == SourceSpec(Local(folder), skill="pdf")
    assert parse("acme/tools#v1@pdf") == SourceSpec(Git(folder, "v1"), skill="pdf")
    assert parse("a@b") == SourceSpec(Local(str(project / "a@b")))
    assert parse("git@example.com:a.git") == SourceSpec(Git("git@example.com:a.git"))


def test_a_folder_that_exists_wins_over_a_repository(project):
    (project / "acme" / "tools").mkdir(parents=True)
    assert parse("acme/tools") == SourceSpec(Local(str(project / "acme" / "tools")))


@pytest.mark.parametrize(
    "text", ["", "pdf", "./gone", "dist/gone.zip", "gone.zip", "ext::true", "--help"]
)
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
