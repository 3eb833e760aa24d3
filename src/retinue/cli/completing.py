"""Shell completion."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem, get_completion_class

from retinue.errors import RetinueError

if TYPE_CHECKING:
    from retinue.library.api import Retinue

Choices = Callable[["Retinue", click.Context], Iterable[tuple[str, str]]]


def _completer(choices: Choices) -> Callable[[click.Context, click.Parameter, str], list[CompletionItem]]:
    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
        import asyncio
        import re

        from retinue.library.api import open
        from retinue.texts import inert, one_line

        async def look() -> list[tuple[str, str]]:
            async with open() as engine:
                return list(choices(engine, ctx))

        try:
            found = asyncio.run(look())
        except (RetinueError, OSError):
            return []
        # The shell would split or expand any other name.
        plain = (each for each in found if each[0].startswith(typed) and re.fullmatch(r"[\w.-]+", each[0]))
        return [CompletionItem(name, help=inert(one_line(about, 60))) for name, about in plain]

    return complete


@_completer
def runs(engine: "Retinue", ctx: click.Context) -> Iterable[tuple[str, str]]:
    return ((run.id, f"{run.state} {run.title}") for run in engine.runs(30))


@_completer
def tasks(engine: "Retinue", ctx: click.Context) -> Iterable[tuple[str, str]]:
    run = engine.get(ctx.params.get("run") or next(iter(ctx.args), ""))
    return ((task.name, task.title) for task in engine.monitor.children(run.id))


@_completer
def agents(engine: "Retinue", ctx: click.Context) -> Iterable[tuple[str, str]]:
    return ((profile.name, profile.description) for profile in engine.agents())


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, runs and agents."""
    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "retinue", "_RETINUE_COMPLETE").source())
