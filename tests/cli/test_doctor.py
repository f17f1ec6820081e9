"""`skillyard doctor`."""

import pytest

from skillyard import SkillyardError


def examined(rig, *arguments, status=0):
    report = rig.json("doctor", *arguments, *rig.flags, status=status)
    assert report["ok"] == (status == 0)
    return report["checks"]


def having(checks, status):
    return [(each["detail"], each["fix"]) for each in checks if each["status"] == status]


def test_a_working_machine_passes_without_asking_the_model(rig):
    rig.skill("one")
    checks = examined(rig, "--sandbox", "landlock")
    details = {check["subject"]: check["detail"] for check in checks}
    assert details["sandbox"] == "Commands run under landlock."
    assert details["skills"] == "1 skill, 0 skipped."
    assert rig.server.requests == []


def test_a_cap_on_cost_is_a_problem_if_the_models_price_is_unknown(rig):
    with rig.yard(limits={"daily_cost_usd": 1}) as yard:
        [model] = [each for each in yard.doctor().checks if each.subject == "model"]
    assert model.status == "problem" and "limits.daily_cost_usd" in model.detail


def test_a_missing_bubblewrap_is_advice_unless_it_was_chosen(rig, monkeypatch):
    monkeypatch.setenv("PATH", str(rig.folder))
    assert (
        "apt install bubblewrap" in dict(having(examined(rig), "advice"))["bwrap is not installed"]
    )
    [(_, fix)] = having(examined(rig, "--sandbox", "bubblewrap", status=1), "problem")
    assert "apt install bubblewrap" in fix


def test_a_missing_key_and_an_unusable_data_folder_are_problems(rig, monkeypatch):
    (rig.folder / "file").touch()
    monkeypatch.setenv("SKILLYARD_HOME", str(rig.folder / "file" / "home"))
    done = rig.cli("doctor", "-m", "anthropic:any")
    assert done.returncode == 1
    assert "ANTHROPIC_API_KEY" in done.stdout
    assert "point SKILLYARD_HOME at another folder" in done.stdout
    assert done.stdout.endswith("Found 2 problems.\n")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("config.toml", 'allow_hosts = ["a b"]'),
        ("config.toml", 'env = ["1A=2"]'),
        ("config.toml", 'packages = ["a b"]'),
        ("ledger.db", "This is no database."),
    ],
)
def test_what_would_refuse_every_run_is_a_problem(file, text, rig, home):
    (home / file).write_text(text)
    with pytest.raises(SkillyardError) as refused:
        rig.run()
    with rig.yard() as yard:
        problems = [each.detail for each in yard.doctor().checks if each.status == "problem"]
    assert problems == [refused.value.message]
    assert (home / file).read_text() == text


def test_what_a_skill_lacks_is_named_with_its_fix(rig, home):
    rig.skill("needy")  # trusted before it has scripts, or their packages would be approved too
    rig.yard().trust.grant("needy", secrets=["NEEDY_TOKEN"], editing=True)
    scripts = {"a.py": "import json\nimport rare_module\n", "b.mjs": "import 'rare-kit'\n"}
    rig.skill("needy", "```bash\nrare-tool a | sort\n```", scripts)
    approve = "Approve it when asked, or add --with"
    assert having(examined(rig, "needy", status=1), "problem") == [
        ("a.py:2 uses rare-module, which needs approval.", f"{approve} rare-module"),
        ("b.mjs:1 uses rare-kit, which needs approval.", f"{approve} npm:rare-kit"),
        (
            "SKILL.md:6 uses rare-tool, which is missing.",
            "Install it, or add --with PACKAGE for a package that has it.",
        ),
        ("NEEDY_TOKEN is granted but not set.", "Export it."),
    ]


def test_declared_granted_and_optional_needs_are_no_problem(rig):
    files = {
        "requirements.txt": "rare-module\n",
        "a.py": "import rare_module, rare_other\n",
        "b.sh": "command -v rare-tool && rare-tool\nuv run a.py\nbrew install a\n",
    }
    rig.skill("fine", files=files)
    checks = examined(rig, "fine", "--with", "rare-other")
    assert ("Installed on first use: rare-module, rare-other.", "") in having(checks, "ok")
    [(advice, _)] = having(checks, "advice")
    assert advice == "b.sh:1 uses rare-tool, which is missing."


def test_an_unknown_skill_is_bad_input(rig):
    assert rig.json("doctor", "nothing", status=2)["error"]["code"] == "skill_not_found"
