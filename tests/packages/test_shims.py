import pytest

from tests.support.rig import bash, load

SCRIPT = '# /// script\n# dependencies = ["alpha>=1"]\n# ///\nimport alpha; alpha.main()\n'
FILES = {
    "x.py": SCRIPT,
    "requirements.txt": "alpha==1.0  # a comment\nabsent; os_name == 'nt'\n",
    "package.json": '{"dependencies": {"gamma": "^1"}, "scripts": {"go": "gamma-tool"}}',
}
SATISFIED = "Requirements already satisfied."


@pytest.fixture
def outputs(rig, registry):
    registry.wheel("alpha", requires=["beta; extra == 'more'"])
    registry.npm("gamma")
    rig.skill("tool", files=FILES)

    def run(lines):
        rig.run(load("tool"), *map(bash, lines))
        return dict(zip(lines, rig.texts[1:], strict=True))

    return run


@pytest.mark.slow
def test_an_install_of_what_is_there_succeeds(outputs, each_backend):
    expected = {
        "pip install -U pip alpha": SATISFIED,
        "pip3 install --break-system-packages -r requirements.txt": SATISFIED,
        "python -m pip install 'alpha>=1'": SATISFIED,
        "uv pip install --python 3 alpha": SATISFIED,
        "pip freeze | grep ^alpha=": "alpha==1.0",
        "uv run x.py --with y": "alpha 1.0",
        "uv run --with 'alpha>=1,<2' python -c 'print(1)'": "1",
        "uvx --from alpha alpha-tool": "alpha 1.0",
        "npm install -g gamma@1": "up to date",
        "npm ci": "up to date",
        "npx -y gamma": "gamma 1.0.0",
        "npx gamma-tool": "gamma 1.0.0",
        "npm run -s go": "gamma 1.0.0",
        "ls $(npm root -g)": "gamma",
    }
    assert outputs(expected) == {line: f"{text}\n[exit code 0]" for line, text in expected.items()}


@pytest.mark.slow
def test_an_install_of_what_is_not_there_names_the_ways_to_get_it(outputs):
    expected = {
        "pip install alpha absent": "absent",
        "pip install 'alpha>1'": "alpha>1",
        "pip install 'alpha[more]'": "alpha[more]",
        "echo absent > a.txt; echo -r a.txt > b.txt; pip install -r b.txt": "absent",
        "uv run --with alpha,absent x.py": "absent",
        "sed s/alpha/absent/ x.py > y.py; uv run y.py": "absent>=1",
        "npm i gamma@2": "npm:gamma@2",
        "npx absent": "npm:absent",
    }
    for line, text in outputs(expected).items():
        assert f'install_packages with ["{expected[line]}"]' in text, line
        assert text.endswith("[exit code 1]")


def test_the_shims_are_there_with_no_packages_at_all(rig, each_backend):
    lines = ["pip install -e .", "python -m pip install absent", "uv add absent", "npm i absent"]
    rig.run(*map(bash, lines))
    assert all("install_packages" in text and "--with" in text for text in rig.texts)
    assert [result.is_error for result in rig.results] == [True] * 4
