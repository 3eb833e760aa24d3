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
from retinue.environment import Environment
from retinue.host_services import COMMAND_LINE, HostServices
from retinue.processes.runtime import run_async
from retinue.types import State
from retinue.upkeep.owners import Owner

_ORDER = "RETINUE_DETACHED"


def hand_over(environment: Environment, owner: Owner, run_id: str) -> None:
    """Start the process. Both hold the owner's lock for a moment, so the run never looks abandoned."""
    order = {
        "run": run_id,
        "owner": owner.id,
        "lock": owner.fileno(),
        "settings": msgspec.to_builtins(environment.overrides),
        "home": str(environment.paths.home),
        "state": str(environment.paths.state),
    }
    env = {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ} | dict(environment.variables)
    env[_ORDER] = json.dumps(order)
    # The shell exits at once, so the caller has no child to wait for. -P keeps the project off Python's path.
    argv = ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", "-m", __spec__.name]
    nothing = subprocess.DEVNULL
    subprocess.run(
        argv,
        cwd=environment.paths.project.cwd,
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
    engine = Engine(Environment(paths, env, order["settings"], HostServices(COMMAND_LINE)))
    try:
        engine.recovery.owner = Owner(paths.state, order["owner"], order["lock"])
        [run] = engine.supervisor.activate(engine.resumer.stored_tree(order["run"], {}, {}))
        asyncio.get_running_loop().add_signal_handler(
            signal.SIGTERM, run.stop, State.INTERRUPTED, "its process was told to end"
        )
        engine.start(run)
        await run.wait()
    except Exception as error:
        engine.environment.diagnostics.log("detached owner failed", order["run"], error)
    finally:
        await engine.close()


if __name__ == "__main__":
    run_async(_own)
