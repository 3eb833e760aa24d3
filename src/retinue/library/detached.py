"""A process that owns one run and exits when it settles. The caller admits the run, and hands its lock over."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from retinue.config.paths import Paths
from retinue.engine import Engine
from retinue.processes.runtime import run_async
from retinue.programs.registry import start_program
from retinue.records.notices import COMMAND_LINE
from retinue.runs import admission
from retinue.runs import resume as reopening
from retinue.types import State
from retinue.upkeep.owners import Owner

_ORDER = "RETINUE_DETACHED"


def hand_over(engine: Engine, owner: Owner, run_id: str) -> None:
    """Both processes hold the owner's lock for a moment, so the run never looks abandoned."""
    order = {
        "run": run_id,
        "owner": owner.id,
        "lock": owner.fileno(),
        "settings": msgspec.to_builtins(engine.overrides),
    }
    order |= {"home": str(engine.paths.home), "state": str(engine.paths.state)}
    env = {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ} | dict(engine.env)
    env |= {_ORDER: json.dumps(order)}
    # The shell exits at once, so the caller has no child to wait for. -P keeps the project off Python's path.
    argv = ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", "-m", __spec__.name]
    nothing = subprocess.DEVNULL
    subprocess.run(
        argv,
        cwd=engine.paths.project.cwd,
        env=env,
        pass_fds=[owner.fileno()],
        start_new_session=True,
        stdin=nothing,
        stdout=nothing,
        stderr=nothing,
    )
    owner.let_go()


async def _own() -> None:
    order = json.loads(os.environ.pop(_ORDER))
    env = dict(os.environ)
    paths = replace(Paths.find(Path.cwd(), env), home=Path(order["home"]), state=Path(order["state"]))
    engine = Engine(paths, env, order["settings"], COMMAND_LINE)
    try:
        engine.owner = Owner(engine.paths.state, order["owner"], order["lock"])
        run = admission.activate(engine, reopening.stored(engine, order["run"], {}, {}))[0]
        asyncio.get_running_loop().add_signal_handler(
            signal.SIGTERM, run.stop, State.INTERRUPTED, "its process was told to end"
        )
        start_program(run)
        await run.wait()
    except Exception as error:
        engine.diagnostics.log("detached owner failed", order["run"], error)
    finally:
        await engine.close()


if __name__ == "__main__":
    run_async(_own)
