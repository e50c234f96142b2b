"""Drives `hermes mcp serve` with the official MCP SDK, as another agent would.

Usage: mcp_client.py HERMES
"""

import asyncio
import json
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters

READING = {"memory_read", "session_search", "skills_list", "skill_view"}


def connect(*flags: str) -> Any:
    server = StdioServerParameters(
        command=sys.argv[1], args=["mcp", "serve", *flags], env=dict(os.environ)
    )
    return Client(server)


async def call(client: Any, tool: str, /, **arguments: Any) -> str:
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return str(result.content[0].text)


async def main() -> None:
    async with asyncio.timeout(240), connect() as client:
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools} == READING
        assert all(tool.annotations.read_only_hint for tool in tools)
        assert "Prefers metric units" in await call(client, "memory_read")
        found = json.loads(await call(client, "session_search", query="lighthouse"))
        [hit] = found["results"]
        read = await call(client, "session_search", session_id=hit["session_id"])
        assert "Noted." in read
        assert "brew-tea" in await call(client, "skills_list", query="tea")
        assert "Warm the pot" in await call(client, "skill_view", name="brew-tea")
        assert (await client.call_tool("skill_view", {"name": 7})).is_error

    async with asyncio.timeout(240), connect("--allow-writes") as client:
        await call(client, "memory", action="add", target="user", content="Has a cat")
        patch = {"old_string": "Warm the pot", "new_string": "Chill the pot"}
        made = await call(
            client, "skill_manage", action="patch", name="brew-tea", **patch
        )
        assert json.loads(made)["proposal"]


asyncio.run(main())
