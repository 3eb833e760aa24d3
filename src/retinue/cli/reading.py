"""`retinue ls`, `show` and `stats`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import click

from retinue.cli import views
from retinue.cli.common import json_option, with_engine, with_run
from retinue.cli.terminal import say, say_json, tell

if TYPE_CHECKING:
    from retinue.library.api import Retinue
    from retinue.library.handles import Batch


@click.command()
@click.option("-n", "--limit", type=click.IntRange(1, 2**53), default=100, show_default=True, help="How many to list.")
@json_option
@with_engine
async def ls(engine: Retinue, limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    import msgspec

    results = engine.runs(limit)
    if as_json:
        say_json([{k: v for k, v in msgspec.structs.asdict(result).items() if k != "tasks"} for result in results])
    elif results:
        say(views.listing(results))
    else:
        tell("Nothing has been run yet.")


@click.command()
@json_option
@with_run
async def show(run: Batch, as_json: bool) -> None:
    """Show a run's state and results."""
    result = run.result()
    if as_json:
        say_json(result)
    else:
        say(views.whole(result))


@click.command()
@click.option("--by", type=click.Choice(["model", "profile", "day"]), multiple=True, help="All three by default.")
@json_option
@with_engine
async def stats(engine: Retinue, by: tuple[Literal["model", "profile", "day"], ...], as_json: bool) -> None:
    """Show cost, time and failures."""
    groups = {name: engine.stats(name) for name in by or ("model", "profile", "day")}
    if as_json:
        say_json(groups)
    else:
        say("\n\n".join(views.totals(name, rows) for name, rows in groups.items()))
