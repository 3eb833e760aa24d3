"""The `retinue` command. Each subcommand's module is imported only when it is used."""

from importlib import import_module
from typing import Any

import click

from retinue.errors import RetinueError

REJECTED = 2
CTRL_C = 130
_MODULES = {
    "run": "run",
    "workflow": "workflows",
    "flow": "flows",
    "ls": "reading",
    "show": "reading",
    **dict.fromkeys(("wait", "tail", "steer", "answer", "pause", "resume", "interrupt", "cancel"), "control"),
    "notices": "control",
    "export": "control",
    "diff": "work",
    "apply": "work",
    "undo": "work",
    "discard": "work",
    "gc": "work",
    **dict.fromkeys(("mail", "todo", "goal"), "teams"),
    "top": "watching",
    "report": "watching",
    "stats": "reading",
    "mcp": "serving",
    "pi": "serving",
    "worker": "worker",
    "agents": "profiles",
    "trust": "profiles",
    "doctor": "doctor",
    "completion": "completing",
    "demo": "demo",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"retinue.cli.{_MODULES[cmd_name]}"), cmd_name) if cmd_name in _MODULES else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (RetinueError, OSError) as error:
            from retinue.cli.terminal import tell

            tell(f"retinue: {error}")
            ctx.exit(REJECTED if isinstance(error, RetinueError) else 1)
        except KeyboardInterrupt:
            ctx.exit(CTRL_C)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="retinue")
def retinue() -> None:
    """Hand work to many coding agents. Try `retinue demo`: it needs no key."""
