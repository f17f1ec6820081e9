"""How the pages' lists are paged and searched, read without a browser."""

import pytest

from tests.server.reading import read
from tests.support.model_server import say


@pytest.mark.slow
def test_lists_are_paged_searched_and_never_wrongly_called_empty(rig, served):
    (rig.folder / "work").mkdir()
    rig.server.script(say("Done."))
    with rig.yard() as yard:
        run = yard.run("Count the zebras.")
        for number in range(30):
            yard.sessions.create(title=f"Notes {number}")
    api = served.start().api

    assert "/chat?bot=default" in read(api, "/schedules").values("href")
    assert "'absent'" in read(api, "/chat?bot=absent", 404).text
    later = read(api, read(api, "/chat").link("next"))
    assert f"/chat/{run.session_id}?cursor=30" in later.values("href")
    found = read(api, "/chat?q=zebra")
    assert f"/chat/{run.session_id}?q=zebra" in found.values("href") and "Notes" not in found.text
    assert "No session matches" in read(api, "/chat?q=yak").text
    assert "Count the zebras." in read(api, "/runs?q=zebra").text
    none = read(api, "/runs?q=yak")
    assert "No run matches" in none.text and "/runs?status=failed&q=yak" in none.values("href")
    lists = [f"/{name}?cursor=999" for name in ("chat", "inbox", "skills", "schedules", "memory")]
    for address in (*lists, f"/runs?cursor={run.run_id}", "/skills?q=x&cursor=999"):
        text = read(api, address).text
        assert "past the end of the list" in text and "First page" in text, address
        assert not any(words in text for words in ("Nothing is", " yet", " matches")), address

    with rig.yard() as yard:
        yard.schedules.add("Tidy.", every="1d", schedule_id="own", workspace=rig.folder / "work")
        yard.schedules.add("Ring.", every="1d", schedule_id="plain")
    assert api.patch("/v1/schedules/own", json={"prompt": "Mine."}).status_code == 403
    assert api.patch("/v1/schedules/plain", json={"model": "anthropic:x"}).status_code == 403
    assert api.patch("/v1/schedules/plain", json={"prompt": "Mine."}).json()["prompt"] == "Mine."


def test_a_schedule_that_is_sent_again_with_its_key_is_made_once(served):
    api, task = served.start().api, {"prompt": "Go.", "at": "in 2h"}

    def post(key, client=api, **more):
        return client.post("/v1/schedules", json=task | more, headers={"idempotency-key": key})

    made = post("one").json()["schedule_id"]
    assert post("one").json()["schedule_id"] == made
    for other in ({"at": "in 3h"}, {"prompt": "No."}, {"read_only": True}, {"id": "job"}):
        assert post("one", **other).json()["error"]["code"] == "idempotency_conflict"
    assert [post(key, id="job").status_code for key in ("two", "two")] == [201, 201]
    assert post("three", id="job").json()["error"]["code"] == "schedule_exists"
    assert post("one", served.client(served.token_for(user="ada"))).json()["schedule_id"] != made
    assert len(api.get("/v1/schedules").json()["schedules"]) == 2
