"""Finding runs and sessions by their words and their status."""

import pytest

from skillyard import Scope, SkillyardError
from tests.support.model_server import call, say


def test_runs_and_sessions_are_found_by_words_and_status(rig, tmp_path):
    rig.bot("ada")
    with rig.yard() as yard:
        rig.server.script(say("It is 100% Größe."), say("Bye."), call("list_files"))
        long = yard.run("Ölpreis " + "and so on " * 50 + "in_Oslo", bot="ada")
        later = yard.run("Thanks.", session=long.session_id)
        with rig.yard(ask=["list_files"]) as asking:
            waiting = asking.run("Look at Oslo.")
        queued = yard.submit("Later.")
        empty = yard.sessions.create(title="Plans")
        yard.sessions.append(empty.session_id, "For Bergen.")

        for filters, runs, sessions in [
            ({"search": "OSLO"}, [waiting, long], [waiting, long]),
            ({"search": "gröSSe  ölpreis"}, [long], [long]),
            ({"search": "0%"}, [long], [long]),
            ({"search": "t_o"}, [], []),
            ({"search": "bye ölpreis"}, [], [long]),
            ({"search": "plans berg"}, [], [empty]),
            ({"search": "oslo", "status": "waiting"}, [waiting], [waiting]),
            ({"status": "completed"}, [later, long], [long]),
            ({"status": "queued"}, [queued], [queued]),
            ({"status": "interrupted"}, [], []),
        ]:
            assert [r.run_id for r in yard.runs.list(**filters)] == [r.run_id for r in runs], (
                filters
            )
            found = [each.session_id for each in yard.sessions.list(**filters)]
            assert found == [each.session_id for each in sessions], filters
        assert yard.with_scope(Scope(user="eve")).runs.list(search="oslo") == []
        with pytest.raises(SkillyardError, match="longer than 200"):
            yard.runs.list(search="a" * 201)

        yard.bots.export("ada", tmp_path / "ada.export")
        yard.bots.remove("ada", delete_data=True)
        assert yard.runs.list(search="größe") == []
        yard.bots.import_(tmp_path / "ada.export")
        assert [each.run_id for each in yard.runs.list(search="größe in_oslo")] == [long.run_id]


def test_a_session_whose_run_has_lost_its_owner_is_interrupted(rig):
    rig.interrupt_a_command()
    with rig.yard() as yard:
        assert [each.status for each in yard.sessions.list(status="interrupted")] == ["interrupted"]
        assert yard.sessions.list(status="running") == []
