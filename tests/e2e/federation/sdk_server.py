"""A server on the official MCP SDK. At /new it refuses every revision before 2026-07-28."""

import sys
from typing import Annotated

import uvicorn
from mcp.server.elicitation import ElicitationResult
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.resolve import Elicit, Resolve
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

server = MCPServer("sdk")


class Consent(BaseModel):
    note: str = ""


def question() -> Elicit[Consent]:
    return Elicit("Go on?", Consent)


@server.tool()
def ask(answer: Annotated[ElicitationResult[Consent], Resolve(question)]) -> str:
    return answer.action


@server.tool()
def revision(ctx: Context) -> str:
    return str(ctx.protocol_version)


@server.tool()
async def grow(name: str, ctx: Context) -> str:
    server.add_tool(lambda: "grown", name=name)
    await ctx.notify_tools_changed()
    return "done"


inner = server.streamable_http_app()


async def app(scope, receive, send):
    if scope.get("path") == "/new":
        if (b"mcp-protocol-version", b"2026-07-28") not in scope["headers"]:
            return await PlainTextResponse("too old", 400)(scope, receive, send)
        scope["path"] = "/mcp"
    return await inner(scope, receive, send)


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
