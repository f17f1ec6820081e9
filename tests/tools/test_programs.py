"""Real programs in the sandbox: LibreOffice, poppler, Chromium and what they look for."""

import shutil
from pathlib import Path

import pytest

from skillyard.packages import host
from skillyard.sandbox import short_tmp
from skillyard.tools.programs import set_aside_unfinished_profile
from tests.support.rig import bash, delivered, load, write_files

PROFILE = ".config/libreoffice/4/user"
CONVERT = """\
soffice --headless --convert-to pdf --outdir /tmp "$1" >/dev/null
pdftotext /tmp/letter.pdf letter.txt
"""
SERVE = """\
echo '<p id=a></p><script>a.textContent = "Sum " + 6 * 7</script>' > /tmp/index.html
python -m http.server 5173 --directory /tmp >/dev/null 2>&1 &
until curl -so /dev/null localhost:5173; do sleep 0.05; done
"$@" > seen.txt
"""
READERS = {
    "read.py": """\
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    page = playwright.chromium.launch().new_page()
    page.goto("http://localhost:5173")
    print(page.inner_text("p"))
""",
    "read.mjs": """\
import { chromium } from "playwright";
const browser = await chromium.launch();
const page = await browser.newPage();
await page.goto("http://localhost:5173");
console.log(await page.innerText("p"));
await browser.close();
""",
}


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"Not installed: {missing}")


@pytest.fixture
def user(monkeypatch):
    """The user's home folder, which is searched anew."""
    monkeypatch.delenv("PLAYWRIGHT_BROWSERS_PATH", raising=False)
    host.find_host.cache_clear()
    yield Path.home()
    host.find_host.cache_clear()


@needs("soffice", "pdftotext")
def test_a_document_is_converted(rig, each_backend):
    rig.skill("office", files={"convert.sh": CONVERT, "letter.rtf": r"{\rtf1 Pay in 60 days}"})
    result = rig.run(load("office"), bash("sh convert.sh letter.rtf"))
    assert delivered(result)["letter.txt"].strip() == "Pay in 60 days"


@pytest.mark.slow
@needs("chromium")
def test_a_browser_reads_a_served_page(rig, each_backend):
    rig.skill("web", files={"serve.sh": SERVE})
    line = "sh serve.sh chromium --headless --no-sandbox --dump-dom http://localhost:5173"
    assert ">Sum 42<" in delivered(rig.run(load("web"), bash(line)))["seen.txt"]


@pytest.mark.packaging
@needs("chromium")
def test_playwright_finds_the_hosts_browser_from_python_and_node(rig):
    rig.skill("web", files={"serve.sh": SERVE, **READERS})
    line = "sh serve.sh sh -c 'python read.py; node read.mjs'"
    settings = {"packages": ["playwright", "npm:playwright"]}
    result = rig.run(load("web"), bash(line), settings=settings)
    assert delivered(result)["seen.txt"] == "Sum 42\nSum 42\n", rig.texts


def test_playwrights_browsers_are_read_only_and_its_profiles_closed(
    rig, each_backend, user, monkeypatch
):
    monkeypatch.setattr(host, "BROWSERS", ())
    files = {
        "chromium-1200/INSTALLATION_COMPLETE": "",
        "chromium-1200/chrome-linux64/chrome": "downloaded\n",
        "mcp-chrome/Cookies": "private\n",
    }
    cache = write_files(user / ".cache/ms-playwright", files)
    wanted = "{chromium-1200,chromium_headless_shell-1260}/chrome-linux64/chrome"
    rig.run(
        bash(
            f"exec 2>/dev/null; cat $PLAYWRIGHT_BROWSERS_PATH/{wanted} {cache}/mcp-chrome/Cookies;"
            f"touch {cache}/chromium-1200/new"
        )
    )
    assert rig.texts[0].startswith("downloaded\ndownloaded\n[")
    assert not (cache / "chromium-1200/new").exists()


@needs("fc-list")
def test_the_users_fonts_are_found_but_not_through_a_link(rig, each_backend, user):
    font = next(Path("/usr/share/fonts").rglob("*.ttf")).read_bytes()
    for folder in (user / ".local/share/fonts", user / "documents"):
        folder.mkdir(parents=True)
        (folder / f"my-{folder.name}.ttf").write_bytes(font)
    (user / ".fonts").symlink_to("documents")
    rig.run(bash(r"fc-list | grep -o 'my-.*\.ttf'"))
    assert rig.texts == ["my-fonts.ttf\n[exit code 0]"]


def test_commands_have_the_users_time_zone(rig, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    rig.run(bash("date +%z"))
    assert rig.texts == ["+0900\n[exit code 0]"]


@needs("soffice")
def test_a_macro_survives_a_failed_first_start_of_libreoffice(rig):
    """Like a script that takes the macros' folder as the sign of a profile."""
    macros = f"~/{PROFILE}/basic/Standard"
    start = "soffice --headless --terminate_after_init"
    killed = f"{start} & until [ -e ~/{PROFILE}/extensions/buildid ]; do sleep 0.01; done"
    install = f"[ -d {macros} ] || {start}; echo mine > {macros}/Module1.xba"
    rig.run(
        bash(f"{killed}; mkdir -p {macros}; kill -KILL 0"),
        bash(install),
        bash(f"{start} 2>/dev/null; head -c 20 {macros}/Module1.xba"),
    )
    assert rig.texts[2] == "mine\n[exit code 0]"


def test_only_a_profile_that_libreoffice_began_in_this_home_is_set_aside(tmp_path):
    by_hand = write_files(tmp_path / "by-hand", {f"{PROFILE}/basic/Standard/Module1.xba": ""})
    users = write_files(tmp_path / "users", {f"{PROFILE}/extensions/buildid": ""})
    (linked := tmp_path / "linked").mkdir()
    (linked / ".config").symlink_to(users / ".config")
    set_aside_unfinished_profile(by_hand)
    set_aside_unfinished_profile(linked)
    assert (by_hand / PROFILE).is_dir()
    assert (users / PROFILE).is_dir()
    set_aside_unfinished_profile(users)
    assert not (users / PROFILE).exists()


def test_a_data_folder_with_a_space_works_where_tmp_is_a_link(rig, home, each_backend, monkeypatch):
    """As on macOS."""
    (home / "private/tmp").mkdir(parents=True)
    (home / "tmp").symlink_to("private/tmp")
    monkeypatch.setattr(short_tmp, "SHARED_TMP", home / "tmp")
    monkeypatch.setenv("SKILLYARD_HOME", str(home / "Application Support"))
    rig.skill("tool", files={"word": "hello"})
    rig.run(load("tool"), bash("cat $SKILL_DIR/word"))
    assert rig.texts[1] == "hello\n[exit code 0]"
