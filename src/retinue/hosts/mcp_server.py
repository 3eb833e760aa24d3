"""The MCP server, over stdio."""

import asyncio
import os
import signal
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from typing import Any

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from retinue.errors import MissingKey, RetinueError
from retinue.hosts.ceiling import permissions_of_host
from retinue.library.api import open
from retinue.surfaces.rendering import MAX_BYTES
from retinue.surfaces.router import ToolRouter
from retinue.surfaces.surface import Call, Caller
from retinue.texts import one_line

# Hosts give up on a call that shows no progress.
PROGRESS_SECONDS = 2.0
_Context = ServerRequestContext[Any, Any]


def explain(error: RetinueError) -> str:
    if isinstance(error, MissingKey):
        return f"{error}. MCP hosts often pass a server almost no environment; ask the user to add it to this server"
    return str(error)


class McpEndpoint:
    def __init__(self, router: ToolRouter) -> None:
        self._router = router
        self._has_host = False

    async def serve(self) -> None:
        """Serve until the host closes stdin."""
        server = Server("retinue", version=version("retinue"), on_list_tools=self._list, on_call_tool=self._call)
        relay, relayed = anyio.create_memory_object_stream[Any]()
        async with stdio_server() as (incoming, outgoing), anyio.create_task_group() as group:
            group.start_soon(server.run, relayed, outgoing, server.create_initialization_options())
            async with relay, incoming:
                async for message in incoming:
                    await relay.send(message)
                # The SDK now cancels the open calls, just as it would at the host's request.
                self._router.caller.gone = True

    async def _meet(self, context: _Context) -> None:
        if not self._has_host:
            self._has_host = True
            client = context.session.client_params
            self._router.caller.engine.host.name = f"mcp {one_line(client.client_info.name, 100) if client else 'host'}"
            await self._router.open()

    async def _list(self, context: _Context, _: object) -> types.ListToolsResult:
        await self._meet(context)
        tools = [
            types.Tool(name=t.name, description=t.description, input_schema=t.parameters) for t in self._router.tools()
        ]
        return types.ListToolsResult(tools=tools)

    async def _call(self, context: _Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        await self._meet(context)
        call = Call(params.name, params.arguments or {})
        progress = asyncio.create_task(self._show_progress(context, call))
        try:
            answer = await self._router.call(call)
        finally:
            progress.cancel()
        text = answer.text
        # A server cannot start a host's turn, so what has settled meanwhile rides along.
        with suppress(RetinueError):
            text = "\n\n".join(
                filter(None, [text, await self._router.news(MAX_BYTES - len(text.encode())), *self._router.reminders()])
            )
        content: list[Any] = [types.TextContent(text=text)]
        return types.CallToolResult(content=content, is_error=answer.error, _meta={"retinue/details": answer.details})

    async def _show_progress(self, context: _Context, call: Call) -> None:
        for beat in count(1):
            await asyncio.sleep(PROGRESS_SECONDS)
            with suppress(RetinueError):
                await context.session.report_progress(beat, message=self._router.progress(call))


async def serve(tools: list[str] | None, project: str, allow: tuple[str, ...], *, read_only: bool) -> None:
    async with open(project, allowed_dirs=allow or None) as engine:
        caller = Caller(engine, permissions_of_host(engine, "read" if read_only else "exec"), explain=explain)
        serving = asyncio.create_task(McpEndpoint(ToolRouter(caller, tools)).serve())
        told_to_end = asyncio.Event()
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            asyncio.get_running_loop().add_signal_handler(number, told_to_end.set)
        serving.add_done_callback(lambda _: told_to_end.set())
        await told_to_end.wait()
        caller.gone = True
    if not serving.done():  # the SDK reads stdin on a thread, which nothing can wake
        os._exit(0)
    try:
        serving.result()
    except* BrokenPipeError:  # the host went without waiting for an answer
        pass
