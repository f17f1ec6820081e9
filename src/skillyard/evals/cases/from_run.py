"""Turns a finished run, with its input files, into a case. No model is asked."""

import asyncio
import glob
from typing import Any

from skillyard.core import events as e
from skillyard.core.errors import bad_input
from skillyard.core.fs.tree import DOTENV_REASON, is_dotenv
from skillyard.core.fs.write import replacing
from skillyard.core.jobs import Turn
from skillyard.core.redaction import Redactor
from skillyard.evals.cases.adding import AddedCases, CaseFile
from skillyard.evals.cases.inputs import FROM_RUNS, home_of
from skillyard.evals.cases.source import as_text
from skillyard.runtime.preflight import redactor_for
from skillyard.runtime.result import read_result
from skillyard.runtime.services import Services
from skillyard.storage.blobs import Blobs

_AGREES = "The result agrees with the expected output in substance. Its wording may differ."


async def add_run(services: Services, run_id: str, into: CaseFile) -> AddedCases:
    ledger = services.ledger
    result = await read_result(ledger, run_id)
    events = await ledger.events(run_id)
    started: e.RunStarted = events[0].data
    if not isinstance(started.job, Turn):
        fix = "Give the id of a run that had a prompt: `skillyard runs list` shows them."
        raise bad_input("run_invalid", f"Run {run_id} was not a task for a model.", fix)
    if any(entry.get("id") == run_id for entry in into.entries()):
        message = f"{into.path} has the case {run_id} already."
        raise bad_input("case_exists", message, "Edit it there, or remove it first.")
    is_first = (await ledger.runs_of(result.session_id))[0].run_id == run_id
    had = {
        "a workspace or earlier turns": started.workspace or not is_first,
        "appended messages": any(e.facts_of(events, e.MessageAppended)),
        "a schema": started.job.schema,
        "a bot or --system": started.bot or started.settings.system,
    }
    warnings = [f"The run had {what}, which the case does not have." for what in had if had[what]]
    redactor = redactor_for(started.settings)
    files = await asyncio.to_thread(_copy, started, run_id, into, ledger.blobs, redactor, warnings)
    prompt = started.job.prompt
    case: dict[str, Any] = {"id": run_id, "prompt": prompt, "files": files, "from_run": run_id}
    if result.status == "completed" and result.output is not None:
        # Another attempt may give a file any name that the prompt leaves open.
        named = [each.path for each in result.artifacts if each.path in prompt]
        made = [
            {"text": f"Makes {path}", "type": "file_exists", "path": glob.escape(path)}
            for path in named
        ]
        case |= {"expected_output": as_text(result.output), "assertions": [*made, _AGREES]}
    else:
        warnings.append("The run gave no answer. Write the case's `expected_output` yourself.")
    return AddedCases(str(into.path), into.add([redactor.fact(case)]), run_id, warnings)


def _copy(
    started: e.RunStarted,
    run_id: str,
    into: CaseFile,
    blobs: Blobs,
    redactor: Redactor,
    warnings: list[str],
) -> list[str]:
    """Write the run's inputs beside the case file, and return their paths for `files`."""
    here, copied = into.path.parent, []
    for each in started.inputs:
        path = here / FROM_RUNS / run_id / each.path
        if not each.sha256:
            warnings.append(f"'{each.path}' is left out: it was in the workspace, and not stored.")
        elif is_dotenv(path.name):
            warnings.append(f"'{each.path}' is left out: {DOTENV_REASON}.")
        elif secret := redactor.found_in(blobs.chunks(each.sha256)):
            warnings.append(f"'{each.path}' is left out: it holds the value of {secret}.")
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path, each.mode) as file:
                file.writelines(blobs.chunks(each.sha256))
            copied.append(path.relative_to(home_of(here)).as_posix())
    return copied
