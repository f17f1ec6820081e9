"""Trust over HTTP: only a token with that right gives it, and only what the skill asks for."""

import pytest

from tests.runtime.test_trust import ECHO, GIVEN, NOT_GIVEN, VALUE
from tests.server.test_openapi import described
from tests.server.test_runs import code
from tests.support.model_server import say

ASKING = {"get.py": 'import os\nos.environ["CRM_TOKEN"], os.environ["OPENAI_API_KEY"]\n'}
ADDRESS = "/v1/skills/crm/trust"


@pytest.mark.slow
def test_a_token_with_the_right_trusts_the_files_that_it_was_shown(rig, served, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", VALUE)
    rig.skill("crm", files=ASKING), rig.skill("hidden")
    api = served.start("--only-skill", "crm").api
    admin = described(served.client(served.token_for(can_trust=True, user="ada")))

    def standing():
        rig.server.script(ECHO, say("Done."))
        served.run(skills=["crm"])
        [review] = api.get("/v1/skills/crm/review").json()["skills"]
        return review["trusted"], rig.server.requests[-1]["messages"][-1]["content"]

    offer = admin.get(ADDRESS).json()
    given, withheld = ([need["value"] for need in offer[key]] for key in ("needs", "withheld"))
    assert (given, withheld) == (["CRM_TOKEN"], ["OPENAI_API_KEY"])
    consent = {"digest": offer["digest"]}
    assert [each.get("/v1/token").json()["can_trust"] for each in (api, admin)] == [False, True]
    refused = api.get("/v1/trust"), api.get(ADDRESS), api.put(ADDRESS, json=consent)
    assert {code(each) for each in refused} == {(403, "forbidden")}
    assert code(admin.put(ADDRESS, json={"digest": "sha256:0"})) == (409, "skill_changed")
    assert admin.put(ADDRESS, json=consent | {"secrets": ["HOME"]}).status_code == 400
    for part in ("trust", "review"):
        assert code(admin.get(f"/v1/skills/hidden/{part}")) == (404, "skill_not_found")
    assert standing() == (False, NOT_GIVEN)

    assert admin.put(ADDRESS, json=consent).json()["secrets"] == ["CRM_TOKEN"]
    assert code(api.delete(ADDRESS)) == (403, "forbidden")
    assert standing() == (True, GIVEN)
    with rig.yard() as yard:
        yard.trust.grant("crm", env=["REGION=north"])
    listed = admin.get("/v1/trust")
    assert listed.json()["skills"][0]["env"] == ["REGION"]
    assert "north" not in listed.text and str(rig.folder) not in listed.text + str(offer)

    assert admin.delete(ADDRESS).status_code == 204
    assert standing() == (False, NOT_GIVEN)
