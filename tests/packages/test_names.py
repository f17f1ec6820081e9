import pytest

from skillyard.core.errors import SkillyardError
from skillyard.packages.names import check_packages, parse_package


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("Python_Docx", "python-docx"),
        ("pandas [excel] >= 2", "pandas[excel]>=2"),
        ("a; os_name=='nt'", 'a; os_name == "nt"'),
        ("npm:docx", "npm:docx"),
        ("npm:@scope/name@^1.2 || 3.x", "npm:@scope/name@^1.2 || 3.x"),
        ("conda:JQ >= 1.7, <2", "conda:jq>=1.7,<2"),
    ],
)
def test_a_name_with_versions_is_a_package(text, parsed):
    assert str(parse_package(text)) == parsed


@pytest.mark.parametrize(
    "text",
    [
        *("", ".", "../x", "-e .", "--index-url=x", "a\n--no-index", "a @ file:///a", "a.tar.gz"),
        *("a-1-py3-none-any.whl", "git+ssh://me:hunter2@localhost/a", "npm:", "npm:-g", "npm:a/b"),
        *("npm:a@npm:b", "npm:a@..", "npm:a@ .", "npm:a@file:b", "npm:a@b/c", "npm:a@b.tgz"),
        *("conda:", "conda:-c", "conda:other::jq", "conda:jq[channel=other]", "conda:other/jq"),
        *("conda:file:///jq", "conda:jq-1-0.conda", "conda:jq=1.tar.bz2", "conda:jq 1", "conda:*"),
    ],
)
def test_a_place_an_alias_or_an_option_is_refused(text):
    with pytest.raises(SkillyardError) as raised:
        check_packages(["fine", text])
    assert (raised.value.code, raised.value.bad_input) == ("package_invalid", True)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "pattern", "matches"),
    [
        ("Python_Docx>=1", "python.d*", True),
        ("docx", "npm:*", False),
        ("npm:docx", "docx", False),
        ("npm:@types/node@20", "npm:@types/*", True),
        ("npm:docx", "*", True),
        ("conda:jq>=1", "conda:j*", True),
        ("conda:jq", "jq", False),
    ],
)
def test_a_pattern_matches_the_name_alone(text, pattern, matches):
    assert parse_package(text).matches([pattern]) is matches
