"""A command's whole output, which is stored beside the part that the model is shown."""

import io

import pytest

from skillyard import Scope, SkillyardError
from skillyard.core.events import CommandPrinted, facts_of
from tests.support.model_server import say
from tests.support.rig import bash

SECRET = "s3cret-3f9c27d1"


@pytest.mark.embedded
def test_it_is_redacted_outlasts_gc_moves_with_its_bot_and_goes_with_it(rig, home, monkeypatch):
    def copies():
        files = (each for each in (home / "blobs").rglob("*") if each.is_file())
        return [each for each in files if each.name.endswith(printed.sha256[-32:])]

    monkeypatch.setenv("CRM_TOKEN", SECRET)
    rig.skill("tool"), rig.bot()
    rig.server.script(bash('seq 20000; echo "$CRM_TOKEN"; seq 20000'), say("Done."))
    with rig.yard(secrets=["CRM_TOKEN"]) as yard:
        run_id = yard.run("Go.", bot="ada", skills=["tool"], out=False).run_id
        [printed] = facts_of(yard.runs.events(run_id), CommandPrinted)
        yard.gc()
        [stored] = copies()
        assert b"20000\n[redacted CRM_TOKEN]\n1\n" in stored.read_bytes()
        with pytest.raises(SkillyardError):
            yard.with_scope(Scope(user="bob")).runs.events(run_id)

        yard.bots.export("ada", file := io.BytesIO())
        yard.bots.remove("ada", delete_data=True)
        yard.gc()
        assert not copies()
        yard.bots.import_(io.BytesIO(file.getvalue()))
        yard.gc()
        assert copies() == [stored]
