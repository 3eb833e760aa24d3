"""Lands a run again and again, each time with a fault at one step later, and prints what recovery made of it.

Usage: faulty_landing.py FAULT RUN. A step is any change to the disk, or any program started, from staging onwards.
"""

import asyncio
import errno
import json
import os
import signal
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import retinue
import retinue.upkeep.cleanup
from retinue.workspace import disk

FAULT, RUN = sys.argv[1:]
STEPS = {"os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "subprocess.Popen", "exchange"}


def exchange(first, second, real=disk.exchange):
    sys.audit("exchange", first)
    return FAULT != "kill-without-exchange" and real(first, second)


def do(action):
    async def main():
        async with retinue.open() as engine:
            run = engine.get(RUN)
            if action:
                await getattr(run, action)()
            return run.result().tasks[0].landing

    return asyncio.run(main())


def tree():
    paths = (path for path in sorted(Path().rglob("*")) if path.parts[0] != ".git")
    return [(path, path.is_symlink() or path.is_dir() or path.read_bytes()) for path in paths]


def state_of_tree(old, new):
    now = tree()
    if now == old:
        return "old"
    return "new" if now == new else "torn"


def land_with_fault(at):
    """In a process of its own. Returns whether the fault was reached."""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] != 0
    seen = 0

    def watch(event, arguments):
        nonlocal seen
        if event in STEPS and (seen or "retinue/landing" in str(arguments[0])):
            seen += 1
            if FAULT == "full-disk" and seen == at:
                raise OSError(errno.ENOSPC, "No space left on device")
            if seen == at or (FAULT == "kill-before-commit" and str(arguments[1:2]).endswith("/done',)")):
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    with suppress(retinue.RetinueError, OSError):
        do("apply")
    os._exit(seen >= at > 0)


disk.exchange = exchange
if FAULT == "kill-before-commit":
    sys.exit(not land_with_fault(0))
old = tree()
do("apply")
new = tree()
do("undo")
for step in count(1):
    reached = land_with_fault(step)
    before_recovery = state_of_tree(old, new)
    landing = do(None)
    print(json.dumps([before_recovery, state_of_tree(old, new), landing]), flush=True)
    if landing == "applied":
        do("undo")
    if not reached:
        break
