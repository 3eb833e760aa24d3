"""`retinue mcp`, and the bridge that the Pi extension starts."""

from pathlib import Path

import click

from retinue.errors import RetinueError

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
    from retinue.hosts.mcp_server import serve
    from retinue.processes.runtime import run_async

    run_async(lambda: serve(_names(tools), project or ".", allow, read_only=read_only))


@click.command(hidden=True)
@click.option("--tools")
def pi(tools: str | None) -> None:
    """Serve the Pi extension, over stdio."""
    from retinue.hosts.pi.bridge import serve
    from retinue.processes.runtime import run_async

    run_async(lambda: serve(_names(tools)))


def _names(tools: str | None) -> list[str] | None:
    return [name.strip() for name in tools.split(",")] if tools else None
