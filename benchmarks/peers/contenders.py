"""Who is measured, and the environment that each one is installed in."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
ENVIRONMENTS = ROOT / ".bench"

OURS, FLOOR = "Skillyard", "bare loop"
PEERS = ("openai-agents", "pydantic-ai", "deepagents")
SANDBOX_PEER, SANDBOX_FLOOR = "sandbox-runtime", "bare bubblewrap"
FIRST_RELEASE, FIRST_COMMIT = "first release", "e8194b9"

_SYSTEM_PACKAGES = {
    SANDBOX_FLOOR: {"bwrap": "bubblewrap"},
    SANDBOX_PEER: {"node": "nodejs", "npm": "npm", "rg": "ripgrep", "socat": "socat"},
}
_PIN = re.compile(r"(?m)^(\S*(?:agents|pydantic-ai-slim|checkpoint-sqlite|runtime))(?:==|@)(\S+)")


def program(name: str, variant: str = "") -> list[str | Path]:
    """The start of the command line of its program in `programs/`."""
    script = f"with_{_folder(name).name.replace('-', '_')}_{variant}".rstrip("_")
    if name == SANDBOX_PEER:
        return ["node", _folder(name) / f"{script}.mjs"]
    return [_folder(name) / "bin/python", HERE / "programs" / f"{script}.py"]


def our_command(name: str = OURS) -> Path:
    return _folder(name) / "bin/skillyard"


def versions() -> list[str]:
    """Those of the peers' main packages."""
    pins = "".join(_pins(name).read_text() for name in (*PEERS, SANDBOX_PEER))
    return [f"{package} {version}" for package, version in _PIN.findall(pins)]


def install(names: Collection[str]) -> None:
    for name in names:
        needs = _SYSTEM_PACKAGES.get(name, {})
        if missing := " ".join(needs[each] for each in needs if not shutil.which(each)):
            sys.exit(f"{name} needs more programs. On Debian or Ubuntu: sudo apt install {missing}")
    for name in names:
        print(f"Installing {name}", file=sys.stderr)
        (_install_node if name == SANDBOX_PEER else _install_python)(name)


def _install_python(name: str) -> None:
    uv, folder = Path(sys.executable).with_name("uv"), _folder(name)
    _run(uv, "venv", "-q", "--allow-existing", "--python", sys.executable, folder)
    pip = (uv, "pip", "install", "-q", "--exact", "--compile-bytecode", "--python", folder)
    if name == OURS:
        _run(*pip, "--reinstall-package", "skillyard", "-c", ROOT / "constraints.txt", ROOT)
    elif name == FIRST_RELEASE:  # from this clone's history, with the versions that it pinned
        with tempfile.TemporaryDirectory() as source:
            _run("git", "-C", ROOT, "archive", f"--output={source}/all.tar", FIRST_COMMIT)
            _run("tar", "-C", source, "-xf", f"{source}/all.tar")
            _run(*pip, "-c", f"{source}/constraints.txt", source)
    elif name != SANDBOX_FLOOR:
        _run(*pip, "-r", _pins(name))


def _install_node(name: str) -> None:
    folder = _folder(name)
    folder.mkdir(parents=True, exist_ok=True)
    pins = [line for line in _pins(name).read_text().splitlines() if not line.startswith("#")]
    _run("npm", "install", "--loglevel=error", "--ignore-scripts", "--prefix", folder, *pins)
    # Node looks for packages beside the file that imports them.
    shutil.copy(HERE / "programs/with_sandbox_runtime.mjs", folder)


def _run(*argv: str | Path) -> None:
    if subprocess.run(argv, stdout=subprocess.DEVNULL).returncode:
        sys.exit(f"This failed: {' '.join(map(str, argv))}")


def _folder(name: str) -> Path:
    return ENVIRONMENTS / name.lower().replace(" ", "-")


def _pins(name: str) -> Path:
    return HERE / "pins" / f"{_folder(name).name}.txt"
