"""The program that hosts llama.cpp, so that its logs and aborts stay out of Skillyard's process.

It reads one line of settings from stdin and writes its address to stdout. It ends when stdin
closes, which the kernel sees to however the parent ends.
"""

import json
import os
import sys
import threading
from pathlib import Path


def main() -> None:
    launch, key = json.loads(sys.stdin.buffer.readline())
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever llama.cpp prints goes to the log.

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = launch["model"]
    params.n_ctx = launch["context"]
    if launch["template"]:
        params.chat_template = Path(launch["template"]).read_text(encoding="utf-8")
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = params.endpoint_slots = params.warmup = False
    params.verbosity = 1  # Errors only.
    params.cache_ram_mib = 1024  # For the prompts of earlier requests. The default is 8 GiB.
    server = xllamacpp.Server(params)
    print(server.listening_address, file=answer, flush=True)
    watcher.join()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main()
