"""`skillyard chat`, from a pipe and on a terminal."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

from skillyard.core import chat_history
from tests.cli.screen import Screen
from tests.support.model_server import error, say
from tests.support.rig import bash, write_files


def piped(rig, *lines, flags=()):
    return rig.cli("chat", *rig.flags, *flags, stdin="\n".join(lines))


def opened(rig, *flags):
    return Screen(rig.command("chat", *rig.flags, *flags))


def enter(screen, keys):
    screen.expect("\n>")
    screen.press(keys)


def test_each_line_is_a_turn_of_one_session_that_can_be_taken_up_again(rig):
    rig.server.script(say("**One.**"), say("Two."), say("Three."))
    done = piped(rig, "first", "", "/tmp/second", "/exit", "never")
    assert (done.returncode, done.stdout) == (0, "**One.**\nTwo.\n")
    assert "\x1b" not in done.stderr
    piped(rig, "third", flags=done.stderr.split("To go on: skillyard chat")[1].split())
    said = [message["content"] for message in rig.server.requests[2]["messages"][2:]]
    assert said == ["**One.**", "/tmp/second", "Two.", "third"]


def test_files_go_with_the_first_turn_and_new_forgets_the_session(rig):
    write_files(rig.folder, {"notes.txt": "hi"})
    rig.server.script(*[say("Ok.")] * 3)
    done = piped(rig, "/nope", "a", "b", "/new", "c", flags=["-f", "notes.txt", "--json"])
    refused, a, b, c = map(json.loads, done.stdout.splitlines())
    assert refused["error"]["code"] == "skill_not_found"
    assert a["session_id"] == b["session_id"] != c["session_id"]
    assert ["notes.txt" in rig.sent(number) for number in range(3)] == [True, False, False]


def test_the_models_connection_lasts_as_long_as_the_session(rig):
    rig.server.script(*[say("Ok.")] * 3)
    assert piped(rig, "a", "b", "/new", "c").returncode == 0
    assert (len(rig.server.requests), rig.server.connections) == (3, 2)


def test_a_missing_file_is_refused_before_the_first_turn(rig):
    done = piped(rig, "hello", flags=["-f", "nope.txt"])
    assert (done.returncode, rig.server.requests) == (2, [])


def test_a_slash_loads_a_skill_with_its_arguments(rig):
    rig.skill("greet", "Say hello to $ARGUMENTS!")
    rig.server.script(say("Ok."))
    piped(rig, "/greet Ada Lovelace")
    assert "Say hello to Ada Lovelace!" in rig.sent()


def test_the_model_changes_between_turns_and_mistakes_do_not_end_the_chat(rig):
    rig.server.script(error(400), error(400), say("Two."), say("Three."))
    other = f"/model anthropic:c {rig.server.url}"
    done = piped(rig, "/model bad", "1", "/model openai-chat:b", "2", other, "3")
    assert (done.returncode, done.stdout) == (0, "Two.\nThree.\n")
    assert done.stderr.count("error:") == 2
    assert [request["model"] for request in rig.server.requests] == ["test", "test", "b", "c"]
    assert "Two." in json.dumps(rig.server.requests[3]["messages"])


def test_a_base_url_is_not_kept_for_another_provider(rig):
    assert "The model is ollama:b.\n" in piped(rig, "/model ollama:b").stderr


def test_with_no_terminal_a_wait_ends_the_chat(rig):
    rig.server.script(bash("true"))
    done = piped(rig, "go", "y", flags=["--ask", "bash"])
    assert (done.returncode, len(rig.server.requests)) == (3, 1)
    assert "skillyard runs approve" in done.stderr and "Allow it?" not in done.stderr


def prompts(rig):
    return [
        each["content"] for each in rig.server.requests[-1]["messages"] if each["role"] == "user"
    ]


def test_a_line_is_sent_as_written_unless_it_is_a_command_or_names_a_skill(rig):
    rig.skill("greet", "Say hello.")
    lines = [
        "  indented  ",
        "/tmp",
        "/data is full",
        "// why?",
        "/* a */",
        "/new idea: b",
        " /exit",
    ]
    rig.server.script(*[say("Ok.")] * len(lines))
    assert "no skill 'gret'" in piped(rig, "/gret Ada", *lines).stderr
    assert prompts(rig)[1:] == lines[1:] and prompts(rig)[0].endswith(lines[0])


def test_a_paste_is_one_turn_as_written_whenever_and_however_it_comes(rig):
    text = f"/exit\n\tif a:\n\n        b  \n{'c' * 5000}"
    keys = text.replace("\n", "\r")

    def pasted_meanwhile(_):
        threading.Thread(target=screen.press, args=[text.replace("\n", "\r\n") + "\r"]).start()
        return say("One.")

    rig.server.script(pasted_meanwhile, say("Two."), say("Three."), say("Four."))
    with opened(rig, "hello") as screen:
        screen.expect("Two.")
        enter(screen, f"{keys}\r")
        screen.expect("Three.")
        enter(screen, f"\x1b[200~{keys}\x1b[201~\r")
        screen.expect("Four.")
    assert prompts(rig)[1:] == [text] * 3


def test_what_is_typed_before_a_question_can_be_brought_back(rig):
    def typed_meanwhile(_):
        screen.press("y\r")
        return bash("true")

    rig.server.script(typed_meanwhile, say("Denied."), say("Why what?"))
    with opened(rig, "go", "--ask", "bash") as screen:
        screen.expect("Allow it?")
        screen.press("n\r")
        screen.expect("Denied.")
        enter(screen, "\x1b[A")
        screen.expect("y")
        screen.press("\r")
        screen.expect("Why what?")
    assert prompts(rig)[1:] == ["y"]


def test_the_history_loses_nothing_to_another_writer_and_forgets_only_what_it_is_told(home):
    entries = [f"{n}\n+{'x' * 20_000}\n\n# end" for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        for entry in entries:
            pool.submit(chat_history.add, entry)
            pool.submit(chat_history.add, "/greet private")
            pool.submit(chat_history.forget, {"private"})
    chat_history.forget({"private"})
    assert sorted(chat_history.entries()) == sorted(entries)


def test_markdown_is_drawn_and_cannot_drive_the_terminal(rig):
    tricks = "\x1b]0;title\x07\x1b[2J &#x202e; [link](http://a.test) <http://a.test/%1bc>"
    rig.server.script(say(f"A **bold** <word>.\n\n{tricks}\n\n- last\n"))
    with opened(rig) as screen:
        enter(screen, "hi\r")
        screen.expect("• last")
        enter(screen, "\x04")
        assert screen.finish() == 0
    assert "A bold <word>." in screen.text and "link (http://a.test)" in screen.text
    assert not [each for each in ("\x1b]", "\x1b[2J", "\x1bc", "\u202e") if each in screen.raw]


def test_ctrl_c_stops_the_turn_and_not_the_chat(rig):
    asked, released = threading.Event(), threading.Event()

    def hang(_):
        asked.set()
        released.wait()
        return say("Too late.")

    rig.server.script(hang, bash("echo hi > a.txt"), say("Written."))
    with opened(rig, "--ask", "bash", "--out", "out") as screen:
        enter(screen, "slow\r")
        assert asked.wait(120)
        screen.interrupt()
        screen.expect("The run was cancelled.")
        released.set()
        enter(screen, "write\r")
        screen.expect("Allow it?")
        screen.press("y\r")
        screen.expect("Written.")
        enter(screen, "/exit\r")
        screen.expect("To go on: skillyard chat --session ses_")
        assert screen.finish() == 0
    assert (rig.folder / "out/a.txt").read_text() == "hi\n"


def test_names_are_completed_and_lines_are_kept_privately_with_no_secret(rig, home, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    rig.skill("greet", "Say hello.")
    rig.server.script(say("Hello."))
    with opened(rig, "--secret", "TOKEN") as screen:
        enter(screen, "/gr")
        screen.expect("The greet skill.")
        screen.press("\t Ada hunter2-hunter2\r")
        screen.expect("Hello.")
    assert "Say hello." in rig.sent()
    history = home / "chat_history"
    assert history.stat().st_mode & 0o777 == 0o600
    assert "hunter2" not in history.read_text()
    with opened(rig) as screen:
        enter(screen, "\x12Ada")
        screen.expect("/greet")
