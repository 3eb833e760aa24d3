"""`retinue top` and `retinue report`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from retinue.cli.common import with_engine, with_run
from retinue.errors import RetinueError

if TYPE_CHECKING:
    from retinue.library.api import Retinue
    from retinue.library.handles import Batch


@click.command()
@with_engine
async def top(engine: Retinue) -> int | None:
    """Watch and steer every run on this machine."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise RetinueError("top needs a terminal; for a script, use `retinue ls --json` or `retinue tail --json`")
    from retinue.cli.dashboard.app import Dashboard

    await (dashboard := Dashboard(engine)).run_async()
    return dashboard.return_code


@click.command()
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write here, not to stdout.")
@with_run
async def report(run: Batch, output: Path | None) -> None:
    """Write a run as one self-contained HTML page."""
    page = (await run.report()).encode()
    (output.write_bytes if output else sys.stdout.buffer.write)(page)
