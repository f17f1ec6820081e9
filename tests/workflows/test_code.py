"""The `code` node, and a call by executor."""

import shutil

import pytest

from tests.support.rig import delivered
from tests.workflows.building import failure, flow, node, open_yard, output, python, run

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


@needs_node
@pytest.mark.parametrize(
    "code",
    [
        "(s) => ({twice: s.n * 2});",
        "async function f(s) { return {twice: s.n * 2} } // doubles",
        "console.log('noise'); return {twice: state.n * 2}",
    ],
)
def test_code_is_javascript_and_an_object_merges_into_the_state(code):
    state = output(flow(node("code", code=code)), {"n": 2}, allow_code=True)
    assert state == {"n": 2, "twice": 4}


@pytest.mark.parametrize(
    "code",
    [
        "lambda s: {'root': s['n'] ** 0.5}",
        "import math\ndef root(n): return math.sqrt(n)\ndef f(s): return {'root': root(s['n'])}",
        "def f(s): return {'root': s['n'] ** 0.5}\nprint('noise')",
    ],
)
def test_python_is_a_lambda_or_the_last_function(code):
    assert output(flow(python(code)), {"n": 9}, allow_code=True) == {"n": 9, "root": 3}


def test_a_result_lands_under_as_and_what_is_no_object_under_the_label():
    result = run(
        flow(python("lambda s: {'a': 1}", "got"), python("lambda s: ['é']")), allow_code=True
    )
    assert result.output == {"got": {"a": 1}, "code": ["é"]}
    assert result.calls == {"agent": 0, "judge": 0, "tool": 0}


@pytest.mark.parametrize(
    ("step", "rubric", "given"),
    [
        (python("lambda s, c: c", "got"), "Be fair.\n## A\nB", {"sop": "Be fair.\n## A\nB"}),
        (python("def f(s, ctx=None): return ctx", "got"), None, {"sop": ""}),
        (python("lambda s, n=2: n", "got"), None, 2),
        pytest.param(node("code", "got", code="(s, c) => c.sop"), "R", "R", marks=needs_node),
        pytest.param(node("code", "got", code="return ctx.sop"), None, "", marks=needs_node),
    ],
)
def test_the_second_argument_holds_the_whole_rubric(step, rubric, given):
    assert output(flow(step, path="got"), rubric=rubric, allow_code=True) == given


def test_code_reaches_no_file_or_secret_of_the_host(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-1234567890")
    (mine := tmp_path / "mine.txt").write_text("private")
    code = (
        "import os\ndef f(s):\n  try: return open(s['path']).read()\n"
        "  except OSError: return os.environ.get('SHOP_TOKEN', 'nothing')"
    )
    host = {"allow_code": True, "secrets": ["SHOP_TOKEN"]}
    assert output(flow(python(code), path="code"), {"path": str(mine)}, **host) == "nothing"


def test_checking_runs_no_code(tmp_path):
    document = flow(python(f"open({str(tmp_path / 'ran')!r}, 'w')\ndef f(s): return 1"))
    with open_yard(allow_code=True, sandbox="none") as yard:
        assert yard.workflows.check(document) == []
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (python("lambda s: s['gone']"), "KeyError: 'gone'"),
        (python("def f(s): raise ValueError('No total.\\nAdd one.')"), "ValueError: No total. Add"),
        (python("lambda s: float('nan')"), "not JSON compliant"),
        (python("lambda s: exit(0)"), "without returning"),
        (python("import os\ndef f(s): os._exit(3)"), "exit code 3"),
        pytest.param(node("code", code="s => {}"), "returned nothing", marks=needs_node),
        pytest.param(
            node("code", code="s => { throw new Error('No total.\\nAdd one.') }"),
            "No total.",
            marks=needs_node,
        ),
    ],
)
def test_code_that_fails_says_why(step, cause):
    error = failure(flow(step), allow_code=True)
    assert error.code == "code_transform_failed"
    assert cause in error.message


@needs_node
def test_an_executor_gets_its_input_and_may_write_the_workspace(tmp_path):
    code = "(input) => { require('fs').writeFileSync('a.txt', input.to); return {text: 'sent'} }"
    fields = {"via": "executor", "code": code, "input": {"to": "{who}"}, "out": "Reply"}
    document = flow(node("call", "got", deadline_s=60, **fields), path="got")
    result = run(document, {"who": "Al"}, allow_code=True, options={"out": tmp_path})
    assert (result.output, delivered(result)) == ({"text": "sent"}, {"a.txt": "Al"})
