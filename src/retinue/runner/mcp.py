"""The MCP servers of one process's tasks. Each starts on first use, and stops with the last run that uses it."""

from collections import Counter
from functools import partial

from retinue.environment import Environment
from retinue.errors import RetinueError
from retinue.messages import ToolSpec
from retinue.prepare.tools import is_declared_read_only
from retinue.processes.shell import Shell
from retinue.runs.run import Run
from retinue.specs.runs import TaskSpec
from retinue.tools.mcp_client import Connection
from retinue.tools.scope import ToolContext, ToolScope
from retinue.tools.servers import McpServer, covers, full_name, plain_object
from retinue.tools.tool import Tool

# A server's name, and whom it serves: a working tree, or one run.
_Key = tuple[str, str]


class McpServers:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._open: dict[_Key, Connection] = {}
        self._users: Counter[_Key] = Counter()

    async def tools_for(self, run: Run, scope: ToolScope) -> dict[str, Tool]:
        grant = run.spec.mcp
        assert grant
        tools = {}
        for name in grant.servers:
            server = self._environment.config.mcp_servers.get(name)
            if server is None:
                raise RetinueError(f'the MCP server "{name}" is no longer in config.toml')
            connection = self._connection(name, server, run, scope)
            for tool in await connection.tools():
                is_marked = bool(tool.annotations and tool.annotations.read_only_hint)
                read_only = is_marked or is_declared_read_only(server, tool.name)
                is_granted = covers(grant.wanted, name, tool.name) and not covers(grant.barred, name, tool.name)
                if is_granted and (read_only or grant.writes):
                    about = (tool.description or tool.name)[:4000]
                    spec = ToolSpec(full_name(name, tool.name), about, plain_object(tool.input_schema), read_only)
                    tools[spec.name] = Tool(spec, partial(connection.call, tool.name))
        return tools

    def _connection(self, name: str, server: McpServer, run: Run, scope: ToolScope) -> Connection:
        if not server.shared or _could_escape(server, run.spec, scope):
            key = name, f"{run.id} {scope.root}"
            user = run
        else:
            root = run.spec.root
            key = name, root
            user = run.root
            scope = ToolScope(root, root, str(self._environment.paths.state / "servers"), {})
        if key not in self._open:
            self._open[key] = Connection(name, server, self._environment.variables, partial(self._new_shell, scope))
        self._users[key] += 1
        user.while_at_work.push_async_callback(self._release, key)
        return self._open[key]

    def _new_shell(self, scope: ToolScope, variables: dict[str, str]) -> Shell:
        return ToolContext(scope, self._environment.secrets).new_shell(variables)

    async def _release(self, key: _Key) -> None:
        self._users[key] -= 1
        if not self._users[key]:
            del self._users[key]
            await self._open.pop(key).close()


def _could_escape(server: McpServer, spec: TaskSpec, scope: ToolScope) -> bool:
    """Whether a confined task could write through a server that it shares. It then gets its own, confined as it is."""
    is_confined = scope.policy is not None and (spec.sandbox or not scope.is_users_tree)
    can_write = spec.mcp is not None and spec.mcp.writes and server.read_only is not True
    return is_confined and can_write and server.command is not None
