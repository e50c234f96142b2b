"""An MCP server on the official SDK. Given a port, it serves HTTP there instead of stdio."""

import os
import socket
import sys

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def variable(name: str) -> str:
    """Show an environment variable."""
    return os.environ.get(name, "unset")


def header(name: str, context: Context) -> str:
    """Show a header of this request."""
    request = context.request_context.request
    return str(request.headers.get(name, "unset")) if request else "unset"


async def stall() -> None:
    """Never answer."""
    await anyio.sleep_forever()


def crash() -> None:
    """End the server in the middle of a call."""
    os._exit(1)


server = MCPServer("example")
for tool in (add, variable, header, stall, crash):
    server.add_tool(tool)

if len(sys.argv) == 1:
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
    uvicorn.Server(config).run([listener])
