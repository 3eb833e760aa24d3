"""The MCP servers of an engine's tasks. Each starts on first use, and stops with the last run that uses it."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from retinue.errors import RetinueError
from retinue.messages import ToolSpec
from retinue.processes.shell import Shell
from retinue.runs.run import Run
from retinue.tools.mcp_client import Connection
from retinue.tools.scope import ToolContext, ToolScope
from retinue.tools.servers import covers, full_name, plain_object
from retinue.tools.tool import Tool

if TYPE_CHECKING:
    from retinue.engine import Engine


class Connections:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._open: dict[tuple[str, str], Connection] = {}
        self._users: Counter[tuple[str, str]] = Counter()

    async def tools_for(self, run: Run, scope: ToolScope) -> dict[str, Tool]:
        assert run.job.mcp
        grant, tools = run.job.mcp, {}
        for name in grant.servers:
            if (server := self._engine.config.mcp_servers.get(name)) is None:
                raise RetinueError(f'the MCP server "{name}" is no longer in config.toml')
            connection = self._connection(name, run, scope)
            for tool in await connection.tools():
                declared = server.read_only is True or tool.name in (server.read_only or ())
                read_only = declared or bool(tool.annotations and tool.annotations.read_only_hint)
                if (
                    covers(grant.wanted, name, tool.name)
                    and not covers(grant.barred, name, tool.name)
                    and (read_only or grant.writes)
                ):
                    about = (tool.description or tool.name)[:4000]
                    spec = ToolSpec(full_name(name, tool.name), about, plain_object(tool.input_schema), read_only)
                    tools[spec.name] = Tool(spec, partial(connection.call, tool.name))
        return tools

    def _connection(self, name: str, run: Run, scope: ToolScope) -> Connection:
        """A program that could write is not shared by a confined task: it gets its own, confined like its shell."""
        engine, job = self._engine, run.job
        server = engine.config.mcp_servers[name]
        is_confined = scope.policy is not None and (job.sandbox or not scope.is_users_tree)
        could_escape = is_confined and server.command and job.mcp and job.mcp.writes and server.read_only is not True
        is_private = could_escape or not server.shared
        key = name, f"{run.id} {scope.root}" if is_private else job.root
        if key not in self._open:
            home = scope if is_private else ToolScope(job.root, job.root, str(engine.paths.state / "servers"), {})

            def new_shell(env: dict[str, str]) -> Shell:
                return ToolContext(home, engine.secrets).new_shell(env)

            self._open[key] = Connection(name, server, engine.env, new_shell)
        self._users[key] += 1
        (run.while_at_work if is_private else run.root.while_at_work).push_async_callback(self._release, key)
        return self._open[key]

    async def _release(self, key: tuple[str, str]) -> None:
        self._users[key] -= 1
        if not self._users[key]:
            del self._users[key]
            await self._open.pop(key).close()
