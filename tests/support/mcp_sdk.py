"""A server made with the SDK, on the current protocol. Given a port, it speaks HTTP on loopback."""

import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import MCPError
from mcp_types import HEADER_MISMATCH, InputRequiredResult
from pydantic import BaseModel
from starlette.responses import Response

KEY = "Bearer open-sesame"
server = MCPServer("shop", log_level="CRITICAL")


class Order(BaseModel):
    number: int
    late: bool


def note(effect):
    with Path("effects").open("a") as effects:
        effects.write(effect + "\n")


@server.tool()
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def order(number: int) -> Order:
    return Order(number=number, late=True)


@server.tool()
def long(size: int) -> str:
    return "x" * size


@server.tool()
async def pay(item: str) -> str:
    note(f"pay {item}")
    while Path(f"hold pay {item}").exists():
        await anyio.sleep(0.01)
    return f"paid {item}"


@server.tool()
def mismatch() -> str:
    note("mismatch")
    raise MCPError(HEADER_MISMATCH, "The headers do not match.")


@server.tool()
def again() -> InputRequiredResult:
    note("again")
    return InputRequiredResult(request_state="once more")


@server.tool()
async def grow(name: str, context: Context) -> str:
    server.add_tool(lambda: "new", name=name)
    await context.notify_tools_changed()
    return "grown"


def behind_a_gateway(app):
    """It wants a key. While a file `status` exists, it answers calls with that status."""

    async def gateway(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] == "http" and headers.get(b"authorization") != KEY.encode():
            return await Response(status_code=401)(scope, receive, send)
        if headers.get(b"mcp-method") == b"tools/call" and Path("status").exists():
            note("gateway")
            return await Response(status_code=int(Path("status").read_text()))(scope, receive, send)
        return await app(scope, receive, send)

    return gateway


if sys.argv[1:]:
    app = behind_a_gateway(server.streamable_http_app())
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")
else:
    server.run()
