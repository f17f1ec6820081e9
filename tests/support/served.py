"""A real `skillyard serve` on loopback, in a rig's home, with the rig's model and skills."""

import json
import subprocess

import httpx2

from skillyard import Scope


class Served:
    """`api` is a client with the first token. `start` takes more flags for `serve`."""

    def __init__(self, rig):
        self.rig, self.token, self._process, self._clients = rig, None, None, []
        self._log = rig.folder / "server.log"
        self._log.touch()

    def start(self, *flags, port=0):
        command = self.rig.command("serve", "--port", port, "--json", *self.rig.flags, *flags)
        with self._log.open("a") as log:
            self._process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        lines = []
        for line in self._process.stdout:
            lines.append(line)
            if line.rstrip().endswith("}") and not line.startswith(" "):
                break
        said = json.loads("".join(lines) or "{}")
        assert "url" in said, (said, self.log)
        self.url, self.token = said["url"], said["token"] or self.token
        self.port = int(self.url.rpartition(":")[2])
        self.api = self.client(self.token)
        return self

    @property
    def log(self):
        return self._log.read_text()

    def client(self, token=None):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        self._clients.append(
            httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        )
        return self._clients[-1]

    def token_for(self, can_trust=False, **scope):
        with self.rig.yard() as yard:
            return yard.tokens.create(scope=Scope(**scope), can_trust=can_trust).token

    def run(self, prompt="Do it.", **fields):
        """Makes a run, and gives its result once it has ended or waits."""
        answer = self.api.post("/v1/runs?wait=60", json={"prompt": prompt, **fields})
        assert answer.status_code == 202, answer.text
        return answer.json()

    def stop(self, number=15):
        """Gives the exit status."""
        self._process.send_signal(number)
        self._process.stdout.close()
        return self._process.wait(60)

    def close(self):
        for client in self._clients:
            client.close()
        if self._process:
            self.stop(9)


def events_in(answer):
    """Each server-sent event of a streamed answer, as its id and its data."""
    seq = None
    for line in answer.iter_lines():
        if line.startswith("id: "):
            seq = int(line[4:])
        elif line.startswith("data: "):
            yield seq, json.loads(line[6:])
            seq = None
