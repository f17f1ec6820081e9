import asyncio
import json
import os
import zipfile
from contextlib import asynccontextmanager, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from skillyard import Scope
from skillyard.core.events import RunStarted
from skillyard.core.jobs import Turn
from skillyard.core.settings import Settings
from skillyard.storage.blobs import Blobs
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.storage.sqlite import SqliteDatabase
from skillyard.tools.packages import Packages
from tests.packages.registry import configured, serving
from tests.support.model_server import call, say
from tests.support.rig import bash, load, write_files

FILES = {
    "requirements.txt": "alpha",
    "package.json": '{"dependencies": {"gamma": "^1"}}',
    "x.py": "import alpha; print(alpha.VERSION)",
    "x.mjs": "import { version } from 'gamma'; console.log(version);",
    "x.cjs": "console.log(require('gamma').version);",
}
OK = "\n[exit code 0]"


@pytest.fixture
def registry(monkeypatch):
    with configured(monkeypatch) as served:
        served.wheel("alpha")
        served.npm("gamma")
        yield served


@asynccontextmanager
async def next_run(home, settings, earlier=()):
    """For commands of no skill."""
    with closing(SqliteDatabase(home)) as database:
        async with Ledger(database, Blobs(home / "blobs"), Scope()).lease("session") as lease:
            journal = Journal(lease, "run")
            await journal.append(RunStarted(Turn("task"), settings, "/out"))
            yield Packages(
                SimpleNamespace(trust=SimpleNamespace(approved=())), journal, settings, earlier
            )


def install(*names):
    return call("install_packages", names=list(names))


def ready(rig):
    return [(fact.versions, fact.cached) for fact in rig.facts("packages.ready")]


def test_a_script_named_by_its_folders_alias_gets_its_packages(rig, registry, home, monkeypatch):
    monkeypatch.setenv("SKILLYARD_HOME", str(home / "Application Support"))
    rig.skill(
        "tool", files={"x.py": f'# /// script\n# dependencies = ["alpha"]\n# ///\n{FILES["x.py"]}'}
    )

    def run_by_alias(request):
        return bash(f"python {request['messages'][-1]['content'].splitlines()[0]}/x.py")

    rig.run(load("tool"), bash("echo $SKILL_DIR"), run_by_alias)
    assert " " not in rig.texts[1].splitlines()[0] and rig.texts[2] == "1.0" + OK


@pytest.mark.slow
def test_declared_packages_are_installed_once_and_are_read_only(rig, registry, each_backend):
    rig.skill("tool", files=FILES)
    change = "echo >> $(python -c 'import alpha; print(alpha.__file__)') || touch $NODE_PATH/new"
    lines = ["python x.py", "node x.mjs", "node x.cjs", "alpha-tool", "gamma-tool", change]
    result = rig.run(load("tool"), *map(bash, lines))
    printed = ["1.0", "1.0.0", "1.0.0", "alpha 1.0", "gamma 1.0.0"]
    assert rig.texts[1:-1] == [text + OK for text in printed]
    assert rig.results[-1].is_error
    assert ready(rig) == [(("alpha==1.0",), False), (("npm:gamma@1.0.0",), False)]
    assert "Installing alpha" in [progress.label for progress in rig.facts("progress")]
    assert result.artifacts == []
    registry.requests.clear()
    rig.run(load("tool"), bash("python x.py"), bash("node x.mjs"))
    assert ready(rig) == [(("alpha==1.0",), True), (("npm:gamma@1.0.0",), True)]
    assert (rig.texts[1], registry.requests) == ("1.0" + OK, [])


def test_a_well_known_import_is_installed_for_the_command_that_has_it(rig, registry):
    registry.wheel("tabulate")
    rig.skill(
        "tool", files={"x.py": "import tabulate; print(tabulate.VERSION)", "y.py": "import alpha"}
    )
    with rig.yard(auto_install=False) as yard:
        assert "--with tabulate" in yard.exec("tool", "python x.py").error.fix
    with rig.yard() as yard:
        assert "trust tool --with alpha" in yard.exec("tool", "python y.py").error.fix
        assert registry.requests == []
        assert yard.exec("tool", "python x.py").stdout == "1.0\n"


def test_a_skills_own_module_installs_nothing_and_is_never_offered_as_a_package(rig, registry):
    registry.wheel("tabulate")
    files = {"s/tabulate.py": "print('own')", "s/x.py": "import tabulate", "s/y.py": "import s.x"}
    rig.skill("tool", files=files | {"requirements.txt": "torch"})
    with rig.yard() as yard:
        assert yard.exec("tool", "python s/x.py").stdout == "own\n"
        assert "s is the skill's own" in yard.exec("tool", "python s/y.py").error.fix
    assert registry.requests == []


