"""What real skills do must work, and end as it would in a shell."""

import shutil

import pytest

from skillyard.core.errors import SkillyardError
from tests.support.boxes import printed


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("yes | head -1; echo ${PIPESTATUS[0]}", "y\n141"),
        ("echo gone > /dev/null; echo kept > /dev/stdout", "kept"),
        ("echo piped | cat /dev/stdin", "piped"),
        ("head -c 3 /dev/urandom | wc -c", "3"),
        ("paste <(echo a) <(echo b)", "a\tb"),
        ("echo late > >(sleep 0.01; cat)", "late"),
        ("cat <<< here; mkfifo f; echo fifo > f & cat f", "here\nfifo"),
        ("timeout 0.05 sleep 50; echo $?", "124"),
        ('f=$(mktemp); echo "echo ran" > "$f"; chmod +x "$f"; "$f"', "ran"),
        ("awk 'BEGIN { print 6 * 7 }'", "42"),
        ("id -un > /dev/null && echo known", "known"),
    ],
)
def test_the_shell_works(any_box, line, output):
    outcome = any_box.bash(line)
    assert (printed(outcome), outcome.stderr.head, outcome.ended) == (output, b"", ())


def test_multiprocessing_works(box):
    outcome = box.python("""
        import multiprocessing
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(2) as pool:
                print(sum(pool.map(abs, [-1, -2, -3])))
    """)
    assert printed(outcome) == "6\n6"


def test_threads_and_asyncio_work(box):
    assert printed(box.python("import asyncio; asyncio.run(asyncio.to_thread(print, 1))")) == "1"


def test_a_unix_socket_in_tmpdir_works(box):
    if not box.has_namespaces and box.sandbox.abi < 9:
        pytest.skip("This kernel's Landlock does not confine Unix sockets, so none is allowed.")
    code = "import multiprocessing as m\nwith m.Manager() as manager: print(manager.list([1]))"
    assert printed(box.python(code)) == "[1]"


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_commit_works(box):
    outcome = box.bash("""
        git init -q && touch a && git add a &&
        git -c user.name=A -c user.email=a@example.com commit -qm first && git log --format=%s
    """)
    assert printed(outcome) == "first"


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_node_runs_webassembly_and_child_processes(box):
    code = """
        const memory = new WebAssembly.Memory({initial: 1});
        const empty = new Uint8Array([0, 0x61, 0x73, 0x6d, 1, 0, 0, 0]);
        WebAssembly.instantiate(empty).then(() => console.log(
            memory.buffer.byteLength, require("child_process").execSync("echo child").toString()));
    """
    assert printed(box.run("node", "-e", code)) == "65536 child"


@pytest.mark.parametrize(
    ("argv", "exit_code", "stderr"),
    [
        (["sh", "-c", "echo no >&2; exit 3"], 3, b"no\n"),
        (["sh", "-c", "kill -TERM $$"], 143, b""),
        (["no-such-program"], 127, b"no-such-program: command not found\n"),
        (["../given/file"], 126, b"../given/file: Permission denied\n"),
    ],
)
def test_a_failure_is_an_outcome_with_the_status_of_a_shell(any_box, argv, exit_code, stderr):
    outcome = any_box.run(*argv)
    assert (outcome.exit_code, outcome.stderr.head) == (exit_code, stderr)
    assert (outcome.limit, outcome.hint) == (None, "")


def test_a_command_cannot_write_its_own_report(any_box):
    line = r"for fd in {0..9}; do printf 'limit\0processes\0' >&$fd; done; exit 4"
    outcome = any_box.bash(line)
    assert (outcome.exit_code, outcome.limit) == (4, None)


def test_a_sandbox_that_cannot_start_is_an_error(any_box):
    with pytest.raises(SkillyardError, match="No such file") as raised:
        any_box.run("true", cwd=any_box.work / "missing")
    assert raised.value.code == "sandbox_failed"
