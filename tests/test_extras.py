"""The wheel, in a clean environment with one extra alone, does that extra's job."""

import asyncio
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.mcp_server.clients import call, over_stdio, text_of
from tests.support.collector import exported_by_a_run
from tests.support.model_server import say
from tests.support.rig import bash
from tests.support.waiting import eventually
from tests.support.workers import Workers
from tests.test_packaging import CHECKOUT, sh

UV = (sys.executable, "-m", "uv")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    sh(*UV, "build", "--wheel", "--python", sys.executable, "-o", folder, cwd=CHECKOUT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")  # so that it is made while uv still has the real home folder
def python(request, built, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    sh(sys.executable, "-m", "venv", "--without-pip", ".", cwd=folder)
    pinned = ("-c", CHECKOUT / "constraints.txt", f"{built}[{request.param}]")
    sh(*UV, "pip", "install", "--python", folder / "bin/python", *pinned, cwd=folder)
    return str(folder / "bin/python")


@pytest.fixture(autouse=True)
def _every_command_uses_it(python, monkeypatch):
    monkeypatch.setattr(sys, "executable", python)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def alone(extra):
    return pytest.mark.parametrize("python", [extra], indirect=True)


@alone("mcp")
@pytest.mark.packaging
def test_another_agent_runs_a_command(rig):
    async def main():
        async with over_stdio(rig) as client:
            return text_of(await call(client, "bash", command="echo $((6 * 7))"))

    assert asyncio.run(main()).startswith("42\n")
    # uv compiles nothing, and without this every command would start slowly.
    assert list(Path(sys.executable).parents[1].glob("lib/**/supervisor/__pycache__/main.*.pyc"))


@alone("server")
@pytest.mark.packaging
def test_a_run_is_served_with_its_page_and_its_metrics(rig, served):
    rig.server.script(bash("echo made >a.txt"), say("All made."))
    run_id = served.start().run()["run_id"]
    assert served.api.get(f"/v1/runs/{run_id}/artifacts/a.txt").text == "made\n"
    assert "All made." in served.api.get(f"/runs/{run_id}").text
    assert 'skillyard_runs_total{status="completed"} 1' in served.api.get("/metrics").text


@alone("otel")
@pytest.mark.packaging
def test_a_collector_gets_the_spans(rig, monkeypatch):
    spans = exported_by_a_run(rig, monkeypatch)[-1].scope_spans[0].spans
    assert spans[-1].name == "invoke_agent skillyard"


@alone("cluster")
@pytest.mark.cluster
def test_a_worker_fires_a_schedule_and_stores_its_files(rig, tmp_path_factory):
    rig.server.script(bash("echo made >a.txt"), say("Done."))
    rig.json("schedule", "add", "Go.", "--at", "in 1s", *rig.flags)
    with closing(Workers(tmp_path_factory.mktemp("workers"))) as workers:
        worker = workers.start()
        eventually(lambda: "completed" in worker.log.read_text())
    [run] = rig.json("runs", "list")["runs"]
    rig.json("runs", "download", run["run_id"], "--out", "out")
    assert (rig.folder / "out/a.txt").read_text() == "made\n"


@alone("local")
@pytest.mark.real_model
def test_the_local_model_reports_on_a_table(rig):
    table = CHECKOUT / "examples/sales.csv"
    result = rig.json("run", "Give me a report on this table", "-f", table, "-y")
    assert "report.md" in [artifact["path"] for artifact in result["artifacts"]]
