"""The variables that send a command's HTTP clients to the proxy."""

from collections.abc import Iterable

from skillyard.sandbox.network.hosts import names_loopback

PROXY_HOST, PROXY_PORT = "127.0.0.1", 61_080
"""Only a command knows this address: nothing listens there on the host. It is past the ports that
the kernel hands out, and none that a skill's own server is likely to want."""


def proxy_variables(hosts: Iterable[str], *, has_own_loopback: bool) -> dict[str, str]:
    url = f"http://{PROXY_HOST}:{PROXY_PORT}"
    # A command can still call a server that it started, unless the user gave it the host's.
    own = "localhost,127.0.0.1,::1" if has_own_loopback and not names_loopback(hosts) else ""
    variables = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": own}
    variables |= {name.upper(): value for name, value in variables.items()}
    return variables | {"NODE_USE_ENV_PROXY": "1"}
