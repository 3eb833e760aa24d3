"""`retinue mcp`, and the bridge that the Pi extension starts."""

import os
import signal
from pathlib import Path

import click

from retinue.errors import RetinueError
from retinue.processes.runtime import run_async

_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True)


@click.command(short_help="Serve the tools to an MCP host.")
@click.option("--tools", metavar="SET,...", help="delegate (the default), subagent, roles or hub.")
@click.option("--project", type=_FOLDER, help="The project; by default, the one that the server starts in.")
@click.option(
    "--allow", type=_FOLDER, multiple=True, help="Another folder that tasks may use, in place of allowed_dirs."
)
@click.option("--read-only", is_flag=True, help="No child may edit, or run a command.")
def mcp(tools: str | None, project: str | None, allow: tuple[str, ...], read_only: bool) -> None:
    """Serve the tools to an MCP host, over stdio."""
    if project is None and Path.home().resolve().is_relative_to(Path.cwd()):
        raise RetinueError(f"started in {Path.cwd()}, which would open all your files to children; pass --project DIR")
    run_async(lambda: _serve(_names(tools), project or ".", allow, read_only))


@click.command(hidden=True)
@click.option("--tools")
def pi(tools: str | None) -> None:
    """Serve the Pi extension, over stdio."""
    from retinue.hosts.pi.bridge import serve

    run_async(lambda: serve(_names(tools)))


def _names(tools: str | None) -> list[str] | None:
    return [name.strip() for name in tools.split(",")] if tools else None


async def _serve(tools: list[str] | None, project: str, allow: tuple[str, ...], read_only: bool) -> None:
    import asyncio

    from retinue.hosts.ceiling import rights_of_host
    from retinue.hosts.mcp_server import McpServer, explain
    from retinue.library.api import open
    from retinue.surfaces.desk import Desk
    from retinue.surfaces.surface import Caller

    async with open(project, allowed_dirs=allow or None) as engine:
        caller = Caller(engine, rights_of_host(engine, "read" if read_only else "exec"), explain=explain)
        serving, told_to_end = asyncio.create_task(McpServer(Desk(caller, tools)).serve()), asyncio.Event()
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
