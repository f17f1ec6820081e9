"""SKILL.md files at the edges of the specification, each with the errors of `check --strict`.

The tests hold `check` to these, and benchmarks/skills_ref.py shows `skills-ref` the same files.
"""

from typing import NamedTuple


class Case(NamedTuple):
    content: str | bytes
    errors: str = ""
    folder: str = "demo"
    file: str = "SKILL.md"

    def write(self, parent):
        folder = parent / self.folder
        folder.mkdir(parents=True)
        data = self.content if isinstance(self.content, bytes) else self.content.encode()
        (folder / self.file).write_bytes(data)
        return folder


def text(more="", name="demo", description="Does it."):
    return f"---\nname: {name}\ndescription: {description}\n{more}---\nFollow this.\n"


def named(name, errors=""):
    return Case(text(name=name), errors, folder=name)


CASES = {
    "plain": Case(text()),
    "every field": Case(
        text("license: MIT\ncompatibility: git\nmetadata:\n  a: b\nallowed-tools: Read Bash(x:*)\n")
    ),
    "CRLF": Case(text().replace("\n", "\r\n")),
    "no body": Case("---\nname: demo\ndescription: Does it.\n---"),
    "comment": Case(text("# a [remark]\n")),
    "skill.md": Case(text(), file="skill.md"),
    "Skill.md": Case(text(), "file_name", file="Skill.md"),
    "empty file": Case("", "skill_empty"),
    "byte-order mark": Case("\ufeff" + text(), "encoding"),
    "UTF-16": Case(text().encode("utf-16"), "encoding"),
    "UTF-16 without a mark": Case(text().encode("utf-16-le"), "encoding"),
    "Windows-1252": Case(text(description="Café.").encode("cp1252"), "encoding"),
    "no front matter": Case("Hello.\n", "description_missing front_matter_missing name_missing"),
    "blank first line": Case("\n" + text(), "front_matter_late"),
    "never closed": Case("---\nname: demo\ndescription: Does it.\n\nText.\n", "front_matter_open"),
    "closed by dots": Case(text().replace("---\nFollow", "...\nFollow"), "front_matter_fence"),
    "long opening fence": Case("-" + text(), "front_matter_fence"),
    "long closing fence": Case(text().replace("---\nFollow", "----\nFollow")),
    "name of 64": named("a" * 64),
    "name of 65": named("a" * 65, "name_invalid"),
    "name of digits": named("123"),
    "name in Chinese": named("技能"),
    "name with an accent": named("café"),
    "name in decomposed form": Case(text(name="cafe\u0301"), folder="café"),
    "name in capitals": named("Demo", "name_invalid"),
    "name with an underscore": named("a_b", "name_invalid"),
    "name with a dot": named("a.b", "name_invalid"),
    "name with two hyphens": named("a--b", "name_invalid"),
    "name ending in a hyphen": named("a-", "name_invalid"),
    "name unlike the folder": Case(text(name="other"), "name_mismatch"),
    "folder in capitals": Case(text(), "name_mismatch", folder="Demo"),
    "name empty": Case(text(name='""'), "name_missing"),
    "name a list": Case(text(name="\n  - demo"), "field_type"),
    "key in capitals": Case(text().replace("name:", "Name:"), "field_unknown"),
    "description of 1,024": Case(text(description="é" * 1024)),
    "description of 1,025": Case(text(description="é" * 1025), "description_long"),
    "folded to 1,025": Case(text(description=">\n  " + "a" * 1024), "description_long"),
    "description blank": Case(text(description='" "'), "description_missing"),
    "description a mapping": Case(text(description="\n  a: b"), "field_type"),
    "description with a colon": Case(text(description="Use when: asked"), "yaml_invalid"),
    "description with brackets": Case(text(description="Does [it] {well}.")),
    "description with dashes": Case(text(description="Does it --- well.")),
    "compatibility of 500": Case(text(f"compatibility: {'a' * 500}\n")),
    "compatibility of 501": Case(text(f"compatibility: {'a' * 501}\n"), "compatibility_long"),
    "compatibility empty": Case(text("compatibility:\n")),
    "compatibility a list": Case(text("compatibility:\n  - git\n"), "field_type"),
    "unknown field": Case(text("version: 1\n"), "field_unknown"),
    "field twice": Case(text("name: demo\n"), "yaml_invalid"),
    "tools in a block list": Case(text("allowed-tools:\n  - Read\n")),
    "tools in a flow list": Case(text("allowed-tools: [Read]\n"), "yaml_not_plain"),
    "metadata nested": Case(text("metadata:\n  a:\n    b: c\n")),
    "metadata as text": Case(text("metadata: none\n")),
    "metadata in flow style": Case(text("metadata: {}\n"), "yaml_not_plain"),
    "anchor": Case(text("license: &x MIT\n"), "yaml_not_plain"),
    "tag": Case(text("license: !!str MIT\n"), "yaml_not_plain"),
    "tab after a colon": Case(text("license:\tMIT\n"), "yaml_not_plain"),
    "tab in quotes": Case(text('license: "a\tb"\n')),
    "control character": Case(text("license: a\x07\n"), "yaml_invalid"),
    "escape past Unicode": Case(text('license: "\\U99999999"\n'), "yaml_invalid"),
    # `skills-ref` gives the other verdict on these. It ends the block at the first `---`, even in
    # a value, refuses uneven indents as a matter of style, and reads `null` as a word.
    "dashes in quotes": Case(text(description='"Does it --- well."')),
    "uneven indents": Case(text("metadata:\n  a:\n    b: c\n  d:\n      e: f\n")),
    "description null": Case(text(description="null"), "description_missing"),
}
