import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillyard import SkillyardError
from skillyard.core.limits import Limits
from skillyard.skills.skill import read_skill

CLEAN = "---\nname: demo\ndescription: Café “menus”.\n---\n# Demo\n\nThe body.\n"


def read(text, folder="demo"):
    return read_skill(text if isinstance(text, bytes) else text.encode(), folder, Limits())


def front(lines, folder="demo"):
    return read(f"---\n{lines}\n---\nThe body.", folder)


def codes(skill):
    return [note.code for note in skill.notes]


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n \n" + CLEAN,
        "```markdown\n" + CLEAN,
        CLEAN.replace("---\n", "--- \n"),
        CLEAN.replace("---\n#", "...\n#"),
        CLEAN.replace("---\n#", "\n#"),
        CLEAN.replace("name:", "Name:").replace("description: ", "Description:"),
        CLEAN.replace("\nname", "\n\tname").replace("\ndesc", "\n\tdesc"),
        CLEAN.replace(": ", ":\u00a0"),
        CLEAN.replace(": ", "："),
    ],
)
def test_however_it_was_saved_it_reads_as_the_clean_file(data):
    skill = read(data)
    assert (skill.name, skill.description) == ("demo", "Café “menus”.")
    assert skill.instructions == "# Demo\n\nThe body."


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (">\n  one\n  two", "one two"),
        ("|-\n  one\n  ---\n  two", "one\n---\ntwo"),
        ('"one\n  \\"two\\""', 'one "two"'),
        ("'it''s'", "it's"),
        ("one\n  two", "one two"),
        ("2027-03-01", "2027-03-01"),
        ("1.10", "1.10"),
        ("[draft]", "[draft]"),
    ],
)
def test_valid_yaml_reads_as_yaml_means_it(typed, meant):
    skill = front(f"name: demo\ndescription: {typed}")
    assert (skill.description, skill.notes) == (meant, [])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Use when: the user asks", "Use when: the user asks"),
        ("Use when: one\n  and when: two # too", "Use when: one and when: two # too"),
        ("one\ntwo, not indented", "one two, not indented"),
        ("Makes maps.\nTriggers: map, atlas", None),
        ('"Quoted" and then more', '"Quoted" and then more'),
        ('"Say "hi" to them"', 'Say "hi" to them'),
        ('"C:\\Users\\me"', "C:\\Users\\me"),
        ("'It's here'", "It's here"),
        *(
            (text, text)
            for text in ["*Bold* start", "`code` first", "@you", "[Beta] maps", "!now go"]
        ),
    ],
)
def test_invalid_yaml_reads_as_its_author_meant_it_with_a_warning(typed, meant):
    skill = front(f"description: {typed}\nname: demo\nmetadata:\n  a: [b]")
    assert (skill.name, skill.description) == ("demo", meant or "Makes maps.")
    assert skill.document.fields["metadata"].value == {"a": ["b"]}
    assert [(note.code, note.line) for note in skill.notes] == (
        [("yaml_invalid", 2)] if meant else []
    )


@pytest.mark.parametrize(
    "field",
    [
        "argument-hint: [file] [format]",
        "metadata: {unclosed",
        "x: !!python/object/apply:os.system [ls]",
        "x: " + "[" * 5000,
        "a: &a [x, x, x, x, x, x, x, x]\n"
        + "\n".join(
            f"{'a' * (n + 1)}: &{'a' * (n + 1)} [{f'*{chr(97) * n}, ' * 9}]" for n in range(1, 12)
        ),
    ],
)
def test_a_broken_field_costs_no_other(field):
    skill = front(f"name: demo\n{field}\ndescription: >\n  Kept.")
    assert (skill.name, skill.description, set(codes(skill))) == ("demo", "Kept.", {"yaml_invalid"})


def test_a_description_that_yaml_cuts_at_a_hash_earns_a_warning():
    assert codes(front("name: demo\ndescription: Fixes bug #12 fast")) == ["description_cut"]


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("123", "123"),
        ("no", "no"),
        ("1.10", "1.10"),
        ("2027-03-01", "2027-03-01"),
        ("PDF Tools", "pdf-tools"),
        ("../../etc/passwd", "etc-passwd"),
        ("..", "my-folder"),
        ("", "my-folder"),
        ("表格工具", "表格工具"),
        ("x" * 100, "x" * 64),
    ],
)
def test_a_name_is_the_text_as_typed_made_usable(typed, name):
    assert front(f"name: {typed}\ndescription: d", "My Folder").name == name


@pytest.mark.parametrize(
    "head", ["", "---\nname: demo\n---\n", "---\ndescription:\n---\n", "---\n---\n"]
)
def test_the_first_paragraph_stands_in_for_a_description(head):
    skill = read(head + "# Title\n\n<!-- c -->\nFirst\nparagraph.\n\nSecond.")
    assert skill.description == "First paragraph."
    assert "description_missing" in codes(skill)


@pytest.mark.parametrize("text", ["", " \n", "---\nname: demo\n---\n"])
def test_an_empty_file_is_a_problem(text):
    with pytest.raises(SkillyardError) as caught:
        read(text)
    assert caught.value.code == "skill_empty"


def test_a_description_is_measured_in_characters_and_loads_at_any_length():
    assert front("name: demo\ndescription: " + "é" * 1024).notes == []
    long = front("name: demo\ndescription: " + "e" * 1025)
    assert (len(long.description), codes(long)) == (1025, ["description_long"])


@pytest.mark.parametrize(
    "typed",
    [
        "Read Bash(gh pr:*) Write",
        "Read, Bash(gh pr:*), Write",
        '[Read, "Bash(gh pr:*)", Write]',
        "[Read, Bash(gh pr:*), Write]",
        "\n  - Read\n  - Bash(gh pr:*)\n  - Write",
        "\n- Read\n- Bash(gh pr:*)\n- Write",
    ],
)
def test_allowed_tools_are_the_same_list_however_they_are_written(typed):
    assert front(f"allowed-tools: {typed}").allowed_tools == ["Read", "Bash(gh pr:*)", "Write"]


PIECES = [
    *"\n\n\n :-#'\"[]{}|>&*!?,\t\0\\é\x85\u2028\ufeff",
    "---\n",
    "name: ",
    "description: ",
    "- ",
    "\\ud800",
]


@given(
    st.binary()
    | st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map(
        lambda parts: ("---\n" + "".join(parts)).encode()
    )
)
def test_reading_gives_a_usable_skill_or_our_own_error(data):
    try:
        skill = read(data)
    except SkillyardError as error:
        assert error.code in ("skill_empty", "skill_invalid")
    else:
        assert skill.description.encode()
        assert skill.name.strip(".") and "/" not in skill.name


def test_a_leading_ampersand_is_text_unless_an_alias_uses_it():
    skill = front("name: demo\ndescription: &co rules")
    assert (skill.description, codes(skill)) == ("&co rules", ["yaml_not_plain"])
    assert front("name: demo\ndescription: &co rules\nsummary: *co").description == "rules"
