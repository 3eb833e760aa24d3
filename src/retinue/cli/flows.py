"""`retinue flow`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from retinue.cli.common import detach_option, json_option, on_option, slots_option, with_engine
from retinue.errors import RetinueError

if TYPE_CHECKING:
    from retinue.library.api import Retinue


@click.command(short_help="Implement units in parallel, and merge each once it is validated.")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--continue", "blocked", metavar="RUN", help="Give a blocked flow's unit its one repair.")
@click.option("--guidance", metavar="TEXT", help="What the implementer should do about it.")
@click.option("--model-class", metavar="CLASS", help="Another class of model for the repair.")
@detach_option
@slots_option
@on_option
@json_option
@with_engine
async def flow(
    engine: Retinue,
    file: Path | None,
    blocked: str | None,
    guidance: str | None,
    model_class: str | None,
    detach: bool,
    as_json: bool,
) -> int:
    """Run the units of a YAML or JSON FILE, and fast-forward your branch to each that passes."""
    from retinue.cli.waiting import show_started, wait_and_show
    from retinue.specs.units import read_units

    if file and not (blocked or guidance or model_class):
        run = await engine.flow(read_units(file), detach=detach, ignoring=[file.resolve()])
    elif guidance and not file:
        run = await engine.continue_flow(guidance, run=blocked, model_class=model_class, detach=detach)
    else:
        raise RetinueError("give a FILE, or --continue RUN --guidance TEXT")
    return show_started(run.result(), as_json=as_json) if detach else await wait_and_show(run, as_json=as_json)
