"""MCP servers for tests to call: local scripts, and ASGI apps on loopback."""

import socket
import threading
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from tests.support.model_server import call

TINY = str(Path(__file__).with_name("mcp_tiny.py"))
SDK_SERVER = str(Path(__file__).with_name("mcp_sdk_server.py"))


def tiny(*arguments, **more):
    """The settings of a local server that needs no package."""
    return {"command": "python", "args": [TINY, *arguments], **more}


def mcp_call(server, tool, **arguments):
    return call("mcp_call", server=server, tool=tool, arguments=arguments)


@contextmanager
def serving(make_app, port=0):
    """Serves `make_app(origin)` on a thread, and gives that origin."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(make_app(origin), log_config=None, timeout_graceful_shutdown=0.2)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield origin
        finally:
            server.should_exit = True
            thread.join()
