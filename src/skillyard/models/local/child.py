"""The program that hosts llama.cpp, so that its logs and aborts stay out of Skillyard's process.

It reads one line of settings from stdin and writes its address to stdout. It ends when stdin
closes, which the kernel sees to however the parent ends.
"""

import fcntl
import json
import os
import select
import sys
from pathlib import Path


def main() -> None:
    config, key = json.loads(sys.stdin.buffer.readline())
    _end_with_stdin()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever llama.cpp prints goes to the log.

    # Its threads spin while they wait for each other, and on a busy machine starve the slowest.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = config["model"]
    params.n_ctx = config["context"]
    if config["template"]:
        params.chat_template = Path(config["template"]).read_text(encoding="utf-8")
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = params.endpoint_slots = params.warmup = False
    params.verbosity = 1  # Errors only.
    params.cache_ram_mib = 1024  # For the prompts of earlier requests. The default is 8 GiB.
    params.n_batch = params.n_ubatch = 128  # Between batches it reports progress, and can stop.
    server = xllamacpp.Server(params)
    print(server.listening_address, file=answer, flush=True)
    os.read(0, 1)
    os._exit(0)


def _end_with_stdin() -> None:
    """Have Linux end us with SIGIO: loading holds the GIL, so no thread could watch meanwhile."""
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([0], [], [], 0)[0]:  # It has closed already.
        sys.exit()


if __name__ == "__main__":
    main()
