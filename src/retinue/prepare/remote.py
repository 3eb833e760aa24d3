"""What a task must be like to run on a worker."""

from importlib.util import find_spec

from retinue.config.settings import Config
from retinue.errors import RetinueError
from retinue.prepare.tools import Grant
from retinue.profiles.profile import Profile
from retinue.types import WorkspaceKind


def queue_for(on: str, config: Config) -> str | None:
    if on == "local":
        return None
    check_installed()
    return on.partition(":")[2] or config.temporal.queue


def check_installed() -> None:
    if find_spec("temporalio") is None:
        raise RetinueError("workers need Temporal; install Retinue with its extra, as `retinue[temporal]`")


def check_remote(workspace: WorkspaceKind, profile: Profile, tools: Grant) -> None:
    if workspace != "isolated":
        raise RetinueError(f"a worker cannot reach your tree, so it has no {workspace} workspace; use isolated")
    if tools.functions:
        raise RetinueError(f"a worker cannot call the Python function {next(iter(tools.functions))}; run this locally")
    if profile.command:
        raise RetinueError(f'"{profile.name}" is an external agent, which cannot run on a worker; run this locally')
    if tools.mcp and tools.mcp.writes:
        raise RetinueError("an MCP server runs here, away from a worker's files; grant only tools that are read_only")
