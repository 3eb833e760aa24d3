"""Runs a Python script or module, and lists its event loop's longest steps. Usage: with_steps.py SCRIPT|MODULE ARG...

A step is timed in its own thread's CPU, so that waiting for a core does not count. uvloop has no hook for this, so
asyncio's loop stands in for it.
"""

import asyncio
import atexit
import gc
import runpy
import sys
import time

import uvloop

steps: list[tuple[float, float, object]] = []
collecting = 0.0


def on_collection(phase: str, _: dict) -> None:
    global collecting
    collecting += time.thread_time() * (1 if phase == "stop" else -1)


def timed(handle: asyncio.Handle, run=asyncio.Handle._run) -> None:
    owner, started, collected = getattr(handle._callback, "__self__", None), time.thread_time(), collecting
    work = owner.get_coro() if isinstance(owner, asyncio.Task) else handle._callback
    run(handle)
    if (seconds := time.thread_time() - started) > 0.005:
        steps.append((seconds, seconds - (collecting - collected), getattr(work, "__qualname__", work)))


@atexit.register
def report() -> None:
    for column, label in enumerate(("with Python's collections", "without them")):
        longest = max(steps, key=lambda step: step[column])
        print(f"    {1000 * longest[column]:4.0f} ms {label}, in {longest[2]}", file=sys.stderr)


gc.callbacks.append(on_collection)
asyncio.Handle._run, uvloop.run, sys.argv = timed, asyncio.run, sys.argv[1:]
(runpy.run_path if sys.argv[0].endswith(".py") else runpy.run_module)(sys.argv[0], run_name="__main__")
