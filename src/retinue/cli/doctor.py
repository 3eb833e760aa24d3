"""`retinue doctor`."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from retinue import wording
from retinue.cli import views
from retinue.cli.common import with_engine
from retinue.cli.terminal import say
from retinue.errors import RetinueError

if TYPE_CHECKING:
    from retinue.engine import Engine
    from retinue.library.api import Retinue

_OLDEST_GIT = (2, 38)


@click.command(short_help="Check the set-up.")
@click.option("--ping", is_flag=True, help="Also run one tiny task on the default model.")
@with_engine
async def doctor(engine: Retinue, ping: bool) -> int:
    """Check the set-up, and say how to mend what is wrong. Nothing is contacted without --ping."""
    checks: list[Callable[[Engine], str]] = [_git, _search, _confinement, _store, _config, _model, _profiles]
    rows = []
    for check in checks:
        try:
            rows.append(("ok", check.__name__[1:], check(engine.core)))
        except RetinueError as error:
            rows.append(("FAIL", check.__name__[1:], str(error)))
    if ping and all(row[0] == "ok" for row in rows):
        from retinue.types import Task

        result = await engine.run(Task("Reply with the word ok.", tools=[], system_prompt=""))
        rows.append(
            ("FAIL", "ping", result.reason) if result.reason else ("ok", "ping", wording.spending(result.usage))
        )
    say(views.table(rows))
    return int(any(row[0] != "ok" for row in rows))


def _git(engine: Engine) -> str:
    import subprocess

    version = subprocess.run(["git", "version"], capture_output=True, text=True).stdout if shutil.which("git") else ""
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        raise RetinueError(f"{version.strip() or 'not found'}; install Git {'.'.join(map(str, _OLDEST_GIT))} or newer")
    return version.strip()


def _search(engine: Engine) -> str:
    return shutil.which("rg") or "git grep (ripgrep is faster, and is used if it is on PATH)"


def _confinement(engine: Engine) -> str:
    from retinue.processes.confinement import method, require_method

    if engine.config.sandbox is not False:
        require_method()
        return str(method())
    return f"{method()}, but not in your own tree (sandbox = false)" if method() else "none (sandbox = false)"


def _store(engine: Engine) -> str:
    engine.store.check()
    return str(engine.store.path)


def _config(engine: Engine) -> str:
    path = engine.paths.config_file
    return "; ".join([str(path) if path.exists() else f"defaults (there is no {path})", *engine.config_notes])


def _model(engine: Engine) -> str:
    from retinue.config.routing import choose

    name = choose([], engine.config, engine.models.endpoint).model
    for fallback in engine.config.fallback_models:
        choose([fallback], engine.config, engine.models.endpoint)
    provider = engine.models.endpoint(name).provider
    address = re.sub(r"//[^/]*@", "//", provider.base_url)
    return f"{name} at {address} ({provider.api}); price {'known' if engine.models.has_price(name) else 'unknown'}"


def _profiles(engine: Engine) -> str:
    from retinue.prepare.catalog import roster

    found, notes = roster(engine)
    return "; ".join([wording.counted(len(found), "profile"), *notes])
