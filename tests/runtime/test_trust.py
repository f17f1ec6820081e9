"""A skill gets a host or a secret only by the user's trust, while its files stay the same."""

import asyncio
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillyard import SkillyardError
from skillyard.core import upgrade
from skillyard.core.clock import now_ms
from skillyard.core.needs import Need
from skillyard.core.settings import Settings
from skillyard.core.settings_sources import load_settings
from skillyard.core.trust import TrustFile
from skillyard.runtime.pin_skills import with_trust
from skillyard.skills.catalog import scan
from skillyard.tools.trust_request import is_inferred
from skillyard.worker.loop import Worker
from tests.support.model_server import say
from tests.support.rig import bash, load, write_skill

VALUE = "c4nary-0123456789"
ASKING = {"get.py": 'import os\nprint(os.environ["CRM_TOKEN"])\n'}
ECHO = bash("echo ${CRM_TOKEN:-none}")
GIVEN, NOT_GIVEN = "[redacted CRM_TOKEN]\n[exit code 0]", "none\n[exit code 0]"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", VALUE)


@pytest.fixture
def yard(rig):
    rig.skill("crm", files=ASKING)
    with rig.yard() as yard:
        yield yard


def token_of(yard, skill="crm"):
    return yard.exec(skill, "echo ${CRM_TOKEN:-none}").stdout.strip()


def test_a_host_and_a_key_come_with_trust_and_go_with_an_update(rig):
    source = write_skill(rig.folder / "source", "crm", files=ASKING)
    host = rig.server.url.split("/")[2]
    line = f"echo ${{CRM_TOKEN:-none}}; curl -so /dev/null http://{host}/ && echo reached"
    with rig.yard(skill_dirs=None) as yard:
        yard.installer.add(str(source))
        before = yard.exec("crm", line)
        assert before.stdout == "none\n"
        assert before.warnings[0].endswith(
            "asks for CRM_TOKEN, and is not trusted. To allow that: skillyard trust crm"
        )
        with pytest.raises(SkillyardError, match="installed by `add`"):
            yard.trust.grant("crm", editing=True)

        yard.trust.grant("crm", allow_hosts=[host])
        assert yard.exec("crm", line).stdout == "[redacted CRM_TOKEN]\nreached\n"

        (source / "more.txt").write_text("New.")
        yard.installer.update("crm")
        assert yard.exec("crm", line).stdout == "none\n"


def test_editing_holds_for_the_folder_and_not_for_the_name(rig, yard):
    yard.trust.grant("crm", editing=True, secrets=["UNSET_TOKEN"])
    rig.skill("crm", "Edited.", ASKING)
    result = yard.exec("crm", "echo $CRM_TOKEN")
    assert result.stdout == "[redacted CRM_TOKEN]\n"
    assert "The skill 'crm' is trusted with UNSET_TOKEN, which is not set." in result.warnings
    with rig.yard(skill_dirs=[write_skill(rig.folder / "other", "crm", files=ASKING)]) as other:
        assert token_of(other) == "none"


@pytest.mark.parametrize(("answer", "shown"), [(True, GIVEN), (False, NOT_GIVEN)])
def test_a_run_asks_once_and_only_about_a_skill_that_asks(rig, yard, answer, shown):
    rig.skill("plain")
    asked = []
    settings = {"ask_trust": lambda request: asked.append(request.name) or answer}
    rig.run(load("plain"), load("crm"), ECHO, settings=settings)
    assert (rig.texts[-1], len(rig.facts("skill.trusted"))) == (shown, answer)
    assert rig.run(load("crm"), settings=settings).warnings == []
    assert asked == ["crm"]


def test_a_secret_that_is_trusted_in_mid_run_is_redacted_in_live_output(rig, yard):
    with rig.yard(ask_trust=lambda request: True) as asking:
        asking.exec("crm", "echo $CRM_TOKEN", stdout=(live := io.BytesIO()))
    assert live.getvalue() == b"[redacted CRM_TOKEN]\n"


