"""`check`, `init` and `pack` at the command line."""


def test_check_prints_like_a_compiler_and_fails_only_on_errors(rig):
    rig.skill("demo", front="version: 1\n")
    lenient, strict = rig.cli("check", "skills"), rig.cli("check", "skills", "--strict")
    assert (lenient.returncode, strict.returncode) == (0, 1)
    assert strict.stdout.splitlines() == [
        "skills/demo/SKILL.md:4: error: The specification has no field 'version'. [field_unknown]",
        "  fix: Move it under `metadata:`, or remove it.",
        "Checked 1 skill: 1 error, 0 warnings.",
    ]


def test_check_gives_its_findings_as_json(rig):
    folder = rig.skill("demo", "See [it](a.md).")
    assert rig.json("check", folder)["findings"] == [
        {
            "file": str(folder / "SKILL.md"),
            "line": 5,
            "severity": "warning",
            "code": "file_missing",
            "message": "There is no a.md.",
            "fix": "Add the file, or correct the path.",
        }
    ]


def test_init_writes_at_the_projects_root_where_pack_finds_it(rig, monkeypatch):
    (rig.folder / ".git").mkdir()
    monkeypatch.chdir(rig.skills)
    assert rig.json("init", "demo")["path"] == str(rig.folder / ".agents/skills/demo")
    assert rig.json("init", "demo", status=2)["error"]["code"] == "skill_exists"
    assert rig.cli("pack", "demo", "--out", "dist/").stdout == "dist/demo.zip\n"
