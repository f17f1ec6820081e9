"""The official MCP client, on `skillyard mcp` or on a server's /mcp."""

import os
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.extensions.skills.client import SkillsClientExtension

ERAS = {"sessions": "legacy", "stateless": "auto"}


def over_stdio(rig, *flags, era="stateless", cwd=None, **more):
    program, *arguments = rig.command("mcp", "--skills-dir", rig.skills, *flags)
    server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ), cwd=cwd)
    return _client(server, era, **more)


@asynccontextmanager
async def over_http(served, token=None, era="stateless", **more):
    headers = {"authorization": f"Bearer {token or served.token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        _client(
            streamable_http_client(f"{served.url}/mcp", http_client=http), era, **more
        ) as client,
    ):
        yield client


def _client(server, era, **more):
    return Client(server, mode=ERAS[era], extensions=[SkillsClientExtension()], **more)


async def call(client, name, **arguments):
    return await client.call_tool(name, arguments)


def text_of(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


def links_of(result):
    return {block.name: block for block in result.content if block.type == "resource_link"}
