"""Which programs a skill calls."""

import pytest

from skillyard.skills.programs import ProgramCall, called


def calls(files):
    return called(files, lambda file: files[file].encode())


def names(file, text):
    return [call.program for call in calls({file: text})]


@pytest.mark.parametrize(
    ("script", "programs"),
    [
        ("jq . a | sort -u && gh pr list; wc -l &", ["jq", "sort", "gh", "wc"]),
        ('x="$(jq -r "a; b" f | tr a b)"', ["jq", "tr"]),
        ("A=1 B='c d' ffmpeg -i a \\\n  out 2>&1 >log", ["ffmpeg"]),
        ("if ! grep -q a b; then\n  exec gs a\nfi", ["grep", "gs"]),
        ("for each in a b; do qpdf $each; done", ["qpdf"]),
        ("case $1 in\n  up|down) helm a ;;\n  stop) kind b ;;\nesac\njq", ["helm", "kind", "jq"]),
        ("cat <<'END' | jq\nsome words\nEND\ngs", ["cat", "jq", "gs"]),
        ("echo 'a; $(b1)' \"c | d1\" # e; f1", []),
        ("items=(\n  one\n  two\n)\n[[ a && bb ]]\n(( total++ ))\nn=$((total + 1))", []),
        ('greet() { echo hi; }\ngreet\n"$TOOL" a\n./own', []),
    ],
)
def test_a_shell_script_calls_the_first_word_of_each_command(script, programs):
    assert names("run.sh", script) == programs


def test_a_call_has_its_file_and_line():
    script = "#!/usr/bin/env -S zsh -e\ncat <<END\na\nEND\nx=$(\n  jq .)\n"
    assert calls({"bin/run": script}) == [
        ProgramCall("zsh", "bin/run", 1),
        ProgramCall("cat", "bin/run", 2),
        ProgramCall("jq", "bin/run", 6),
    ]


def test_python_and_node_start_programs_by_a_literal_name():
    python = 'subprocess.run(\n  ["soffice", a])\nos.system(f"gs {a}")\nsubprocess.run([tool])\n'
    assert names("a.py", python + '# subprocess.run(["old"])') == ["soffice", "gs"]
    assert names("a.mjs", 'execSync(`pandoc ${a}`); /a/.exec("text")') == ["pandoc"]


def test_only_the_commands_in_shell_blocks_of_the_instructions_count():
    text = (
        "Use it.\n```python\nimport this\n```\nplain words\n"
        "```bash\nqpdf <in|out> --mode fast|slow\nwidth = 80\n```\n"
        "```console\n$ gs -v\nversion 10\n```\n"
    )
    assert calls({"SKILL.md": text}) == [
        ProgramCall("qpdf", "SKILL.md", 7),
        ProgramCall("gs", "SKILL.md", 11),
    ]


def test_a_skills_own_functions_and_scripts_are_not_programs():
    assert calls({"lib.sh": "function greet {\n :\n}", "tidy": "", "a.sh": "greet; tidy"}) == []


def test_a_program_that_is_looked_for_first_is_optional():
    assert calls({"a.sh": "command -v jq && jq ."}) == [ProgramCall("jq", "a.sh", 1, optional=True)]