def test_a_refused_host_is_named_and_remembered_but_not_granted(rig, yard):
    host = rig.server.url.split("/")[2]
    yard.trust.grant("crm", allow_hosts=["allowed.invalid"])
    result = yard.exec("crm", f"curl -s --noproxy '' http://{host}/")
    assert result.warnings[-1].endswith(f"trust crm --skills-dir skills/crm --allow-host {host}")
    assert [need.value for need in yard.trust.request("crm").withheld] == [host]
    assert yard.trust.grant("crm").allow_hosts == ("allowed.invalid",)


def test_what_is_private_or_skillyards_own_is_never_inferred():
    def inferred(kind, values):
        settings = Settings(api_key_env="MY_KEY")
        return [each for each in values.split() if is_inferred(Need(kind, each, "a", 1), settings)]

    hosts = "* *.example.com localhost:80 a.localhost 10.0.0.5 [::1]:80 169.254.1.1 example.com"
    assert inferred("host", hosts) == ["example.com"]
    secrets = "OPENAI_API_KEY MY_KEY PGPASSWORD SKILLYARD_DATABASE https_proxy CRM_TOKEN"
    assert inferred("secret", secrets) == ["CRM_TOKEN"]


def test_revoking_spares_a_waiting_run_but_not_a_schedule(rig, yard):
    yard.trust.grant("crm")
    yard.schedules.add("Report.", every="1h", skills=["crm"])
    for hours, shown in [(1, GIVEN), (2, NOT_GIVEN)]:
        rig.server.script(ECHO, say("Done."))
        asyncio.run(Worker(yard, clock=lambda h=hours: now_ms() + h * 3_600_000 + 5000).drain())
        assert rig.server.requests[-1]["messages"][-1]["content"] == shown
        yard.trust.revoke("crm")

    yard.trust.grant("crm")
    waiting = rig.run(load("crm"), ECHO, settings={"ask": ["bash"]})
    yard.trust.revoke("crm")
    yard.runs.approve(waiting.run_id)
    assert rig.server.requests[-1]["messages"][-1]["content"] == GIVEN


def test_a_schedule_of_format_1_keeps_its_grants_until_they_are_revoked(rig, yard):
    settings = {"grants": {"crm": {"secrets": ["CRM_TOKEN"]}}}
    stored = {"job": {"kind": "turn", "prompt": "Go."}, "settings": settings, "out_dir": None}
    run, catalog = upgrade.read(1, "run.started", json.dumps(stored)), scan([], Settings().limits)
    [kept] = with_trust(run, catalog, TrustFile()).trusted
    assert kept.secrets == ("CRM_TOKEN",)
    assert kept.covers("crm", "sha256:any") and not kept.covers("other", "sha256:any")
    yard.trust.revoke("crm")
    assert with_trust(run, catalog, TrustFile()).trusted == ()


def test_grants_in_a_settings_file_give_nothing_and_show_the_command(yard, rig, home):
    (home / "config.toml").write_text("[grants.crm]\nsecrets = ['CRM_TOKEN']\nenv = ['A=b c']")
    settings, [warning] = load_settings({})
    assert (settings.secrets, settings.env) == ((), ())
    assert warning.endswith("skillyard trust crm --secret CRM_TOKEN --env 'A=b c'")


def test_with_no_terminal_only_yes_grants(rig, yard):
    words = ("trust", "crm", "--skills-dir", rig.skills)
    assert rig.json(*words, status=2)["error"]["code"] == "confirmation_needed"
    assert yard.trust.list() == []
    assert rig.json(*words, "-y")["skills"][0]["secrets"] == ["CRM_TOKEN"]


def test_writers_at_once_lose_nothing_and_the_file_is_private(home):
    names = [f"package-{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: TrustFile().change(lambda store: store.approve(name)), names))
    assert TrustFile().read().approved == names
    assert (home / "trust.json").stat().st_mode & 0o777 == 0o600