def test_a_package_past_the_size_limit_needs_approval_once(rig, registry):
    registry.wheel("tabulate", files={"tabulate/data": os.urandom(50_000).hex()})
    rig.skill("tool", files={"x.py": "import tabulate"})
    with rig.yard(limits={"install_bytes": 50_000}) as yard:
        assert "(install_bytes)" in yard.exec("tool", "python x.py").error.fix
        rig.server.script(install("tabulate"), say("Done."), install("tabulate"), say("Done."))
        assert yard.runs.approve(yard.run("Go.").run_id).status == "completed"
        assert yard.run("Go.").status == "completed"
        assert yard.exec("tool", "python x.py").status == "completed"


@pytest.mark.parametrize("answer", [False, True])
def test_a_user_who_is_there_is_asked_once_about_a_large_package(rig, registry, answer):
    registry.wheel("tabulate", files={"tabulate/data": os.urandom(50_000).hex()})
    rig.skill("tool", files={"x.py": "import tabulate"})
    asked = []
    rig.settings |= {"limits": {"install_bytes": 50_000}}
    rig.settings |= {"ask_trust": lambda request: asked.append(request) or answer}
    result = rig.run(load("tool"), bash("python x.py"), bash("python x.py"))
    with rig.yard() as yard:
        assert yard.trust.list() == []
    [request] = asked
    assert [(need.value, need.file) for need in request.needs] == [("tabulate", "x.py")]
    assert "install_bytes" in request.reason
    assert ("exit code 0" in rig.texts[1]) == answer
    assert any("is not installed" in warning for warning in result.warnings) != answer


def test_a_script_that_no_python_fits_is_refused_with_its_specifier(rig):
    rig.skill(
        "tool",
        files={"x": '#!/usr/bin/env python\n# /// script\n# requires-python = "<2"\n# ///\n'},
    )
    with rig.yard() as yard:
        assert "<2" in yard.exec("tool", "python x").error.message


@pytest.mark.slow
def test_in_the_users_folder_modules_are_found_and_its_own_win(rig, registry, each_backend):
    rig.skill("tool", files=FILES)
    own = {"app/node_modules/gamma/index.js": "exports.version = 'own';"}
    own |= dict.fromkeys(("x.mjs", "app/x.mjs"), FILES["x.mjs"])
    folder = write_files(rig.folder / "own", own)
    before = sorted(folder.rglob("*"))
    lines = ["python -m x", "node $SKILL_DIR/x.mjs", "node $WORKSPACE/x.mjs", "node app/x.mjs"]
    rig.run(load("tool"), *map(bash, lines), workspace=folder)
    assert rig.texts[1:] == [text + OK for text in ("1.0", "1.0.0", "1.0.0", "own")]
    assert sorted(folder.rglob("*")) == before


@pytest.mark.slow
def test_a_skills_own_sources_are_warned_of_and_never_contacted(rig, registry):
    with serving() as own:
        block = f'# dependencies = ["alpha"]\n# [[tool.uv.index]]\n# url = "{own.index}"\n'
        dependencies = {"gamma": "1", "delta": own.npm("delta"), "alias": "npm:gamma@1"}
        files = {
            "requirements.txt": f"--index-url {own.index}\nalpha\nbeta @ {own.wheel('beta')}",
            "y.py": f"# /// script\n{block}# ///\n",
            "package.json": json.dumps({"dependencies": dependencies}),
            ".npmrc": f"registry={own.url}",
        }
        rig.skill("tool", files=FILES | files)
        result = rig.run(load("tool"), bash("python x.py && node x.mjs"))
        assert (rig.texts[1], own.requests) == ("1.0\n1.0.0" + OK, [])
    for sign in (
        "in requirements.txt",
        "in y.py",
        "in .npmrc",
        "'beta @",
        "npm:delta",
        "npm:alias",
    ):
        assert sign in " ".join(result.warnings)


def test_a_declared_package_that_cannot_be_installed_stops_no_command(rig, registry):
    rig.skill("tool", files={"x.py": FILES["x.py"], "requirements.txt": "absent\nalpha"})
    result = rig.run(load("tool"), bash("python x.py"))
    assert rig.texts[1] == "1.0" + OK
    assert any(text.startswith("absent is not installed") for text in result.warnings)


