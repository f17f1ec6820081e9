"""Fills a server with something of every kind that the pages show, some of it too wide."""

import json
from pathlib import Path

from tests.durability.workflow_parts import both, flow, gate, use
from tests.evals.trial import add_skill, follows
from tests.support.files import write_files
from tests.support.model_server import call, say
from tests.support.rig import bash, load
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
WIDE = "a_word_with_no_place_to_break_" * 4
CRM = {
    "sync.py": "import os, requests\n"
    'requests.get("https://api.crm.example", auth=os.environ["CRM_TOKEN"])\n'
    'os.environ["OPENAI_API_KEY"]\n'
}
ANSWER = f"""The sales come to **13,787.50**. See [the report](report.md).

| Region | January | February | March | April | May | June | Together |
|---|--:|--:|--:|--:|--:|--:|--:|
| North | 1,041.90 | 980.00 | 1,419.00 | 898.20 | 912.50 | 1,000.00 | 6,251.60 |

```
{WIDE}
```"""


def fill(rig, served):
    """Starts the server. Gives the addresses to visit, by the route that each belongs to."""
    add_skill(rig, count=2)
    rig.skill("crm", ANSWER, CRM, description=f"Copies contacts to the CRM. {WIDE}")
    write_files(rig.skills, {"broken/SKILL.md": "---\nname: [\n"})
    rig.bot("ada")
    triage = EXAMPLES / "workflows/triage.yaml"
    served.start("--ask", "write_file", "--workflow", triage)
    served.token = served.token_for(can_trust=True)

    def made(address, **body):
        return served.api.post(f"/v1/{address}", json=body).raise_for_status().json()

    def run(prompt, *replies, **fields):
        rig.server.script(*replies)
        return served.run(prompt, **fields)

    sales = {"file": ("sales.csv", (EXAMPLES / "sales.csv").read_bytes())}
    upload = served.api.post("/v1/uploads", files=sales).json()["upload_id"]
    steps = (
        *(load("crm"), bash(f"seq 2000; echo {WIDE} | tee report.md")),
        *(call("delegate", task="Check the sums."), bash("false"), say("They add up.")),
    )
    done = run("Give me a report on this table", *steps, say(ANSWER), files=[upload])
    write = call("write_file", path="report.md", text="North leads.\n")
    waiting = run("Shorten the report.", write, session_id=done["session_id"])
    question = call("ask_user", question="In which format?", options=["PDF", WIDE])
    run("Write it up.", question, questions=True)
    failed = run(WIDE, 400)
    document = flow(both(*(use("list_files", name) for name in "abc")), gate("Look at the list."))
    workflow = made("workflows/runs?wait=60", document=json.dumps(document))

    rig.server.script(*[follows] * 4)
    result = made("evals?wait=60", skill="door", attempts=1)
    rig.server.script(bash("echo Working; sleep 600"))
    running = made("runs", prompt="Take your time.")
    eventually(lambda: "Take your time." in str(rig.server.requests[-1]))
    stopped = made("evals", skill="door", attempts=20)
    made(f"evals/{stopped['eval_id']}/stop?wait=60")
    served.api.put(
        "/v1/memory", json={"key": "units", "text": f"Metric. {WIDE}"}
    ).raise_for_status()
    made("schedules", prompt="Sum up last week's sales.", cron="0 9 1 1 *", id="yearly")
    states = [each["status"] for each in (done, waiting, failed, workflow, result)]
    assert states == ["completed", "waiting", "failed", "waiting", "completed"]

    plain = ("chat", "runs", "inbox", "skills", "workflows", "evals", "schedules", "memory")
    runs = (done, running, failed, workflow)
    return {f"/{name}": [f"/{name}"] for name in (*plain, "workflows/draft", "signin")} | {
        "/chat/{session_id:str}": [f"/chat/{done['session_id']}"],
        "/runs/{run_id:str}": [*(f"/runs/{each['run_id']}" for each in runs), "/runs/absent"],
        "/skills/{name:str}": ["/skills/crm"],
        "/evals/{eval_id:str}": [f"/evals/{each['eval_id']}" for each in (result, stopped)],
        "/usage": ["/usage", "/usage?by=skill"],
    }
