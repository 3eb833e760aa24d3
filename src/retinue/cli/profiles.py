"""`retinue agents` and `retinue trust`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from retinue.cli import views
from retinue.cli.common import json_option, with_engine
from retinue.cli.terminal import say, say_json, tell
from retinue.texts import one_line

if TYPE_CHECKING:
    from retinue.library.api import Retinue


@click.command(short_help="List the profiles that tasks can name.")
@click.argument("name", required=False)
@json_option
@with_engine
async def agents(engine: Retinue, name: str | None, as_json: bool) -> None:
    """List the profiles that tasks can name, or show what the one called NAME resolves to."""
    if name is not None:
        facts = engine.describe(name)
        shown = (
            (key, ", ".join(value) if isinstance(value, list) else str(value)) for key, value in facts.items() if value
        )
        return say_json(facts) if as_json else say(views.table([(f"{key}:", value) for key, value in shown]))
    from retinue.prepare.catalog import roster

    found, notes = roster(engine.core)
    for note in notes:
        tell(f"note: {note}")
    if as_json:
        keys = "name", "description", "tools", "source", "shadows"
        return say_json([{key: getattr(p, key) for key in keys} | {"model": next(iter(p.models), None)} for p in found])
    rows = [("NAME", "TOOLS", "MODEL", "SOURCE", "DESCRIPTION")]
    for profile in found:
        source = profile.source + "".join(f" (shadows {other})" for other in profile.shadows)
        tools, model = ",".join(profile.tools) or "none", ",".join(profile.models) or "-"
        rows.append((profile.name, tools, model, source, one_line(profile.description, 80)))
    say(views.table(rows))


@click.command(short_help="Use this project's own config, profiles, skills and workflows.")
@click.option("--revoke", is_flag=True, help="Stop using them.")
@with_engine
async def trust(engine: Retinue, revoke: bool) -> None:
    """Use this project's own config, profiles, skills and workflows, as they are now.

    A file that changes needs trust again.
    """
    paths = engine.trust(revoke=revoke)
    if not paths:
        return say(f"{engine.core.paths.project.root} has no config, profiles or skills of its own.")
    say("\n".join(["No longer trusted:" if revoke else "Trusted:", *(f"  {path}" for path in paths)]))