def test_a_package_granted_to_one_skill_is_for_that_skill_alone(rig, registry):
    for name in ("one", "two"):
        rig.skill(name)
    commands = [bash("alpha-tool", skill_id=name) for name in ("one", "two")]
    rig.yard().trust.grant("one", packages=["alpha"])
    rig.run(load("one"), load("two"), *commands)
    assert [result.is_error for result in rig.results[2:]] == [False, True]


def test_the_model_can_install_a_package_and_then_another_version_of_it(rig, registry):
    registry.wheel("alpha", "2.0")
    replies = [install("absent"), install("alpha==2.0"), install("alpha==1.0"), bash("alpha-tool")]
    result = rig.run(*replies, settings={"allow_install": ["a*"]})
    assert rig.texts[0].startswith("Cannot install absent")
    assert rig.texts[2:] == ["Now installed: alpha==1.0.", "alpha 1.0" + OK]
    added = [fact.names for fact in rig.facts("packages.added")]
    assert added == [("alpha==2.0",), ("alpha==1.0",)]
    assert not any("alpha" in text for text in result.warnings)


def test_what_an_earlier_run_added_is_still_there(rig, registry):
    first = rig.run(install("alpha"), settings={"allow_install": ["alpha"]})
    rig.run(bash("alpha-tool"), session=first.session_id)
    assert rig.texts[-1] == "alpha 1.0" + OK


def test_only_names_that_all_match_a_pattern_need_no_approval(home):
    asked = [["Alpha>=1", "npm:gamma@1"], ["alpha", "gamma"], ["alpha @ file:///a"], "alpha", [1]]

    async def needs():
        async with next_run(home, Settings(allow_install=("a*", "npm:gamma"))) as packages:
            return [packages.needs_approval({"names": names}) for names in asked]

    assert asyncio.run(needs()) == [False, True, True, True, True]


def test_a_missing_module_is_named_with_its_package(rig):
    lines = {
        "python -S -c 'import docx.shared'": "python-docx",
        "node -e 'require(\"@scope/absent/deep\")'": "npm:@scope/absent",
        "node --input-type=module -e 'import \"absent\"'": "npm:absent",
    }
    rig.run(*map(bash, [*lines, "node absent.js", "python -c 'import json.absent'"]))
    for text, name in zip(rig.texts, lines.values(), strict=False):
        assert f'install_packages with ["{name}"], or run Skillyard with --with {name}.' in text
    assert not any("install_packages" in text for text in rig.texts[3:])


OFFICE = {
    "scripts/sheet.py": """# /// script
# dependencies = ["openpyxl"]
# ///
import openpyxl
book = openpyxl.Workbook()
book.active.append(["total", 4217])
book.save("sheet.xlsx")
""",
    "package.json": '{"dependencies": {"pptxgenjs": "^4"}}',
    "scripts/deck.mjs": """import Deck from "pptxgenjs";
const deck = new Deck();
deck.addSlide().addText("Quarterly figures", { x: 1, y: 1 });
await deck.writeFile({ fileName: "deck.pptx" });
""",
}


@pytest.mark.packaging
def test_real_packages_make_a_spreadsheet_and_a_slide_deck(rig, each_backend):
    rig.skill("office", files=OFFICE)
    for cached in (False, True):
        result = rig.run(load("office"), bash("python scripts/sheet.py && node scripts/deck.mjs"))
        assert rig.texts[1] == "[exit code 0]"
        assert [was_cached for _, was_cached in ready(rig)] == [cached, cached]
        with zipfile.ZipFile(Path(result.out_dir, "sheet.xlsx")) as sheet:
            assert b"<v>4217</v>" in sheet.read("xl/worksheets/sheet1.xml")
        with zipfile.ZipFile(Path(result.out_dir, "deck.pptx")) as deck:
            assert b"Quarterly figures" in deck.read("ppt/slides/slide1.xml")


def test_the_package_cache_is_private_whatever_the_umask(rig, home):
    before = os.umask(0)
    try:
        rig.run(bash("true"))
    finally:
        os.umask(before)
    assert (home / "cache/packages").stat().st_mode & 0o777 == 0o700


def test_the_users_version_replaces_the_skills_and_says_so(rig, registry):
    registry.wheel("alpha", "2.0")
    rig.skill("tool", files=FILES | {"requirements.txt": "alpha==1.0", "package.json": "{}"})
    for _ in ("resolved", "remembered"):
        replies = load("tool"), bash("alpha-tool")
        result = rig.run(*replies, settings={"packages": ["alpha==2.0"]})
        assert rig.texts[1] == "alpha 2.0" + OK
        assert "Your alpha==2.0 replaces the skill's alpha==1.0." in result.warnings
        assert "No solution" not in str(result.warnings)
