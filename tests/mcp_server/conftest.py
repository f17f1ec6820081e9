import pytest

from tests.mcp_server.clients import ERAS, over_http, over_stdio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=[(way, era) for way in ("stdio", "http") for era in ERAS], ids="-".join)
def connect(request, rig, served):
    """Opens a client, over each transport in each era of the protocol."""
    way, era = request.param
    if way == "stdio":
        return lambda **more: over_stdio(rig, era=era, **more)
    return lambda **more: over_http(served.start(), era=era, **more)
